#include "tabiya/engine/backends/shape_only.h"

#include <algorithm>

#include "tabiya/engine/backends/backend.h"

namespace tabiya {
namespace {

thread_local ShapeOnlyCounts counts;
thread_local int64_t used_bytes = 0;

class CountingAllocator final : public Allocator {
  void release(std::byte* /*data*/, int64_t bytes) noexcept override { used_bytes -= bytes; }
};

class ShapeOnlyBackend final : public Backend {
  std::string description() const override { return "shapes only"; }
  bool multiplies_natively(DType /*dtype*/) const override { return true; }
  double measure_peak_flops(DType /*dtype*/) override { return 0; }
  void upload(std::span<const std::byte> /*bytes*/, const Tensor& /*to*/) override {}
  void download(const Tensor& /*from*/, std::span<std::byte> bytes) override {
    std::ranges::fill(bytes, std::byte{0});
  }

  Block allocate(int64_t bytes) override {
    alignas(64) static std::byte never_touched;
    used_bytes += bytes;
    counts.peak_bytes = std::max(counts.peak_bytes, used_bytes);
    counts.largest_bytes = std::max(counts.largest_bytes, bytes);
    return {&never_touched, bytes, allocator_};
  }

#define TABIYA_COUNT(Name) \
  void execute(const kernel::Name& args) override { counts.flops += activity_of(args).flops; }
  TABIYA_FOR_EACH_KERNEL(TABIYA_COUNT)
#undef TABIYA_COUNT

  std::shared_ptr<Allocator> allocator_ = std::make_shared<CountingAllocator>();
};

}  // namespace

Backend& shape_only_backend() {
  static ShapeOnlyBackend backend;
  return backend;
}

ShapeOnlyCounts count_shape_only(FunctionRef<void()> work) {
  counts = {};
  used_bytes = 0;
  work();
  return counts;
}

}  // namespace tabiya
