// The steps that multiply by weights, which are packed here, once.

#include <algorithm>
#include <memory>

#include "tabiya/engine/backends/cpu/simd/images.h"
#include "tabiya/engine/plan/compiler.h"
#include "tabiya/engine/tensor/storage.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::plan {
namespace {

namespace simd = cpu::simd;
using simd::WordType;

constexpr int64_t kFloatBytes = sizeof(float);
/// Fewer multiply-adds than this do not repay quantizing.
constexpr int64_t kMinIntegerWork = 8192;
/// With more terms, a sum of 8-bit products could overflow.
constexpr int64_t kMaxInt8Terms = 65536;
/// With fewer rows for each item, a matmul would wait for weights that are not in the cache,
constexpr int64_t kMinRowsPerItem = 32;
/// unless they are smaller than this.
constexpr int64_t kSmallWeightBytes = 64 << 10;

constexpr int64_t kTileSize = 4;
constexpr int64_t kTermsAcross = 6;
constexpr int64_t kTerms = kTermsAcross * kTermsAcross;

int64_t row_bytes(int64_t terms, WordType type) {
  const int64_t bytes = simd::words_in(terms, type) * kFloatBytes;
  return (bytes + cpu::kCacheLine - 1) / cpu::kCacheLine * cpu::kCacheLine;
}

/// Whether a matrix is all of its storage, so that the next item's rows follow its own.
bool fills_storage(const Tensor& x) {
  return x.is_contiguous() && x.size() * kFloatBytes == x.storage()->bytes();
}

/// [3, 3, in, out] -> [36, in, out]
Tensor winograd_terms(const Tensor& weights) {
  const int64_t each = weights.dim(2) * weights.dim(3);
  Tensor terms = Tensor::empty({kTerms, weights.dim(2), weights.dim(3)});
  simd::run(simd::WinogradTransform{simd::WinogradTransform::Side::kWeights,
                                    true,
                                    {cpu::elements<float>(weights), 3 * each, each},
                                    {cpu::elements<float>(terms), kTermsAcross * each, each},
                                    each});
  return terms;
}

/// For each tile of an image, the offsets of a square of pixels that starts `border` before it.
/// A pixel outside the image has -1.
template <size_t kSide>
std::vector<std::array<int64_t, kSide * kSide>> tile_offsets(const Tensor& image, int64_t border) {
  const int64_t height = image.dim(1), width = image.dim(2);
  std::vector<std::array<int64_t, kSide * kSide>> tiles;
  for (int64_t top = 0; top < height; top += kTileSize) {
    for (int64_t left = 0; left < width; left += kTileSize) {
      auto& offsets = tiles.emplace_back();
      for (size_t i = 0; i < offsets.size(); ++i) {
        const int64_t row = top - border + static_cast<int64_t>(i / kSide);
        const int64_t col = left - border + static_cast<int64_t>(i % kSide);
        const bool is_inside = 0 <= row && row < height && 0 <= col && col < width;
        offsets[i] = is_inside ? (row * width + col) * image.dim(3) : -1;
      }
    }
  }
  return tiles;
}

}  // namespace

std::shared_ptr<const cpu::PackedWeights> Compiler::pack(const Tensor& weights, double scale,
                                                         const Tensor& bias, WordType type) {
  auto packed = std::make_shared<const cpu::PackedWeights>(weights, scale, bias, type);
  summary_.weight_bytes += packed->bytes();
  summary_.narrowest = std::max(summary_.narrowest, type);
  return packed;
}

Compiler::RowsRef Compiler::quantized(const Tensor& x, WordType type) {
  const int64_t rows = x.dim(-2), terms = x.dim(-1);
  if (type == WordType::kF32) {
    const MatrixRef floats = matrix(x);
    return {type, floats.ref, floats.stride * kFloatBytes};
  }
  const auto [known, is_new] =
      quantized_.try_emplace({x.data(), rows, terms, x.strides()[-2], type});
  RowsRef& words = known->second;
  if (is_new) {
    words = {type, program_.per_item(rows * row_bytes(terms, type)), row_bytes(terms, type),
             program_.per_item(rows * kFloatBytes),
             type == WordType::kInt8 ? program_.per_item(rows * kFloatBytes) : Ref()};
    program_.add(Scope::kPerItem, [from = matrix(x), to = words](const Frame& frame) {
      simd::quantize(from.read(frame), to.in(frame));
    });
  }
  for (const Ref& part : {words.words, words.scales, words.offsets}) program_.use(part);
  return words;
}

void Compiler::add(const kernel::Matmul& k) {
  const int64_t rows = k.a.dim(-2), terms = k.a.dim(-1), cols = k.b.dim(-1);
  const Tensor& out = k.out.tensor;
  require_form(out.size() == rows * cols && k.a.strides()[-1] == 1 &&
                   !recording_.is_variable(k.b) && !recording_.is_variable(k.bias),
               kernel::Matmul::kName);
  if (k.sparse_a && k.scale == 1 && k.out.mode == Write::kOverwrite) return add_sparse_matmul(k);

  WordType type = WordType::kF32;
  if (arithmetic_ != Arithmetic::kF32 && rows * terms * cols >= kMinIntegerWork) {
    const bool takes_int8 =
        arithmetic_ == Arithmetic::kCoarse && simd::has_integer_dot() && terms <= kMaxInt8Terms;
    summary_.is_coarse |= takes_int8;
    type = takes_int8 ? WordType::kInt8 : takes_int16() ? WordType::kInt16 : WordType::kF32;
  }
  const auto weights = pack(views::reshape(k.b, {1, terms, cols}), k.scale, k.bias, type);
  const bool takes_all = rows < kMinRowsPerItem && weights->bytes() > kSmallWeightBytes &&
                         fills_storage(out) && (type != WordType::kF32 || fills_storage(k.a));
  const RowsRef a = quantized(k.a, type);
  const MatrixRef c = matrix(out);
  const MatrixRef addend = k.out.mode == Write::kAdd ? c : MatrixRef();
  program_.add(takes_all ? Scope::kAllItems : Scope::kPerItem, [=](const Frame& frame) {
    simd::run(simd::PackedMatmul{a.in(frame), weights->columns(), addend.read(frame), c.in(frame)});
  });
  add(kernel::Activate{k.activation, out, out});
}

void Compiler::add_sparse_matmul(const kernel::Matmul& k) {
  const Tensor start = k.bias.defined() ? k.bias : Tensor::zeros({k.b.dim(-1)});
  program_.add(Scope::kPerItem, [a = matrix(k.a), b = matrix(views::dense(k.b)), bias = ref(start),
                                 c = matrix(k.out.tensor)](const Frame& frame) {
    const cpu::Matrix<const float> weights = b.read(frame);
    for (int64_t row = 0; row < a.rows; ++row) {
      const float* x = a.read(frame).row(row);
      float* y = c.in(frame).row(row);
      std::copy_n(frame.at(bias), c.cols, y);
      for (int64_t term = 0; term < a.cols; ++term) {
        if (x[term] != 0) simd::add_scaled(weights.row(term), x[term], c.cols, y);
      }
    }
  });
  add(kernel::Activate{k.activation, k.out.tensor, k.out.tensor});
}

void Compiler::add(const kernel::Convolution& k) {
  if (k.weights.dim(0) != 1) return add_winograd(k);
  arithmetic_ = std::min(arithmetic_, Arithmetic::kFine);
  add(kernel::Matmul{.a = views::rows(k.x),
                     .b = views::rows(k.weights),
                     .bias = k.bias,
                     .activation = k.activation,
                     .out = {views::rows(k.y)}});
}

/// The transform magnifies rounding errors too much for 8 bits. In 16, it is as fast as a direct
/// convolution would be in 8.
void Compiler::add_winograd(const kernel::Convolution& k) {
  require_form(k.weights.dim(0) == 3 && k.x.dim(0) == 1 && !recording_.is_variable(k.weights),
               kernel::Convolution::kName);
  const WordType type = takes_int16() ? WordType::kInt16 : WordType::kF32;
  const bool measures_terms = takes_int16() && arithmetic_ == Arithmetic::kFine;
  summary_.is_coarse |= takes_int16() && arithmetic_ == Arithmetic::kCoarse;
  const int64_t in = k.x.dim(3), out = k.y.dim(3);
  const auto weights = pack(winograd_terms(k.weights), 1, {}, type);
  const auto sources = tile_offsets<kTermsAcross>(k.x, 1);
  const auto targets = tile_offsets<kTileSize>(k.y, 0);
  const int64_t tiles = std::ssize(sources);
  const int64_t image_rows = tiles * kTerms;
  const int64_t pixels = k.x.size() / in, stride = row_bytes(in, type);
  const RowsRef words = {type, program_.per_item(image_rows * stride), stride,
                         program_.per_item(image_rows * kFloatBytes)};
  const MatrixRef sums = {program_.per_item(image_rows * out * kFloatBytes), image_rows, out, out};
  const Ref scratch = program_.shared(std::max(kTerms * in, out) * kFloatBytes);
  const Ref zeros = ref(Tensor::zeros({std::max(in, out)}));
  const Ref bias = k.bias.defined() ? ref(k.bias) : zeros;
  const Ref x = ref(k.x), y = ref(k.y);
  const bool relu = k.activation == Activation::kRelu;

  program_.add(Scope::kAllItems, [=](const Frame& frame) {
    const simd::PackedRows rows = words.in(frame);
    for (int64_t image = 0; image < frame.count; ++image) {
      simd::ImageToTerms enter = {{frame.at(x, image), pixels, in, in},
                                  sources,
                                  frame.at(zeros),
                                  rows.from(image * image_rows)};
      if (!measures_terms) {
        simd::run(enter);
        continue;
      }
      enter.terms = {WordType::kF32, frame.at<std::byte>(scratch), in * kFloatBytes};
      for (int64_t tile = 0; tile < tiles; ++tile) {
        enter.tiles = {&sources[tile], 1};
        simd::run(enter);
        simd::quantize({frame.at(scratch), kTerms, in, in},
                       rows.from(image * image_rows + tile * kTerms));
      }
    }
    simd::run(simd::PackedMatmul{.a = rows, .b = weights->columns(), .c = sums.in(frame)});
    const float* terms = sums.in(frame).data;
    for (int64_t image = 0; image < frame.count; ++image) {
      for (int64_t tile = 0; tile < tiles; ++tile, terms += kTerms * out) {
        simd::run(simd::TermsToTile{terms, out, frame.at(bias), relu, frame.at(y, image),
                                    targets[tile].data(), frame.at(scratch)});
      }
    }
  });
  if (!relu) add(kernel::Activate{k.activation, k.y, k.y});
}

}  // namespace tabiya::plan
