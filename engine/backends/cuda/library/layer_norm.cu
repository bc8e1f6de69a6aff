// Residual and layer norm. A lane keeps its first pack of a row in registers, which is all that it
// has in packed rows of up to 2048 elements, and reads any others again in each pass.

#include "tabiya/engine/backends/cuda/library/column_sums.cuh"

namespace tabiya::cuda {
namespace {

template <class T, int N>
__global__ void __launch_bounds__(kThreads, 4) layer_norm(call::LayerNorm args, int lanes) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Row row(blockIdx.x, args.x.dim(0), args.x.dim(1), lanes);
  const auto read = [&](int64_t column) {
    Values sum = load<N>(elements<T>(args.x) + row.start + column);
    if (args.branch.data != nullptr) {
      const Values branch = load<N>(elements<T>(args.branch) + row.start + column);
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
  if (keeps && row.exists && row.lane == 0)
    elements<W>(args.inverse_deviation)[row.index] = inverse;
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
template <class T>
constexpr int kResidentBlocks = sizeof(T) == 2 ? 3 : 2;

/// A block takes rows in turn. If they are short, with at most one pack to a lane, it also leaves
/// its sums for the scale's gradient and the bias's in `partial` [2, blocks, n].
template <class T, int N, bool kShort>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T>)
    layer_norm_backward(call::LayerNormBackward args, int lanes, Wide<T>* partial) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const T* const all_dy = elements<T>(args.dy);
  const T* const all_normalized = elements<T>(args.normalized);
  Values dscale = {};
  Values dbias = {};
  const int own = (threadIdx.x & (lanes - 1)) * N;
  // The next row is on its way while the block waits at this one's barriers.
  Pack<T, N> next_dy = convert_all<T>(Values{});
  Pack<T, N> next_normalized = next_dy;
  const auto fetch = [&](int64_t block) {
    const Row row(block, args.dy.dim(0), args.dy.dim(1), lanes);
    if (own >= row.n) return;
    next_dy = load_raw<N>(all_dy + row.start + own);
    next_normalized = load_raw<N>(all_normalized + row.start + own);
  };
  fetch(blockIdx.x);
  for (int64_t block = blockIdx.x; block * (kThreads / lanes) < args.dy.dim(0);
       block += gridDim.x) {
    const Row row(block, args.dy.dim(0), args.dy.dim(1), lanes);
    const Values kept_dy = convert_all<W>(next_dy);
    const Values kept_normalized = convert_all<W>(next_normalized);
    const W inverse = row.exists ? elements<W>(args.inverse_deviation)[row.index] : 0;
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
        visit(scaled(load<N>(all_dy + at), column), load<N>(all_normalized + at), at);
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
      for (int i = 0; i < N; ++i) g[i] = inverse * (g[i] - mean - normalized[i] * along);
      if (args.dx.data != nullptr) store(g, elements<T>(args.dx) + at, args.dx.add);
      if (args.dbranch.data == nullptr) return;
#pragma unroll
      for (int i = 0; i < N; ++i) g[i] *= static_cast<W>(args.branch_scale);
      store(g, elements<T>(args.dbranch) + at, args.dbranch.add);
    });
  }
  if (!kShort) return;
  store_block_sums(dscale, lanes, args.dy.dim(1), partial + blockIdx.x * args.dy.dim(1));
  store_block_sums(dbias, lanes, args.dy.dim(1),
                   partial + (gridDim.x + blockIdx.x) * args.dy.dim(1));
}

template <class T, int N>
void run_backward(Stream& stream, const call::LayerNormBackward& args) {
  const int lanes = lanes_for(args.dy.dim(1) / N);
  const int64_t blocks = std::clamp<int64_t>(row_grid(args.dy.dim(0), lanes).blocks, 1,
                                             kResidentBlocks<T> * stream.multiprocessors());
  const bool sums_too = norm_sums_in_one_pass(args.dy.dim(1), N);
  const Scratch<Wide<T>> partial(stream, sums_too ? 2 * blocks * args.dy.dim(1) : 0);
  stream.launch(sums_too ? layer_norm_backward<T, N, true> : layer_norm_backward<T, N, false>,
                Launch{.blocks = blocks, .shared_bytes = kBlockSumBytes}, args, lanes,
                partial.data());
  if (sums_too)
    return finish_column_sums(stream, partial.data(), blocks, args.dy.dim(1), args.dscale,
                              args.dbias);
  execute(stream,
          call::BiasBackward{.dy = args.dy, .derivative = args.normalized, .dbias = args.dscale});
  execute(stream, call::BiasBackward{.dy = args.dy, .dbias = args.dbias});
}

}  // namespace

void execute(Stream& stream, const call::LayerNorm& args) {
  const int lanes = lanes_for(ceil_div(args.x.dim(1), kPack));
  const bool packed = can_pack(
      stream, args.x.dim(1), {args.x, args.branch, args.scale, args.bias, args.y, args.normalized});
  with_float(args.x.dtype, [&]<class T>(T*) {
    stream.launch(packed ? layer_norm<T, kPackOf<T>> : layer_norm<T, 1>,
                  row_grid(args.x.dim(0), lanes), args, lanes);
  });
}

void execute(Stream& stream, const call::LayerNormBackward& args) {
  if (args.dy.dim(1) == 0) return;
  const bool packed = can_pack(stream, args.dy.dim(1),
                               {args.normalized, args.scale, args.dy, args.dx, args.dbranch});
  with_float(args.dy.dtype, [&]<class T>(T*) {
    if (packed) return run_backward<T, kPackOf<T>>(stream, args);
    run_backward<T, 1>(stream, args);
  });
}

}  // namespace tabiya::cuda
