// One head at a time, so that its scores never leave the cache.

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/product.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

/// One head of one batch entry.
struct Head {
  int64_t entry;
  int64_t index;
  int64_t count;

  Head next() const {
    return index + 1 < count ? Head{entry, index + 1, count} : Head{entry + 1, 0, count};
  }

  /// Its columns of a [batch, tokens, heads, depth] tensor.
  Tile columns(const Tensor& x) const {
    if (!x.defined() || entry == x.dim(0)) return {};
    const int64_t tokens = x.dim(1);
    const int64_t depth = x.dim(3);
    const Tile all{x.data(), x.dtype(), x.dim(0) * tokens, count * depth, count * depth};
    return all.part({entry * tokens, tokens, index * depth, depth});
  }

  /// Its matrix of a [batch, heads, queries, keys] tensor.
  Tile scores(const Tensor& x) const {
    if (!x.defined() || entry == x.dim(0)) return {};
    const int64_t queries = x.dim(2);
    const int64_t keys = x.dim(3);
    return {(run_of(x) + (entry * count + index) * queries * keys).data, x.dtype(), queries, keys,
            keys};
  }
};

/// Calls `work(head, wide, stored)`, with two [queries, keys] matrices of the thread's own: one of
/// the wide type and one of q's. They are the same if those types are.
template <class T, class Work>
void for_each_head(const Tensor& q, const Tensor& k, const Work& work) {
  const int64_t heads = q.dim(2);
  const int64_t grain = kElementGrain / (q.dim(1) * k.dim(1) + 1);
  parallel_for(q.dim(0) * heads, grain, [&](int64_t begin, int64_t end) {
    const Scratch<T> wide(q.dim(1), k.dim(1));
    const Tensor half =
        is_half(q.dtype()) ? Tensor::empty({q.dim(1), k.dim(1)}, q.dtype()) : Tensor();
    const Tile stored = half.defined() ? tile_of(half) : Tile::of(wide.matrix());
    for (int64_t i = begin; i < end; ++i)
      work(Head{i / heads, i % heads, heads}, wide.matrix(), stored);
  });
}

template <class S>
void forward(const kernel::Attention& args) {
  using T = simd::Wide<S>;
  for_each_head<T>(args.q, args.k, [&](const Head& head, const Matrix<T>& scores, Tile weights) {
    if (args.weights.defined()) weights = head.scores(args.weights);
    multiply({.a = {head.columns(args.q)},
              .b = {head.columns(args.k), true},
              .scale = args.scale,
              .c = Tile::of(scores),
              .upcoming = weights});
    {
      const Input<S> bias(head.scores(args.bias));
      const Output<S> y(weights);
      simd::run(simd::Softmax<S>{
          .x = scores.readable(), .bias = bias.matrix(), .work = scores, .y = y.matrix()});
    }
    multiply({.a = {weights},
              .b = {head.columns(args.v)},
              .c = head.columns(args.out),
              .upcoming = head.next().scores(args.bias)});
  });
}

template <class S>
void backward(const kernel::AttentionBackward& args) {
  using T = simd::Wide<S>;
  for_each_head<T>(args.q, args.k, [&](const Head& head, const Matrix<T>& dweights, Tile dscores) {
    const auto multiply_into = [&](const Destination& to, simd::Gemm gemm) {
      gemm.c = head.columns(to.tensor);
      gemm.mode = to.mode;
      multiply(gemm);
    };
    const Tile weights = head.scores(args.weights);
    const Tile dout = head.columns(args.dout);
    // The scores' gradient is the bias's too, and is worked out in its place where it can be.
    const Tile dbias = head.scores(args.dbias.tensor);
    const bool adds = dbias && args.dbias.mode == Write::kAdd;
    if (dbias && !adds) dscores = dbias;
    const auto through_softmax = [&](const Tile& to, Write mode) {
      const Input<S> y(weights);
      const Output<S> dx(to, mode);
      simd::run(simd::SoftmaxBackward<S>{
          .y = y.matrix(), .dy = dweights.readable(), .dx = dx.matrix(), .mode = mode});
    };

    multiply_into(args.dv, {.a = {weights, true}, .b = {dout}, .upcoming = head.columns(args.v)});
    multiply({.a = {dout},
              .b = {head.columns(args.v), true},
              .c = Tile::of(dweights),
              .upcoming = dbias});
    if (adds) through_softmax(dbias, Write::kAdd);
    through_softmax(dscores, Write::kOverwrite);
    multiply_into(args.dq, {.a = {dscores},
                            .b = {head.columns(args.k)},
                            .scale = args.scale,
                            .upcoming = head.columns(args.q)});
    multiply_into(args.dk, {.a = {dscores, true},
                            .b = {head.columns(args.q)},
                            .scale = args.scale,
                            .upcoming = head.next().scores(args.weights)});
  });
}

}  // namespace

void CpuBackend::execute(const kernel::Attention& args) {
  with_stored_type(args.q.dtype(), [&]<class S>(S) { forward<S>(args); });
}

void CpuBackend::execute(const kernel::AttentionBackward& args) {
  with_stored_type(args.q.dtype(), [&]<class S>(S) { backward<S>(args); });
}

}  // namespace tabiya::cpu
