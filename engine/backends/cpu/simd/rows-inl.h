// Helpers for routines that take a statistic of each row. They make each pass over a group of rows
// before the next pass. So no row waits for another's result, and the rows' statistics share one
// vector: their reductions, divisions and square roots are done together.
#if defined(TABIYA_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_ROWS_INL_H
#undef TABIYA_ROWS_INL_H
#else
#define TABIYA_ROWS_INL_H
#endif

#include <algorithm>
#include <array>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

/// A number for each row of a group.
template <class T>
struct PerRow {
  using Vector = hn::Vec<hn::ScalableTag<T>>;

  alignas(Vector) T values[kLanes<T>];

  HWY_INLINE explicit PerRow(Vector all) { put(all, hn::ScalableTag<T>(), values); }
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D d, int64_t row) const {
    return hn::Set(d, values[row]);
  }
};

/// The greater of two magnitudes. They are compared as integers, so a NaN is greater than all.
template <class V>
HWY_INLINE V max_magnitude(V a, V b) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> bits;
  return hn::BitCast(d, hn::Max(hn::BitCast(bits, a), hn::BitCast(bits, b)));
}

/// A few vectors' worth of columns, from `col` on.
template <class D, int kCount>
struct Strip {
  static constexpr int kVectors = kCount;
  static constexpr int64_t kStep = hn::MaxLanes(D());
  static constexpr D d{};
  using Values = std::array<hn::Vec<D>, kCount>;

  int64_t col;

  /// Calls `visit(j, i)` for each vector j, which starts at column i.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    visit(0, col);
    if constexpr (kCount == 4) {
      visit(1, col + kStep);
      visit(2, col + 2 * kStep);
      visit(3, col + 3 * kStep);
    }
  }

  template <class Body>
  HWY_INLINE Values row(int64_t r, const Body& body) const {
    Values values;
    each([&](int j, int64_t i) TABIYA_INLINE { values[j] = body(d, r, i); });
    return values;
  }

  template <class E>
  HWY_INLINE Values load(const E* from) const {
    return row(0, [=](D, int64_t, int64_t i) TABIYA_INLINE { return get(d, from + i); });
  }

  template <class E>
  HWY_INLINE void store(Values values, E* to, Write mode = Write::kOverwrite) const {
    if (mode == Write::kAdd)
      each([&](int j, int64_t i) TABIYA_INLINE { values[j] += get(d, to + i); });
    if constexpr (kCount == 4) {
      put_two(values[0], values[1], d, to + col);
      put_two(values[2], values[3], d, to + col + 2 * kStep);
    } else {
      put(values[0], d, to + col);
    }
  }
};

/// Joins the lanes of each of a vector's worth of totals, which it overwrites, into one lane.
template <class T, class Join>
HWY_INLINE hn::Vec<hn::ScalableTag<T>> fold_lanes(hn::Vec<hn::ScalableTag<T>>* totals,
                                                  [[maybe_unused]] const Join& join) {
  // Joining even lanes with odd ones halves the lanes of two rows, and puts them in one vector.
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<T> d;
#pragma GCC unroll 4
  for (int count = kLanes<T>; count > 1; count /= 2) {
#pragma GCC unroll 8
    for (int r = 0; r < count; r += 2) {
      totals[r / 2] = join(hn::ConcatEven(d, totals[r + 1], totals[r]),
                           hn::ConcatOdd(d, totals[r + 1], totals[r]));
    }
  }
#endif
  return totals[0];
}

/// Up to as many rows as a vector has lanes. A `body(d, r, i)` gives the vector at column i of the
/// group's row r, and a statistic has that row's value in lane r.
template <class T>
struct RowGroup {
  using Vector = hn::Vec<hn::ScalableTag<T>>;

  int64_t first;
  int64_t rows;
  int64_t cols;

  /// The group's part of a matrix, which may be absent.
  template <class E>
  HWY_INLINE Matrix<E> of(const Matrix<E>& x) const {
    return {x ? x.row(first) : nullptr, rows, cols, x.stride};
  }

  /// The group's part of a matrix, as a `body` that loads it.
  template <class E>
  HWY_INLINE auto reader(const Matrix<E>& x) const {
    return [part = of(x)](auto d, int64_t r, int64_t i)
               TABIYA_INLINE { return get(d, part.row(r) + i); };
  }

  /// Calls `body(strip)` for strips that cover the columns. The loops over the rows are the inner
  /// ones, since a row may be only a few vectors long.
  template <class Body>
  HWY_INLINE void each_strip(const Body& body) const {
    using All = hn::ScalableTag<T>;
    int64_t i = 0;
    for (; i + 4 * kLanes<T> <= cols; i += 4 * kLanes<T>) body(Strip<All, 4>{i});
    for (; i + kLanes<T> <= cols; i += kLanes<T>) body(Strip<All, 1>{i});
    for (; i < cols; ++i) body(Strip<hn::CappedTag<T, 1>, 1>{i});
  }

  template <class E, class Body>
  HWY_INLINE void fill(const Matrix<E> to, Write mode, const Body& body) const {
    each_strip([&](const auto strip) TABIYA_INLINE {
      for (int64_t r = 0; r < rows; ++r) strip.store(strip.row(r, body), to.row(r), mode);
    });
  }

  template <class Body>
  HWY_INLINE Vector sums(const Body& body) const {
    return fold(0, [](auto a, auto b) TABIYA_INLINE { return a + b; }, body);
  }

  /// A NaN may or may not be passed on.
  template <class Body>
  HWY_INLINE Vector maxima(const Body& body) const {
    return fold(
        -std::numeric_limits<T>::infinity(),
        [](auto a, auto b) TABIYA_INLINE { return hn::Max(a, b); }, body);
  }

  /// The greatest absolute value, or a NaN if there is one.
  template <class Body>
  HWY_INLINE Vector magnitudes(const Body& body) const {
    return fold(
        0, [](auto a, auto b) TABIYA_INLINE { return max_magnitude(a, b); },
        [&](auto d, int64_t r, int64_t i) TABIYA_INLINE { return hn::Abs(body(d, r, i)); });
  }

 private:
  template <class Join, class Body>
  HWY_INLINE Vector fold(T start, const Join& join, const Body& body) const {
    constexpr int64_t kStep = kLanes<T>;
    const hn::ScalableTag<T> d;
    Vector totals[kStep];
    PerRow<T> ends(hn::Set(d, start));
    for (int64_t r = cols < kStep ? 0 : rows; r < kStep; ++r) totals[r] = hn::Set(d, start);
    each_strip([&](const auto strip) TABIYA_INLINE {
      for (int64_t r = 0; r < rows; ++r) {
        const auto values = strip.row(r, body);
        auto total = values[0];
        if constexpr (strip.kVectors == 4)
          total = join(join(total, values[1]), join(values[2], values[3]));
        if constexpr (strip.kStep == kStep) {
          totals[r] = strip.col == 0 ? total : join(totals[r], total);
        } else {
          ends.values[r] = hn::GetLane(join(ends(strip.d, r), total));
        }
      }
    });

    return join(fold_lanes<T>(totals, join), get(d, ends.values));
  }
};

/// Folds each of up to a vector's worth of rows into its lane: `add` takes in an element, and
/// `join` another total. Unlike RowGroup, it keeps the totals in registers, which short rows need.
template <class Add, class Join>
HWY_INLINE hn::Vec<hn::ScalableTag<float>> fold_rows(const Matrix<const float> x, float start,
                                                     const Add& add, const Join& join) {
  const hn::ScalableTag<float> d;
  using Floats = hn::Vec<decltype(d)>;
  constexpr int64_t kStep = kLanes<float>;
  constexpr int kAtOnce = std::min<int>(kStep, 4);
  const int64_t whole = x.cols / kStep * kStep;
  Floats totals[kStep];
#pragma GCC unroll 4
  for (int first = 0; first < kStep; first += kAtOnce) {
    const auto each = [&](const auto& visit) TABIYA_INLINE {
#pragma GCC unroll 4
      for (int r = first; r < first + kAtOnce; ++r)
        visit(totals[r], x.row(std::min<int64_t>(r, x.rows - 1)));
    };
    each([&](Floats& total, const float*) TABIYA_INLINE { total = hn::Set(d, start); });
    for (int64_t col = 0; first < x.rows && col < whole; col += kStep) {
      each([&](Floats& total, const float* row)
               TABIYA_INLINE { total = add(total, get(d, row + col)); });
    }
  }
  Floats all = fold_lanes<float>(totals, join);
  for (int64_t col = whole; col < x.cols; ++col) {
    PerRow<float> column(hn::Zero(d));
    for (int64_t r = 0; r < x.rows; ++r) column.values[r] = x.row(r)[col];
    all = add(all, get(d, column.values));
  }
  return all;
}

/// The sum of squares of each of up to a vector's worth of rows.
HWY_INLINE hn::Vec<hn::ScalableTag<float>> squares_of_rows(const Matrix<const float> x) {
  return fold_rows(
      x, 0, [](auto sum, auto value) TABIYA_INLINE { return hn::MulAdd(value, value, sum); },
      [](auto a, auto b) TABIYA_INLINE { return a + b; });
}

/// Calls `body(group)` for groups that cover the rows, and that fit the first-level cache.
template <class T, class Body>
HWY_INLINE void for_row_groups(int64_t rows, int64_t cols, const Body& body) {
  constexpr int64_t kGroupElements = 2048;
  const int64_t step =
      std::min(kLanes<T>, std::max<int64_t>(4, kGroupElements / std::max<int64_t>(cols, 1)));
  for (int64_t row = 0; row < rows; row += step) {
    body(RowGroup<T>{row, std::min(step, rows - row), cols});
  }
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
