// f32 and f64 products use our own tiles, which fuse the bias and the activation. bf16 products go
// to oneDNN where the CPU has instructions for them; other half products are widened first.

#include <memory>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/onednn.h"
#include "tabiya/engine/backends/cpu/staging.h"
#include "tabiya/engine/tensor/storage.h"

namespace tabiya::cpu {
namespace {

/// Fewer multiply-adds than this are not worth another thread.
constexpr int64_t kProductGrain = 1 << 20;
/// A half result is summed in f32 scratch of about this many elements, and rounded from there.
constexpr int64_t kStagedElements = 1 << 17;

/// One matrix product of a batch, or a part of one.
struct Product {
  Factor a;
  Factor b;
  Tile bias;
  Tile out;
  Tile slope;

  Product part(const simd::Region& r) const {
    return {a.part({r.row, r.rows, 0, a.cols()}), b.part({0, b.rows(), r.col, r.cols}),
            bias.part({0, 1, r.col, r.cols}), out.part(r), slope.part(r)};
  }
};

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

/// All of an f32 weight's storage, rounded. It is made once for each update of the weight.
std::shared_ptr<const Storage> rounded_storage(const Tensor& weight, DType dtype) {
  Storage& source = *weight.storage();
  const int64_t count = source.bytes() / size_of(DType::kF32);
  return source.derived(static_cast<int>(dtype), count * size_of(dtype), [&](Storage& rounded) {
    // On this thread alone: a worker may be waiting for the result while it holds the pool.
    store(reinterpret_cast<const float*>(source.data()), count, Run{rounded.data(), dtype});
  });
}

template <class T>
void multiply(const kernel::Matmul& args, const Product& product) {
  const Output<T> out(product.out, args.out.mode);
  const simd::Matrix<T>& c = out.matrix();
  const T* bias = reinterpret_cast<const T*>(product.bias.data);
  const auto activate = [&](const simd::Region& r) {
    if (args.activation == Activation::kIdentity) return;
    const simd::Matrix<T> z{c.row(r.row) + r.col, r.rows, r.cols, c.stride};
    const Output<T> slope(product.slope.part(r));
    simd::run(simd::Activate<T>{args.activation, z.readable(), z, slope.matrix()});
  };

  if constexpr (std::is_same_v<T, float>) {
    if (product.a.tile.dtype == DType::kBF16 && onednn::has_bf16() && args.scale == 1 &&
        product.a.cols() > 0) {
      onednn::multiply(product.a, product.b, c, args.out.mode);
      for (int64_t row = 0; row < c.rows; row += 4) {
        const int64_t rows = std::min<int64_t>(4, c.rows - row);
        for (int64_t i = 0; bias && i < rows; ++i)
          simd::add_scaled(bias, 1, c.cols, c.row(row + i));
        activate({row, rows, 0, c.cols});
      }
      return;
    }
  }
  const Input<T> a(product.a.tile);
  const Input<T> b(product.b.tile);
  simd::run(simd::Gemm<T>{.a = a.matrix(),
                          .transpose_a = product.a.transposed,
                          .b = b.matrix(),
                          .transpose_b = product.b.transposed,
                          .scale = static_cast<T>(args.scale),
                          .bias = bias,
                          .c = c,
                          .mode = args.out.mode,
                          .finished = activate});
}

void multiply_on_this_thread(const kernel::Matmul& args, const Product& product) {
  const Tile& out = product.out;
  const int64_t step =
      is_half(out.dtype) ? std::max<int64_t>(256, kStagedElements / out.cols / 64 * 64) : out.rows;
  with_wide_type(out.dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < out.rows; row += step) {
      multiply<T>(args, product.part({row, std::min(step, out.rows - row), 0, out.cols}));
    }
  });
}

/// Cuts the longer side of the result. A sum is never cut, so its order is always the same.
void multiply_on_team(const kernel::Matmul& args, const Product& product) {
  const int64_t m = product.out.rows;
  const int64_t n = product.out.cols;
  const bool by_rows = m >= n;
  const int64_t grain = kProductGrain / (std::min(m, n) * product.a.cols() + 1);
  Partition(std::max(m, n), grain, 16).run([&](int, int64_t begin, int64_t end) {
    multiply_on_this_thread(args, product.part(by_rows ? simd::Region{begin, end - begin, 0, n}
                                                       : simd::Region{0, m, begin, end - begin}));
  });
}

}  // namespace

void CpuBackend::execute(const kernel::Matmul& args) {
  if (args.out.tensor.size() == 0) return;
  Run b = run_of(args.b);
  std::shared_ptr<const Storage> rounded;
  if (b.dtype != args.a.dtype()) {
    rounded = rounded_storage(args.b, args.a.dtype());
    const int64_t offset = (b.data - args.b.storage()->data()) / size_of(b.dtype);
    b = Run{rounded->data(), args.a.dtype()} + offset;
  }

  const int64_t m = args.a.dim(-2);
  const int64_t n = args.b.dim(-1);
  const auto product = [&](int64_t index) {
    return Product{.a = factor_of(args.a, run_of(args.a), index),
                   .b = factor_of(args.b, b, index),
                   .bias = tile_of(args.bias),
                   .out = tile_of(args.out.tensor).row_range(index * m, (index + 1) * m),
                   .slope = tile_of(args.slope).row_range(index * m, (index + 1) * m)};
  };
  const int64_t count = args.out.tensor.size() / (m * n);
  if (count < team_size()) {
    for (int64_t index = 0; index < count; ++index) multiply_on_team(args, product(index));
    return;
  }
  parallel_for(count, kProductGrain / (m * n * args.a.dim(-1) + 1),
               [&](int64_t begin, int64_t end) {
                 for (int64_t index = begin; index < end; ++index)
                   multiply_on_this_thread(args, product(index));
               });
}

}  // namespace tabiya::cpu
