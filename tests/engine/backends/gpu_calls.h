#pragma once

// Kernel calls that the tests of a GPU and of its emulator share.

#include <vector>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::testing {

/// A copy of x that is one element off a vector's alignment, which the fused kernels do not take.
inline Tensor misaligned(const Tensor& x) {
  Tensor copy =
      Tensor::empty({x.size() + 1}, x.dtype(), x.device()).view(x.shape(), x.strides(), 1);
  backend_of(x).run(kernel::Copy{x, {copy}});
  return copy;
}

/// The output, the weights, and the gradients of q, k, v and the bias.
inline std::vector<Tensor> attend(const Tensor& q, const Tensor& k, const Tensor& v,
                                  const Tensor& bias, const Tensor& dout) {
  using views::empty_like;
  std::vector<Tensor> all = {empty_like(q), empty_like(bias), empty_like(q),
                             empty_like(q), empty_like(q),    empty_like(bias)};
  backend_of(q).run(kernel::Attention{q, k, v, bias, 0.25, all[0], all[1]});
  backend_of(q).run(kernel::AttentionBackward{
      q, k, v, all[1], 0.25, dout, {all[2]}, {all[3]}, {all[4]}, {all[5]}});
  return all;
}

/// Returns y, dx and the weights' gradient. As in training, the last is added to what is there:
/// a copy of the weights.
inline std::vector<Tensor> convolve(const Tensor& x, const Tensor& weights, const Tensor& dz) {
  std::vector<Tensor> all = {views::empty_like(dz), views::empty_like(x),
                             views::copy(weights, DType::kF32)};
  backend_of(x).run(kernel::Convolution{.x = x, .weights = weights, .y = all[0]});
  backend_of(x).run(kernel::ConvolutionBackward{x, weights, dz, {all[1]}, {all[2], Write::kAdd}});
  return all;
}

/// One weight of 1s, a matmul that rounds it, and an update that takes 0.25 from it.
struct Descent {
  Device device;
  DType dtype;
  Tensor weight = Tensor::full({8, 8}, 1, DType::kF32, device);
  Tensor x = Tensor::full({1, 8}, 1, dtype, device);
  Tensor out = Tensor::empty({1, 8}, dtype, device);

  void multiply() const { backend_of(x).run(kernel::Matmul{.a = x, .b = weight, .out = {out}}); }

  void update(bool skip) {
    weight.make_writable();
    const kernel::Parameter parameter{.weight = weight};
    backend_of(x).run(kernel::Update{.rule = kernel::Update::Rule::kSgd,
                                     .gradients = Tensor::full({64}, 1, DType::kF32, device),
                                     .parameters = {&parameter, 1},
                                     .rate = Tensor::full({}, 0.25, DType::kF32, device),
                                     .clip = Tensor::full({}, 1, DType::kF32, device),
                                     .skip = Tensor::full({}, skip, DType::kBool, device),
                                     .count = Tensor::zeros({}, DType::kI64, device)});
  }
};

}  // namespace tabiya::testing
