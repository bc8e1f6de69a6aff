// Attention over 64 tokens. A block takes one head, which stays in shared memory, and each of its
// four warps takes 16 tokens. Fragments are only loaded, multiplied and stored whole, so nothing
// depends on which thread holds which element.

#include <mma.h>

#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kTokens = call::kFusedTokens;
constexpr int kTile = 16;
constexpr int kWarps = kTokens / kTile;
constexpr int kHeadThreads = kWarps * kWarp;

/// For the softmax, this many lanes share a row of scores, and a warp takes its rows in passes.
constexpr int kRowLanes = kTokens / kPack;
constexpr int kRowsPerPass = kWarp / kRowLanes;
constexpr int kPasses = kTile / kRowsPerPass;

/// Older GPUs have no bf16 fragments. The backend does not send them that type.
template <class T>
constexpr bool kHasFragments =
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
    std::is_same_v<T, F16>;
#else
    true;
#endif

/// A matrix in shared memory, with tiles aligned to 32 bytes. The padding spreads a column over the
/// banks, and aligns each row to a fragment's size, as the PTX ISA asks: 32 bytes for f32 sums, and
/// 16 for bf16. An f16 fragment has 32 too, but its rows get only the 16 that CUDA C++ asks of
/// WMMA: with 16 elements of padding, BackwardMemory would not fit sm_75, which has no other half
/// type.
template <class T, int kRows, int kColumns>
struct alignas(32) Matrix {
  static constexpr int kStride = kColumns + 8;
  T values[kRows * kStride];

  TABIYA_DEVICE T* at(int row, int column) { return values + row * kStride + column; }
};

/// A warp's f32 results, on their way from fragments to threads.
using Strip = Matrix<float, kTile, kTokens>;

TABIYA_DEVICE int warp_index() { return threadIdx.x / kWarp; }
TABIYA_DEVICE int lane_index() { return threadIdx.x % kWarp; }
/// The row within its warp's 16, and the first column, of a lane's pack of scores.
TABIYA_DEVICE int score_row(int pass) { return pass * kRowsPerPass + lane_index() / kRowLanes; }
TABIYA_DEVICE int score_column() { return lane_index() % kRowLanes * kPack; }

/// Where the block's head lies in the arrays.
struct Head {
  int64_t start;   ///< The offset in [batch, tokens, heads, depth].
  int64_t stride;  ///< The distance between its tokens.
  int64_t scores;  ///< The offset in [batch, heads, tokens, tokens].

  TABIYA_DEVICE Head(int64_t heads, int depth) {
    const Quotient place = divide(blockIdx.x, heads);
    stride = heads * depth;
    start = place.whole * kTokens * stride + place.rest * depth;
    scores = int64_t{blockIdx.x} * kTokens * kTokens;
  }

  TABIYA_DEVICE int64_t own_scores(int pass) const {
    return scores + (warp_index() * kTile + score_row(pass)) * kTokens + score_column();
  }
};

/// A thread's part of a matrix on its way to shared memory. A kernel constructs all of these before
/// it stores any, so that their loads are in flight together.
template <class T, int kColumns>
struct Fetched {
  static constexpr int kPerRow = kColumns / kPack;
  static constexpr int kCount = kTokens * kPerRow / kHeadThreads;
  Pack<T, kPack> packs[kCount];

  TABIYA_DEVICE Fetched(const T* from, int64_t stride) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int pack = i * kHeadThreads + threadIdx.x;
      packs[i] = load_raw<kPack>(from + pack / kPerRow * stride + pack % kPerRow * kPack);
    }
  }

  TABIYA_DEVICE void put(Matrix<T, kTokens, kColumns>& to) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int pack = i * kHeadThreads + threadIdx.x;
      store_raw(packs[i], to.at(pack / kPerRow, pack % kPerRow * kPack));
    }
  }
};

template <class T>
TABIYA_DEVICE void store_shared(const Pack<float, kPack>& values, T* to) {
  *reinterpret_cast<uint4*>(to) = round_eight<T>(values);
}

template <class Use, class T, class Layout>
using Factor = wmma::fragment<Use, kTile, kTile, kTile, T, Layout>;

/// Loads a fragment from shared memory.
template <class Use, class T, class Layout>
TABIYA_DEVICE void load_tile(Factor<Use, T, Layout>& to, const T* tile, int stride) {
  wmma::load_matrix_sync(to, tile, stride);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
// The instruction that load_matrix_sync gives, with ".shared". nvcc leaves that out for bf16, and a
// tile then takes four generic loads and up to four transposes, instead of one ldmatrix.
#define TABIYA_LOAD_BF16_TILE(use, layout)                                                 \
  TABIYA_DEVICE void load_tile(Factor<wmma::matrix_##use, Bf16, wmma::layout##_major>& to, \
                               const Bf16* tile, int stride) {                             \
    uint32_t words[4];                                                                     \
    static_assert(sizeof words == sizeof to);                                              \
    asm volatile("wmma.load." #use ".sync.aligned." #layout                                \
                 ".m16n16k16.shared.bf16 {%0, %1, %2, %3}, [%4], %5;"                      \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])          \
                 : "l"(__cvta_generic_to_shared(tile)), "r"(stride)                        \
                 : "memory");                                                              \
    memcpy(to.x, words, sizeof words);                                                     \
  }
TABIYA_LOAD_BF16_TILE(a, row)
TABIYA_LOAD_BF16_TILE(a, col)
TABIYA_LOAD_BF16_TILE(b, row)
TABIYA_LOAD_BF16_TILE(b, col)
#endif

/// out [16, kColumns] = a [16, kInner] b [kInner, kColumns], by one warp. `a` may lie in `out`. The
/// warp's earlier writes are seen, and all of its lanes see the result.
template <int kInner, int kColumns, class LayoutA, class LayoutB, class T>
TABIYA_DEVICE void multiply(const T* a, int a_stride, const T* b, int b_stride, Strip& out) {
  constexpr bool kRowsOfA = std::is_same_v<LayoutA, wmma::row_major>;
  constexpr bool kRowsOfB = std::is_same_v<LayoutB, wmma::row_major>;
  __syncwarp();
  Factor<wmma::matrix_a, T, LayoutA> left[kInner / kTile];
#pragma unroll
  for (int k = 0; k < kInner; k += kTile) {
    load_tile(left[k / kTile], a + (kRowsOfA ? k : k * a_stride), a_stride);
  }
  __syncwarp();
#pragma unroll
  for (int column = 0; column < kColumns; column += kTile) {
    wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sums;
    wmma::fill_fragment(sums, 0.0F);
#pragma unroll
    for (int k = 0; k < kInner; k += kTile) {
      Factor<wmma::matrix_b, T, LayoutB> right;
      load_tile(right, b + (kRowsOfB ? k * b_stride + column : column * b_stride + k), b_stride);
      wmma::mma_sync(sums, left[k / kTile], right, sums);
    }
    wmma::store_matrix_sync(out.at(0, column), sums, Strip::kStride, wmma::mem_row_major);
  }
  __syncwarp();
}

/// Writes the warp's 16 tokens of a head.
template <class T, int kDepth>
TABIYA_DEVICE void write_tokens(Strip& strip, float scale, const Head& head, const Elements& to) {
  constexpr int kPerRow = kDepth / kPack;
#pragma unroll
  for (int i = 0; i < kTile * kPerRow / kWarp; ++i) {
    const int pack = i * kWarp + lane_index();
    const int row = pack / kPerRow;
    const int column = pack % kPerRow * kPack;
    Pack<float, kPack> values = load<kPack>(strip.at(row, column));
#pragma unroll
    for (int j = 0; j < kPack; ++j) values[j] *= scale;
    store(values,
          elements<T>(to) + head.start + (warp_index() * kTile + row) * head.stride + column,
          to.add);
  }
}

template <class T, int kDepth>
struct ForwardMemory {
  Matrix<T, kTokens, kDepth> q, k, v;
  Strip strips[kWarps];
};

template <class T, int kDepth>
TABIYA_DEVICE void attend(const call::Attention& args) {
  constexpr int kStride = Matrix<T, kTokens, kDepth>::kStride;
  auto& memory = *shared<ForwardMemory<T, kDepth>>();
  const Head head(args.q.dim(2), kDepth);
  const Fetched<T, kDepth> q(elements<T>(args.q) + head.start, head.stride);
  const Fetched<T, kDepth> k(elements<T>(args.k) + head.start, head.stride);
  const Fetched<T, kDepth> v(elements<T>(args.v) + head.start, head.stride);
  Pack<T, kPack> biases[kPasses];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    biases[pass] = args.bias.data != nullptr
                       ? load_raw<kPack>(elements<T>(args.bias) + head.own_scores(pass))
                       : convert_all<T>(Pack<float, kPack>{});
  }
  q.put(memory.q);
  k.put(memory.k);
  v.put(memory.v);
  __syncthreads();

  Strip& strip = memory.strips[warp_index()];
  multiply<kDepth, kTokens, wmma::row_major, wmma::col_major>(
      memory.q.at(warp_index() * kTile, 0), kStride, memory.k.values, kStride, strip);

  Pack<float, kPack> weights[kPasses];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    Pack<float, kPack> scores = load<kPack>(strip.at(score_row(pass), score_column()));
    float most = -INFINITY;
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      scores[i] = static_cast<float>(args.scale) * scores[i] + convert<float>(biases[pass][i]);
      most = fmax(most, scores[i]);
    }
    most = fold_in_warp(most, kRowLanes, Greater());
    float total = 0;
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      scores[i] = __expf(scores[i] - most);
      total += scores[i];
    }
    const float inverse = __fdividef(1, fold_in_warp(total, kRowLanes, Plus()));
#pragma unroll
    for (int i = 0; i < kPack; ++i) weights[pass][i] = scores[i] * inverse;
    if (args.weights.data != nullptr) {
      store(weights[pass], elements<T>(args.weights) + head.own_scores(pass));
    }
  }

  // The weights take the scores' place, which lets more blocks share a multiprocessor.
  using Weights = Matrix<T, kTile, kTokens>;
  static_assert(sizeof(Weights) <= sizeof(Strip));
  auto& rounded = reinterpret_cast<Weights&>(strip);
  __syncwarp();
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass)
    store_shared(weights[pass], rounded.at(score_row(pass), score_column()));
  multiply<kTokens, kDepth, wmma::row_major, wmma::row_major>(rounded.values, Weights::kStride,
                                                              memory.v.values, kStride, strip);
  write_tokens<T, kDepth>(strip, 1, head, args.out);
}

template <class T, int kDepth>
struct BackwardMemory {
  Matrix<T, kTokens, kDepth> q, k, v, dout;
  Matrix<T, kTokens, kTokens> square;  ///< The weights, and later the scores' gradient.
  Strip strips[kWarps];
};
static_assert(sizeof(BackwardMemory<F16, 64>) <= 64 << 10, "sm_75 has no more for a block");

template <class T, int kDepth>
TABIYA_DEVICE void attend_backward(const call::AttentionBackward& args) {
  constexpr int kStride = Matrix<T, kTokens, kDepth>::kStride;
  constexpr int kSquareStride = Matrix<T, kTokens, kTokens>::kStride;
  auto& memory = *shared<BackwardMemory<T, kDepth>>();
  const Head head(args.q.dim(2), kDepth);
  const Fetched<T, kDepth> q(elements<T>(args.q) + head.start, head.stride);
  const Fetched<T, kDepth> k(elements<T>(args.k) + head.start, head.stride);
  const Fetched<T, kDepth> v(elements<T>(args.v) + head.start, head.stride);
  const Fetched<T, kDepth> dout(elements<T>(args.dout) + head.start, head.stride);
  const Fetched<T, kTokens> weights(elements<T>(args.weights) + head.scores, kTokens);
  q.put(memory.q);
  k.put(memory.k);
  v.put(memory.v);
  dout.put(memory.dout);
  weights.put(memory.square);
  __syncthreads();

  Strip& strip = memory.strips[warp_index()];
  const int first = warp_index() * kTile;
  if (args.dv.data != nullptr) {
    multiply<kTokens, kDepth, wmma::col_major, wmma::row_major>(
        memory.square.at(0, first), kSquareStride, memory.dout.values, kStride, strip);
    write_tokens<T, kDepth>(strip, 1, head, args.dv);
  }
  multiply<kDepth, kTokens, wmma::row_major, wmma::col_major>(memory.dout.at(first, 0), kStride,
                                                              memory.v.values, kStride, strip);
  __syncthreads();  // No warp reads the others' weights from here on.

#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    T* const place = memory.square.at(first + score_row(pass), score_column());
    const Pack<float, kPack> weight = load<kPack>(place);
    Pack<float, kPack> gradient = load<kPack>(strip.at(score_row(pass), score_column()));
    float mean = 0;
#pragma unroll
    for (int i = 0; i < kPack; ++i) mean += weight[i] * gradient[i];
    mean = fold_in_warp(mean, kRowLanes, Plus());
#pragma unroll
    for (int i = 0; i < kPack; ++i) gradient[i] = weight[i] * (gradient[i] - mean);
    store_shared(gradient, place);
    if (args.dbias.data != nullptr) {
      store(gradient, elements<T>(args.dbias) + head.own_scores(pass), args.dbias.add);
    }
  }
  __syncthreads();

  if (args.dq.data != nullptr) {
    multiply<kTokens, kDepth, wmma::row_major, wmma::row_major>(
        memory.square.at(first, 0), kSquareStride, memory.k.values, kStride, strip);
    write_tokens<T, kDepth>(strip, static_cast<float>(args.scale), head, args.dq);
  }
  if (args.dk.data != nullptr) {
    multiply<kTokens, kDepth, wmma::col_major, wmma::row_major>(
        memory.square.at(0, first), kSquareStride, memory.q.values, kStride, strip);
    write_tokens<T, kDepth>(strip, static_cast<float>(args.scale), head, args.dk);
  }
}

template <class T, int kDepth>
__global__ void __launch_bounds__(kHeadThreads) attention(call::Attention args) {
  if constexpr (kHasFragments<T>) {
    attend<T, kDepth>(args);
  } else {
    __trap();
  }
}

template <class T, int kDepth>
__global__ void __launch_bounds__(kHeadThreads) attention_backward(call::AttentionBackward args) {
  if constexpr (kHasFragments<T>) {
    attend_backward<T, kDepth>(args);
  } else {
    __trap();
  }
}

template <class T, int kDepth>
void launch_heads(Stream& stream, const call::Attention& args) {
  stream.launch(attention<T, kDepth>,
                {args.q.dim(0) * args.q.dim(2), kHeadThreads, sizeof(ForwardMemory<T, kDepth>)},
                args);
}

template <class T, int kDepth>
void launch_heads(Stream& stream, const call::AttentionBackward& args) {
  stream.launch(attention_backward<T, kDepth>,
                {args.q.dim(0) * args.q.dim(2), kHeadThreads, sizeof(BackwardMemory<T, kDepth>)},
                args);
}

template <class T, class Args>
void launch_for_depth(Stream& stream, const Args& args) {
  if (args.q.dim(3) == 16) return launch_heads<T, 16>(stream, args);
  if (args.q.dim(3) == 32) return launch_heads<T, 32>(stream, args);
  launch_heads<T, 64>(stream, args);
}

}  // namespace

void execute(Stream& stream, const call::Attention& args) {
  if (args.q.dtype == DType::kF16) return launch_for_depth<F16>(stream, args);
  launch_for_depth<Bf16>(stream, args);
}

void execute(Stream& stream, const call::AttentionBackward& args) {
  if (args.q.dtype == DType::kF16) return launch_for_depth<F16>(stream, args);
  launch_for_depth<Bf16>(stream, args);
}

}  // namespace tabiya::cuda
