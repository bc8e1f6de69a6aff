// A linear layer's backward pass before its matmuls: the activation's derivative and the bias
// gradient.

#include "tabiya/engine/backends/cuda/library/activation.cuh"
#include "tabiya/engine/backends/cuda/library/columns.cuh"

namespace tabiya::cuda {
namespace {

/// The number of blocks that share a multiprocessor.
template <class T>
constexpr int kResidentBlocks = sizeof(T) == 2 ? 3 : 2;

template <class T, int N>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T>)
    bias_backward(call::BiasBackward args, ColumnGrid grid) {
  using Values = Pack<Wide<T>, N>;
  const Columns<T, N> own(grid);
  Values sums[1] = {};
  own.for_each_row({elements<T>(args.dy), elements<T>(args.derivative)},
                   [&](Values(&in)[2], int64_t at) {
                     if (args.activation != Activation::kIdentity) {
                       pull_through(args.activation, in[1], in[0]);
                     } else if (args.derivative) {
#pragma unroll
                       for (int i = 0; i < N; ++i) in[0][i] *= in[1][i];
                     }
                     if (args.derivative) store(in[0], elements<T>(args.dz) + at);
#pragma unroll
                     for (int i = 0; i < N; ++i) sums[0][i] += in[0][i];
                   });
  if (!args.dbias) return;
  own.sum(sums, [&](int64_t column, const auto& totals) {
    // The tile sums of a matmul's epilogue have rows that are padded.
    if (column < args.dbias.size()) store_any(totals[0], args.dbias, column);
  });
}

}  // namespace

void execute(Stream& stream, const call::BiasBackward& args) {
  if (!args.derivative && !args.dbias) return;
  const Images rows = {1, args.dy.dim(0), args.dy.dim(1)};
  const bool packed = can_pack(stream, rows.n, {args.dy, args.derivative, args.dz});
  with_pack(args.dy.dtype, packed, [&]<class T, int N>(Pack<T, N>*) {
    launch_columns<T, N>(stream, bias_backward<T, N>, args, rows, args.dbias ? 1 : 0,
                         kResidentBlocks<T>);
  });
}

}  // namespace tabiya::cuda
