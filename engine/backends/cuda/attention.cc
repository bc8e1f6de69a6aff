// Attention: one kernel each way where that applies, else batched matmuls around a softmax.

#include <algorithm>

#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::cuda {
namespace {

/// [batch, tokens, heads, depth] as [batch, heads, tokens, depth].
Tensor by_head(const Tensor& x) { return views::transpose(x, 1, 2); }
Destination by_head(const Destination& to) { return {by_head(to.tensor), to.mode}; }

Tensor empty_scores(const Tensor& q, const Tensor& k, DType dtype) {
  return Tensor::empty({q.dim(0), q.dim(2), q.dim(1), k.dim(1)}, dtype, q.device());
}

}  // namespace

bool CudaBackend::can_fuse(const Tensor& q, const Tensor& k, const Tensor& v,
                           std::initializer_list<Tensor> others) const {
  constexpr int64_t kVectorBytes = 16;
  const auto is_aligned = [](const Tensor& x) {
    return !x.defined() ||
           (reinterpret_cast<uintptr_t>(x.data()) | x.strides()[1] * size_of(x.dtype())) %
                   kVectorBytes ==
               0;
  };
  // The GPUs that multiply bf16 are those that have TF32.
  const bool has_type = q.dtype() == DType::kF32
                            ? !strict_f32_ && multiplies_natively(DType::kBF16)
                            : is_half(q.dtype()) && multiplies_natively(q.dtype());
  const int64_t depth = q.dim(3);
  return !variants_.is_plain(Switch::kAttention) && has_type && q.size() > 0 &&
         q.dim(1) == call::kFusedTokens && k.dim(1) == call::kFusedTokens &&
         (depth == 16 || depth == 32 || depth == 64) && v.dim(3) == depth && is_aligned(q) &&
         is_aligned(k) && is_aligned(v) && std::ranges::all_of(others, is_aligned);
}

void CudaBackend::weigh(const Tensor& q, const Tensor& k, const Tensor& bias, double scale,
                        const Tensor& weights) {
  const Tensor scores = empty_scores(q, k, widened(q.dtype()));
  multiply(by_head(q), views::transpose(by_head(k)), scale, {scores});
  if (bias.defined()) submit(kernel::Copy{bias, {scores, Write::kAdd}});
  submit(kernel::Softmax{.log = false, .x = views::rows(scores), .y = views::rows(weights)});
}

void CudaBackend::submit(const kernel::Attention& args) {
  const Tensor& q = args.q;
  if (can_fuse(q, args.k, args.v, {args.bias, args.out, args.weights})) {
    send(call_of(args));
    return;
  }
  const Tensor weights = args.weights.defined() ? args.weights : empty_scores(q, args.k, q.dtype());
  weigh(q, args.k, args.bias, args.scale, weights);
  multiply(weights, by_head(args.v), 1, {by_head(args.out)});
}

void CudaBackend::submit(const kernel::AttentionBackward& args) {
  const Tensor& q = args.q;
  if (can_fuse(q, args.k, args.v,
               {args.weights, args.bias, args.dout, args.dq.tensor, args.dk.tensor, args.dv.tensor,
                args.dbias.tensor})) {
    send(call_of(args));
    return;
  }
  Tensor weights = args.weights;
  if (!weights.defined()) {
    weights = empty_scores(q, args.k, q.dtype());
    weigh(q, args.k, args.bias, args.scale, weights);
  }
  const Tensor dout = by_head(args.dout);
  if (args.dv) multiply(views::transpose(weights), dout, 1, by_head(args.dv));
  if (args.dq || args.dk || args.dbias) {
    const Tensor dweights = empty_scores(q, args.k, widened(q.dtype()));
    multiply(dout, views::transpose(by_head(args.v)), 1, {dweights});
    const bool is_dbias = args.dbias && args.dbias.mode == Write::kOverwrite;
    const Tensor dscores = is_dbias ? args.dbias.tensor : views::empty_like(weights);
    const auto write_dscores = [&](const Destination& to) {
      submit(kernel::SoftmaxBackward{/*log=*/false, views::rows(weights), views::rows(dweights),
                                     views::rows(to)});
    };
    write_dscores({dscores});
    if (args.dbias && !is_dbias) write_dscores(args.dbias);
    if (args.dq) multiply(dscores, by_head(args.k), args.scale, by_head(args.dq));
    if (args.dk) multiply(views::transpose(dscores), by_head(q), args.scale, by_head(args.dk));
  }
  const auto sum_tokens = [&](const Tensor& gradient, const Destination& sums) {
    if (!sums) return;
    const Shape rows = {gradient.dim(0) * gradient.dim(1), sums.tensor.size()};
    submit(kernel::BiasBackward{.dy = views::reshape(gradient, rows), .dbias = sums});
  };
  sum_tokens(args.dq.tensor, args.dq_sums);
  sum_tokens(args.dk.tensor, args.dk_sums);
  sum_tokens(args.dv.tensor, args.dv_sums);
}

}  // namespace tabiya::cuda
