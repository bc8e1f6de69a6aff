#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include <array>

#include "tabiya/engine/backends/cpu/simd/images.h"
#include "tabiya/engine/backends/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

using Side = WinogradTransform::Side;

constexpr int kTerms = 6;
/// Polynomials are evaluated at these points, and at infinity. They give several times less
/// rounding error than the usual 0, ±1 and ±2.
constexpr std::array<double, kTerms - 1> kPoints = {0, 0.625, -0.625, 1.5, -1.5};

/// The transform's matrix, with a row for each term. Only a row's first `side` entries are used.
constexpr auto matrix_of(Side side) {
  std::array<std::array<double, kTerms>, kTerms> rows{};
  for (size_t term = 0; term < kTerms; ++term) {
    // The polynomial that is 0 at all the other points, and its value at this one.
    std::array<double, kTerms> others = {1};
    double own = 1;
    for (size_t other = 0; other < kPoints.size(); ++other) {
      if (other == term) continue;
      for (size_t i = kTerms; i-- > 0;) {
        others[i] = (i > 0 ? others[i - 1] : 0) - kPoints[other] * others[i];
      }
      if (term < kPoints.size()) own *= kPoints[term] - kPoints[other];
    }
    if (side == Side::kInput) {
      rows[term] = others;
    } else if (term == kPoints.size()) {
      rows[term][static_cast<size_t>(side) - 1] = 1;
    } else {
      rows[term][0] = side == Side::kWeights ? 1 / own : 1;
      for (size_t i = 1; i < kTerms; ++i) rows[term][i] = rows[term][i - 1] * kPoints[term];
    }
  }
  return rows;
}

template <Side kSide, bool kEnters>
struct Transform {
  static constexpr int kFrom = kEnters ? static_cast<int>(kSide) : kTerms;
  static constexpr int kTo = kEnters ? kTerms : static_cast<int>(kSide);
  static constexpr auto kMatrix = matrix_of(kSide);

  /// Transforms along one axis. Unrolled, the factors are constants, and those that are 0 drop out.
  template <class D, class Get, class Put>
  static HWY_INLINE void line(D d, const Get& get_one, const Put& put_one) {
    hn::Vec<D> from[kFrom];
#pragma GCC unroll 6
    for (int j = 0; j < kFrom; ++j) from[j] = get_one(j);
#pragma GCC unroll 6
    for (int i = 0; i < kTo; ++i) {
      auto sum = hn::Zero(d);
      bool is_first = true;
#pragma GCC unroll 6
      for (int j = 0; j < kFrom; ++j) {
        const double factor = kEnters ? kMatrix[i][j] : kMatrix[j][i];
        if (factor == 0) continue;
        sum = is_first ? from[j] * splat(d, factor) : hn::MulAdd(from[j], splat(d, factor), sum);
        is_first = false;
      }
      put_one(i, sum);
    }
  }

  static void run(const WinogradTransform& given) {
    const WinogradTransform args = given;  // A local copy cannot alias the stores.
    for_lanes<float>(args.count, [&](auto d, int64_t at) TABIYA_INLINE {
      decltype(hn::Zero(d)) half_way[kTo][kFrom];
      for (int col = 0; col < kFrom; ++col) {
        const float* from = args.from.data + col * args.from.col_step + at;
        line(
            d, [&](int row) TABIYA_INLINE { return get(d, from + row * args.from.row_step); },
            [&](int row, auto sum) TABIYA_INLINE { half_way[row][col] = sum; });
      }
      for (int row = 0; row < kTo; ++row) {
        float* to = args.to.data + row * args.to.row_step + at;
        line(
            d, [&](int col) TABIYA_INLINE { return half_way[row][col]; },
            [&](int col, auto sum)
                TABIYA_INLINE { put(sum, d, to + col * args.to.col_step, args.mode); });
      }
    });
  }
};

template <Side kSide>
void transform_side(const WinogradTransform& args) {
  args.enters ? Transform<kSide, true>::run(args) : Transform<kSide, false>::run(args);
}

void winograd_transform(const WinogradTransform& args) {
  if (args.side == Side::kWeights) return transform_side<Side::kWeights>(args);
  if (args.side == Side::kOutput) return transform_side<Side::kOutput>(args);
  transform_side<Side::kInput>(args);
}

// The next transforms use that the points are ±a and ±b: each such pair shares the even and the odd
// part of its polynomial.
constexpr double kA = kPoints[1];
constexpr double kB = kPoints[3];

template <class D>
HWY_INLINE std::array<hn::Vec<D>, kTerms> enter_line(D d, const std::array<hn::Vec<D>, kTerms>& x) {
  const auto plus = [&](auto y, double factor, auto z)
                        TABIYA_INLINE { return hn::MulAdd(splat(d, factor), z, y); };
  const auto end = [&](int i) TABIYA_INLINE {
    return plus(plus(x[i + 4], -kA * kA - kB * kB, x[i + 2]), kA * kA * kB * kB, x[i]);
  };
  const auto even_a = plus(x[4], -kB * kB, x[2]), odd_a = plus(x[3], -kB * kB, x[1]);
  const auto even_b = plus(x[4], -kA * kA, x[2]), odd_b = plus(x[3], -kA * kA, x[1]);
  return {end(0),
          plus(even_a, kA, odd_a),
          plus(even_a, -kA, odd_a),
          plus(even_b, kB, odd_b),
          plus(even_b, -kB, odd_b),
          end(1)};
}

template <class D>
HWY_INLINE std::array<hn::Vec<D>, 4> leave_line(D d, const std::array<hn::Vec<D>, kTerms>& x) {
  const auto even_a = x[1] + x[2], odd_a = x[1] - x[2];
  const auto even_b = x[3] + x[4], odd_b = x[3] - x[4];
  return {
      x[0] + even_a + even_b, hn::MulAdd(splat(d, kA), odd_a, splat(d, kB) * odd_b),
      hn::MulAdd(splat(d, kA * kA), even_a, splat(d, kB * kB) * even_b),
      hn::MulAdd(splat(d, kA * kA * kA), odd_a, hn::MulAdd(splat(d, kB * kB * kB), odd_b, x[5]))};
}

/// Keeps g++ from loading x again for each of its uses.
template <class V>
HWY_INLINE V in_register(V x) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("" : "+v"(x.raw));
#endif
  return x;
}

/// Applies `line` down the columns of a 6×6 grid, and then along the rows of the result. The loops
/// over lines are unrolled only where the values half way fit in the registers.
template <int kTo, class Line, class Get, class Put>
HWY_INLINE void transform_grid(const Line& line, const Get& get_one, const Put& put_one) {
  std::array<decltype(get_one(0)), kTerms> half_way[kTo];
  const auto line_of = [&](const auto& at) TABIYA_INLINE {
    return line(std::array{in_register(at(0)), in_register(at(1)), in_register(at(2)),
                           in_register(at(3)), in_register(at(4)), in_register(at(5))});
  };
  const auto for_each_line = [](int count, const auto& body) TABIYA_INLINE {
    if constexpr (kTo == kTerms) {
#pragma GCC unroll 1
      for (int64_t i = 0; i < count; ++i) body(i);
    } else {
#pragma GCC unroll 6
      for (int64_t i = 0; i < count; ++i) body(i);
    }
  };
  for_each_line(kTerms, [&](int64_t col) TABIYA_INLINE {
    const auto done = line_of([&](int row) TABIYA_INLINE { return get_one(row * kTerms + col); });
#pragma GCC unroll 6
    for (int row = 0; row < kTo; ++row) half_way[row][col] = done[row];
  });
  for_each_line(kTo, [&](int64_t row) TABIYA_INLINE {
    const auto done = line_of([&](int col) TABIYA_INLINE { return half_way[row][col]; });
#pragma GCC unroll 6
    for (int col = 0; col < kTo; ++col) put_one(row * kTo + col, done[col]);
  });
}

/// Each pixel's distance from `image` in bytes, where `outside` stands in for those at -1.
template <size_t kCount>
HWY_INLINE std::array<int64_t, kCount> distances_of(const int64_t* offsets, const float* image,
                                                    const float* outside) {
  std::array<int64_t, kCount> distances;
  const int64_t other = reinterpret_cast<intptr_t>(outside) - reinterpret_cast<intptr_t>(image);
  const hn::CappedTag<int64_t, 4> d;
  for (size_t i = 0; i < kCount; i += hn::Lanes(d)) {
    const auto offset = get(d, offsets + i);
    put(hn::IfThenElse(offset < hn::Zero(d), hn::Set(d, other), hn::ShiftLeft<2>(offset)), d,
        &distances[i]);
  }
  return distances;
}

template <class T>
HWY_INLINE T* moved(T* x, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the result may lie in another array.
  return reinterpret_cast<T*>(reinterpret_cast<intptr_t>(x) + bytes);
}

/// No term's row is longer than this many times the longest pixel.
constexpr auto kGains = [] {
  const auto matrix = matrix_of(Side::kInput);
  std::array<double, kTerms> sums{};
  for (size_t term = 0; term < kTerms; ++term) {
    for (const double factor : matrix[term]) sums[term] += std::max(factor, -factor);
  }
  std::array<float, kTerms * kTerms> gains{};
  for (size_t i = 0; i < gains.size(); ++i)
    gains[i] = static_cast<float>(sums[i / kTerms] * sums[i % kTerms]);
  return gains;
}();

/// The Euclidean length of the longest row, or a NaN if there is one.
HWY_INLINE float max_length(const Matrix<const float> x) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> bits;
  Words32 most = splat(d, kMinMagnitude * kMinMagnitude);
  for (int64_t row = 0; row < x.rows; row += kLanes<float>) {
    const int64_t rows = std::min(kLanes<float>, x.rows - row);
    most = max_magnitude(most, hn::Abs(squares_of_rows({x.row(row), rows, x.cols, x.stride})));
  }
  return std::sqrt(hn::GetLane(hn::BitCast(d, hn::MaxOfLanes(bits, hn::BitCast(bits, most)))));
}

/// Calls `store(d, term, index, row, col)` for each vector of terms.
template <class Store>
HWY_INLINE void enter_tiles(const ImageToTerms args, const Store& store) {
  std::byte* first_row = args.terms.words;
  for (const auto& offsets : args.tiles) {
    const auto distances = distances_of<36>(offsets.data(), args.pixels.data, args.zeros);
    for_lanes<float>(args.pixels.cols, [&](auto d, int64_t at) TABIYA_INLINE {
      const float* const from = args.pixels.data + at;
      std::byte* row = first_row;
      transform_grid<kTerms>([&](const auto& x) TABIYA_INLINE { return enter_line(d, x); },
                             [&](int64_t i)
                                 TABIYA_INLINE { return get(d, moved(from, distances[i])); },
                             [&](int64_t i, auto term) TABIYA_INLINE {
                               store(d, term, i, row, at);
                               row += args.terms.stride;
                             });
    });
    first_row += kGains.size() * args.terms.stride;
  }
}

void image_to_terms(const ImageToTerms& args) {
  if (args.terms.type == WordType::kF32) {
    return enter_tiles(args,
                       [](auto d, auto term, int64_t, std::byte* row, int64_t col)
                           TABIYA_INLINE { put(term, d, reinterpret_cast<float*>(row) + col); });
  }
  const float step = max_length(args.pixels) / kInt16RowLength;
  float factors[kGains.size()];
  const hn::CappedTag<float, 4> four;
  for (size_t i = 0; i < kGains.size(); i += hn::Lanes(four)) {
    const auto scales = get(four, &kGains[i]) * hn::Set(four, step);
    put(splat(four, 1) / scales, four, factors + i);
    for (size_t tile = 0; tile < args.tiles.size(); ++tile) {
      put(scales, four, args.terms.scales + tile * kGains.size() + i);
    }
  }
  enter_tiles(args,
              [&]<class D>(D d, auto term, int64_t i, std::byte* row, int64_t col) TABIYA_INLINE {
                store_terms(Strip<D, 1>{col},
                            {hn::MulAdd(term, hn::Set(d, factors[i]), hn::Set(d, kRoundingShift))},
                            reinterpret_cast<uint16_t*>(row));
              });
}

void terms_to_tile(const TermsToTile& args) {
  const int64_t channels = args.channels;
  const auto distances = distances_of<16>(args.offsets, args.image, args.discarded);
  const double min = args.relu ? 0 : -std::numeric_limits<double>::infinity();
  for_lanes<float>(channels, [&](auto d, int64_t at) TABIYA_INLINE {
    const float* terms = args.terms + at;
    float* const to = args.image + at;
    const auto bias = get(d, args.bias + at);
    transform_grid<4>([&](const auto& x) TABIYA_INLINE { return leave_line(d, x); },
                      [&](int64_t i) TABIYA_INLINE { return get(d, terms + i * channels); },
                      [&](int64_t i, auto sum) TABIYA_INLINE {
                        put(at_least(d, sum + bias, min), d, moved(to, distances[i]));
                      });
  });
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

HWY_EXPORT(winograd_transform);
void run(const WinogradTransform& args) { HWY_DYNAMIC_DISPATCH(winograd_transform)(args); }

HWY_EXPORT(image_to_terms);
void run(const ImageToTerms& args) { HWY_DYNAMIC_DISPATCH(image_to_terms)(args); }

HWY_EXPORT(terms_to_tile);
void run(const TermsToTile& args) { HWY_DYNAMIC_DISPATCH(terms_to_tile)(args); }

}  // namespace tabiya::cpu::simd
#endif
