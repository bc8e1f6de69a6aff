// CUTLASS's kernels cannot run on the host. This is their contract, with all that TMA demands.

#include "tabiya/engine/backends/cuda/library/mish_matmul.cuh"

#include <algorithm>

#include "tabiya/engine/backends/cuda/grid.h"
#include "tabiya/engine/backends/cuda/library/activation_math.cuh"
#include "tests/cuda_stand_in/internal.h"

namespace tabiya::cuda {
namespace {

template <class T>
void demand_array(const T* data, int64_t count) {
  stand_in::demand(reinterpret_cast<uintptr_t>(data) % 16 == 0 &&
                       stand_in::is_on_device(data, count * sizeof(T)),
                   "an array of CUTLASS is aligned to 16 bytes, and lies within an allocation");
}

/// Queues `finish(index, sum)` for each result. Weight (term, column) lies at term * term_stride +
/// column * column_stride.
void multiply(const MishProblem& p, int64_t term_stride, int64_t column_stride,
              const std::function<void(int64_t, float)>& finish) {
  stand_in::demand(p.rows > 0 && p.k > 0 && p.n > 0 && p.k % 8 == 0 && p.n % 8 == 0,
                   "TMA takes rows of whole 16 bytes, and no empty matrix");
  demand_array(p.x, int64_t{p.rows} * p.k);
  demand_array(p.weights, int64_t{p.k} * p.n);
  demand_array(p.out, int64_t{p.rows} * p.n);
  ++tabiya_stand_in.launches;
  ++tabiya_stand_in.mish_matmuls;
  stand_in::enqueue(p.stream, [=] {
    for (int64_t i = 0; i < int64_t{p.rows} * p.n; ++i) {
      double sum = 0;
      for (int64_t term = 0; term < p.k; ++term) {
        sum += double{__bfloat162float(p.x[i / p.n * p.k + term])} *
               __bfloat162float(p.weights[term * term_stride + i % p.n * column_stride]);
      }
      finish(i, static_cast<float>(p.scale * sum));
    }
  });
}

}  // namespace

bool has_mish_matmuls() { return tabiya_stand_in.has_cutlass; }

const char* launch_mish_forward(const MishProblem& p, const __nv_bfloat16* bias,
                                __nv_bfloat16* argument) {
  if (bias != nullptr) demand_array(bias, p.n);
  if (argument != nullptr) demand_array(argument, int64_t{p.rows} * p.n);
  stand_in::demand(argument != p.out, "two stores of TMA have no order");
  multiply(p, p.n, 1, [=](int64_t i, float sum) {
    const auto z =
        __float2bfloat16_rn(sum + (bias != nullptr ? __bfloat162float(bias[i % p.n]) : 0));
    if (argument != nullptr) argument[i] = z;
    p.out[i] = __float2bfloat16_rn(evaluate<Activation::kMish>(__bfloat162float(z)).value);
  });
  return nullptr;
}

const char* launch_mish_backward(const MishProblem& p, const __nv_bfloat16* argument, float* sums) {
  demand_array(argument, int64_t{p.rows} * p.n);
  const int64_t width = ceil_div(p.n, kMishTileColumns) * kMishTileColumns;
  if (sums != nullptr) {
    const int64_t count = ceil_div(p.rows, kMishTileRows) * width;
    demand_array(sums, count);
    stand_in::enqueue(p.stream, [=] { std::fill_n(sums, count, 0.0F); });
  }
  multiply(p, 1, p.k, [=](int64_t i, float sum) {
    const float dz = sum * evaluate<Activation::kMish>(__bfloat162float(argument[i])).derivative;
    p.out[i] = __float2bfloat16_rn(dz);
    if (sums != nullptr) sums[i / p.n / kMishTileRows * width + i % p.n] += dz;
  });
  return nullptr;
}

}  // namespace tabiya::cuda
