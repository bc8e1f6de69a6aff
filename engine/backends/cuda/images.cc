// Convolutions: through cuDNN where it takes them, else as matmuls on patches.

#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/patches.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::cuda {
namespace {

/// Copies weights [k, k, in, out] into memory that is ordered [out, k, k, in], as cuDNN wants it.
Tensor stored_by_output(const Tensor& weights, DType dtype) {
  using views::transpose;
  const Tensor copy =
      views::copy(transpose(transpose(transpose(weights, 2, 3), 1, 2), 0, 1), dtype);
  return transpose(transpose(transpose(copy, 0, 1), 1, 2), 2, 3);
}

}  // namespace

bool CudaBackend::convolve(const auto& args) {
  const DType dtype = args.x.dtype();
  return dtype != DType::kF64 && multiplies_natively(dtype) &&
         !variants_.is_plain(Switch::kConvolution) && send(call_of(args));
}

void CudaBackend::submit(const kernel::Convolution& args) {
  const Tensor weights = stored_by_output(args.weights, args.x.dtype());
  if (!convolve(kernel::Convolution{.x = args.x, .weights = weights, .y = args.y})) {
    return run_on_patches(*this, args);
  }
  if (!args.bias.defined() && args.activation == Activation::kIdentity) return;
  send(call::BiasActivate{args.activation, array_of(args.y), array_of(args.bias), array_of(args.y),
                          array_of(args.derivative)});
}

void CudaBackend::submit(const kernel::ConvolutionBackward& args) {
  using Backward = kernel::ConvolutionBackward;
  Backward rest = args;
  const Tensor weights = stored_by_output(args.weights, args.x.dtype());
  if (args.dx) {
    // Not every engine of cuDNN can add to its result.
    const bool adds = args.dx.mode == Write::kAdd;
    const Tensor dx = adds ? views::empty_like(args.dx.tensor) : args.dx.tensor;
    if (convolve(Backward{.x = args.x, .weights = weights, .dz = args.dz, .dx = {dx}})) {
      if (adds) submit(kernel::Copy{dx, args.dx});
      rest.dx = {};
    }
  }
  // The weights' copy is no longer needed, so it receives their gradient.
  if (args.dweights &&
      convolve(Backward{.x = args.x, .weights = weights, .dz = args.dz, .dweights = {weights}})) {
    submit(kernel::Copy{weights, args.dweights});
    rest.dweights = {};
  }
  if (rest.dx || rest.dweights) run_on_patches(*this, rest);
}

}  // namespace tabiya::cuda
