# Shortcuts over CMake. Each target first installs the packages that it needs, and no others.
# docs/contributing.md describes them.

JOBS ?= $(shell scripts/jobs)
CMAKE_ARGS ?=

RELEASE := build/release
CONFIGURE = cmake --log-level=WARNING $(CMAKE_ARGS) --preset
COMPILE = cmake --build $(RELEASE) --parallel $(JOBS)

# A new build folder starts without the tests, which need more packages. Once on, they stay on, so
# that moving between targets rebuilds nothing.
WITHOUT_TESTS = $(if $(wildcard $(RELEASE)/build.ninja),,-DTABIYA_BUILD_TESTS=OFF)

.PHONY: build demo test sanitize bench-kernels lint format clean
# The targets share one build folder, and Ninja does the parallel work.
.NOTPARALLEL:

build:
	@scripts/setup build
	$(CONFIGURE) release $(WITHOUT_TESTS)
	$(COMPILE) --target tabiya

demo: build
	$(RELEASE)/bin/tabiya demo

test:
	@scripts/setup build test
	$(CONFIGURE) release -DTABIYA_BUILD_TESTS=ON
	$(COMPILE)
	ctest --preset release --parallel $(JOBS)

sanitize:
	@scripts/setup build test
	$(CONFIGURE) sanitize
	cmake --build build/sanitize --parallel $(JOBS)
	ctest --preset sanitize --parallel $(JOBS)

bench-kernels:
	@scripts/setup build bench
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_BUILD_BENCHMARKS=ON
	$(COMPILE) --target kernel_bench
	$(RELEASE)/bin/kernel_bench

lint:
	@scripts/setup build test bench format lint
	$(CONFIGURE) release -DTABIYA_BUILD_TESTS=ON -DTABIYA_BUILD_BENCHMARKS=ON
	JOBS=$(JOBS) scripts/lint

format:
	@scripts/setup format
	scripts/sources | xargs -d '\n' clang-format-19 -i

clean:
	rm -rf build
