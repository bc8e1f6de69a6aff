// A block of b is packed into panels, which stay in the second-level cache. Each strip of rows of a
// then meets every panel, so c is finished strip by strip, and activated while it is still in the
// first level. Meanwhile the next strip, and the next block, are on their way from memory.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>

#include <stdexcept>

#include "tabiya/engine/backends/cpu/simd/gemm_quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockWords = 256;
constexpr int64_t kBlockBytes = 256 << 10;
/// Whether a panel's row is at most one cache line, as with AVX2.
constexpr bool kNarrowPanels = kPanelCols<float> * sizeof(float) <= kCacheLine;
/// Each block along K is a pass over c, which is slow while other threads write other columns of
/// the same rows. Narrow panels leave room for deeper blocks.
constexpr int64_t kDeepBlockWords = kNarrowPanels ? 1024 : kBlockWords;
/// Rows of `a` that are fetched and packed at once: whole strips, and whole vectors.
constexpr int64_t kGroupRows = 96;
/// The words of a quantized group lie this far apart: an odd number of cache lines.
constexpr int64_t kQuantizedGroupWidth = kGroupRows + 16;

constexpr int64_t count_of(int64_t total, int64_t step) { return (total + step - 1) / step; }

/// The size of the fewest near-equal blocks, of at most `most`, that cover `total`.
constexpr int64_t even_block(int64_t total, int64_t most, int64_t step) {
  if (total <= most) return count_of(total, step) * step;
  return count_of(count_of(total, count_of(total, most)), step) * step;
}

template <class S>
class Multiplication {
 public:
  using T = Wide<S>;

  explicit Multiplication(const Gemm& gemm)
      : gemm_(gemm),
        terms_(gemm.a.cols()),
        strip_rows_(2 * gemm.c.cols <= kPanelCols<T> ? kTallStripRows : kStripRows),
        panel_cols_(std::min(kPanelCols<T>, count_of(gemm.c.cols, kLanes<T>) * kLanes<T>)),
        block_words_(even_block(std::max<int64_t>(words_of(terms_), 1), max_words(), 4)),
        block_cols_(even_block(gemm.c.cols, max_cols(), panel_cols_)),
        space_(allocate_host(kBlockBytes + kGroupRows * kBlockWords * int64_t{sizeof(double)})) {
    if constexpr (kIsInteger<S>) {
      scales_ = allocate_host((kQuantizedGroupWidth + 2 * kMaxQuantizedCols) * int64_t{sizeof(T)});
    }
    // Partial sums and an activation's argument must not be rounded to a half type.
    const bool split = block_words_ < words_of(terms_);
    if (is_half(gemm.c.dtype) && (split || gemm.activation != Activation::kIdentity)) {
      spare_rows_ = split ? gemm.c.rows : strip_rows_;
      spare_ = allocate_host(spare_rows_ * block_cols_ * int64_t{sizeof(T)});
    }
  }

  void run() {
    // With K = 0, the bias must still be written.
    for (Region block = block_at(0, 0); block.cols > 0;) {
      const int64_t end = block.row + block.rows;
      const Region next =
          end < terms_ ? block_at(end, block.col) : block_at(0, block.col + block.cols);
      multiply_block(block, next);
      block = next;
    }
  }

 private:
  static int64_t words_of(int64_t terms) { return count_of(terms, kTermsPerWord<S>); }

  /// `space_` holds kBlockWords of a packed `a`, and deep blocks would pack it four times as often.
  /// Sizes and strides must not matter: a part of a matmul must sum in the same order as the whole.
  int64_t max_words() const {
    return gemm_.a.transposed || kTermsPerWord<S> == 2 ? kBlockWords : kDeepBlockWords;
  }

  int64_t max_cols() const {
    int64_t cols = kBlockBytes / int64_t{sizeof(T)} / block_words_;
    if constexpr (kIsInteger<S>) cols = std::min(cols, kMaxQuantizedCols);
    return std::max<int64_t>(1, cols / panel_cols_) * panel_cols_;
  }

  T* scratch() const { return reinterpret_cast<T*>(scales_.data()); }
  T* column_scales() const { return scratch() + kMaxQuantizedCols; }
  T* row_scales() const { return column_scales() + kMaxQuantizedCols; }

  /// The block of b that starts here. Past b's last column, the block has no columns.
  Region block_at(int64_t term, int64_t col) const {
    return {term, std::min(block_words_ * kTermsPerWord<S>, terms_ - term), col,
            std::min(block_cols_, gemm_.c.cols - col)};
  }

  /// The part of a that is multiplied by a block of b.
  Factor a_part(int64_t row, const Region& block) const {
    return gemm_.a.part({row, std::min(kGroupRows, gemm_.c.rows - row), block.row, block.rows});
  }

  /// These rows of a, quantized.
  Strips take_rows(const Factor& a, TileJob<T>& job) const
    requires kIsInteger<S>
  {
    constexpr int64_t kWord = sizeof(T);
    T* const words = reinterpret_cast<T*>(space_.data()) + block_cols_ * block_words_;
    with_matrix(a.tile, [&](auto from) TABIYA_INLINE {
      if (a.transposed) {
        quantize_columns(from, {words, job.words, kQuantizedGroupWidth}, row_scales(), scratch());
      } else {
        quantize_rows(from, {words, from.rows, job.words, job.words}, row_scales());
      }
    });
    job.a_row_step = a.transposed ? kWord : job.words * kWord;
    job.a_word_step = a.transposed ? kQuantizedGroupWidth * kWord : kWord;
    return {reinterpret_cast<std::byte*>(words), strip_rows_ * job.a_row_step};
  }

  /// These rows of a, which are packed if they must be.
  Strips take_rows(const Factor& a, TileJob<T>& job) const
    requires(!kIsInteger<S>)
  {
    constexpr int64_t kWord = sizeof(T);
    std::byte* const space = space_.data() + block_cols_ * block_words_ * kWord;
    const int64_t stride = a.tile.stride * int64_t{sizeof(S)};
    job.a_row_step = a.transposed ? kWord : stride;
    job.a_word_step = a.transposed ? stride : kWord;
    const auto in_rows = [&](const std::byte* first) {
      return Strips{first, strip_rows_ * job.a_row_step};
    };
    if (a.transposed && !is_compact<S>(a.tile)) {
      // Packed with its whole group, a strip would read as many cache lines as a narrow panel.
      if constexpr (kNarrowPanels && std::is_same_v<S, float>) {
        if (strip_rows_ == kStripRows) {
          job.a_word_step = kStripRows * kWord;
          return pack_strips(a.tile.as<const S>(), space);
        }
      }
      pack_rows<S>(a.tile.as<const S>(), {reinterpret_cast<T*>(space), job.words, kGroupRows});
      job.a_word_step = kGroupRows * kWord;
      return in_rows(space);
    }
    if constexpr (kTermsPerWord<S> == 2) {
      if (a.cols() % 2 != 0) {
        copy_as_pairs(a.tile.as<const S>(),
                      {reinterpret_cast<S*>(space), a.rows(), a.cols() + 1, a.cols() + 1});
        job.a_row_step = job.words * kWord;
        return in_rows(space);
      }
    }
    return in_rows(a.tile.data);
  }

  /// Starts fetching what the rows from `row` on will need for `block`.
  void look_ahead(int64_t row, const Region& block, int64_t steps, Lookaheads& ahead) const {
    const Region rows{row, std::min(kGroupRows, gemm_.c.rows - row), block.col, block.cols};
    ahead.a.start(a_part(row, block).tile, steps);
    ahead.c.start(gemm_.c.part(rows), steps);
    ahead.derivative.start(gemm_.derivative.part(rows), steps);
  }

  void multiply_block(const Region& block, const Region& next) {
    const int64_t m = gemm_.c.rows;
    const int64_t words = words_of(block.rows);
    const Factor b = gemm_.b.part(block);
    // Unpacked, a deep block would crowd into few sets of the second-level cache.
    const bool packs = b.transposed || block.cols % kLanes<T> != 0 || !is_compact<S>(b.tile) ||
                       words > kBlockWords;
    const Panels<T> packed{reinterpret_cast<T*>(space_.data()), words, panel_cols_};
    if constexpr (kIsInteger<S>) {
      quantize_panels(b, packed, column_scales(), scratch());
    } else if (packs) {
      pack<S>(b, packed);
    }
    const std::byte* const panels = packs ? space_.data() : b.tile.data;
    const int64_t b_col_step = (packs ? words : 1) * int64_t{sizeof(T)};

    const bool first = block.row == 0;
    const bool last = block.row + block.rows == terms_;
    const bool activates = last && gemm_.activation != Activation::kIdentity;
    const Region columns{0, m, block.col, block.cols};
    const Tile c = gemm_.c.part(columns);
    const Tile sums =
        spare_rows_ > 0 ? Tile{spare_.data(), dtype_of<T>(), m, block.cols, block.cols} : c;
    TileJob<T> job{
        .b_word_step = (packs ? panel_cols_ : b.tile.stride) * int64_t{sizeof(T)},
        .words = words,
        .scale = static_cast<T>(gemm_.scale),
        .bias = first && gemm_.bias ? reinterpret_cast<const T*>(gemm_.bias) + block.col : nullptr,
        .addend = !first                      ? sums
                  : gemm_.mode == Write::kAdd ? c
                                              : Tile(),
        .out = last && !activates ? c : sums};

    const int64_t strip_steps = std::max<int64_t>(
        1, count_of(block.cols, kPanelCols<T>) * count_of(words, kWordsPerStep<S>));
    job.ahead.b.start(next.cols > 0 ? gemm_.b.part(next).tile : gemm_.wanted_next,
                      strip_steps * count_of(m, kTallStripRows));
    for (int64_t group = 0; group < m; group += kGroupRows) {
      auto [a, strip_step] = take_rows(a_part(group, block), job);
      if constexpr (kIsInteger<S>) {
        job.column_scales = column_scales();
        job.row_scales = row_scales();
      }
      const int64_t end = std::min(m, group + kGroupRows);
      const int64_t steps = strip_steps * count_of(end - group, kTallStripRows);
      if (end < m) {
        look_ahead(end, block, steps, job.ahead);
      } else if (next.cols > 0) {
        look_ahead(0, next, steps, job.ahead);
      }
      for (int64_t row = group; row < end; row += strip_rows_, a += strip_step) {
        const int64_t rows = std::min(strip_rows_, end - row);
        const int64_t out_row = spare_rows_ == strip_rows_ ? 0 : row;
        // The tile counts rows as its output does, which may be a spare strip.
        job.first_scaled_row = group - (row - out_row);
        for (int64_t col = 0; col < block.cols; col += kPanelCols<T>) {
          const Region place{out_row, rows, col, std::min(kPanelCols<T>, block.cols - col)};
          if (place.cols % kLanes<T> == 0) {
            multiply_vectors<S>(job, a, panels + col * b_col_step, place);
          } else {
            multiply_ragged<S>(job, a, panels + col * b_col_step, place);
          }
        }
        if (activates)
          activate(sums.row_range(out_row, out_row + rows), {row, rows, block.col, block.cols});
      }
    }
  }

  void activate(const Tile& x, const Region& place) const {
    const auto as = [&]<class Out>(Out) {
      simd::run(Activate<Out>{gemm_.activation, x.as<const Wide<Out>>(),
                              gemm_.c.part(place).as<Out>(),
                              gemm_.derivative.part(place).as<Out>()});
    };
    is_half(gemm_.c.dtype) ? as(BFloat16{}) : as(T{});
  }

  const Gemm& gemm_;
  int64_t terms_;
  int64_t strip_rows_;
  int64_t panel_cols_;
  int64_t block_words_;
  int64_t block_cols_;
  Block space_;   ///< The block of b, then a group of a's rows. One size keeps it in the cache.
  Block spare_;   ///< The f32 sums for a half result.
  Block scales_;  ///< For integer words: scratch(), column_scales() and row_scales().
  int64_t spare_rows_ = 0;
};

void multiply(const Gemm& gemm) {
  if (gemm.c.rows == 0 || gemm.c.cols == 0) return;
  if (gemm.integers) return with_int16_pair([&]<class S>(S) { Multiplication<S>(gemm).run(); });
  const DType dtype = gemm.a.tile.dtype;
  if (dtype == DType::kF64) return Multiplication<double>(gemm).run();
  if (dtype == DType::kF32) return Multiplication<float>(gemm).run();
#if HWY_TARGET == HWY_AVX3
  if (dtype == DType::kBF16 && bf16_instructions) return Multiplication<BFloat16>(gemm).run();
#endif
  throw std::logic_error("Gemm: this CPU has no tiles for that type");
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

HWY_EXPORT(multiply);
void run(const Gemm& gemm) { HWY_DYNAMIC_DISPATCH(multiply)(gemm); }

}  // namespace tabiya::cpu::simd
#endif
