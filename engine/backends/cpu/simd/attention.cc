// Attention on a head whose sizes are whole tiles. Its matmuls are too small to repay the general
// matmul's set-up. Here the small operands are packed once, the scores are processed in blocks of
// rows that stay in the first-level cache, and the next head is prefetched meanwhile.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/attention.cc"
#include <hwy/foreach_target.h>

#include <array>

#include "tabiya/engine/backends/cpu/simd/gemm_pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockRows = 16;

/// Cache lines that lie `step` bytes apart.
struct Walk {
  const std::byte* at;
  int64_t step;
  int64_t lines;
};

/// Hands out the cache lines of some matrices, so that a matmul can prefetch one for each word.
class FetchQueue {
 public:
  HWY_INLINE FetchQueue(std::initializer_list<const Tile*> tiles) {
    for (const Tile* tile : tiles) {
      if (!*tile) continue;
      const int64_t bytes = tile->cols * size_of(tile->dtype);
      if (tile->stride == tile->cols) {
        add({tile->data, kCacheLine, tile->rows * bytes / kCacheLine});
        continue;
      }
      // A cache line that starts before a narrow head was already fetched with the previous head,
      // provided that all rows lie alike in their lines.
      const int64_t step = tile->stride * size_of(tile->dtype);
      const auto next_line =
          static_cast<int64_t>(-reinterpret_cast<uintptr_t>(tile->data) % kCacheLine);
      for (int64_t at = step % kCacheLine == 0 ? next_line : 0; at < bytes; at += kCacheLine)
        add({tile->data + at, step, tile->rows});
    }
  }

  /// When no lines are left, the walk repeats one line that is in the cache.
  HWY_INLINE Walk take(int64_t lines) {
    if (done_ == count_) return {reinterpret_cast<std::byte*>(this), 0, lines};
    Walk& rest = walks_[done_];
    const Walk part = {rest.at, rest.step, lines};
    rest.at += lines * rest.step;
    rest.lines -= lines;
    if (rest.lines <= 0) ++done_;
    return part;
  }

 private:
  HWY_INLINE void add(const Walk& walk) {
    if (count_ < walks_.size()) walks_[count_++] = walk;
  }

  size_t done_ = 0;
  size_t count_ = 0;
  std::array<Walk, 32> walks_;
};

/// The left operand as words (see words-inl.h), with strides in bytes.
struct Words {
  const std::byte* data;
  int64_t rows;
  int64_t row_step;
  int64_t word_step;
};

/// The words of `count` rows, starting at row `first`.
HWY_INLINE Words rows_of(const Tile& x, int64_t first, int64_t count) {
  return {x.row(first).data, count, x.stride * size_of(x.dtype), sizeof(float)};
}

/// The right operand as words, with steps in words.
struct RightWords {
  const float* data;
  int64_t words;
  int64_t word_step;
  int64_t col_step;  ///< From one panel to the next, for each of its columns.
};

/// out = scale * a b + addend
template <class Out, class Addend = Out>
struct Result {
  Matrix<Out> out;
  float scale = 1;
  Matrix<const Addend> addend;  ///< Optional.
};

/// The arguments are read field by field: a copy of a whole struct would wait until all earlier
/// stores have reached the cache.
template <class S, int kRows, int kVectors, class Out, class Addend>
HWY_NOINLINE void multiply_tiles(const Words& a, const RightWords& b,
                                 const Result<Out, Addend>& result, FetchQueue& ahead) {
  const hn::ScalableTag<float> d;
  constexpr int64_t kStep = kLanes<float>;
  const int64_t row_step = a.row_step;
  const auto each_sum = [&](const auto& visit) TABIYA_INLINE {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(i, j);
    }
  };
  for (int64_t col = 0; col < result.out.cols; col += kVectors * kStep) {
    for (int64_t row = 0; row < a.rows; row += kRows) {
      hn::Vec<decltype(d)> sums[kRows][kVectors];
      each_sum([&](int i, int j) TABIYA_INLINE { sums[i][j] = hn::Zero(d); });
      const std::byte* word = a.data + row * row_step;
      const float* panel = b.data + col * b.col_step;
      const int64_t a_step = a.word_step;
      const int64_t b_step = b.word_step;
      for (Walk walk = ahead.take(b.words); walk.lines > 0; --walk.lines, walk.at += walk.step) {
        __builtin_prefetch(walk.at, 0, 2);
        each_sum([&](int i, int j) TABIYA_INLINE {
          sums[i][j] = multiply_add<S, kVectors>(d, word + i * row_step, get(d, panel + j * kStep),
                                                 sums[i][j]);
        });
        word += a_step;
        panel += b_step;
      }

      const auto scale = hn::Set(d, result.scale);
      const int64_t out_stride = result.out.stride;
      Out* const out = result.out.row(row) + col;
      if (result.addend) {
        each_sum([&](int i, int j) TABIYA_INLINE {
          const auto addend = get(d, result.addend.row(row + i) + col + j * kStep);
          sums[i][j] = hn::MulAdd(sums[i][j], scale, addend);
        });
      } else if (result.scale != 1) {
        each_sum([&](int i, int j) TABIYA_INLINE { sums[i][j] *= scale; });
      }
      each_sum([&](int i, int j) TABIYA_INLINE {
        Out* const to = out + i * out_stride + j * kStep;
        if constexpr (kVectors == 1) {
          put(sums[i][j], d, to);
        } else if (j % 2 == 0) {
          put_two(sums[i][j], sums[i][j + 1], d, to);
        }
      });
    }
  }
}

#if HWY_TARGET == HWY_AVX3
/// Multiplies by a single vector of columns. Some CPUs broadcast only one word in the time of two
/// multiplications, so this broadcasts two neighbours at once, and multiplies them by b's even and
/// odd columns. They belong to two rows if a is transposed, and are two terms of one row if not.
template <bool kTransposed, class Out>
HWY_NOINLINE void multiply_in_pairs(const Words& a, const RightWords& b, const Result<Out>& result,
                                    FetchQueue& ahead) {
  constexpr int kPairs = 8;
  constexpr int kRowsPerPair = kTransposed ? 2 : 1;
  constexpr int kWordsPerPair = kTransposed ? 1 : 2;
  const hn::ScalableTag<float> d;
  const int64_t pair_step = kTransposed ? 2 * sizeof(float) : a.row_step;
  const int64_t a_step = kWordsPerPair * a.word_step;
  const int64_t b_step = b.word_step;
  const auto each_pair = [](const auto& visit) TABIYA_INLINE {
#pragma GCC unroll 8
    for (int i = 0; i < kPairs; ++i) visit(i);
  };
  // Each returns the even or the odd lanes of x and y, interleaved.
  const auto evens = [](Words32 x, Words32 y)
                         TABIYA_INLINE { return hn::OddEven(hn::DupEven(y), x); };
  const auto odds = [](Words32 x, Words32 y)
                        TABIYA_INLINE { return hn::OddEven(y, hn::DupOdd(x)); };

  for (int64_t row = 0; row < a.rows; row += kPairs * kRowsPerPair) {
    Words32 even[kPairs], odd[kPairs];
    each_pair([&](int i) TABIYA_INLINE { even[i] = odd[i] = hn::Zero(d); });
    const std::byte* word = a.data + row * a.row_step;
    const float* columns = b.data;
    for (Walk walk = ahead.take(b.words); walk.lines > 0; walk.lines -= kWordsPerPair) {
      for (int i = 0; i < kWordsPerPair; ++i, walk.at += walk.step)
        __builtin_prefetch(walk.at, 0, 2);
      const Words32 first = get(d, columns);
      const Words32 second = kTransposed ? first : get(d, columns + b_step);
      const Words32 b_even = kTransposed ? hn::DupEven(first) : evens(first, second);
      const Words32 b_odd = kTransposed ? hn::DupOdd(first) : odds(first, second);
      each_pair([&](int i) TABIYA_INLINE {
        double pair = 0;
        std::memcpy(&pair, word + i * pair_step, sizeof pair);
        const Words32 pairs = hn::BitCast(d, hn::Set(hn::ScalableTag<double>(), pair));
        even[i] = hn::MulAdd(pairs, b_even, even[i]);
        odd[i] = hn::MulAdd(pairs, b_odd, odd[i]);
      });
      word += a_step;
      columns += kWordsPerPair * b_step;
    }

    const Words32 scale = hn::Set(d, result.scale);
    const int64_t out_stride = result.out.stride;
    Out* const out = result.out.row(row);
    const Write mode = result.addend ? Write::kAdd : Write::kOverwrite;
    each_pair([&](int i) TABIYA_INLINE {
      const Words32 first = evens(even[i], odd[i]);
      const Words32 second = odds(even[i], odd[i]);
      Out* const to = out + i * kRowsPerPair * out_stride;
      put(scale * (kTransposed ? first : first + second), d, to, mode);
      if (kTransposed) put(scale * second, d, to + out_stride, mode);
    });
  }
}
#endif

/// A head's scratch memory, and its matmuls. The head is stored as S, and multiplied as W.
template <class S, class W>
class Workspace {
 public:
  HWY_INLINE Workspace(std::byte* space, std::initializer_list<const Tile*> upcoming)
      : free_(space), ahead_(upcoming) {}

  template <class E>
  Matrix<E> take(int64_t rows, int64_t cols) {
    auto* const data = reinterpret_cast<E*>(free_);
    free_ += rows * cols * int64_t{sizeof(E)};
    return {data, rows, cols, cols};
  }

  /// Returns x as an operand. If it must be converted, it goes to `spare`, which has x's size.
  static HWY_INLINE Tile operand(const Tile& x, const Tile& spare) {
    if constexpr (std::is_same_v<S, W>) return x;
    const RowGroup<float> rows{0, x.rows, x.cols};
    rows.fill(spare.as<W>(), Write::kOverwrite, rows.reader(x.as<const S>()));
    return spare;
  }
  HWY_INLINE Tile operand(const Tile& x) {
    return std::is_same_v<S, W> ? x : operand(x, Tile::of(take<W>(x.rows, x.cols)));
  }

  HWY_INLINE RightWords packed(const Factor& b, int64_t width) {
    const int64_t words = b.rows() / kTermsPerWord<W>;
    const Panels<float> panels{take<float>(words, b.cols()).data, words, width};
    pack<W>(b, panels);
    return {panels.data, words, width, words};
  }
  /// Packs the right operand of scores().
  HWY_INLINE RightWords transposed(const Tile& b) { return packed({b, true}, kPanelCols<float>); }
  /// The right operand of mix(), which is packed if it must be.
  HWY_INLINE RightWords upright(const Tile& b) {
    if (is_compact<W>(b)) return {reinterpret_cast<const float*>(b.data), b.rows, b.stride, 1};
    return packed({b}, mixed_vectors(b.cols) * kLanes<float>);
  }

  /// The transpose of x. Operands of bf16 are paired up in `spare`, which must have x's size.
  static HWY_INLINE Words columns_of(const Tile& x, const Tile& spare) {
    constexpr int64_t kWord = sizeof(float);
    if constexpr (kTermsPerWord<W> == 1) return {x.data, x.cols, kWord, x.stride * kWord};
    pack<W>({x}, {reinterpret_cast<float*>(spare.data), x.rows / 2, x.cols});
    return {spare.data, x.cols, kWord, x.cols * kWord};
  }

  /// A matmul whose result has a column for each key.
  HWY_INLINE void scores(const Words& a, const RightWords& b, const Result<float, S>& result) {
    multiply_tiles<W, 4, kPanelVectors>(a, b, result, ahead_);
  }

  /// A matmul with as many columns as the head's depth. It writes the rows of `to` from `first` on.
  HWY_INLINE void mix(const Words& a, const RightWords& b, float scale, const Tile& to,
                      int64_t first, Write mode) {
    const Matrix<S> out = to.row_range(first, first + a.rows).as<S>();
    const Result<S> result{out, scale, mode == Write::kAdd ? out.readable() : Matrix<const S>()};
    if (mixed_vectors(out.cols) == 2)
      return multiply_tiles<W, 2 * kPanelVectors, 2>(a, b, result, ahead_);
#if HWY_TARGET == HWY_AVX3
    if constexpr (std::is_same_v<W, float>) {
      if (out.cols == kLanes<float>) {
        return a.word_step == sizeof(float) ? multiply_in_pairs<false>(a, b, result, ahead_)
                                            : multiply_in_pairs<true>(a, b, result, ahead_);
      }
    }
#endif
    multiply_tiles<W, 8, 1>(a, b, result, ahead_);
  }

 private:
  static int64_t mixed_vectors(int64_t cols) { return cols / kLanes<float> % 2 == 0 ? 2 : 1; }

  std::byte* free_;
  FetchQueue ahead_;
};

template <class S, class W = S>
void forward(const AttentionHead& head, const AttentionHead& next, std::byte* space) {
  Workspace<S, W> work(space, {&next.k, &next.v, &next.q, &next.bias, &next.weights, &next.out});
  const Matrix<float> scores = work.template take<float>(kBlockRows, head.k.rows);
  Matrix<S> weights = work.template take<S>(kBlockRows, head.k.rows);
  const Tile q = work.operand(head.q);
  const RightWords keys = work.transposed(work.operand(head.k));
  const RightWords values = work.upright(work.operand(head.v));
  for (int64_t row = 0; row < head.q.rows; row += kBlockRows) {
    const auto block = [&](const Tile& x) { return x.row_range(row, row + kBlockRows); };
    if (head.weights) weights = block(head.weights).template as<S>();
    work.scores(rows_of(q, row, kBlockRows), keys,
                {scores, static_cast<float>(head.scale), block(head.bias).template as<const S>()});
    simd::run(Softmax<S>{.x = scores.readable(), .work = scores, .y = weights});
    work.mix(rows_of(work.operand(Tile::of(weights), Tile::of(scores)), 0, kBlockRows), values, 1,
             head.out, row, Write::kOverwrite);
  }
}

template <class S, class W = S>
void backward(const AttentionHeadBackward& head, const AttentionHeadBackward& next,
              std::byte* space) {
  Workspace<S, W> work(space, {&next.dout, &next.v, &next.k, &next.q, &next.weights,
                               &next.dbias.tile, &next.dv.tile, &next.dq.tile, &next.dk.tile});
  const int64_t queries = head.q.rows;
  const auto scale = static_cast<float>(head.scale);
  const Matrix<float> dweights = work.template take<float>(kBlockRows, head.k.rows);
  const Tile spare = Tile::of(work.template take<W>(queries, head.k.rows));
  // The scores' gradient is also the bias's, and is computed in dbias where possible.
  const bool adds = head.dbias.tile && head.dbias.mode == Write::kAdd;
  const Tile dscores = head.dbias.tile && !adds
                           ? head.dbias.tile
                           : Tile::of(work.template take<S>(queries, head.k.rows));

  const Tile dout = work.operand(head.dout);
  if (head.dv.tile) {
    work.mix(work.columns_of(work.operand(head.weights, spare), spare), work.upright(dout), 1,
             head.dv.tile, 0, head.dv.mode);
  }
  const RightWords values = work.transposed(work.operand(head.v));
  const RightWords keys = work.upright(work.operand(head.k));
  for (int64_t row = 0; row < queries; row += kBlockRows) {
    const auto block = [&](const Tile& x) { return x.row_range(row, row + kBlockRows); };
    const auto through_softmax = [&](const Tile& to, Write mode) {
      simd::run(SoftmaxBackward<S>{.y = block(head.weights).template as<const S>(),
                                   .dy = dweights.readable(),
                                   .dx = block(to).template as<S>(),
                                   .mode = mode});
    };
    work.scores(rows_of(dout, row, kBlockRows), values, {dweights});
    if (adds) through_softmax(head.dbias.tile, Write::kAdd);
    through_softmax(dscores, Write::kOverwrite);
    // If the gradient must be converted, dk too reads it from `spare`.
    const Words rows = rows_of(work.operand(block(dscores), block(spare)), 0, kBlockRows);
    if (head.dq.tile) work.mix(rows, keys, scale, head.dq.tile, row, head.dq.mode);
  }
  if (head.dk.tile) {
    work.mix(work.columns_of(std::is_same_v<S, W> ? dscores : spare, spare),
             work.upright(work.operand(head.q)), scale, head.dk.tile, 0, head.dk.mode);
  }
}

int64_t head_space(const Tile& q, const Tile& v) {
  const auto whole = [](int64_t size, int64_t step) { return size > 0 && size % step == 0; };
  const bool has_tiles =
      q.dtype == DType::kF32 || (q.dtype == DType::kBF16 && HWY_TARGET == HWY_AVX3);
  if (!has_tiles || !whole(q.rows, kBlockRows) || !whole(q.cols, kLanes<float>) ||
      !whole(v.rows, std::max(kPanelCols<float>, kBlockRows)) || !whole(v.cols, kLanes<float>)) {
    return 0;
  }
  const int64_t scores = 2 * (kBlockRows + q.rows) * v.rows;
  // An operand may be both converted and packed.
  return (scores + 2 * (q.rows + v.rows) * (q.cols + v.cols)) * int64_t{sizeof(float)};
}

void attend_forward(const AttentionHead& head, const AttentionHead& next, std::byte* space) {
#if HWY_TARGET == HWY_AVX3
  if (head.q.dtype == DType::kBF16)
    return (bf16_instructions ? forward<BFloat16> : forward<BFloat16, float>)(head, next, space);
#endif
  forward<float>(head, next, space);
}

void attend_backward(const AttentionHeadBackward& head, const AttentionHeadBackward& next,
                     std::byte* space) {
#if HWY_TARGET == HWY_AVX3
  if (head.q.dtype == DType::kBF16)
    return (bf16_instructions ? backward<BFloat16> : backward<BFloat16, float>)(head, next, space);
#endif
  backward<float>(head, next, space);
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

HWY_EXPORT(head_space);
int64_t space_to_attend(const Tile& q, const Tile& v) {
  return HWY_DYNAMIC_DISPATCH(head_space)(q, v);
}

HWY_EXPORT(attend_forward);
void attend(const AttentionHead& head, const AttentionHead& next, std::byte* space) {
  HWY_DYNAMIC_DISPATCH(attend_forward)(head, next, space);
}

HWY_EXPORT(attend_backward);
void attend(const AttentionHeadBackward& head, const AttentionHeadBackward& next,
            std::byte* space) {
  HWY_DYNAMIC_DISPATCH(attend_backward)(head, next, space);
}

}  // namespace tabiya::cpu::simd
#endif
