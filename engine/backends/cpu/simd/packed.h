#pragma once

// What a plan runs: matmuls whose right operand was packed in advance, and approximations. The
// conventions of simd.h apply.

#include "tabiya/engine/backends/cpu/simd/simd.h"

namespace tabiya::cpu::simd {

/// What a 32-bit word of an operand holds: one, two or four terms that are neighbours along K.
/// kInt8 needs has_integer_dot().
enum class WordType : uint8_t { kF32 = 1, kInt16 = 2, kInt8 = 4 };

constexpr int64_t words_in(int64_t terms, WordType type) {
  return (terms + static_cast<int64_t>(type) - 1) / static_cast<int64_t>(type);
}

/// A row of 16-bit terms is scaled to this Euclidean length. By the Cauchy-Schwarz inequality, its
/// product with a column of about twice that length fits in 32 bits, whatever K is.
inline constexpr float kInt16RowLength = 32760;

/// A smaller length or range of a row counts as this one, so that its inverse is finite.
inline constexpr double kMinMagnitude = 1e-18;

/// Rows of words. A term stands for scale * (term + offset), with its row's scale and offset.
struct PackedRows {
  WordType type;
  std::byte* words;
  int64_t stride;  ///< In bytes.
  float* scales;   ///< Absent for kF32.
  float* offsets;  ///< Present for kInt8 alone.

  PackedRows from(int64_t row) const {
    return {type, words + row * stride, stride, scales != nullptr ? scales + row : nullptr,
            offsets != nullptr ? offsets + row : nullptr};
  }
};
/// Rounds each row to integers. A row with a NaN or an infinity gets a scale that is not finite.
void quantize(const Matrix<const float>& x, const PackedRows& to);

/// The columns in a vector and in a panel, for the instruction set in use.
struct PanelShape {
  int64_t vector_cols;
  int64_t panel_cols;
};
PanelShape panel_shape();

/// `count` matrices of one shape, with their columns padded to whole vectors.
struct PackedColumns {
  const std::byte* panels;  ///< [matrix][panel][word][column]. The last panel may be narrower.
  const float* scales;      ///< [matrix][column], as are the next two.
  const float* sums;        ///< The sum of each column's integers.
  const float* biases;
  int64_t count;
  int64_t words;
  int64_t padded_cols;
};

/// c = a b + bias + addend. Row i of a and of c belongs to matrix i mod b.count.
struct PackedMatmul {
  PackedRows a;
  PackedColumns b;
  Matrix<const float> addend;  ///< Optional, and only for a single matrix. It may be c.
  Matrix<float> c;
};
void run(const PackedMatmul& args);

/// The bytes of scratch memory that attend_in_integers() needs, or 0 if it cannot take such a head.
int64_t space_to_attend_in_integers(const Tile& q, const Tile& v);
/// Like attend() for f32, with both matmuls in 16-bit integers. It does not write the weights.
void attend_in_integers(const AttentionHead& head, std::byte* space);

/// Applies Mish in place, within 2e-4 |x|.
void approximate_mish(float* values, int64_t count);

float dot(const float* a, const float* b, int64_t count);

}  // namespace tabiya::cpu::simd
