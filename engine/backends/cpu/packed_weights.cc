#include "tabiya/engine/backends/cpu/packed_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace tabiya::cpu {
namespace {

using simd::WordType;

/// Returns what one integer step of each column is worth.
std::vector<float> steps_of(const Matrix<const float>& x, WordType type) {
  std::vector<double> squares(x.cols);
  std::vector<float> steps(x.cols);
  for (int64_t k = 0; k < x.rows; ++k) {
    const float* row = x.row(k);
    for (int64_t j = 0; j < x.cols; ++j) {
      squares[j] += static_cast<double>(row[j]) * row[j];
      steps[j] = std::max(steps[j], std::abs(row[j]));
    }
  }
  // Rounding makes a row or a column longer by at most half of `slack`.
  const double slack = std::sqrt(static_cast<double>(x.rows)) + 1;
  const double max_length = 0x1p31 / (simd::kInt16RowLength + slack) - slack;
  for (int64_t j = 0; j < x.cols; ++j) {
    const double step = type == WordType::kInt8
                            ? steps[j] / 127.0
                            : std::max(steps[j] / 32767.0, std::sqrt(squares[j]) / max_length);
    steps[j] = std::isfinite(squares[j]) ? static_cast<float>(std::max(step, 1e-18))
                                         : std::numeric_limits<float>::quiet_NaN();
  }
  return steps;
}

/// Writes the terms of x's columns from `first` on to a zeroed panel, and adds up each column.
template <class Term>
void pack_panel(const Matrix<const float>& x, int64_t first, int64_t width, const float* factors,
                std::byte* panel, float* sums) {
  constexpr int64_t kPerWord = 4 / sizeof(Term);
  const int64_t cols = std::min(width, x.cols - first);
  for (int64_t k = 0; k < x.rows; ++k) {
    const float* from = x.row(k) + first;
    Term* to = reinterpret_cast<Term*>(panel) + k / kPerWord * kPerWord * width + k % kPerWord;
    for (int64_t j = 0; j < cols; ++j) {
      float value = from[j] * factors[j];
      if constexpr (kPerWord > 1) {
        constexpr float kRoundingShift = 0x1.8p23F;
        value = std::isnan(value) ? 0 : (value + kRoundingShift) - kRoundingShift;
        sums[j] += value;
      }
      to[j * kPerWord] = static_cast<Term>(value);
    }
  }
}

}  // namespace

PackedWeights::PackedWeights(const Tensor& weights, double scale, const Tensor& bias,
                             WordType type) {
  const auto [vector_cols, panel_cols] = simd::panel_shape();
  const int64_t count = weights.dim(0), terms = weights.dim(1), cols = weights.dim(2);
  const int64_t padded = (cols + vector_cols - 1) / vector_cols * vector_cols;
  columns_ = {.count = count, .words = simd::words_in(terms, type), .padded_cols = padded};
  const int64_t total = bytes() + 3 * count * padded * int64_t{sizeof(float)};
  block_ = allocate_host(total);
  std::fill_n(block_.data(), total, std::byte{0});
  auto* scales = reinterpret_cast<float*>(block_.data());
  float* sums = scales + count * padded;
  float* biases = sums + count * padded;
  auto* panel = reinterpret_cast<std::byte*>(biases + count * padded);
  columns_.panels = panel;
  columns_.scales = scales;
  columns_.sums = sums;
  columns_.biases = biases;

  const auto pack = type == WordType::kF32     ? pack_panel<float>
                    : type == WordType::kInt16 ? pack_panel<int16_t>
                                               : pack_panel<int8_t>;
  for (int64_t matrix = 0; matrix < count; ++matrix) {
    const Matrix<const float> x{elements<float>(weights) + matrix * terms * cols, terms, cols,
                                cols};
    std::vector<float> factors(cols, static_cast<float>(scale));
    if (type != WordType::kF32) {
      const std::vector<float> steps = steps_of(x, type);
      for (int64_t j = 0; j < cols; ++j) {
        factors[j] = 1 / steps[j];
        scales[matrix * padded + j] = static_cast<float>(steps[j] * scale);
      }
    }
    if (bias.defined()) std::copy_n(elements<float>(bias), cols, biases + matrix * padded);
    for (int64_t col = 0; col < cols; col += panel_cols) {
      const int64_t width = std::min(panel_cols, padded - col);
      pack(x, col, width, &factors[col], panel, sums + matrix * padded + col);
      panel += width * columns_.words * 4;
    }
  }
}

}  // namespace tabiya::cpu
