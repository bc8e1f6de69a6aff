// Attention runs one head at a time, so that its scores never leave the cache. Heads of whole tiles
// have a routine of their own, and all others use the general matmul.

#include "tabiya/engine/backends/cpu/attention.h"

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/multiply.h"
#include "tabiya/engine/backends/cpu/staging.h"
#include "tabiya/engine/base/work_stealing.h"

namespace tabiya::cpu {
namespace {

/// Head `index`, counted over the whole batch, of a [batch, tokens, heads, depth] tensor.
Tile columns_of(const Tensor& x, int64_t index) {
  if (!x.defined()) return {};
  const int64_t tokens = x.dim(1);
  const int64_t heads = x.dim(2);
  const int64_t depth = x.dim(3);
  // The stride of an axis of one entry can be anything.
  const int64_t stride = x.is_contiguous() ? heads * depth : x.strides()[1];
  const int64_t first = index / heads * tokens * stride + index % heads * depth;
  return {(run_of(x) + first).data, x.dtype(), tokens, depth, stride};
}

/// Head `index` of a [batch, heads, queries, keys] tensor.
Tile scores_of(const Tensor& x, int64_t index) {
  if (!x.defined()) return {};
  const int64_t queries = x.dim(2);
  const int64_t keys = x.dim(3);
  return {(run_of(x) + index * queries * keys).data, x.dtype(), queries, keys, keys};
}

simd::AttentionHead head_of(const kernel::Attention& args, int64_t index) {
  return {.q = columns_of(args.q, index),
          .k = columns_of(args.k, index),
          .v = columns_of(args.v, index),
          .bias = scores_of(args.bias, index),
          .scale = args.scale,
          .out = columns_of(args.out, index),
          .weights = scores_of(args.weights, index)};
}

simd::AttentionHeadBackward head_of(const kernel::AttentionBackward& args, int64_t index) {
  return {.q = columns_of(args.q, index),
          .k = columns_of(args.k, index),
          .v = columns_of(args.v, index),
          .weights = scores_of(args.weights, index),
          .scale = args.scale,
          .dout = columns_of(args.dout, index),
          .dq = {columns_of(args.dq.tensor, index), args.dq.mode},
          .dk = {columns_of(args.dk.tensor, index), args.dk.mode},
          .dv = {columns_of(args.dv.tensor, index), args.dv.mode},
          .dbias = {scores_of(args.dbias.tensor, index), args.dbias.mode}};
}

// Both overloads get two [queries, keys] scratch matrices: one of the accumulation type and one of
// q's type. If those types are equal, they are one matrix.

template <class S>
void attend(const simd::AttentionHead& head, const Matrix<simd::Wide<S>>& scores, Tile weights) {
  if (head.weights) weights = head.weights;
  multiply({.a = {head.q}, .b = {head.k, true}, .scale = head.scale, .c = Tile::of(scores)});
  {
    const Input<S> bias(head.bias);
    const Output<S> y(weights);
    simd::run(simd::Softmax<S>{
        .x = scores.readable(), .bias = bias.matrix(), .work = scores, .y = y.matrix()});
  }
  multiply({.a = {weights}, .b = {head.v}, .c = head.out});
}

template <class S>
void attend(const simd::AttentionHeadBackward& head, const Matrix<simd::Wide<S>>& dweights,
            Tile dscores) {
  const auto multiply_into = [&](const simd::Target& to, Factor a, const Tile& b, double scale) {
    multiply({.a = a, .b = {b}, .scale = scale, .c = to.tile, .mode = to.mode});
  };
  // The scores' gradient is also the bias's, and is computed in dbias where possible.
  const bool adds = head.dbias.tile && head.dbias.mode == Write::kAdd;
  if (head.dbias.tile && !adds) dscores = head.dbias.tile;
  const auto through_softmax = [&](const Tile& to, Write mode) {
    const Input<S> y(head.weights);
    const Output<S> dx(to, mode);
    simd::run(simd::SoftmaxBackward<S>{
        .y = y.matrix(), .dy = dweights.readable(), .dx = dx.matrix(), .mode = mode});
  };

  multiply_into(head.dv, {head.weights, true}, head.dout, 1);
  multiply({.a = {head.dout}, .b = {head.v, true}, .c = Tile::of(dweights)});
  if (adds) through_softmax(head.dbias.tile, Write::kAdd);
  through_softmax(dscores, Write::kOverwrite);
  multiply_into(head.dq, {dscores}, head.k, head.scale);
  multiply_into(head.dk, {dscores, true}, head.q, head.scale);
}

template <class S, class Kernel>
void attend_by_matmuls(const Kernel& args, int64_t begin, int64_t end) {
  const DType dtype = args.q.dtype();
  const Shape scores = {args.q.dim(1), args.k.dim(1)};
  const Scratch<simd::Wide<S>> wide(scores[0], scores[1]);
  const Tensor half = is_half(dtype) ? Tensor::empty(scores, dtype) : Tensor();
  const Tile stored = half.defined() ? tile_of(half) : Tile::of(wide.matrix());
  for (int64_t i = begin; i < end; ++i) attend<S>(head_of(args, i), wide.matrix(), stored);
}

template <class Kernel>
void attend_heads(const Kernel& args, int64_t begin, int64_t end) {
  auto head = head_of(args, begin);
  const int64_t bytes = simd::space_to_attend(head.q, head.v);
  if (bytes == 0) {
    with_stored_type(args.q.dtype(), [&]<class S>(S) { attend_by_matmuls<S>(args, begin, end); });
    return;
  }
  const Block space = allocate_host(bytes);
  for (int64_t i = begin + 1; i <= end; ++i) {
    const auto next = i < end ? head_of(args, i) : decltype(head){};
    simd::attend(head, next, space.data());
    head = next;
  }
}

template <class Kernel>
void attend_all(const Kernel& args) {
  const int64_t grain = kElementGrain / (args.q.dim(1) * args.k.dim(1) + 1);
  parallel_for(args.q.dim(0) * args.q.dim(2), grain, [&](int64_t first, int64_t last) {
    run_with_help(last - first, grain, 1, [&](int64_t begin, int64_t end) {
      attend_heads(args, first + begin, first + end);
    });
  });
}

}  // namespace

simd::AttentionHead attention_head(const kernel::Attention& args, int64_t index) {
  return head_of(args, index);
}

void attend_by_matmuls(const simd::AttentionHead& head, const Matrix<float>& scores) {
  attend<float>(head, scores, Tile::of(scores));
}

void CpuBackend::execute(const kernel::Attention& args) { attend_all(args); }
void CpuBackend::execute(const kernel::AttentionBackward& args) { attend_all(args); }

}  // namespace tabiya::cpu
