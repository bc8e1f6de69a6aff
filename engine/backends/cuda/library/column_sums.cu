// A linear layer's backward pass before its matmuls: the activation's derivative and the bias
// gradient.

#include "tabiya/engine/backends/cuda/library/column_sums.cuh"

namespace tabiya::cuda {
namespace {

/// The number of blocks that share a multiprocessor.
constexpr int kResidentBlocks = 4;

/// blockIdx.x picks `lanes` packs of columns, and blockIdx.y a subset of the rows. Without
/// `partial` the kernel takes no sums.
template <class T, int N>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    column_sums(const T* __restrict__ x, const T* __restrict__ factor, T* __restrict__ product,
                int64_t rows, int64_t n, int lanes, Wide<T>* partial) {
  using W = Wide<T>;
  const int groups = kThreads / lanes;
  const int64_t first_column = int64_t{blockIdx.x} * lanes * N;
  const int64_t column = first_column + (threadIdx.x & (lanes - 1)) * N;
  const int64_t end = column < n ? rows * n : 0;
  const int64_t step = int64_t{gridDim.y} * groups * n;
  Pack<W, N> sums = {};
  int64_t at = (int64_t{blockIdx.y} * groups + threadIdx.x / lanes) * n + column;
  // Loads run one row ahead, to keep enough of them in flight.
  Pack<T, N> next = at < end ? load_raw<N>(x + at) : convert_all<T>(sums);
  for (; at < end; at += step) {
    Pack<W, N> values = convert_all<W>(next);
    if (at + step < end) next = load_raw<N>(x + at + step);
    if (factor != nullptr) {
      const Pack<W, N> factors = load<N>(factor + at);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] *= factors[i];
      if (product != nullptr) store(values, product + at);
    }
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] += values[i];
  }
  if (partial == nullptr) return;
  store_block_sums(sums, lanes, n - first_column, partial + blockIdx.y * n + first_column);
}

/// A block has few columns, since there are hundreds of rows and may be only 64 columns in all.
constexpr int kFinishColumns = 8;

template <class W>
__global__ void __launch_bounds__(kThreads)
    finish(const W* partial, int64_t parts, int64_t n, Elements first, Elements second) {
  const Elements out = blockIdx.y == 0 ? first : second;
  if (out.data == nullptr) return;
  const int64_t column = int64_t{blockIdx.x} * kFinishColumns + threadIdx.x % kFinishColumns;
  W sum = 0;
  if (column < n) {
#pragma unroll 4
    for (int64_t part = threadIdx.x / kFinishColumns; part < parts;
         part += kThreads / kFinishColumns) {
      sum += partial[(blockIdx.y * parts + part) * n + column];
    }
  }
  shared<W>()[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= kFinishColumns || column >= n) return;
  for (int at = threadIdx.x + kFinishColumns; at < kThreads; at += kFinishColumns)
    sum += shared<W>()[at];
  store_any(sum, out, column);
}

template <class T, int N>
void sum_columns(Stream& stream, const call::BiasBackward& args) {
  const int lanes = lanes_for(args.dy.dim(1) / N, kWarp);
  const int64_t tiles = ceil_div(args.dy.dim(1), lanes * N);
  // As many blocks as the GPU runs at once, if each thread then still has a few rows.
  const int64_t parts =
      std::clamp<int64_t>(args.dy.dim(0) / (4 * kThreads / lanes), 1,
                          std::max<int64_t>(kResidentBlocks * stream.multiprocessors() / tiles, 1));
  const Scratch<Wide<T>> partial(stream, args.dbias.data != nullptr ? parts * args.dy.dim(1) : 0);
  stream.launch(column_sums<T, N>,
                Launch{.blocks = tiles, .shared_bytes = kBlockSumBytes, .blocks_y = parts},
                elements<T>(args.dy), elements<T>(args.derivative), elements<T>(args.dz),
                args.dy.dim(0), args.dy.dim(1), lanes, partial.data());
  finish_column_sums(stream, partial.data(), parts, args.dy.dim(1), args.dbias);
}

}  // namespace

template <class W>
void finish_column_sums(Stream& stream, const W* partial, int64_t parts, int64_t n,
                        const Elements& first, const Elements& second) {
  stream.launch(finish<W>,
                Launch{.blocks = ceil_div(n, kFinishColumns),
                       .shared_bytes = kThreads * sizeof(W),
                       .blocks_y = second.data != nullptr  ? 2
                                   : first.data != nullptr ? 1
                                                           : 0},
                partial, parts, n, first, second);
}
template void finish_column_sums(Stream&, const float*, int64_t, int64_t, const Elements&,
                                 const Elements&);
template void finish_column_sums(Stream&, const double*, int64_t, int64_t, const Elements&,
                                 const Elements&);

void execute(Stream& stream, const call::BiasBackward& args) {
  if (args.dy.dim(1) == 0 || (!args.derivative && !args.dbias) || (!args.dz && !args.dbias)) return;
  with_float(args.dy.dtype, [&]<class T>(T*) {
    if (can_pack(stream, args.dy.dim(1), {args.dy, args.derivative, args.dz}))
      return sum_columns<T, kPackOf<T>>(stream, args);
    sum_columns<T, 1>(stream, args);
  });
}

}  // namespace tabiya::cuda
