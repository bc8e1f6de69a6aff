// Residual and layer norm. A lane keeps its first pack of a row in registers, which is all that it
// has in packed rows of up to 2048 elements, and reads any others again in each pass.

#include "tabiya/engine/backends/cuda/library/columns.cuh"

namespace tabiya::cuda {
namespace {

template <class T, int N>
__global__ void __launch_bounds__(kThreads, 4) layer_norm(call::LayerNorm args, int lanes) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Row row(blockIdx.x, args.x.dim(0), args.x.dim(1), lanes);
  const auto read = [&](int64_t column) {
    Values sum = load<N>(elements<T>(args.x) + row.start + column);
    if (args.branch || args.shift) {
      const Values branch = args.shift ? load<N>(elements<W>(args.shift) + column)
                                       : load<N>(elements<T>(args.branch) + row.start + column);
#pragma unroll
      for (int i = 0; i < N; ++i) sum[i] += static_cast<W>(args.branch_scale) * branch[i];
    }
    return sum;
  };
  const int own = row.lane * N;
  const Values kept = own < row.n ? read(own) : Values{};
  const auto each_pack = [&](const auto& visit) {
    if (own < row.n) visit(kept, own);
#pragma unroll 1
    for (int64_t column = own + lanes * N; column < row.n; column += lanes * N)
      visit(read(column), column);
  };

  W total = 0;
  each_pack([&](const Values& sum, int64_t) {
#pragma unroll
    for (int i = 0; i < N; ++i) total += sum[i];
  });
  const W mean = fold(total, lanes, Plus()) / static_cast<W>(args.x.dim(1));
  W squares = 0;
  each_pack([&](const Values& sum, int64_t) {
#pragma unroll
    for (int i = 0; i < N; ++i) squares += (sum[i] - mean) * (sum[i] - mean);
  });
  const W variance = fold(squares, lanes, Plus()) / static_cast<W>(args.x.dim(1));
  const W inverse = 1 / sqrt(variance + static_cast<W>(args.epsilon));

  const bool keeps = args.normalized.data != nullptr;
  if (row.exists && row.lane == 0) {
    if (args.inverse_deviation) elements<W>(args.inverse_deviation)[row.index] = inverse;
    if (args.mean) elements<W>(args.mean)[row.index] = mean;
  }
  each_pack([&](Values values, int64_t column) {
    const Values scale = load<N>(elements<W>(args.scale) + column);
    const Values bias = load<N>(elements<W>(args.bias) + column);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = (values[i] - mean) * inverse;
    if (keeps) store(values, elements<T>(args.normalized) + row.start + column);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = values[i] * scale[i] + bias[i];
    store(values, elements<T>(args.y) + row.start + column);
  });
}

/// The number of blocks that share a multiprocessor in the backward pass.
constexpr int kResidentBlocks = 2;

/// Turns a pack of what the forward pass kept into normalized values.
template <class W, int N>
TABIYA_DEVICE Pack<W, N> normalize_again(const call::LayerNormBackward& args, Pack<W, N> kept,
                                         int64_t column, W mean, W inverse) {
  if (!args.mean) return kept;
  const Pack<W, N> shift = args.shift ? load<N>(elements<W>(args.shift) + column) : Pack<W, N>{};
#pragma unroll
  for (int i = 0; i < N; ++i)
    kept[i] = (kept[i] + static_cast<W>(args.branch_scale) * shift[i] - mean) * inverse;
  return kept;
}

/// The totals are those of dy times the normalized values, of dy, and of dx.
template <class W>
TABIYA_DEVICE void store_sums(const call::LayerNormBackward& args, int64_t column,
                              const W (&totals)[3]) {
  if (args.dscale) store_any(totals[0], args.dscale, column);
  if (args.dbias) store_any(totals[1], args.dbias, column);
  if (args.dshift) store_any(static_cast<W>(args.branch_scale) * totals[2], args.dshift, column);
}

/// A block takes rows in turn. If they are short, with at most one pack to a lane, it also takes
/// the sums over the rows, through `partial` [blocks, 3, n].
template <class T, int N, bool kShort>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    layer_norm_backward(call::LayerNormBackward args, int lanes, Wide<T>* partial,
                        unsigned* tickets) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const T* const all_dy = elements<T>(args.dy);
  const T* const all_normalized = elements<T>(args.normalized);
  Values dscale = {};
  Values dbias = {};
  Values dx_sums = {};
  const int own = (threadIdx.x & (lanes - 1)) * N;
  // The next row is on its way while the block waits at this one's barriers.
  Pack<T, N> next_dy = convert_all<T>(Values{});
  Pack<T, N> next_normalized = next_dy;
  W next_inverse = 0;
  W next_centre = 0;
  const auto fetch = [&](int64_t block) {
    const Row row(block, args.dy.dim(0), args.dy.dim(1), lanes);
    if (own >= row.n) return;
    next_dy = load_raw<N>(all_dy + row.start + own);
    next_normalized = load_raw<N>(all_normalized + row.start + own);
    next_inverse = elements<W>(args.inverse_deviation)[row.index];
    if (args.mean) next_centre = elements<W>(args.mean)[row.index];
  };
  fetch(blockIdx.x);
  for (int64_t block = blockIdx.x; block * (kThreads / lanes) < args.dy.dim(0);
       block += gridDim.x) {
    const Row row(block, args.dy.dim(0), args.dy.dim(1), lanes);
    const Values kept_dy = convert_all<W>(next_dy);
    const W inverse = next_inverse;
    const W centre = next_centre;
    const Values kept_normalized =
        own < row.n ? normalize_again(args, convert_all<W>(next_normalized), own, centre, inverse)
                    : Values{};
    fetch(block + gridDim.x);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (own >= row.n) break;
      dscale[i] += kept_dy[i] * kept_normalized[i];
      dbias[i] += kept_dy[i];
    }
    // Visits dy * scale and the normalized values.
    const auto each_pack = [&](const auto& visit) {
      const auto scaled = [&](Values dy, int64_t column) {
        const Values scale = load<N>(elements<W>(args.scale) + column);
#pragma unroll
        for (int i = 0; i < N; ++i) dy[i] *= scale[i];
        return dy;
      };
      if (own < row.n) visit(scaled(kept_dy, own), kept_normalized, row.start + own);
#pragma unroll 1
      for (int64_t column = own + lanes * N; !kShort && column < row.n; column += lanes * N) {
        const int64_t at = row.start + column;
        visit(scaled(load<N>(all_dy + at), column),
              normalize_again(args, load<N>(all_normalized + at), column, centre, inverse), at);
      }
    };

    Pack<W, 2> totals = {};
    each_pack([&](const Values& g, const Values& normalized, int64_t) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        totals[0] += g[i];
        totals[1] += g[i] * normalized[i];
      }
    });
    totals = fold_each(totals, lanes, Plus());
    const W mean = totals[0] / static_cast<W>(args.dy.dim(1));
    const W along = totals[1] / static_cast<W>(args.dy.dim(1));
    each_pack([&](Values g, const Values& normalized, int64_t at) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        g[i] = inverse * (g[i] - mean - normalized[i] * along);
        dx_sums[i] += g[i];
      }
      if (args.dx.data != nullptr) store(g, elements<T>(args.dx) + at, args.dx.add);
      if (args.dbranch.data == nullptr) return;
#pragma unroll
      for (int i = 0; i < N; ++i) g[i] *= static_cast<W>(args.branch_scale);
      store(g, elements<T>(args.dbranch) + at, args.dbranch.add);
    });
  }
  if (!kShort) return;
  const auto n = static_cast<int>(args.dy.dim(1));
  W* const own_sums = partial + int64_t{blockIdx.x} * 3 * n;
  store_block_sums(dscale, lanes, n, own_sums);
  store_block_sums(dbias, lanes, n, own_sums + n);
  store_block_sums(dx_sums, lanes, n, own_sums + 2 * n);
  sum_over_blocks<3>(partial, blockIdx.x, gridDim.x, n, n, tickets,
                     [&](int column, const W(&totals)[3]) { store_sums(args, column, totals); });
}

/// Takes the sums over long rows, in a pass of its own.
template <class T, int N>
__global__ void __launch_bounds__(kThreads, 1)
    long_row_sums(call::LayerNormBackward args, ColumnGrid grid) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Columns<T, N> own(grid);
  const T* const dx = args.dshift ? elements<T>(args.dx) : nullptr;
  Values sums[3] = {};
  own.for_each_row({elements<T>(args.normalized), elements<T>(args.dy), dx},
                   [&](Values(&in)[3], int64_t at) {
                     if (args.mean) {
                       const int64_t row = divide(at, grid.n).whole;
                       in[0] = normalize_again(args, in[0], own.column, elements<W>(args.mean)[row],
                                               elements<W>(args.inverse_deviation)[row]);
                     }
#pragma unroll
                     for (int i = 0; i < N; ++i) {
                       sums[0][i] += in[0][i] * in[1][i];
                       sums[1][i] += in[1][i];
                       sums[2][i] += in[2][i];
                     }
                   });
  own.sum(sums, [&](int64_t column, const W(&totals)[3]) { store_sums(args, column, totals); });
}

template <class T, int N>
void run_backward(Stream& stream, const call::LayerNormBackward& args) {
  const int lanes = lanes_for(args.dy.dim(1) / N);
  const int64_t blocks =
      std::clamp<int64_t>(row_grid(args.dy.dim(0), lanes).blocks, 1,
                          std::min(kResidentBlocks * stream.multiprocessors(), kTickets));
  const bool sums_too = norm_sums_in_one_pass(args.dy.dim(1), N);
  const Scratch<Wide<T>> partial(stream, sums_too ? 3 * blocks * args.dy.dim(1) : 0);
  stream.launch(sums_too ? layer_norm_backward<T, N, true> : layer_norm_backward<T, N, false>,
                Launch{.blocks = blocks, .shared_bytes = kBlockSumBytes}, args, lanes,
                partial.data(), stream.tickets());
  if (sums_too || !(args.dscale || args.dbias || args.dshift)) return;
  launch_columns<T, N>(stream, long_row_sums<T, N>, args, {1, args.dy.dim(0), args.dy.dim(1)}, 3,
                       kResidentBlocks);
}

}  // namespace

void execute(Stream& stream, const call::LayerNorm& args) {
  const int lanes = lanes_for(ceil_div(args.x.dim(1), kPack));
  const bool packed =
      can_pack(stream, args.x.dim(1),
               {args.x, args.branch, args.scale, args.bias, args.y, args.normalized, args.shift});
  with_float(args.x.dtype, [&]<class T>(T*) {
    stream.launch(packed ? layer_norm<T, kPackOf<T>> : layer_norm<T, 1>,
                  row_grid(args.x.dim(0), lanes), args, lanes);
  });
}

void execute(Stream& stream, const call::LayerNormBackward& args) {
  if (args.dy.dim(1) == 0) return;
  const bool packed =
      can_pack(stream, args.dy.dim(1),
               {args.normalized, args.scale, args.dy, args.dx, args.dbranch, args.shift});
  with_float(args.dy.dtype, [&]<class T>(T*) {
    if (packed) return run_backward<T, kPackOf<T>>(stream, args);
    run_backward<T, 1>(stream, args);
  });
}

}  // namespace tabiya::cuda
