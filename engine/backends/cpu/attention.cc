// One head at a time, so that its scores never leave the cache.

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

/// One head of one batch entry.
struct Head {
  int64_t entry;
  int64_t index;
  int64_t count;

  /// Its columns of a [batch, tokens, heads, depth] tensor.
  Tile columns(const Tensor& x) const {
    if (!x.defined()) return {};
    const int64_t tokens = x.dim(1);
    const int64_t depth = x.dim(3);
    const Tile all{x.data(), x.dtype(), x.dim(0) * tokens, count * depth, count * depth};
    return all.part({entry * tokens, tokens, index * depth, depth});
  }

  /// Its matrix of a [batch, heads, queries, keys] tensor.
  Tile scores(const Tensor& x) const {
    if (!x.defined()) return {};
    const int64_t first = (entry * count + index) * x.dim(2);
    return tile_of(x).row_range(first, first + x.dim(2));
  }
};

/// Calls `work(head, scratch)`, with a [queries, keys] matrix of the thread's own.
template <class T, class Work>
void for_each_head(const Tensor& q, const Tensor& k, const Work& work) {
  const int64_t heads = q.dim(2);
  const int64_t grain = kElementGrain / (q.dim(1) * k.dim(1) + 1);
  parallel_for(q.dim(0) * heads, grain, [&](int64_t begin, int64_t end) {
    const Scratch<T> scratch(q.dim(1), k.dim(1));
    for (int64_t i = begin; i < end; ++i) work(Head{i / heads, i % heads, heads}, scratch.matrix());
  });
}

/// Runs `gemm` into a head's part of a destination, if it is wanted.
template <class T>
void multiply_into(const Destination& to, const Head& head, simd::Gemm<T> gemm) {
  if (!to) return;
  const Output<T> out(head.columns(to.tensor), to.mode);
  gemm.c = out.matrix();
  gemm.mode = to.mode;
  simd::run(gemm);
}

template <class T>
void forward(const kernel::Attention& args) {
  const Destination out{args.out};
  for_each_head<T>(args.q, args.k, [&](const Head& head, const simd::Matrix<T>& scores) {
    const Input<T> q(head.columns(args.q));
    const Input<T> k(head.columns(args.k));
    const Input<T> v(head.columns(args.v));
    const Input<T> bias(head.scores(args.bias));
    const Output<T> kept(head.scores(args.weights));
    const simd::Matrix<T>& weights = kept.matrix() ? kept.matrix() : scores;
    simd::run(simd::Gemm<T>{.a = q.matrix(),
                            .b = k.matrix(),
                            .transpose_b = true,
                            .scale = static_cast<T>(args.scale),
                            .c = weights});
    simd::run(simd::Softmax<T>{.x = weights.readable(), .bias = bias.matrix(), .y = weights});
    multiply_into<T>(out, head, {.a = weights.readable(), .b = v.matrix()});
  });
}

template <class T>
void backward(const kernel::AttentionBackward& args) {
  const auto scale = static_cast<T>(args.scale);
  for_each_head<T>(args.q, args.k, [&](const Head& head, const simd::Matrix<T>& scratch) {
    const Input<T> q(head.columns(args.q));
    const Input<T> k(head.columns(args.k));
    const Input<T> v(head.columns(args.v));
    const Input<T> weights(head.scores(args.weights));
    const Input<T> dout(head.columns(args.dout));
    // The scores' gradient is the bias's too, and is worked out in its place where it can be.
    const Tile dbias = head.scores(args.dbias.tensor);
    const bool in_place = dbias && args.dbias.mode == Write::kOverwrite;
    const Output<T> kept(in_place ? dbias : Tile());
    const simd::Matrix<T>& dscores = in_place ? kept.matrix() : scratch;

    simd::run(
        simd::Gemm<T>{.a = dout.matrix(), .b = v.matrix(), .transpose_b = true, .c = dscores});
    simd::run(
        simd::SoftmaxBackward<T>{.y = weights.matrix(), .dy = dscores.readable(), .dx = dscores});
    if (dbias && !in_place) store(dscores, dbias, Write::kAdd);
    multiply_into<T>(args.dv, head,
                     {.a = weights.matrix(), .transpose_a = true, .b = dout.matrix()});
    multiply_into<T>(args.dq, head, {.a = dscores.readable(), .b = k.matrix(), .scale = scale});
    multiply_into<T>(
        args.dk, head,
        {.a = dscores.readable(), .transpose_a = true, .b = q.matrix(), .scale = scale});
  });
}

}  // namespace

void CpuBackend::execute(const kernel::Attention& args) {
  with_wide_type(args.q.dtype(), [&]<class T>(T) { forward<T>(args); });
}

void CpuBackend::execute(const kernel::AttentionBackward& args) {
  with_wide_type(args.q.dtype(), [&]<class T>(T) { backward<T>(args); });
}

}  // namespace tabiya::cpu
