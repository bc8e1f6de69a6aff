# Shortcuts over CMake. Each target first installs the packages that it needs, and no others.
# CONTRIBUTING.md describes them.

JOBS ?= $(shell scripts/jobs)
CMAKE_ARGS ?=
BENCH_ARGS ?=
# How long each fuzz target runs, and which do. Empty: all.
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?=
# Where `make install` puts the engine.
PREFIX ?= /usr/local
# A Python that has the packages of scripts/requirements-peers.txt. Empty: `make bench` installs one.
PEER_PYTHON ?=
# Whether `make build` and `make test` include the CUDA backend. By default, if there is a toolkit.
CUDA ?= $(shell scripts/setup cuda 2>/dev/null && echo ON || echo OFF)
# Whether `make test` and `make bundle` add the kernels that need CUTLASS to that backend.
CUTLASS ?= $(CUDA)
# Whether `make build` and `make test` include the library that joins several processes.
MPI ?= ON
export PATH := $(PATH):/usr/local/cuda/bin

RELEASE := build/release
LINT_TOOLS := build/venv/lint/bin
CONFIGURE = cmake --log-level=WARNING $(CMAKE_ARGS) --preset
COMPILE = cmake --build $(RELEASE) --parallel $(JOBS)
CUDA_GROUP = $(if $(filter ON,$(CUDA)),cuda)
MPI_GROUP = $(if $(filter ON,$(MPI)),mpi)
CUTLASS_HEADERS = $(if $(filter ON,$(CUTLASS)),$(CURDIR)/build/venv/cutlass/packages/cutlass_library/source/include)
# Not empty if BENCH_ARGS has --device cuda.
BENCH_CUDA = $(if $(filter cuda --device=cuda,$(BENCH_ARGS)),cuda)

# A new build folder starts without the tests, which need more packages. Once on, they stay on, so
# that moving between targets rebuilds nothing.
WITHOUT_TESTS = $(if $(wildcard $(RELEASE)/build.ninja),,-DTABIYA_BUILD_TESTS=OFF)

# What pip passes to CMake. With the same compiler and options, it finds its objects in ccache.
FOR_PIP = CXX="$${CXX:-c++}" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
  CMAKE_ARGS="$(CMAKE_ARGS) -DTABIYA_CUDA=$(CUDA) -DTABIYA_MPI=$(MPI)"
TEST_PYTHON := build/venv/test/bin/python -B

THREADED_TESTS = Queue.*:Cpu/QueueOn.*:Cpu/RequestOn.*:SharedModel.*:Threads.*:WorkStealing.*

.PHONY: build demo install test sanitize sanitize-threads bench bench-engine bench-kernels bundle
.PHONY: bench-loader bench-pgn fuzz soak lint lint-python format clean deb wheel test-arm references
.PHONY: bench-deflate bench-inference bench-learning test-bundle lint-pages config-reference
# The targets share one build folder, and Ninja does the parallel work.
.NOTPARALLEL:

build:
	@scripts/setup build data $(CUDA_GROUP) $(MPI_GROUP)
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_CUDA=$(CUDA) -DTABIYA_MPI=$(MPI)
	$(COMPILE) --target tabiya $(if $(CUDA_GROUP),tabiya_cuda) $(if $(MPI_GROUP),tabiya_mpi)

demo:
	@scripts/setup build
	$(CONFIGURE) release $(WITHOUT_TESTS)
	$(COMPILE) --target tabiya
	$(RELEASE)/bin/tabiya demo

install:
	@scripts/setup engine hdf5 $(CUDA_GROUP)
	$(CONFIGURE) release -B build/engine -DTABIYA_BUILD_TRAINER=OFF -DTABIYA_HDF5=ON -DTABIYA_CUDA=$(CUDA)
	cmake --build build/engine --parallel $(JOBS)
	cmake --install build/engine --prefix "$(PREFIX)"

deb:
	@scripts/setup build deb $(CUDA_GROUP) $(MPI_GROUP)
	$(MAKE) build CMAKE_ARGS='$(CMAKE_ARGS) -DTABIYA_CUTLASS='
	cd $(RELEASE) && cpack
	mkdir -p build/dist && mv $(RELEASE)/packages/*.deb build/dist

wheel:
	@scripts/setup build tables python $(CUDA_GROUP) $(MPI_GROUP)
	@scripts/venv wheel
	$(FOR_PIP) scripts/wheel

test:
	@scripts/setup build data hdf5 test browser python $(CUDA_GROUP) $(MPI_GROUP)
	@scripts/venv test
	$(if $(CUTLASS_HEADERS),@scripts/venv cutlass)
	$(CONFIGURE) release -DTABIYA_BUILD_TESTS=ON -DTABIYA_HDF5=ON -DTABIYA_CUDA=$(CUDA) -DTABIYA_MPI=$(MPI) \
	  -DTABIYA_CUTLASS="$(CUTLASS_HEADERS)"
	$(COMPILE)
	ctest --preset release --parallel $(JOBS)
	python3 -m unittest discover --start-directory bench
	$(FOR_PIP) $(TEST_PYTHON) -m pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps .
	$(TEST_PYTHON) -m unittest discover --start-directory tests/python
	JOBS=$(JOBS) $(TEST_PYTHON) -m unittest discover --start-directory tests/package

test-arm:
	@scripts/setup build arm
	@scripts/arm-sysroot
	$(CONFIGURE) arm64
	cmake --build build/arm64 --parallel $(JOBS) --target tabiya engine_tests
	ctest --preset arm64 --parallel $(JOBS)

sanitize:
	@scripts/setup build data hdf5 test
	$(CONFIGURE) sanitize -DTABIYA_HDF5=ON
	cmake --build build/sanitize --parallel $(JOBS)
	ctest --preset sanitize --parallel $(JOBS)

sanitize-threads:
	@scripts/setup build data test
	$(CONFIGURE) sanitize-threads
	cmake --build build/sanitize-threads --parallel $(JOBS) --target engine_tests leela_tests
	build/sanitize-threads/bin/engine_tests --gtest_filter='$(THREADED_TESTS)'
	build/sanitize-threads/bin/leela_tests --gtest_filter='Engine*:Match*:ParallelSearch.*:Loader*:Cpu/Loader*:Predictor.*:BatchEvaluator.*:Workers.*:RunTest.*:Upload*'

fuzz:
	@scripts/setup build data fuzz
	$(CONFIGURE) fuzz
	cmake --build build/fuzz --parallel $(JOBS) --target fuzzer
	JOBS=$(JOBS) scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

soak:
	@scripts/setup build data test
	$(CONFIGURE) release -DTABIYA_BUILD_TESTS=ON
	$(COMPILE) --target app_tests
	$(RELEASE)/bin/app_tests --gtest_also_run_disabled_tests --gtest_filter='DISABLED_Soak.*'

bench:
	@scripts/setup build bench python peers $(BENCH_CUDA)
	$(if $(PEER_PYTHON),,@scripts/venv peers)
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_BUILD_BENCHMARKS=ON $(if $(BENCH_CUDA),-DTABIYA_CUDA=ON)
	$(COMPILE) --target tabiya $(if $(BENCH_CUDA),tabiya_cuda,mlp_bench)
	python3 bench/compare.py $(if $(PEER_PYTHON),--peer-python "$(PEER_PYTHON)") $(BENCH_ARGS)

bench-engine:
	@scripts/setup build bench python peers
	$(if $(PEER_PYTHON),,@scripts/venv peers)
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_BUILD_BENCHMARKS=ON
	$(COMPILE) --target engine_bench
	python3 bench/compare_engine.py $(if $(PEER_PYTHON),--peer-python "$(PEER_PYTHON)") $(BENCH_ARGS)

bench-inference:
	@scripts/setup build data bench python peers
	$(if $(PEER_PYTHON),,@scripts/venv peers)
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_BUILD_BENCHMARKS=ON
	$(COMPILE) --target tabiya mlp_bench
	python3 bench/compare_inference.py $(if $(PEER_PYTHON),--peer-python "$(PEER_PYTHON)") $(BENCH_ARGS)

bench-pgn:
	@scripts/setup build python peers
	$(if $(PEER_PYTHON),,@scripts/venv peers)
	$(CONFIGURE) release $(WITHOUT_TESTS)
	$(COMPILE) --target tabiya
	python3 bench/compare_pgn.py $(if $(PEER_PYTHON),--peer-python "$(PEER_PYTHON)") $(BENCH_ARGS)

bench-learning:
	@scripts/setup build python
	$(CONFIGURE) release $(WITHOUT_TESTS)
	$(COMPILE) --target tabiya
	python3 bench/compare_learning.py $(BENCH_ARGS)

bench-deflate:
	@scripts/setup build bench
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_BUILD_BENCHMARKS=ON
	$(COMPILE) --target deflate_bench
	$(RELEASE)/bin/deflate_bench $(BENCH_ARGS)

bench-loader:
	@scripts/setup build data bench
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_BUILD_BENCHMARKS=ON
	$(COMPILE) --target loader_bench
	$(RELEASE)/bin/loader_bench $(BENCH_ARGS)

bench-kernels:
	@scripts/setup build bench
	$(CONFIGURE) release $(WITHOUT_TESTS) -DTABIYA_BUILD_BENCHMARKS=ON
	$(COMPILE) --target kernel_bench
	$(RELEASE)/bin/kernel_bench

bundle:
	@scripts/setup build hdf5 test cuda bundle python
	$(if $(CUTLASS_HEADERS),@scripts/venv cutlass)
	$(CONFIGURE) release -DTABIYA_HDF5=ON -DTABIYA_BUILD_TESTS=ON -DTABIYA_CUDA=ON -DTABIYA_CUTLASS="$(CUTLASS_HEADERS)"
	$(COMPILE) --target tabiya tabiya_cuda engine_tests leela_tests gpu_probe
	scripts/bundle

test-bundle: bundle
	scripts/test-bundle

lint: lint-python lint-pages
	@scripts/setup build mpi hdf5 test bench format lint
	$(CONFIGURE) release -DTABIYA_HDF5=ON -DTABIYA_BUILD_TESTS=ON -DTABIYA_BUILD_BENCHMARKS=ON -DTABIYA_MPI=ON \
	  -DTABIYA_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(LINT_TOOLS)/python"
	JOBS=$(JOBS) scripts/lint

lint-python:
	@scripts/setup python
	@scripts/venv lint
	$(LINT_TOOLS)/ruff check
	$(LINT_TOOLS)/ruff format --check
	$(LINT_TOOLS)/mypy

# Debian's ESLint keeps its modules where only Debian's Node looks by itself.
lint-pages:
	@scripts/setup eslint
	NODE_PATH=/usr/share/nodejs eslint --format unix --max-warnings 0 app/web/pages

format:
	@scripts/setup format python
	@scripts/venv lint
	$(LINT_TOOLS)/ruff check --select I --fix --quiet
	$(LINT_TOOLS)/ruff format --quiet
	scripts/sources | xargs -d '\n' clang-format-19 -i

references config-reference:
	@scripts/setup build python
	@scripts/venv test
	$(CONFIGURE) release $(WITHOUT_TESTS)
	$(COMPILE) --target tabiya
	$(TEST_PYTHON) scripts/command_reference.py $(RELEASE)/bin/tabiya >docs/commands.md
	$(TEST_PYTHON) scripts/config_reference.py >docs/config-reference.md

clean:
	rm -rf build
