# Everything that `make build` and `make test` need, from conda-forge, for a machine without root:
#
#   conda env create --file environment.yml && conda activate tabiya
#
# conda-forge has neither Fathom nor libgaviotatb, so this build cannot read tablebases. Nor has it
# Chart.js, which the curves in reports need: see docs/install.md.
name: tabiya
channels:
  - conda-forge
dependencies:
  - clang_linux-64
  - clangxx_linux-64
  - llvm-openmp
  - make
  - cmake>=3.29
  - ninja
  - pkgconf
  - ccache
  - onednn>=3
  - libhwy
  - xxhash
  - nlohmann_json
  - fmt
  - libprotobuf
  - libdeflate
  - zlib
  - libarchive
  - icu
  - zstd
  - liblzma-devel
  - yaml-cpp
  - cli11
  - libcurl
  - ncurses
  - cpp-httplib
  - openmpi
  - hdf5
  - gtest
  - gmock
  - rapidcheck
  - python=3.13
