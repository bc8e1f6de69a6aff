#pragma once

#include "tabiya/engine/backends/backend.h"

namespace tabiya::cpu {

/// Runs each kernel before it returns, over the threads of team_size(). The kernels are defined
/// beside this file, by family; their vector code is under simd/.
class CpuBackend final : public Backend {
 public:
  /// Applies TABIYA_MAX_ISA.
  CpuBackend();

  std::string description() const override;
  bool multiplies_natively(DType dtype) const override;
  double measure_peak_flops(DType dtype) override;
  Block allocate(int64_t bytes) override;
  void upload(std::span<const std::byte> bytes, const Tensor& to) override;
  void download(const Tensor& from, std::span<std::byte> bytes) override;

 private:
#define TABIYA_DECLARE(Name) void execute(const kernel::Name& args) override;
  TABIYA_FOR_EACH_KERNEL(TABIYA_DECLARE)
#undef TABIYA_DECLARE
};

/// The best FLOP/s of one of the bursts in simd.h, on the threads of team_size().
double peak_flops_of(double (*burst)(int64_t rounds));

}  // namespace tabiya::cpu
