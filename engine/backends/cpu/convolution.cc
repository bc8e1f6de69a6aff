// A 3×3 convolution goes through Winograd's domain, where it needs a quarter of the
// multiplications. That is done in f32 whatever the type, which is still twice as fast as bf16's
// dot products. A "term" is one of the 36 entries of a transformed tile. The backward pass is the
// forward one transposed, so both gradients share the terms of dz.

#include <vector>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/multiply.h"
#include "tabiya/engine/backends/cpu/shared_items.h"
#include "tabiya/engine/backends/cpu/simd/images.h"
#include "tabiya/engine/backends/cpu/staging.h"
#include "tabiya/engine/backends/integer_matmuls.h"
#include "tabiya/engine/backends/patches.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::cpu {
namespace {

using Side = simd::WinogradTransform::Side;

constexpr int64_t kTileSize = 4;
constexpr int64_t kTermsAcross = 6;
constexpr int64_t kTerms = kTermsAcross * kTermsAcross;
/// The rows of each term's matmul: enough to pay for reading its weights, and few enough for the
/// cache.
constexpr int64_t kTilesAtOnce = 48;
constexpr int64_t kMinWeightsPerThread = 1024;

/// With Intel's AMX, oneDNN's bf16 matmuls gain more than Winograd does.
bool takes_winograd(const Tensor& x, const Tensor& weights) {
  return weights.dim(0) == 3 && x.dtype() != DType::kF64 &&
         !(x.dtype() == DType::kBF16 && bf16_matmuls() == Bf16Matmuls::kOneDnn);
}

bool takes_integers(const Tensor& weights) {
  return IntegerMatmuls::are_enabled() &&
         std::min(weights.dim(2), weights.dim(3)) >= min_integer_side();
}

/// A matrix for each term.
class Terms {
 public:
  Terms() = default;
  /// Padding between the matrices keeps the 36 terms of one element out of a single cache set.
  Terms(int64_t rows, int64_t cols)
      : rows_(rows), cols_(cols), all_(kTerms, (rows * cols + 31) / 32 * 32 + 16) {}

  Tile matrix(int64_t term) const { return first_rows(term, rows_); }
  Tile first_rows(int64_t term, int64_t rows) const {
    return Tile::of(Matrix<float>{all_.matrix().row(term), rows, cols_, cols_});
  }
  simd::Grid grid(int64_t row, int64_t col = 0) const {
    const Matrix<float>& all = all_.matrix();
    return {all.data + row * cols_ + col, kTermsAcross * all.stride, all.stride};
  }

 private:
  int64_t rows_ = 0;
  int64_t cols_ = 0;
  Scratch<float> all_;
};

/// The nine taps of f32 weights, each starting at its entry `first`.
simd::Grid taps_of(const Tensor& weights, int64_t first) {
  const int64_t each = weights.dim(2) * weights.dim(3);
  return {elements<float>(weights) + first, 3 * each, each};
}

Terms terms_of(const Tensor& given) {
  const Tensor weights = views::dense(given, DType::kF32);
  Terms terms(weights.dim(2), weights.dim(3));
  Partition(weights.size() / 9, kMinWeightsPerThread, 16).run([&](int, int64_t begin, int64_t end) {
    simd::run(simd::WinogradTransform{Side::kWeights, true, taps_of(weights, begin),
                                      terms.grid(0, begin), end - begin});
  });
  return terms;
}

int64_t tiles_of(const Tensor& images) {
  return (images.dim(1) + kTileSize - 1) / kTileSize *
         ((images.dim(2) + kTileSize - 1) / kTileSize);
}

/// Splits the images into groups that are transformed together. Groups are smaller if a thread
/// would otherwise have none.
class Groups {
 public:
  explicit Groups(const Tensor& images)
      : images_(images.dim(0)),
        most_(std::clamp<int64_t>(kTilesAtOnce / tiles_of(images), 1,
                                  (images_ - 1) / team_size() + 1)) {}

  int64_t count() const { return (images_ - 1) / most_ + 1; }
  int64_t first(int64_t group) const { return group * most_; }
  int64_t size(int64_t group) const { return std::min(most_, images_ - first(group)); }

 private:
  int64_t images_;
  int64_t most_;
};

/// Applies the Winograd transform, or its transpose, to a tensor's images one at a time. An image
/// passes through an f32 canvas of whole tiles, which on the input side has a border of one pixel.
class Canvas {
 public:
  Canvas(const Tensor& like, Side side, const Groups& groups)
      : side_(side),
        border_(side == Side::kInput ? 1 : 0),
        height_(like.dim(1)),
        width_(like.dim(2)),
        channels_(like.dim(3)),
        across_((width_ + kTileSize - 1) / kTileSize),
        tiles_(tiles_of(like)),
        max_images_(groups.size(0)),
        pixels_(tiles_ / across_ * kTileSize + 2 * border_,
                (across_ * kTileSize + 2 * border_) * channels_) {
    clear();
  }

  int64_t tiles() const { return tiles_; }
  Terms make_terms() const { return {max_images_ * tiles_, channels_}; }

  /// An image of such a tensor, as a row for each line of pixels.
  Tile lines_of(const Tensor& images, int64_t image) const {
    if (!images.defined()) return {};
    const int64_t line = width_ * channels_;
    return {(run_of(images) + image * height_ * line).data, images.dtype(), height_, line, line};
  }

  /// Transforms images into terms. It must not follow leave(), after which the margins are not 0.
  void enter(const Tensor& images, int64_t first, int64_t count, const Terms& terms) const {
    for (int64_t i = 0; i < count; ++i) {
      load(lines_of(images, first + i), image());
      for (int64_t tile = 0; tile < tiles_; ++tile) {
        if (first + i + 1 < images.dim(0)) fetch_part(lines_of(images, first + i + 1), tile);
        simd::run(simd::WinogradTransform{side_, true, grid(tile), terms.grid(i * tiles_ + tile),
                                          channels_});
      }
    }
  }

  /// Transforms image `index` back from its terms, and returns its lines of pixels. The input's
  /// tiles overlap, and so are summed.
  Matrix<float> leave(const Terms& terms, int64_t index) const {
    const Write mode = side_ == Side::kInput ? Write::kAdd : Write::kOverwrite;
    if (mode == Write::kAdd) clear();
    for (int64_t tile = 0; tile < tiles_; ++tile) {
      simd::run(simd::WinogradTransform{side_, false, terms.grid(index * tiles_ + tile), grid(tile),
                                        channels_, mode});
    }
    return image();
  }

 private:
  /// Prefetches one tile's fraction of an image.
  void fetch_part(const Tile& lines, int64_t tile) const {
    const int64_t bytes = lines.rows * lines.cols * size_of(lines.dtype) / tiles_;
    for (int64_t at = 0; at < bytes; at += kCacheLine)
      __builtin_prefetch(lines.data + tile * bytes + at, 0, 2);
  }
  void clear() const {
    const Matrix<float>& all = pixels_.matrix();
    std::fill_n(all.data, all.rows * all.cols, 0.0F);
  }
  Matrix<float> image() const {
    const Matrix<float>& all = pixels_.matrix();
    return {all.row(border_) + border_ * channels_, height_, width_ * channels_, all.stride};
  }
  simd::Grid grid(int64_t tile) const {
    const Matrix<float>& all = pixels_.matrix();
    return {all.row(tile / across_ * kTileSize) + tile % across_ * kTileSize * channels_,
            all.stride, channels_};
  }

  Side side_;
  int64_t border_;
  int64_t height_;
  int64_t width_;
  int64_t channels_;
  int64_t across_;
  int64_t tiles_;
  int64_t max_images_;
  Scratch<float> pixels_;
};

/// `biases` has an entry for each element of a line of pixels.
void finish(const Matrix<float>& sums, const Tensor& biases, Activation activation, const Tile& y,
            const Tile& derivative) {
  for (int64_t line = 0; biases.defined() && line < sums.rows; ++line) {
    simd::add_scaled(elements<float>(biases), 1, sums.cols, sums.row(line));
  }
  with_stored_type(y.dtype, [&]<class S>(S) {
    if constexpr (!std::is_same_v<S, double>) {
      const Output<S> values(y);
      const Output<S> derivatives(derivative);
      simd::run(
          simd::Activate<S>{activation, sums.readable(), values.matrix(), derivatives.matrix()});
    }
  });
}

/// The backward pass of the groups [begin, end). Returns their part of the weights' gradient, if
/// that is wanted. That is a sum, whose order must not vary, so other threads can steal only the
/// work on the input's gradient.
Terms pull_back(const kernel::ConvolutionBackward& args, const Terms& turned, const Groups& groups,
                bool integers, SharedItems& shared, int64_t begin, int64_t end) {
  const Canvas output(args.dz, Side::kOutput, groups);
  const Canvas input(args.x, Side::kInput, groups);
  const Canvas input_gradient(args.x, Side::kInput, groups);
  const Terms dz = output.make_terms();
  const Terms x = input.make_terms();
  Terms dweights = args.dweights ? Terms(args.x.dim(3), args.dz.dim(3)) : Terms();
  const auto pull = [&](int64_t group, bool to_weights, bool to_input) {
    const int64_t first = groups.first(group);
    const int64_t count = groups.size(group);
    const int64_t rows = count * input.tiles();
    if (to_weights || to_input) output.enter(args.dz, first, count, dz);
    if (to_weights) input.enter(args.x, first, count, x);
    for (int64_t term = 0; term < kTerms; ++term) {
      const Factor of_dz = {dz.first_rows(term, rows)};
      const Tile of_x = x.first_rows(term, rows);
      // The weights and their gradient outgrow the second-level cache, so each of the two matmuls
      // prefetches the other's matrix.
      const Tile weights = to_input ? turned.matrix(term) : Tile();
      const Tile next = to_weights ? dweights.matrix((term + 1) % kTerms) : Tile();
      if (to_weights) {
        simd::run(simd::Gemm{.a = {of_x, /*transposed=*/true},
                             .b = of_dz,
                             .c = dweights.matrix(term),
                             .mode = group == begin ? Write::kOverwrite : Write::kAdd,
                             .integers = integers,
                             .wanted_next = weights});
      }
      // The input's terms are no longer needed, and still cached, so their gradient overwrites
      // them.
      if (to_input)
        simd::run(simd::Gemm{
            .a = of_dz, .b = {weights}, .c = of_x, .integers = integers, .wanted_next = next});
    }
    for (int64_t i = 0; to_input && i < count; ++i) {
      store(input_gradient.leave(x, i), input.lines_of(args.dx.tensor, first + i), args.dx.mode);
    }
  };
  for (int64_t group = begin; group < end; ++group)
    pull(group, static_cast<bool>(args.dweights), args.dx && shared.take(group));
  if (args.dx) shared.take_others(end, [&](int64_t group) { pull(group, false, true); });
  return dweights;
}

}  // namespace

void CpuBackend::execute(const kernel::Convolution& args) {
  if (!takes_winograd(args.x, args.weights)) return run_on_patches(*this, args);
  const Terms weights = terms_of(args.weights);
  const Tensor biases =
      args.bias.defined()
          ? views::dense(views::broadcast(args.bias, {args.y.dim(2), args.y.dim(3)}))
          : Tensor();
  const Groups groups(args.x);
  const bool integers = takes_integers(args.weights);
  SharedItems shared(groups.count(), 1);
  shared.owners().run([&](int, int64_t begin, int64_t end) {
    const Canvas input(args.x, Side::kInput, groups);
    const Canvas output(args.y, Side::kOutput, groups);
    const Terms x = input.make_terms();
    const Terms sums = output.make_terms();
    shared.take_all(begin, end, [&](int64_t group) {
      const int64_t first = groups.first(group);
      const int64_t count = groups.size(group);
      const int64_t rows = count * input.tiles();
      input.enter(args.x, first, count, x);
      for (int64_t term = 0; term < kTerms; ++term) {
        simd::run(simd::Gemm{.a = {x.first_rows(term, rows)},
                             .b = {weights.matrix(term)},
                             .c = sums.first_rows(term, rows),
                             .integers = integers});
      }
      for (int64_t i = 0; i < count; ++i) {
        finish(output.leave(sums, i), biases, args.activation, output.lines_of(args.y, first + i),
               output.lines_of(args.derivative, first + i));
      }
    });
  });
}

void CpuBackend::execute(const kernel::ConvolutionBackward& args) {
  if (!takes_winograd(args.x, args.weights)) return run_on_patches(*this, args);
  const Terms turned = args.dx ? terms_of(views::transpose(args.weights)) : Terms();
  const Groups groups(args.x);
  const bool integers = takes_integers(args.weights);
  SharedItems shared(groups.count(), 1);
  std::vector<Terms> parts(shared.owners().parts());
  shared.owners().run([&](int part, int64_t begin, int64_t end) {
    parts[part] = pull_back(args, turned, groups, integers, shared, begin, end);
  });
  if (!args.dweights) return;
  const Tensor total = Tensor::empty(args.weights.shape());
  Partition(total.size() / 9, kMinWeightsPerThread, 16).run([&](int, int64_t begin, int64_t end) {
    for (const Terms& part : parts) {
      simd::run(simd::WinogradTransform{Side::kWeights, false, part.grid(0, begin),
                                        taps_of(total, begin), end - begin,
                                        &part == parts.data() ? Write::kOverwrite : Write::kAdd});
    }
  });
  execute(kernel::Copy{total, args.dweights});
}

}  // namespace tabiya::cpu
