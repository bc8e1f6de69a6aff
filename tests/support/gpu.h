#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string_view>

#include "tabiya/engine/tensor/device.h"
#include "tests/cuda_stand_in/state.h"

namespace tabiya::testing {

/// The emulator: the CUDA backend's own kernels, run on the host. It finds faults of indexing,
/// maths and ordering, and is no evidence about a real GPU.
Device stand_in_gpu();
/// A second emulator with many multiprocessors, whose sums are shared by many blocks.
Device wide_stand_in_gpu();
/// Opens another emulator, as sm_75, sm_86, sm_90 or sm_120.
Device new_stand_in_gpu(int architecture, int multiprocessors);
StandInState& stand_in_state();
/// Whether the device is the emulator, under any index. Large tests then shrink.
bool is_stand_in(Device device);

/// With this folder in LD_LIBRARY_PATH, a program's first GPU is the emulator.
std::filesystem::path stand_in_folder();

/// Whether the GPU takes "epilogues=cutlass".
bool has_epilogues(Device device);

/// While it lives, the GPU runs with these variants, as in "fusion=plain".
class WithVariants {
 public:
  WithVariants(Device device, std::string_view variants);
  ~WithVariants();
  WithVariants(const WithVariants&) = delete;
  WithVariants& operator=(const WithVariants&) = delete;

 private:
  Device device_;
};

}  // namespace tabiya::testing

/// Leaves the test if there is no real GPU. Use it in a test's body or in SetUp().
#define SKIP_WITHOUT_GPU() \
  if (::tabiya::find_gpus().count == 0) GTEST_SKIP() << ::tabiya::find_gpus().cause
