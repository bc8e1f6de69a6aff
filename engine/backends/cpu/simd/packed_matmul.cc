// Each panel of the weights meets all rows while it is in the cache, and the next panel is fetched
// meanwhile. K is never split, so a row's result does not depend on the other rows.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/packed_matmul.cc"
#include <hwy/foreach_target.h>

#include "tabiya/engine/backends/cpu/simd/packed.h"
#include "tabiya/engine/backends/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kWordBytes = 4;

/// Rows are taken in blocks of about this many elements, which stay in the first-level cache. All
/// of a block's statistics are taken before any row is rounded, so that none waits for a division.
constexpr int64_t kBlockElements = 4096;
constexpr int64_t kMaxBlockRows = 64;

/// Calls `find(rows, at)` for groups of rows, where `at` counts from their block's start, and then
/// rounds the block with `scaled(d, x, at)`.
template <class Term, class Find, class Scaled>
HWY_INLINE void quantize_blocks(const Matrix<const float> from, const PackedRows to,
                                const Find& find, const Scaled& scaled) {
  const int64_t step = std::clamp<int64_t>(kBlockElements / from.cols / 4 * 4, 4, kMaxBlockRows);
  const Matrix<Term> terms{reinterpret_cast<Term*>(to.words), from.rows, from.cols,
                           to.stride / int64_t{sizeof(Term)}};
  for (int64_t first = 0; first < from.rows; first += step) {
    const RowGroup<float> block{first, std::min(step, from.rows - first), from.cols};
    for (int64_t at = 0; at < block.rows; at += kLanes<float>) {
      find(RowGroup<float>{first + at, std::min(kLanes<float>, block.rows - at), from.cols}, at);
    }
    const auto x = block.reader(from);
    round_rows(block, terms, [&](auto d, int64_t r, int64_t i) TABIYA_INLINE {
      return scaled(d, x(d, r, i), r);
    });
  }
}

HWY_INLINE void store_per_row(const RowGroup<float>& rows, Words32 values, float* to) {
  if (rows.rows == kLanes<float>) return put(values, hn::ScalableTag<float>(), to + rows.first);
  const PerRow<float> lanes(values);
  for_lanes<float>(rows.rows, [&](auto d, int64_t r) TABIYA_INLINE {
    put(get(d, lanes.values + r), d, to + rows.first + r);
  });
}

HWY_NOINLINE void quantize_int16(const Matrix<const float> from, const PackedRows to) {
  const hn::ScalableTag<float> all;
  alignas(Words32) float factors[kMaxBlockRows];
  const auto find = [&](const RowGroup<float> rows, int64_t at) TABIYA_INLINE {
    const auto length = at_least(all, hn::Sqrt(squares_of_rows(rows.of(from))), kMinMagnitude);
    put(splat(all, kInt16RowLength) / length, all, factors + at);
    store_per_row(rows, length * splat(all, 1.0 / kInt16RowLength), to.scales);
  };
  quantize_blocks<uint16_t>(from, to, find, [&](auto d, auto x, int64_t at) TABIYA_INLINE {
    return hn::MulAdd(x, hn::Set(d, factors[at]), hn::Set(d, kRoundingShift));
  });
}

HWY_NOINLINE void quantize_int8(const Matrix<const float> from, const PackedRows to) {
  const hn::ScalableTag<float> all;
  alignas(Words32) float factors[kMaxBlockRows], shifts[kMaxBlockRows];
  const auto find = [&](const RowGroup<float> rows, int64_t at) TABIYA_INLINE {
    // As unsigned integers, the bits of floats rise from 0 through the positive numbers and NaNs,
    // and then the negative ones. As signed integers, the negative ones come first. So two maxima
    // find both ends of the range, and keep a NaN.
    const auto as_signed = [](auto a, auto b) TABIYA_INLINE { return max_magnitude(a, b); };
    const auto as_unsigned = [](auto a, auto b) TABIYA_INLINE {
      const hn::DFromV<decltype(a)> d;
      const hn::RebindToUnsigned<decltype(d)> bits;
      return hn::BitCast(d, hn::Max(hn::BitCast(bits, a), hn::BitCast(bits, b)));
    };
    const auto high = fold_rows(rows.of(from), 0, as_signed, as_signed);
    const auto low = hn::Abs(fold_rows(rows.of(from), -0.0F, as_unsigned, as_unsigned));
    const auto range = at_least(all, high + low, kMinMagnitude);
    // Making 0 one of the 256 levels costs one of them.
    const auto factor = splat(all, 254) / range, scale = range * splat(all, 1.0 / 254);
    const auto zero = hn::Ceil(low * factor) + splat(all, kMinLeftInt8);
    put(factor, all, factors + at);
    put(zero + splat(all, kRoundingShift), all, shifts + at);
    store_per_row(rows, scale, to.scales);
    store_per_row(rows, hn::Neg(zero), to.offsets);
  };
  quantize_blocks<uint8_t>(from, to, find, [&](auto d, auto x, int64_t at) TABIYA_INLINE {
    return hn::MulAdd(x, hn::Set(d, factors[at]), hn::Set(d, shifts[at]));
  });
}

void quantize_rows(const Matrix<const float>& from, const PackedRows& to) {
  to.type == WordType::kInt16 ? quantize_int16(from, to) : quantize_int8(from, to);
}

/// One panel's work. Row steps include the number of matrices.
struct PanelJob {
  PackedRows a;
  int64_t scale_step;
  const float* b;
  const float* scales;
  const float* sums;
  const float* biases;
  int64_t words;
  Matrix<const float> addend;
  Matrix<float> c;
  const std::byte* ahead;  ///< The next line to prefetch,
  int64_t ahead_step;      ///< which moves this many bytes for each word of a tile.
};

template <class S, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(PanelJob& job, int64_t row) {
  const hn::ScalableTag<float> d;
  const int64_t ahead_step = job.ahead_step;
  const std::byte* ahead = job.ahead;
  TileSums<S, kRows, kVectors> tile(job.a.words + row * job.a.stride, job.a.stride, job.b,
                                    job.words, [&]() TABIYA_INLINE {
                                      __builtin_prefetch(ahead, 0, 2);
                                      ahead += ahead_step;
                                    });
  job.ahead = ahead;

  // Local copies cannot alias the stores.
  const float* const row_scales = job.a.scales;
  const float* const row_offsets = job.a.offsets;
  const float* const scales = job.scales;
  const float* const column_sums = job.sums;
  const float* const biases = job.biases;
  const int64_t scale_step = job.scale_step;
  const Matrix<const float> addend = job.addend;
  const Matrix<float> c = job.c;
  const auto result = [&](Words32 sum, int i, int64_t j) TABIYA_INLINE {
    if constexpr (kIsInteger<S>) {
      const int64_t at = (row + i) * scale_step;
      sum = value_of_integers(sum);
      if constexpr (std::is_same_v<S, Int8Quad>) {
        sum = hn::MulAdd(hn::Set(d, row_offsets[at]), get(d, column_sums + j), sum);
      }
      return hn::MulAdd(sum * hn::Set(d, row_scales[at]), get(d, scales + j), get(d, biases + j));
    } else {
      return sum + get(d, biases + j);
    }
  };
  tile.each([&](auto& sum, int i, int64_t j) TABIYA_INLINE { sum = result(sum, i, j); });
  if (addend) {
    tile.each([&](auto& sum, int i, int64_t j)
                  TABIYA_INLINE { sum += get(d, addend.row(row + i) + j); });
  }
  tile.each([&](auto& sum, int i, int64_t j) TABIYA_INLINE { put(sum, d, c.row(row + i) + j); });
}

/// Multiplies job.c's rows by a panel of whole vectors.
template <class S, int kVectors = kPanelVectors>
HWY_INLINE void multiply_panel(PanelJob& job) {
  if constexpr (kVectors > 1) {
    if (job.c.cols <= (kVectors - 1) * kLanes<float>) return multiply_panel<S, kVectors - 1>(job);
  }
  const int64_t rows = job.c.rows;
  int64_t row = 0;
  // Two tiles of four rows are faster than one of six and one of two.
  for (; rows - row >= kStripRows && rows - row != 8; row += kStripRows) {
    multiply_tile<S, kStripRows, kVectors>(job, row);
  }
  for (; rows - row >= 4; row += 4) multiply_tile<S, 4, kVectors>(job, row);
  for (; rows - row >= 2; row += 2) multiply_tile<S, 2, kVectors>(job, row);
  if (row < rows) multiply_tile<S, 1, kVectors>(job, row);
}

/// Multiplies by a panel that ends inside a vector, a few rows at a time.
template <class S>
HWY_NOINLINE void multiply_ragged(const PanelJob& whole) {
  constexpr int64_t kRows = 4 * kStripRows;
  float sums[kRows * kPanelCols<float>];
  PanelJob job = whole;
  job.addend = {};
  for (int64_t first = 0; first < whole.c.rows; first += kRows) {
    job.a = whole.a.from(first * whole.scale_step);
    job.a.words = whole.a.words + first * whole.a.stride;
    job.c = {sums, std::min(kRows, whole.c.rows - first), whole.c.cols, kPanelCols<float>};
    multiply_panel<S>(job);
    for_lanes<float>(job.c.cols, [&](auto d, int64_t j) TABIYA_INLINE {
      for (int64_t i = 0; i < job.c.rows; ++i) {
        auto sum = get(d, job.c.row(i) + j);
        if (whole.addend) sum += get(d, whole.addend.row(first + i) + j);
        put(sum, d, whole.c.row(first + i) + j);
      }
    });
  }
}

template <class S>
void multiply_as(const PackedMatmul& args) {
  const PackedColumns& b = args.b;
  const int64_t rows = args.c.rows / b.count;
  const int64_t strips = (rows + kStripRows - 1) / kStripRows;
  PanelJob job{.scale_step = b.count,
               .words = b.words,
               .addend = args.addend,
               .c = {nullptr, rows, 0, args.c.stride * b.count},
               .ahead_step = (kPanelCols<float> * kWordBytes + strips - 1) / strips};
  const auto* panel = reinterpret_cast<const float*>(b.panels);
  for (int64_t matrix = 0; matrix < b.count; ++matrix) {
    job.a = args.a.from(matrix);
    job.a.stride *= b.count;
    for (int64_t col = 0; col < args.c.cols; col += kPanelCols<float>) {
      const int64_t first = matrix * b.padded_cols + col;
      job.b = panel;
      panel += std::min(kPanelCols<float>, b.padded_cols - col) * b.words;
      job.ahead = reinterpret_cast<const std::byte*>(panel);
      job.scales = b.scales + first;
      job.sums = b.sums + first;
      job.biases = b.biases + first;
      if (args.addend) job.addend.data = args.addend.data + col;
      job.c.data = args.c.row(matrix) + col;
      job.c.cols = std::min(kPanelCols<float>, args.c.cols - col);
      job.c.cols % kLanes<float> == 0 ? multiply_panel<S>(job) : multiply_ragged<S>(job);
    }
  }
}

void multiply_packed(const PackedMatmul& args) {
  if (args.a.type == WordType::kF32) return multiply_as<float>(args);
  if constexpr (kIsX86 || HWY_TARGET == HWY_NEON) {
    if (args.a.type == WordType::kInt8) return multiply_as<Int8Quad>(args);
  }
  with_int16_pair([&]<class S>(S) { multiply_as<S>(args); });
}

PanelShape shape_of_panels() { return {kLanes<float>, kPanelCols<float>}; }

float dot_product(const float* a, const float* b, int64_t count) {
  return sum_lanes<float>(
      count, [=](auto d, int64_t i) TABIYA_INLINE { return get(d, a + i) * get(d, b + i); });
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

HWY_EXPORT(quantize_rows);
void quantize(const Matrix<const float>& x, const PackedRows& to) {
  HWY_DYNAMIC_DISPATCH(quantize_rows)(x, to);
}

HWY_EXPORT(multiply_packed);
void run(const PackedMatmul& args) { HWY_DYNAMIC_DISPATCH(multiply_packed)(args); }

HWY_EXPORT(shape_of_panels);
PanelShape panel_shape() { return HWY_DYNAMIC_DISPATCH(shape_of_panels)(); }

HWY_EXPORT(dot_product);
float dot(const float* a, const float* b, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_product)(a, b, count);
}

}  // namespace tabiya::cpu::simd
#endif
