// Brings a matmul into the form that cuBLASLt takes.

#include <algorithm>
#include <utility>

#include "tabiya/engine/backends/axes.h"
#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/cuda/grid.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::cuda {
namespace {

/// cuBLASLt takes no matrix whose rows or columns overlap, as those of a broadcast do.
Tensor without_overlap(const Tensor& x) {
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const bool by_rows =
      (columns == 1 || x.strides()[-1] == 1) && (rows == 1 || x.strides()[-2] >= columns);
  const bool by_columns =
      (rows == 1 || x.strides()[-2] == 1) && (columns == 1 || x.strides()[-1] >= rows);
  return by_rows || by_columns ? x : views::dense(x);
}

/// Whether each matrix of x starts before the last one ends, if they lie `stride` elements apart.
bool interleaves(const Tensor& x, int64_t stride) {
  const int64_t last = (x.dim(-2) - 1) * x.strides()[-2] + (x.dim(-1) - 1) * x.strides()[-1];
  return stride != 0 && stride <= last;
}

}  // namespace

void CudaBackend::multiply(const Tensor& a, const Tensor& b, double scale, const Destination& out,
                           const Tensor& bias, const Tensor& residual) {
  if (out.tensor.size() == 0) return;
  Axes<3> leading({&out.tensor, &a, &b}, a.rank() - 2);
  // One call covers one axis: the longest along which the results do not interleave. On sm_120 and
  // sm_121 the factors must not either, since cuBLAS is reported to read past their end there.
  const bool factors_may_interleave = gpu_.properties().architecture / 10 != 12;
  const auto is_batchable = [&](const Axes<3>::Axis& axis) {
    return axis.strides[0] >= out.tensor.dim(-2) * out.tensor.strides()[-2] &&
           (factors_may_interleave ||
            !(interleaves(a, axis.strides[1]) || interleaves(b, axis.strides[2])));
  };
  auto& longest = *std::max_element(
      leading.axes.begin(), leading.axes.begin() + leading.rank, [&](const auto& x, const auto& y) {
        return std::pair(is_batchable(x), x.size) < std::pair(is_batchable(y), y.size);
      });
  const auto batch = is_batchable(longest) ? std::exchange(longest, {}) : Axes<3>::Axis();
  const auto matrices = [&](const Array& x, int operand) {
    const int64_t* const strides = x.strides() + x.rank() - 2;
    return Array(x, {batch.size, x.dim(-2), x.dim(-1)},
                 {batch.strides[operand], strides[0], strides[1]});
  };
  const call::Matmul first{
      .a = matrices(array_of(a), 1),
      .b = matrices(rounded(b, a.dtype()), 2),
      .scale = scale,
      .bias = rounded(bias, out.tensor.dtype()),
      .out = matrices(array_of(out), 0),
      .residual = residual.defined() ? matrices(array_of(residual), 0) : Array()};

  int64_t calls = 1;
  for (const auto& axis : leading.axes) calls *= axis.size;
  for (int64_t index = 0; index < calls; ++index) {
    call::Matmul part = first;
    int64_t rest = index;
    for (const auto& [size, strides] : leading.axes) {
      if (part.residual) part.residual.data += rest % size * strides[0] * size_of(a.dtype());
      part.out.data += rest % size * strides[0] * size_of(out.tensor.dtype());
      part.a.data += rest % size * strides[1] * size_of(a.dtype());
      part.b.data += rest % size * strides[2] * size_of(a.dtype());
      rest /= size;
    }
    send(part);
  }
}

bool CudaBackend::takes_epilogue(Activation activation, const Tensor& x, const Tensor& weights,
                                 std::initializer_list<Tensor> others) {
  if (variants_.is_plain(Switch::kEpilogues) || activation != Activation::kMish ||
      x.dtype() != DType::kBF16 || x.rank() != 2 || x.dim(0) > INT32_MAX) {
    return false;
  }
  const auto fits = [&](const Tensor& array) {
    return !array.defined() ||
           (array.size() > 0 && array.is_contiguous() && array.dim(-1) % kPack == 0 &&
            reinterpret_cast<uintptr_t>(rounded(array, DType::kBF16).data) % 16 == 0);
  };
  return fits(x) && fits(weights) && std::ranges::all_of(others, fits);
}

void CudaBackend::submit(const kernel::HiddenGradient& args) {
  if (takes_epilogue(args.activation, args.dy, args.weights, {args.argument, args.dz})) {
    call::HiddenGradient fused = call_of(args);
    fused.weights = rounded(args.weights, DType::kBF16);
    send(fused);
    return;
  }
  const Tensor dhidden = views::empty_like(args.dz);
  submit(kernel::Matmul{
      .a = args.dy, .b = views::transpose(args.weights), .scale = args.scale, .out = {dhidden}});
  submit(kernel::BiasBackward{dhidden, args.argument, args.dz, args.dbias, args.activation});
}

void CudaBackend::submit(const kernel::Matmul& args) {
  const Tensor& out = args.out.tensor;
  const Tensor a = without_overlap(args.a);
  const Tensor b = without_overlap(args.b);
  const DType wide = widened(a.dtype());
  const bool adds = args.out.mode == Write::kAdd;
  if (args.argument.defined()) {
    if (takes_epilogue(args.activation, a, b, {args.bias, out, args.argument})) {
      send(call::MishMatmul{
          array_of(a), rounded(b, DType::kBF16), args.scale, rounded(args.bias, DType::kBF16),
          array_of(out), args.argument.data() != out.data() ? array_of(args.argument) : Array()});
      return;
    }
    multiply(a, b, args.scale, {args.argument}, args.bias);
    return submit(kernel::Activate{args.activation, args.argument, out});
  }
  if (args.activation == Activation::kIdentity && !(adds && args.bias.defined()) &&
      (out.dtype() == a.dtype() || out.dtype() == wide)) {
    return multiply(a, b, args.scale, args.out, args.bias, args.residual);
  }
  // cuBLASLt has few of our activations and none of their derivatives. It writes its sums in the
  // accumulation type, so that the result is still rounded only once.
  const Tensor sums =
      out.dtype() == wide && !adds ? out : Tensor::empty(out.shape(), wide, device_);
  multiply(a, b, args.scale, {sums});
  send(call::BiasActivate{args.activation, array_of(sums), array_of(args.bias), array_of(args.out),
                          array_of(args.derivative)});
}

}  // namespace tabiya::cuda
