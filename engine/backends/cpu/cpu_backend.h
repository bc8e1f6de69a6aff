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

  void run(const kernel::Fill& args) override;
  void run(const kernel::Copy& args) override;
  void run(const kernel::Unary& args) override;
  void run(const kernel::Binary& args) override;
  void run(const kernel::Select& args) override;
  void run(const kernel::Reduce& args) override;
  void run(const kernel::Gather& args) override;
  void run(const kernel::ScatterAdd& args) override;
  void run(const kernel::ExpandBits& args) override;
  void run(const kernel::ExpandSparse& args) override;
  void run(const kernel::DropoutMask& args) override;
  void run(const kernel::Activate& args) override;
  void run(const kernel::ActivateBackward& args) override;
  void run(const kernel::Softmax& args) override;
  void run(const kernel::SoftmaxBackward& args) override;
  void run(const kernel::CrossEntropy& args) override;
  void run(const kernel::LayerNorm& args) override;
  void run(const kernel::LayerNormBackward& args) override;
  void run(const kernel::Matmul& args) override;
  void run(const kernel::BiasBackward& args) override;
  void run(const kernel::Attention& args) override;
  void run(const kernel::AttentionBackward& args) override;
  void run(const kernel::SumGradients& args) override;
  void run(const kernel::Update& args) override;
};

}  // namespace tabiya::cpu
