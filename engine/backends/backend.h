#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "tabiya/engine/backends/kernels.h"
#include "tabiya/engine/tensor/allocator.h"

namespace tabiya {

/// All that the engine asks of a device. Calls from one thread take effect in order, but may return
/// before they have: only download() waits. Any thread may call.
class Backend {
 public:
  virtual ~Backend() = default;

  // See tensor/device.h.
  virtual std::string description() const = 0;
  virtual bool multiplies_natively(DType dtype) const = 0;
  virtual double measure_peak_flops(DType dtype) = 0;

  virtual Block allocate(int64_t bytes) = 0;
  /// The tensor is contiguous, and as long as the bytes, which may be reused on return.
  virtual void upload(std::span<const std::byte> bytes, const Tensor& to) = 0;
  virtual void download(const Tensor& from, std::span<std::byte> bytes) = 0;

  virtual void run(const kernel::Fill& args) = 0;
  virtual void run(const kernel::Copy& args) = 0;
  virtual void run(const kernel::Unary& args) = 0;
  virtual void run(const kernel::Binary& args) = 0;
  virtual void run(const kernel::Select& args) = 0;
  virtual void run(const kernel::Reduce& args) = 0;
  virtual void run(const kernel::Gather& args) = 0;
  virtual void run(const kernel::ScatterAdd& args) = 0;
  virtual void run(const kernel::ExpandBits& args) = 0;
  virtual void run(const kernel::ExpandSparse& args) = 0;
  virtual void run(const kernel::DropoutMask& args) = 0;
  virtual void run(const kernel::Activate& args) = 0;
  virtual void run(const kernel::ActivateBackward& args) = 0;
  virtual void run(const kernel::Softmax& args) = 0;
  virtual void run(const kernel::SoftmaxBackward& args) = 0;
  virtual void run(const kernel::CrossEntropy& args) = 0;
  virtual void run(const kernel::LayerNorm& args) = 0;
  virtual void run(const kernel::LayerNormBackward& args) = 0;
  virtual void run(const kernel::Matmul& args) = 0;
  virtual void run(const kernel::BiasBackward& args) = 0;
  virtual void run(const kernel::Attention& args) = 0;
  virtual void run(const kernel::AttentionBackward& args) = 0;
  virtual void run(const kernel::SumGradients& args) = 0;
  virtual void run(const kernel::Update& args) = 0;
};

Backend& backend_of(Device device);
inline Backend& backend_of(const Tensor& tensor) { return backend_of(tensor.device()); }

}  // namespace tabiya
