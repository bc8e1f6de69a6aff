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
  void execute(const kernel::Fill& args) override;
  void execute(const kernel::Copy& args) override;
  void execute(const kernel::Unary& args) override;
  void execute(const kernel::Binary& args) override;
  void execute(const kernel::Select& args) override;
  void execute(const kernel::Reduce& args) override;
  void execute(const kernel::Gather& args) override;
  void execute(const kernel::ScatterAdd& args) override;
  void execute(const kernel::ExpandBits& args) override;
  void execute(const kernel::ExpandSparse& args) override;
  void execute(const kernel::DropoutMask& args) override;
  void execute(const kernel::Activate& args) override;
  void execute(const kernel::ActivateBackward& args) override;
  void execute(const kernel::Softmax& args) override;
  void execute(const kernel::SoftmaxBackward& args) override;
  void execute(const kernel::CrossEntropy& args) override;
  void execute(const kernel::LayerNorm& args) override;
  void execute(const kernel::LayerNormBackward& args) override;
  void execute(const kernel::Matmul& args) override;
  void execute(const kernel::BiasBackward& args) override;
  void execute(const kernel::Attention& args) override;
  void execute(const kernel::AttentionBackward& args) override;
  void execute(const kernel::SumGradients& args) override;
  void execute(const kernel::Update& args) override;
  void execute(const kernel::ChannelSoftmax& args) override;
  void execute(const kernel::ChannelSoftmaxBackward& args) override;
  void execute(const kernel::Lrn& args) override;
  void execute(const kernel::LrnBackward& args) override;
  void execute(const kernel::GruGates& args) override;
  void execute(const kernel::GruGatesBackward& args) override;
  void execute(const kernel::AdamStep& args) override;
  void execute(const kernel::Aggregate& args) override;
  void execute(const kernel::Broadcast& args) override;
  void execute(const kernel::Hash& args) override;
  void execute(const kernel::Cluster& args) override;
  void execute(const kernel::TopK& args) override;
  void execute(const kernel::SortIntoBlocks& args) override;
  void execute(const kernel::Convolution& args) override;
  void execute(const kernel::ConvolutionBackward& args) override;
  void execute(const kernel::PixelSums& args) override;
  void execute(const kernel::ScaleChannels& args) override;
};

}  // namespace tabiya::cpu
