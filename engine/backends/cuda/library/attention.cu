// Attention over 64 tokens. A block takes one head at a time, and each of its four warps takes 16
// tokens, whose scores stay in its registers. The backward pass computes the weights again, which
// costs less than storing and reading them.

#include "tabiya/engine/backends/cuda/library/columns.cuh"
#include "tabiya/engine/backends/cuda/library/tiles.cuh"

namespace tabiya::cuda {
namespace {

constexpr int kTokens = call::kFusedTokens;
constexpr int kWarps = kTokens / kTile;
constexpr int kHeadThreads = kWarps * kWarp;

/// The number of blocks that share a multiprocessor in the backward pass.
template <class T, int kDepth>
constexpr int kResidentBlocks = sizeof(T) * kDepth <= 32   ? 4
                                : sizeof(T) * kDepth <= 64 ? 3
                                                           : 2;

template <class T, int kDepth>
using Tokens = SharedMatrix<T, kTokens, kDepth>;
/// A warp's 16 rows of scores.
using Scores = Sums[kWarps];

TABIYA_DEVICE int first_token() { return threadIdx.x / kWarp * kTile; }

/// Where one head of one batch entry lies in the arrays.
template <class T>
struct Head {
  int64_t entry, index;

  /// For an array [batch, tokens, heads, depth].
  TABIYA_DEVICE T* tokens(const Array& x) const {
    return elements<T>(x) + entry * x.strides()[0] + index * x.strides()[2];
  }
  /// For an array [batch, heads, tokens, tokens].
  TABIYA_DEVICE T* scores(const Array& x) const {
    return elements<T>(x) + entry * x.strides()[0] + index * x.strides()[1];
  }

  template <int kDepth>
  TABIYA_DEVICE void fetch_tokens(Tokens<T, kDepth>& to, const Array& x) const {
    to.template fetch<kHeadThreads>(tokens(x), x.strides()[1]);
  }
  TABIYA_DEVICE void fetch_scores(Tokens<T, kTokens>& to, const Array& x) const {
    if (x) to.template fetch<kHeadThreads>(scores(x), kTokens);
  }
  TABIYA_DEVICE void store_scores(const Scores& from, const Array& to) const {
    if (!to) return;
#pragma unroll
    for (int j = 0; j < kWarps; ++j) {
      from[j].store_to(scores(to) + first_token() * kTokens + j * kTile, kTokens, 1, to.add);
    }
  }
};

/// scores = the warp's rows of a, times bᵀ.
template <class T, int kDepth>
TABIYA_DEVICE void multiply_tokens(const Tokens<T, kDepth>& a, const Tokens<T, kDepth>& b,
                                   Scores& scores) {
#pragma unroll
  for (int k = 0; k < kDepth; k += kTile) {
    const auto left = Factor<T>::template from<false>(a, first_token(), k);
#pragma unroll
    for (int j = 0; j < kWarps; ++j) {
      multiply_add(scores[j], left, Factor<T>::template from<false>(b, j * kTile, k));
    }
  }
}

/// Folds each of the lane's two rows of scores, where `term(tile, value)` gives an entry.
template <class Op, class Term>
TABIYA_DEVICE Pack<float, 2> fold_rows(float start, Op op, const Term& term) {
  Pack<float, 2> results = {{start, start}};
#pragma unroll
  for (int j = 0; j < kWarps; ++j) {
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i)
      results[Sums::half_of(i)] = op(results[Sums::half_of(i)], term(j, i));
  }
  return {{fold_in_warp(results[0], kQuad, op), fold_in_warp(results[1], kQuad, op)}};
}

/// Replaces each score with `change(tile, value, the lane's row)`.
template <class Change>
TABIYA_DEVICE void change_each(Scores& scores, const Change& change) {
#pragma unroll
  for (int j = 0; j < kWarps; ++j) {
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) scores[j].values[i] = change(j, i, Sums::half_of(i));
  }
}

template <class T, int kDepth>
struct ForwardMemory {
  Tokens<T, kDepth> q, k, v;
  /// The bias. In the backward pass it then holds the weights, and last the scores' gradient.
  Tokens<T, kTokens> square;
};

/// Computes the warp's weights, rounded to T.
template <class T, int kDepth>
TABIYA_DEVICE void weigh(const ForwardMemory<T, kDepth>& memory, float scale, bool has_bias,
                         Scores& weights) {
  multiply_tokens(memory.q, memory.k, weights);
#pragma unroll
  for (int j = 0; j < kWarps; ++j) {
    Sums bias;
    if (has_bias) bias.read(memory.square, first_token(), j * kTile);
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i)
      weights[j].values[i] = fmaf(scale, weights[j].values[i], bias.values[i]);
  }
  const auto weight = [&](int j, int i) { return weights[j].values[i]; };
  const Pack<float, 2> max = fold_rows(-INFINITY, Greater(), weight);
  change_each(weights, [&](int j, int i, int row) { return __expf(weight(j, i) - max[row]); });
  const Pack<float, 2> totals = fold_rows(0, Plus(), weight);
  const Pack<float, 2> inverses = {{__fdividef(1, totals[0]), __fdividef(1, totals[1])}};
  change_each(weights, [&](int j, int i, int row) {
    return convert<float>(convert<T>(weight(j, i) * inverses[row]));
  });
}

/// Each lane's sums over tokens, for its four columns of each tile.
template <int kDepth>
using TokenSums = Pack<float, 4>[kDepth / kTile];

/// Stores the warp's 16 tokens of scale * a b, where `left(j)` gives tile j of a, and adds them to
/// `token_sums`.
template <class T, int kDepth, class Left>
TABIYA_DEVICE void mix(const Left& left, const Tokens<T, kDepth>& b, float scale,
                       const Head<T>& head, const Array& to, TokenSums<kDepth>& token_sums) {
  if (!to) return;
  Sums sums[kDepth / kTile];
#pragma unroll
  for (int j = 0; j < kWarps; ++j) {
    const Factor<T> a = left(j);
#pragma unroll
    for (int d = 0; d < kDepth / kTile; ++d) {
      multiply_add(sums[d], a, Factor<T>::template from<true>(b, d * kTile, j * kTile));
    }
  }
  const int64_t stride = to.strides()[1];
#pragma unroll
  for (int d = 0; d < kDepth / kTile; ++d) {
    const Pack<float, 4> added = sums[d].store_to(
        head.tokens(to) + first_token() * stride + d * kTile, stride, scale, to.add);
#pragma unroll
    for (int i = 0; i < 4; ++i) token_sums[d][i] += added[i];
  }
}

template <class T, int kDepth>
__global__ void __launch_bounds__(kHeadThreads, 4) attention(call::Attention args) {
  auto& memory = *shared<ForwardMemory<T, kDepth>>();
  const Quotient place = divide(blockIdx.x, args.q.dim(2));
  const Head<T> head = {place.whole, place.rest};
  head.fetch_tokens(memory.q, args.q);
  head.fetch_tokens(memory.k, args.k);
  head.fetch_tokens(memory.v, args.v);
  head.fetch_scores(memory.square, args.bias);
  ptx::wait_for_copies();
  __syncthreads();

  Scores weights;
  weigh(memory, static_cast<float>(args.scale), args.bias.defined(), weights);
  head.store_scores(weights, args.weights);
  TokenSums<kDepth> unused = {};
  mix([&](int j) { return Factor<T>::of(weights[j]); }, memory.v, 1, head, args.out, unused);
}

template <class T, int kDepth>
struct BackwardMemory : ForwardMemory<T, kDepth> {
  Tokens<T, kDepth> dout;
};
static_assert(sizeof(BackwardMemory<F16, 64>) <= 64 << 10, "sm_75 has no more for a block");
static_assert(sizeof(BackwardMemory<float, 64>) <= 99 << 10, "sm_86 has no more for a block");

/// The gradients of q, k and v, in that order.
constexpr int kGradients = 3;

/// Adds up the token sums of the block's lanes and warps, and writes them to `to` [3, depth].
template <int kDepth>
TABIYA_DEVICE void store_token_sums(const TokenSums<kDepth> (&sums)[kGradients], float* to) {
  constexpr int kCount = kGradients * kDepth;
  float* const of_warps = shared<float>();
#pragma unroll
  for (int column = 0; column < kCount; column += kTile) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float sum = sums[column / kDepth][column % kDepth / kTile][i];
#pragma unroll
      for (int step = kQuad; step < kWarp; step *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, step);
      if (lane_index() < kQuad)
        of_warps[threadIdx.x / kWarp * kCount + column + Sums::stored_column() + i] = sum;
    }
  }
  __syncthreads();
  for (int column = threadIdx.x; column < kCount; column += kHeadThreads) {
    float total = 0;
    for (int warp = 0; warp < kWarps; ++warp) total += of_warps[warp * kCount + column];
    to[column] = total;
  }
  __syncthreads();
}

/// blockIdx.x picks a head, and blockIdx.y some entries of the batch. `partial` is
/// [heads, gridDim.y, 3, depth], or null if no token sums are wanted.
template <class T, int kDepth>
__global__ void __launch_bounds__(kHeadThreads, kResidentBlocks<T, kDepth>)
    attention_backward(call::AttentionBackward args, float* partial, unsigned* tickets) {
  auto& memory = *shared<BackwardMemory<T, kDepth>>();
  const auto scale = static_cast<float>(args.scale);
  const auto transposed_square = [&](int j) {
    return Factor<T>::template from<true>(memory.square, first_token(), j * kTile);
  };
  const auto write_square = [&](const Scores& from) {
#pragma unroll
    for (int j = 0; j < kWarps; ++j) from[j].write(memory.square, first_token(), j * kTile);
  };
  TokenSums<kDepth> token_sums[kGradients] = {};
  for (Head<T> head = {blockIdx.y, blockIdx.x}; head.entry < args.q.dim(0);
       head.entry += gridDim.y) {
    head.fetch_tokens(memory.q, args.q);
    head.fetch_tokens(memory.k, args.k);
    head.fetch_tokens(memory.v, args.v);
    head.fetch_tokens(memory.dout, args.dout);
    if (args.weights) {
      head.fetch_scores(memory.square, args.weights);
    } else {
      head.fetch_scores(memory.square, args.bias);
    }
    ptx::wait_for_copies();
    __syncthreads();

    // Until the next barrier, a lane touches only its own entries of the square.
    Scores weights;
    if (args.weights) {
#pragma unroll
      for (int j = 0; j < kWarps; ++j) weights[j].read(memory.square, first_token(), j * kTile);
    } else {
      weigh(memory, scale, args.bias.defined(), weights);
      write_square(weights);
    }
    Scores dscores;
    multiply_tokens(memory.dout, memory.v, dscores);
    const Pack<float, 2> means = fold_rows(
        0, Plus(), [&](int j, int i) { return weights[j].values[i] * dscores[j].values[i]; });
    change_each(dscores, [&](int j, int i, int row) {
      return weights[j].values[i] * (dscores[j].values[i] - means[row]);
    });
    head.store_scores(dscores, args.dbias);
    mix([&](int j) { return Factor<T>::of(dscores[j]); }, memory.k, scale, head, args.dq,
        token_sums[0]);
    __syncthreads();
    mix(transposed_square, memory.dout, 1, head, args.dv, token_sums[2]);
    __syncthreads();
    write_square(dscores);
    __syncthreads();
    mix(transposed_square, memory.q, scale, head, args.dk, token_sums[1]);
    __syncthreads();
  }
  if (partial == nullptr) return;

  const int64_t first_part = int64_t{blockIdx.x} * gridDim.y;
  partial += first_part * kGradients * kDepth;
  store_token_sums<kDepth>(token_sums, partial + blockIdx.y * kGradients * kDepth);
  sum_over_blocks<kGradients>(partial, blockIdx.y, gridDim.y, kDepth, kDepth,
                              tickets + (gridDim.y > 1 ? first_part : 0),
                              [&](int column, const float(&totals)[kGradients]) {
                                const int64_t at = int64_t{blockIdx.x} * kDepth + column;
                                if (args.dq_sums) store_any(totals[0], args.dq_sums, at);
                                if (args.dk_sums) store_any(totals[1], args.dk_sums, at);
                                if (args.dv_sums) store_any(totals[2], args.dv_sums, at);
                              });
}

template <class T, int kDepth>
void launch_heads(Stream& stream, const call::Attention& args) {
  stream.launch(attention<T, kDepth>,
                {args.q.dim(0) * args.q.dim(2), kHeadThreads, sizeof(ForwardMemory<T, kDepth>)},
                args);
}

template <class T, int kDepth>
void launch_heads(Stream& stream, const call::AttentionBackward& args) {
  // Several waves of blocks even out the multiprocessors' loads.
  constexpr int kWaves = 8;
  const int64_t heads = args.q.dim(2);
  const int64_t room =
      std::min(kWaves * kResidentBlocks<T, kDepth> * stream.multiprocessors(), kTickets);
  const int64_t turns = ceil_div(args.q.dim(0), std::max<int64_t>(room / heads, 1));
  const int64_t parts = ceil_div(args.q.dim(0), turns);
  const bool has_sums = args.dq_sums || args.dk_sums || args.dv_sums;
  const Scratch<float> partial(stream, has_sums ? heads * parts * kGradients * kDepth : 0);
  stream.launch(attention_backward<T, kDepth>,
                {heads, kHeadThreads, sizeof(BackwardMemory<T, kDepth>), parts}, args,
                partial.data(), stream.tickets());
}

template <class T>
void launch_for_depth(Stream& stream, const auto& args) {
  if (args.q.dim(3) == 16) return launch_heads<T, 16>(stream, args);
  if (args.q.dim(3) == 32) return launch_heads<T, 32>(stream, args);
  launch_heads<T, 64>(stream, args);
}

void launch_for_type(Stream& stream, const auto& args) {
  if (args.q.dtype == DType::kF32) return launch_for_depth<float>(stream, args);
  if (args.q.dtype == DType::kF16) return launch_for_depth<F16>(stream, args);
  launch_for_depth<Bf16>(stream, args);
}

}  // namespace

void execute(Stream& stream, const call::Attention& args) { launch_for_type(stream, args); }
void execute(Stream& stream, const call::AttentionBackward& args) { launch_for_type(stream, args); }

}  // namespace tabiya::cuda
