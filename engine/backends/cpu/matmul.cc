// Spreads a batch of matmuls over the threads.

#include <memory>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/multiply.h"
#include "tabiya/engine/backends/cpu/staging.h"
#include "tabiya/engine/backends/integer_matmuls.h"
#include "tabiya/engine/base/denormals.h"
#include "tabiya/engine/base/work_stealing.h"
#include "tabiya/engine/tensor/storage.h"

namespace tabiya::cpu {
namespace {

/// Fewer multiply-adds than this are not worth another thread.
constexpr int64_t kMatmulGrain = 1 << 20;

/// Matrix `index` of the batch `x`, whose first element is at `start`.
Factor factor_of(const Tensor& x, Run start, int64_t index) {
  for (int axis = x.rank() - 3; axis >= 0; --axis) {
    start = start + index % x.dim(axis) * x.strides()[axis];
    index /= x.dim(axis);
  }
  const bool transposed = x.strides()[-1] != 1 && x.dim(-1) > 1;
  const int outer = transposed ? -1 : -2;
  const int inner = transposed ? -2 : -1;
  // The stride of an axis of one entry can be anything, and should not make it look sparse.
  const int64_t stride = x.dim(outer) > 1 ? x.strides()[outer] : x.dim(inner);
  return {{start.data, start.dtype, x.dim(outer), x.dim(inner), stride}, transposed};
}

/// The whole storage of an f32 weight, rounded to `dtype`. It is made once for each weight update.
std::shared_ptr<const Storage> rounded_storage(const Tensor& weight, DType dtype) {
  Storage& source = *weight.storage();
  const int64_t count = source.bytes() / size_of(DType::kF32);
  return source.derived(static_cast<int>(dtype), count * size_of(dtype), [&](Storage& rounded) {
    // This runs on one thread: a worker may be waiting for the result while it holds the pool.
    store(reinterpret_cast<const float*>(source.data()), count, Run{rounded.data(), dtype});
  });
}

/// Splits the longer side of the result, since each thread reads all of the other operand.
void multiply_on_team(const simd::Gemm& gemm) {
  const int64_t m = gemm.c.rows;
  const int64_t n = gemm.c.cols;
  const int64_t grain = kMatmulGrain / (std::min(m, n) * gemm.a.cols() + 1);
  const auto multiply_run = [&](int64_t begin, int64_t end) {
    multiply(part_of(gemm,
                     m >= n ? Region{begin, end - begin, 0, n} : Region{0, m, begin, end - begin}));
  };
  if (team_size() == 1 && parts_equal_the_whole(gemm))
    return run_with_help(std::max(m, n), grain, m >= n ? 16 : kWidestPanel, multiply_run);
  Partition(std::max(m, n), grain, 16).run([&](int, int64_t begin, int64_t end) {
    multiply_run(begin, end);
  });
}

/// Handles a small matmul with m = 1 or k = 1, such as a layer has at a batch size of 1. Returns
/// false for any other.
bool multiply_if_thin(const kernel::Matmul& args) {
  constexpr int64_t kMaxWork = 1 << 18;
  const Tensor& out = args.out.tensor;
  const DType dtype = out.dtype();
  if (out.rank() != 2 || is_half(dtype) || args.a.dtype() != dtype || args.sparse_a) return false;
  const int64_t m = out.dim(0), k = args.a.dim(1), n = out.dim(1);
  const Shape& a = args.a.strides();
  const Shape& b = args.b.strides();
  const bool along_rows = b[1] == 1 || n == 1;
  if ((m != 1 && k != 1) || m * k * n > kMaxWork || !(along_rows || (m == 1 && a[1] == 1))) {
    return false;
  }
  const FlushDenormals flush;
  with_wide_type(dtype, [&]<class T>(T) {
    const Matrix<T> c{elements<T>(out), m, n, n};
    simd::run(simd::ThinMatmul<T>{.a = elements<T>(args.a),
                                  .a_row_step = a[0],
                                  .a_term_step = a[1],
                                  .b = elements<T>(args.b),
                                  .b_term_step = b[0],
                                  .b_col_step = along_rows ? 1 : b[1],
                                  .terms = k,
                                  .scale = static_cast<T>(args.scale),
                                  .bias = elements<T>(args.bias),
                                  .c = c,
                                  .mode = args.out.mode});
    if (args.activation == Activation::kIdentity) return;
    simd::run(simd::Activate<T>{
        args.activation, c.readable(), c, {elements<T>(args.derivative), m, n, n}});
  });
  return true;
}

bool takes_integers(const kernel::Matmul& args) {
  if (!IntegerMatmuls::are_enabled() || args.sparse_a) return false;
  const DType a = args.a.dtype(), c = args.out.tensor.dtype();
  // Operands in bf16 must be converted either way, so even the narrowest matmuls gain.
  if (a == DType::kBF16) return c != DType::kF16;
  return a == DType::kF32 && c == DType::kF32 &&
         std::min({args.a.dim(-2), args.a.dim(-1), args.b.dim(-1)}) >= min_integer_side();
}

}  // namespace

void CpuBackend::execute(const kernel::Matmul& args) {
  if (multiply_if_thin(args)) return;
  if (args.out.tensor.size() == 0) return;
  const bool integers = takes_integers(args);
  Run b = run_of(args.b);
  const int64_t m = args.a.dim(-2);
  const int64_t n = args.b.dim(-1);
  const auto product = [&](int64_t index) {
    return simd::Gemm{.a = factor_of(args.a, run_of(args.a), index),
                      .b = factor_of(args.b, b, index),
                      .scale = args.scale,
                      .bias = tile_of(args.bias).data,
                      .activation = args.activation,
                      .c = tile_of(args.out.tensor).row_range(index * m, (index + 1) * m),
                      .mode = args.out.mode,
                      .derivative = tile_of(args.derivative).row_range(index * m, (index + 1) * m),
                      .sparse_a = args.sparse_a,
                      .integers = integers};
  };
  std::shared_ptr<const Storage> rounded;
  if (b.dtype != args.a.dtype() && !rounds_weights(product(0))) {
    rounded = rounded_storage(args.b, args.a.dtype());
    const int64_t offset = (b.data - args.b.storage()->data()) / size_of(b.dtype);
    b = Run{rounded->data(), args.a.dtype()} + offset;
  }

  const int64_t count = args.out.tensor.size() / (m * n);
  if (count == 1 || count < team_size()) {
    for (int64_t index = 0; index < count; ++index) multiply_on_team(product(index));
    return;
  }
  parallel_for(count, kMatmulGrain / (m * n * args.a.dim(-1) + 1), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) multiply(product(index));
  });
}

}  // namespace tabiya::cpu
