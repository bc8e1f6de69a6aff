// Helpers for routines that take a statistic of each row. They work on a few rows side by side:
// those give independent chains of arithmetic, and share the shuffles that fold their lanes.
#if defined(TABIYA_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_ROWS_INL_H
#undef TABIYA_ROWS_INL_H
#else
#define TABIYA_ROWS_INL_H
#endif

#include <array>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

/// Only a single row may end inside a vector.
template <class T, int kRows>
struct RowGroup {
  using Values = std::array<T, kRows>;

  int64_t first;
  int64_t cols;

  /// Calls `body(r)` for each row, unrolled.
  template <class Body>
  static HWY_INLINE void each_row(const Body& body) {
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) body(r);
  }

  /// Calls `body(d, i)` along a row.
  template <class Body>
  HWY_INLINE void each_vector(const Body& body) const {
    int64_t i = 0;
    for (; i + kLanes<T> <= cols; i += kLanes<T>) body(hn::ScalableTag<T>(), i);
    if constexpr (kRows == 1) {
      for (; i < cols; ++i) body(hn::CappedTag<T, 1>(), i);
    }
  }

  /// The rows' elements, or null pointers if the matrix is absent.
  template <class E>
  HWY_INLINE std::array<E*, kRows> of(const Matrix<E>& x) const {
    std::array<E*, kRows> rows{};
    if (x) each_row([&](int r) TABIYA_INLINE { rows[r] = x.row(first + r); });
    return rows;
  }

  /// Stores what `body(d, r, i)` returns for every vector of every row. All rows are computed
  /// before any is stored, so that the compiler may interleave them.
  template <class E, class Body>
  HWY_INLINE void fill(const std::array<E*, kRows>& to, Write mode, const Body& body) const {
    each_vector([&](auto d, int64_t i) TABIYA_INLINE {
      hn::Vec<decltype(d)> values[kRows];
      each_row([&](int r) TABIYA_INLINE { values[r] = body(d, r, i); });
      if (mode == Write::kAdd)
        each_row([&](int r) TABIYA_INLINE { values[r] = values[r] + get(d, to[r] + i); });
      each_row([&](int r) TABIYA_INLINE { put(values[r], d, to[r] + i); });
    });
  }

  /// Each row's sum of the vectors that `body(d, r, i)` returns. They are stored in `to`, if given.
  template <class Body>
  HWY_INLINE Values sums(const Body& body, const std::array<T*, kRows>& to = {}) const {
    return fold(0, [](auto a, auto b) TABIYA_INLINE { return a + b; }, body, to);
  }

  /// The same for the greatest value. A NaN may or may not be passed on.
  template <class Body>
  HWY_INLINE Values maxima(const Body& body, const std::array<T*, kRows>& to = {}) const {
    return fold(
        -std::numeric_limits<T>::infinity(),
        [](auto a, auto b) TABIYA_INLINE { return hn::Max(a, b); }, body, to);
  }

 private:
  template <class Join, class Body>
  HWY_INLINE Values fold(T start, const Join& join, const Body& body,
                         const std::array<T*, kRows>& to) const {
    const auto take = [&](auto d, int64_t i, auto& totals) TABIYA_INLINE {
      hn::Vec<decltype(d)> values[kRows];
      each_row([&](int r) TABIYA_INLINE { values[r] = body(d, r, i); });
      each_row([&](int r) TABIYA_INLINE { totals[r] = join(totals[r], values[r]); });
      if (to[0] != nullptr) each_row([&](int r) TABIYA_INLINE { put(values[r], d, to[r] + i); });
    };
    const hn::ScalableTag<T> d;
    hn::Vec<decltype(d)> totals[kRows];
    each_row([&](int r) TABIYA_INLINE { totals[r] = hn::Set(d, start); });
    int64_t i = 0;
    for (; i + kLanes<T> <= cols; i += kLanes<T>) take(d, i, totals);

    // Joining even lanes with odd ones halves the lanes of two rows, and puts them in one vector.
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
    for (int lanes = kLanes<T>, count = kRows; lanes > 1; lanes /= 2, count = (count + 1) / 2) {
#pragma GCC unroll 2
      for (int r = 0; r < count; r += 2) {
        const auto other = totals[count > 1 ? r + 1 : r];
        totals[r / 2] =
            join(hn::ConcatEven(d, other, totals[r]), hn::ConcatOdd(d, other, totals[r]));
      }
    }
#endif
    T lanes[kLanes<T>];
    put(totals[0], d, lanes);

    const hn::CappedTag<T, 1> one;
    hn::Vec<decltype(one)> results[kRows];
    each_row([&](int r) TABIYA_INLINE { results[r] = get(one, lanes + r); });
    if constexpr (kRows == 1) {
      for (; i < cols; ++i) take(one, i, results);
    }
    Values values;
    each_row([&](int r) TABIYA_INLINE { values[r] = hn::GetLane(results[r]); });
    return values;
  }
};

/// Calls `body(group)` for groups that cover the rows.
template <class T, class Body>
HWY_INLINE void for_row_groups(int64_t rows, int64_t cols, const Body& body) {
  int64_t row = 0;
  if constexpr (std::is_same_v<T, float> && kLanes<T> >= 4) {
    for (; cols % kLanes<T> == 0 && row + 4 <= rows; row += 4) body(RowGroup<T, 4>{row, cols});
  }
  for (; row < rows; ++row) body(RowGroup<T, 1>{row, cols});
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
