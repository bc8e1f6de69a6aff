// Matmul, and attention: fused where that kernel applies, else as batched matmuls and a softmax.

#include <algorithm>
#include <utility>

#include "tabiya/engine/backends/axes.h"
#include "tabiya/engine/backends/cuda/cuda_backend.h"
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

/// [batch, tokens, heads, depth] as [batch, heads, tokens, depth].
Tensor by_head(const Tensor& x) { return views::transpose(x, 1, 2); }
Destination by_head(const Destination& to) { return {by_head(to.tensor), to.mode}; }

}  // namespace

void CudaBackend::multiply(const Tensor& a, const Tensor& b, double scale, const Destination& out,
                           const Tensor& bias) {
  if (out.tensor.size() == 0) return;
  Axes<3> leading({&out.tensor, &a, &b}, a.rank() - 2);
  // One call covers one axis: the longest along which the results do not interleave.
  const int64_t extent = out.tensor.dim(-2) * out.tensor.strides()[-2];
  auto& longest = *std::max_element(leading.axes.begin(), leading.axes.begin() + leading.rank,
                                    [&](const auto& x, const auto& y) {
                                      return std::pair(x.strides[0] >= extent, x.size) <
                                             std::pair(y.strides[0] >= extent, y.size);
                                    });
  const auto batch = longest.strides[0] >= extent ? std::exchange(longest, {}) : Axes<3>::Axis();
  const auto matrices = [&](const Array& x, int operand) {
    const int64_t* const strides = x.strides() + x.rank() - 2;
    return Array(x, {batch.size, x.dim(-2), x.dim(-1)},
                 {batch.strides[operand], strides[0], strides[1]});
  };
  const call::Matmul first{.a = matrices(array_of(a), 1),
                           .b = matrices(rounded(b, a.dtype()), 2),
                           .scale = scale,
                           .bias = rounded(bias, out.tensor.dtype()),
                           .out = matrices(array_of(out), 0)};

  int64_t calls = 1;
  for (const auto& axis : leading.axes) calls *= axis.size;
  for (int64_t index = 0; index < calls; ++index) {
    call::Matmul part = first;
    int64_t rest = index;
    for (const auto& [size, strides] : leading.axes) {
      part.out.data += rest % size * strides[0] * size_of(out.tensor.dtype());
      part.a.data += rest % size * strides[1] * size_of(a.dtype());
      part.b.data += rest % size * strides[2] * size_of(a.dtype());
      rest /= size;
    }
    send(part);
  }
}

void CudaBackend::submit(const kernel::Matmul& args) {
  const Tensor& out = args.out.tensor;
  const Tensor a = without_overlap(args.a);
  const Tensor b = without_overlap(args.b);
  const DType wide = widened(a.dtype());
  const bool adds = args.out.mode == Write::kAdd;
  if (args.activation == Activation::kIdentity && !(adds && args.bias.defined()) &&
      (out.dtype() == a.dtype() || out.dtype() == wide)) {
    return multiply(a, b, args.scale, args.out, args.bias);
  }
  // cuBLASLt has few of our activations and none of their derivatives. It writes its sums in the
  // accumulation type, so that the result is still rounded only once.
  const Tensor sums =
      out.dtype() == wide && !adds ? out : Tensor::empty(out.shape(), wide, device_);
  multiply(a, b, args.scale, {sums});
  send(call::BiasActivate{args.activation, array_of(sums), array_of(args.bias), array_of(args.out),
                          array_of(args.derivative)});
}

bool CudaBackend::can_fuse(const Tensor& q, const Tensor& k, const Tensor& v,
                           std::initializer_list<Tensor> others) const {
  const auto is_aligned = [](const Tensor& x) {
    return reinterpret_cast<uintptr_t>(x.data()) % 16 == 0;
  };
  const int64_t depth = q.dim(3);
  return !variants_.is_plain(Switch::kAttention) && is_half(q.dtype()) &&
         multiplies_natively(q.dtype()) && q.dim(1) == call::kFusedTokens &&
         k.dim(1) == call::kFusedTokens && (depth == 16 || depth == 32 || depth == 64) &&
         v.dim(3) == depth && is_aligned(q) && is_aligned(k) && is_aligned(v) &&
         std::ranges::all_of(others, is_aligned);
}

void CudaBackend::submit(const kernel::Attention& args) {
  const Tensor& q = args.q;
  if (can_fuse(q, args.k, args.v, {args.bias, args.out, args.weights})) {
    send(call_of(args));
    return;
  }
  const Shape shape = {q.dim(0), q.dim(2), q.dim(1), args.k.dim(1)};
  const Tensor scores = Tensor::empty(shape, widened(q.dtype()), device_);
  const Tensor weights =
      args.weights.defined() ? args.weights : Tensor::empty(shape, q.dtype(), device_);
  multiply(by_head(q), views::transpose(by_head(args.k)), args.scale, {scores});
  if (args.bias.defined()) submit(kernel::Copy{args.bias, {scores, Write::kAdd}});
  submit(kernel::Softmax{.log = false, .x = views::rows(scores), .y = views::rows(weights)});
  multiply(weights, by_head(args.v), 1, {by_head(args.out)});
}

void CudaBackend::submit(const kernel::AttentionBackward& args) {
  const Tensor& q = args.q;
  if (can_fuse(q, args.k, args.v,
               {args.weights, args.dout, args.dq.tensor, args.dk.tensor, args.dv.tensor,
                args.dbias.tensor})) {
    send(call_of(args));
    return;
  }
  const Tensor dout = by_head(args.dout);
  if (args.dv) multiply(views::transpose(args.weights), dout, 1, by_head(args.dv));
  if (!args.dq && !args.dk && !args.dbias) return;

  const Shape& shape = args.weights.shape();
  const Tensor dweights = Tensor::empty(shape, widened(q.dtype()), device_);
  multiply(dout, views::transpose(by_head(args.v)), 1, {dweights});
  const bool is_dbias = args.dbias && args.dbias.mode == Write::kOverwrite;
  const Tensor dscores = is_dbias ? args.dbias.tensor : views::empty_like(args.weights);
  const auto write_dscores = [&](const Destination& to) {
    submit(kernel::SoftmaxBackward{/*log=*/false, views::rows(args.weights), views::rows(dweights),
                                   views::rows(to)});
  };
  write_dscores({dscores});
  if (args.dbias && !is_dbias) write_dscores(args.dbias);
  if (args.dq) multiply(dscores, by_head(args.k), args.scale, by_head(args.dq));
  if (args.dk) multiply(views::transpose(dscores), by_head(q), args.scale, by_head(args.dk));
}

}  // namespace tabiya::cuda
