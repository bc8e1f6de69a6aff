#include "tabiya/engine/backends/cpu/multiply.h"

#include "tabiya/engine/backends/cpu/onednn.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

/// A result that is summed in f32 scratch goes through about this many elements at a time.
constexpr int64_t kStagedElements = 1 << 17;
/// Below this many multiply-adds, oneDNN's cost per call outweighs the gain from AMX.
constexpr int64_t kMinOneDnnWork = 1 << 18;

bool skips_zeros(const simd::Gemm& gemm) {
  return gemm.sparse_a && gemm.a.tile.dtype != DType::kF64 && !gemm.b.transposed &&
         gemm.activation == Activation::kIdentity;
}

void multiply_widened(simd::Gemm gemm) {
  const Input<float> a(gemm.a.tile);
  const Input<float> b(gemm.b.tile);
  const Output<float> c(gemm.c, gemm.mode);
  const Output<float> derivative(gemm.derivative);
  gemm.a.tile = Tile::of(a.matrix());
  gemm.b.tile = Tile::of(b.matrix());
  gemm.c = Tile::of(c.matrix());
  gemm.derivative = Tile::of(derivative.matrix());
  multiply(gemm);
}

void multiply_with_onednn(const simd::Gemm& gemm) {
  const Output<float> out(gemm.c, gemm.mode);
  const Output<float> derivative(gemm.derivative);
  const Matrix<float>& c = out.matrix();
  onednn::multiply(gemm.a, gemm.b, c, gemm.mode);
  for (int64_t row = 0; gemm.bias != nullptr && row < c.rows; ++row) {
    simd::add_scaled(reinterpret_cast<const float*>(gemm.bias), 1, c.cols, c.row(row));
  }
  if (gemm.activation == Activation::kIdentity) return;
  simd::run(simd::Activate<float>{gemm.activation, c.readable(), c, derivative.matrix()});
}

void in_row_blocks(const simd::Gemm& gemm, FunctionRef<void(const simd::Gemm&)> work) {
  const Tile& c = gemm.c;
  const int64_t step =
      is_half(c.dtype) ? std::max<int64_t>(256, kStagedElements / c.cols / 64 * 64) : c.rows;
  for (int64_t row = 0; row < c.rows; row += step) {
    work(part_of(gemm, {row, std::min(step, c.rows - row), 0, c.cols}));
  }
}

}  // namespace

Bf16Matmuls& bf16_matmuls() {
  static Bf16Matmuls choice = !simd::has_bf16()   ? Bf16Matmuls::kWidened
                              : onednn::has_amx() ? Bf16Matmuls::kOneDnn
                                                  : Bf16Matmuls::kOwnTiles;
  return choice;
}

bool rounds_weights(const simd::Gemm& gemm) {
  return gemm.a.tile.dtype == DType::kBF16 && gemm.c.dtype != DType::kF16 &&
         (gemm.integers || skips_zeros(gemm) || bf16_matmuls() == Bf16Matmuls::kOwnTiles);
}

int64_t& min_integer_side() {
  static int64_t side = 48;
  return side;
}

void multiply(const simd::Gemm& gemm) {
  if (gemm.c.rows == 0 || gemm.c.cols == 0) return;
  const DType a = gemm.a.tile.dtype;
  const bool is_sparse = skips_zeros(gemm);
  const auto takes = [&](Bf16Matmuls kind) {
    return a == DType::kBF16 && !is_sparse && !gemm.integers && bf16_matmuls() == kind;
  };
  if (a == DType::kF16 || gemm.c.dtype == DType::kF16 || takes(Bf16Matmuls::kWidened)) {
    in_row_blocks(gemm, [](const simd::Gemm& block) { multiply_widened(block); });
  } else if (is_sparse) {
    simd::run_sparse(gemm);
  } else if (takes(Bf16Matmuls::kOneDnn) && gemm.scale == 1 &&
             gemm.c.rows * gemm.c.cols * gemm.a.cols() >= kMinOneDnnWork) {
    in_row_blocks(gemm, [](const simd::Gemm& block) { multiply_with_onednn(block); });
  } else {
    simd::run(gemm);
  }
}

bool parts_equal_the_whole(const simd::Gemm& gemm) {
  // oneDNN chooses the order of its sums by the sizes.
  return gemm.a.tile.dtype != DType::kBF16 || bf16_matmuls() != Bf16Matmuls::kOneDnn;
}

simd::Gemm part_of(const simd::Gemm& gemm, const Region& region) {
  simd::Gemm part = gemm;
  const int64_t depth = gemm.a.cols();
  part.a = gemm.a.part({region.row, region.rows, 0, depth});
  part.b = gemm.b.part({0, depth, region.col, region.cols});
  if (gemm.bias != nullptr) part.bias += region.col * size_of(widened(gemm.c.dtype));
  part.c = gemm.c.part(region);
  part.derivative = gemm.derivative.part(region);
  return part;
}

}  // namespace tabiya::cpu
