// Softmax and cross-entropy. Each reads a row several times, from the cache after the first.

#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {
namespace {

/// Without this bound the compiler spills registers to fit more blocks on a multiprocessor.
template <class T>
constexpr int kResidentBlocks = std::is_same_v<T, double> ? 2 : 4;

/// Loads a pack from an array that has either the type of `like`, which is T, or the accumulation
/// type.
template <class T, int N>
TABIYA_DEVICE Pack<Wide<T>, N> load_either(const Elements& array, const Elements& like,
                                           int64_t at) {
  return array.dtype == like.dtype ? load<N>(elements<T>(array) + at)
                                   : load<N>(elements<Wide<T>>(array) + at);
}

template <class T, int N>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T>)
    softmax(call::Softmax args, int lanes) {
  using W = Wide<T>;
  const Row row(blockIdx.x, args.y.dim(0), args.y.dim(1), lanes);
  const auto each_pack = [&](const auto& visit) {
    for (int64_t at = row.start + row.lane * N; at < row.start + row.n; at += lanes * N) {
      visit(load_either<T, N>(args.x, args.y, at), at);
    }
  };

  W most = -INFINITY;
  each_pack([&](const Pack<W, N>& x, int64_t) {
#pragma unroll
    for (int i = 0; i < N; ++i) most = fmax(most, x[i]);
  });
  most = fold(most, lanes, Greater());
  W total = 0;
  each_pack([&](const Pack<W, N>& x, int64_t) {
#pragma unroll
    for (int i = 0; i < N; ++i) total += exp(x[i] - most);
  });
  total = fold(total, lanes, Plus());
  const W correction = args.log ? log(total) : 1 / total;
  each_pack([&](Pack<W, N> x, int64_t at) {
#pragma unroll
    for (int i = 0; i < N; ++i)
      x[i] = args.log ? x[i] - most - correction : exp(x[i] - most) * correction;
    store(x, elements<T>(args.y) + at);
  });
}

template <class T, int N>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T>)
    softmax_backward(call::SoftmaxBackward args, int lanes) {
  using W = Wide<T>;
  const Row row(blockIdx.x, args.y.dim(0), args.y.dim(1), lanes);
  const int64_t begin = row.start + row.lane * N;
  W total = 0;
  for (int64_t at = begin; at < row.start + row.n; at += lanes * N) {
    const Pack<W, N> y = load<N>(elements<T>(args.y) + at);
    const Pack<W, N> dy = load_either<T, N>(args.dy, args.y, at);
#pragma unroll
    for (int i = 0; i < N; ++i) total += args.log ? dy[i] : y[i] * dy[i];
  }
  total = fold(total, lanes, Plus());
  for (int64_t at = begin; at < row.start + row.n; at += lanes * N) {
    const Pack<W, N> y = load<N>(elements<T>(args.y) + at);
    Pack<W, N> dx = load_either<T, N>(args.dy, args.y, at);
#pragma unroll
    for (int i = 0; i < N; ++i)
      dx[i] = args.log ? dx[i] - exp(y[i]) * total : y[i] * (dx[i] - total);
    store(dx, elements<T>(args.dx) + at, args.dx.add);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T>)
    cross_entropy(call::CrossEntropy args, int lanes) {
  using W = Wide<T>;
  const Row row(blockIdx.x, args.logits.dim(0), args.logits.dim(1), lanes);
  const T* const logits = elements<T>(args.logits) + row.start;
  const W* const targets = elements<W>(args.targets) + row.start;
  const auto counts = [&](int64_t i) {
    return args.mask.data == nullptr || elements<bool>(args.mask)[row.start + i];
  };

  W most = -INFINITY;
  for (int64_t i = row.lane; i < row.n; i += lanes) {
    if (counts(i)) most = fmax(most, convert<W>(logits[i]));
  }
  most = fold(most, lanes, Greater());
  Pack<W, 2> totals = {};  // The sums of the exponentials, and of the targets.
  for (int64_t i = row.lane; i < row.n; i += lanes) {
    if (!counts(i)) continue;
    totals[0] += exp(convert<W>(logits[i]) - most);
    totals[1] += targets[i];
  }
  totals = fold_each(totals, lanes, Plus());

  const W log_total = log(totals[0]);
  const W share = totals[1] / totals[0];
  W loss = 0;
  for (int64_t i = row.lane; i < row.n; i += lanes) {
    W gradient = 0;
    if (counts(i)) {
      const W shifted = convert<W>(logits[i]) - most;
      if (targets[i] != 0) loss -= targets[i] * (shifted - log_total);
      gradient = exp(shifted) * share - targets[i];
    }
    if (args.gradient.data != nullptr) elements<W>(args.gradient)[row.start + i] = gradient;
  }
  loss = fold(loss, lanes, Plus());
  if (row.exists && row.lane == 0) elements<W>(args.loss)[row.index] = loss;
}

/// Where packs are single elements, a lane takes several.
int lanes_of_row(int64_t n) { return lanes_for(ceil_div(n, kPack)); }

}  // namespace

void execute(Stream& stream, const call::Softmax& args) {
  const int lanes = lanes_of_row(args.y.dim(1));
  const bool packed = can_pack(stream, args.y.dim(1), {args.x, args.y});
  with_float(args.y.dtype, [&]<class T>(T*) {
    stream.launch(packed ? softmax<T, kPackOf<T>> : softmax<T, 1>, row_grid(args.y.dim(0), lanes),
                  args, lanes);
  });
}

void execute(Stream& stream, const call::SoftmaxBackward& args) {
  const int lanes = lanes_of_row(args.y.dim(1));
  const bool packed = can_pack(stream, args.y.dim(1), {args.y, args.dy, args.dx});
  with_float(args.y.dtype, [&]<class T>(T*) {
    stream.launch(packed ? softmax_backward<T, kPackOf<T>> : softmax_backward<T, 1>,
                  row_grid(args.y.dim(0), lanes), args, lanes);
  });
}

void execute(Stream& stream, const call::CrossEntropy& args) {
  const int lanes = lanes_of_row(args.logits.dim(1));
  with_float(args.logits.dtype, [&]<class T>(T*) {
    stream.launch(cross_entropy<T>, row_grid(args.logits.dim(0), lanes), args, lanes);
  });
}

}  // namespace tabiya::cuda
