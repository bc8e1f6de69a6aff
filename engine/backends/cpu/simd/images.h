#pragma once

// The vector code of convolutional nets. The conventions of simd.h apply.

#include <array>
#include <span>

#include "tabiya/engine/backends/cpu/simd/packed.h"

namespace tabiya::cpu::simd {

/// A square grid of pointers, each to a run of channels. Steps are in elements.
struct Grid {
  float* data;
  int64_t row_step;
  int64_t col_step;
};

/// One transform of Winograd's F(4×4, 3×3), for `count` channels. In its domain of 6×6 terms, a 4×4
/// tile of a convolution is one matmul for each term.
struct WinogradTransform {
  /// The value is the side length of the square before the transform.
  enum class Side : uint8_t { kWeights = 3, kOutput = 4, kInput = 6 };
  Side side;
  /// True transforms into the domain, and false out of it by the transposed matrix. A gradient goes
  /// the opposite way.
  bool enters;
  Grid from;
  Grid to;
  int64_t count;
  Write mode = Write::kOverwrite;
};
void run(const WinogradTransform& args);

/// The input's transform of all tiles of an image. It takes half the operations of a
/// WinogradTransform, and rounds differently.
struct ImageToTerms {
  Matrix<const float> pixels;  ///< Dense, with a row for each pixel.
  /// For each tile, the offsets of its 36 pixels. A pixel at -1 is read from `zeros`.
  std::span<const std::array<int64_t, 36>> tiles;
  const float* zeros;
  /// A row for each tile and term, in kF32 or kInt16. The scales come from a bound on the terms, so
  /// that they can be rounded as they are made. That costs about three of the 16 bits.
  PackedRows terms;
};
void run(const ImageToTerms& args);

/// The output's transform of one tile, with a bias and an optional ReLU.
struct TermsToTile {
  const float* terms;  ///< [36, channels]
  int64_t channels;
  const float* bias;
  bool relu;
  float* image;
  const int64_t* offsets;  ///< Those of the 16 pixels. A pixel at -1 is written to `discarded`.
  float* discarded;
};
void run(const TermsToTile& args);

// These mirror the kernels of the same names, for one image.

template <class S>
struct PixelSums {
  Matrix<const S> x;
  const Wide<S>* centre;
  Matrix<const S> dy;
  Matrix<const S> derivative;
  Wide<S>* sums;
  Wide<S>* products;
};

/// This leaves out the activation. It writes `wide_y` if that is given, and else `y`.
template <class S>
struct ScaleChannels {
  Matrix<const S> a;
  Matrix<const S> a_derivative;
  const Wide<S>* a_scale;
  Matrix<const S> b;
  const Wide<S>* b_scale;
  const Wide<S>* offset;
  Matrix<Wide<S>> wide_y;
  Matrix<S> y;
  Write mode;
};

}  // namespace tabiya::cpu::simd
