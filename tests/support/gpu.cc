#include "tests/support/gpu.h"

#include <dlfcn.h>

#include <utility>

#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/cuda/discovery.h"

namespace tabiya::testing {
namespace {

std::string library_path() { return stand_in_folder() / "libtabiya_cuda.so"; }

}  // namespace

Device stand_in_gpu() {
  static const Device device = add_cuda_library(library_path());
  return device;
}

Device new_stand_in_gpu(int architecture, int multiprocessors) {
  StandInState& state = stand_in_state();
  std::swap(state.architecture, architecture);
  std::swap(state.multiprocessors, multiprocessors);
  const Device device = add_cuda_library(library_path());
  state.architecture = architecture;
  state.multiprocessors = multiprocessors;
  return device;
}

Device wide_stand_in_gpu() {
  static const Device device = new_stand_in_gpu(90, 20);
  return device;
}

bool has_epilogues(Device device) {
  return cuda::backend_at(device.index).gpu().properties().has_epilogues;
}

WithVariants::WithVariants(Device device, std::string_view variants) : device_(device) {
  cuda::backend_at(device.index).set_variants(cuda::Variants::parse(variants));
}

WithVariants::~WithVariants() {
  cuda::backend_at(device_.index).set_variants(cuda::Variants::from_environment());
}

StandInState& stand_in_state() {
  stand_in_gpu();
  void* const library = dlopen(library_path().c_str(), RTLD_NOW | RTLD_NOLOAD);
  return *static_cast<StandInState*>(dlsym(library, "tabiya_stand_in"));
}

bool is_stand_in(Device device) {
  return describe(device).find("host stand-in") != std::string::npos;
}

std::filesystem::path stand_in_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "stand-in";
}

}  // namespace tabiya::testing
