// The elementwise steps before and after Muon's matmuls.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

/// Sums in several lanes, so that the compiler can use vectors without changing the order.
double sum_of_squares(const float* values, int64_t count) {
  std::array<float, 16> lanes{};
  int64_t i = 0;
  for (; i + std::ssize(lanes) <= count; i += std::ssize(lanes)) {
    for (size_t j = 0; j < lanes.size(); ++j) lanes[j] += values[i + j] * values[i + j];
  }
  for (; i < count; ++i) lanes[0] += values[i] * values[i];
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

Run row_of(const Tensor& matrix, int64_t row) { return run_of(matrix) + row * matrix.strides()[0]; }

}  // namespace

void CpuBackend::execute(const kernel::MuonDirections& args) {
  const bool skip = *elements<bool>(args.skip);
  const float beta = args.beta;
  const float gain = *elements<float>(args.clip) * (1 - beta);
  for (const kernel::MuonMatrix& matrix : args.matrices) {
    if (skip) {
      execute(kernel::Fill{0, matrix.direction});
      continue;
    }
    const int64_t rows = matrix.weight.dim(0);
    const int64_t columns = matrix.weight.dim(1);
    const Tensor scratch = Tensor::empty({rows, columns});
    double squares = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const float* const g = elements<float>(matrix.gradient) + row * columns;
      float* const m = elements<float>(matrix.momentum) + row * columns;
      float* const u = elements<float>(scratch) + row * columns;
      for (int64_t i = 0; i < columns; ++i) {
        m[i] = beta * m[i] + gain * g[i];
        u[i] = beta * m[i] + gain * g[i];
      }
      squares += sum_of_squares(u, columns);
    }
    const auto factor = static_cast<float>(1 / (std::sqrt(squares) + args.epsilon));
    for (int64_t row = 0; row < rows; ++row) {
      float* const u = elements<float>(scratch) + row * columns;
      for (int64_t i = 0; i < columns; ++i) u[i] *= factor;
      store(u, columns, row_of(matrix.direction, row));
    }
  }
}

void CpuBackend::execute(const kernel::MuonUpdate& args) {
  if (*elements<bool>(args.skip)) return;
  for (const kernel::MuonMatrix& matrix : args.matrices) {
    const int64_t columns = matrix.weight.dim(1);
    const float kept_share = matrix.kept_share;
    const float step = matrix.step;
    const Tensor scratch = Tensor::empty({columns});
    float* const direction = elements<float>(scratch);
    for (int64_t row = 0; row < matrix.weight.dim(0); ++row) {
      load(row_of(matrix.direction, row), columns, direction);
      float* const weight = elements<float>(matrix.weight) + row * columns;
      for (int64_t i = 0; i < columns; ++i)
        weight[i] = kept_share * weight[i] - step * direction[i];
    }
  }
}

}  // namespace tabiya::cpu
