// The elementwise steps before and after Muon's matmuls, for all its matrices at once. blockIdx.x
// picks a matrix from a table on the device, and blockIdx.y a part of it.

#include <vector>

#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {
namespace {

constexpr int kVector = 4;
/// A matrix has a part for this many elements, and at most one for each thread of a block.
constexpr int64_t kPartElements = 16 << 10;

struct Entry {
  const float* gradient;
  float *momentum, *weight;
  Elements direction;
  int64_t size, columns, direction_stride;
  float step, kept_share;
  int parts;
  bool aligned;  ///< Its rows are whole, aligned vectors.
};

/// The table on the device, for one scope.
class Table {
 public:
  Table(Stream& stream, std::span<const call::MuonMatrix> matrices)
      : entries_(entries_of(stream, matrices)), copy_(stream, std::span<const Entry>(entries_)) {}

  const Entry* data() const { return copy_.data(); }
  Launch grid() const {
    int parts = 0;
    for (const Entry& entry : entries_) parts = std::max(parts, entry.parts);
    return {.blocks = std::ssize(entries_), .shared_bytes = kFoldBytes, .blocks_y = parts};
  }

 private:
  static std::vector<Entry> entries_of(Stream& stream, std::span<const call::MuonMatrix> matrices) {
    std::vector<Entry> entries;
    for (const call::MuonMatrix& m : matrices) {
      const int64_t size = m.weight.size(), columns = m.weight.dim(1),
                    stride = m.direction.strides()[0];
      entries.push_back(
          {elements<float>(m.gradient), elements<float>(m.momentum), elements<float>(m.weight),
           m.direction, size, columns, stride, m.step, m.kept_share,
           static_cast<int>(std::min<int64_t>(ceil_div(size, kPartElements), kThreads)),
           stride % kVector == 0 &&
               can_pack(stream, columns, {m.gradient, m.momentum, m.weight, m.direction})});
    }
    return entries;
  }

  std::vector<Entry> entries_;
  Scratch<Entry> copy_;
};

/// Calls `visit(zeros, offset)` for this thread's share of the matrix, with a pack of its width.
template <class Visit>
TABIYA_DEVICE void for_each_pack(const Entry& entry, const Visit& visit) {
  const int64_t first = int64_t{blockIdx.y} * kThreads + threadIdx.x;
  const int64_t step = int64_t{entry.parts} * kThreads;
  if (entry.aligned) {
    for (int64_t at = first * kVector; at < entry.size; at += step * kVector)
      visit(Pack<float, kVector>{}, at);
  } else {
    for (int64_t at = first; at < entry.size; at += step) visit(Pack<float, 1>{}, at);
  }
}

/// Calls `visit` with a pointer to the direction's element that belongs to a weight.
template <class Visit>
TABIYA_DEVICE void with_direction(const Entry& entry, int64_t at, const Visit& visit) {
  const Quotient row = divide(at, entry.columns);
  const int64_t place = row.whole * entry.direction_stride + row.rest;
  if (entry.direction.dtype == DType::kBF16) return visit(elements<Bf16>(entry.direction) + place);
  visit(elements<float>(entry.direction) + place);
}

struct Momentum {
  const Entry* entries;
  float beta, epsilon;
  const float* clip;
  const bool* skip;
  float* squares;  ///< [matrices, kThreads]: each part's sum of squares.
};

__global__ void __launch_bounds__(kThreads) advance_momentum(Momentum args) {
  const Entry entry = args.entries[blockIdx.x];
  if (static_cast<int>(blockIdx.y) >= entry.parts || *args.skip) return;
  const float gain = *args.clip * (1 - args.beta);
  float squares = 0;
  for_each_pack(entry, [&]<int N>(Pack<float, N> m, int64_t at) {
    const Pack<float, N> g = load<N>(entry.gradient + at);
    m = load<N>(entry.momentum + at);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      m[i] = args.beta * m[i] + gain * g[i];
      const float u = args.beta * m[i] + gain * g[i];
      squares += u * u;
    }
    store(m, entry.momentum + at);
  });
  squares = fold(squares, kThreads, Plus());
  if (threadIdx.x == 0) args.squares[int64_t{blockIdx.x} * kThreads + blockIdx.y] = squares;
}

__global__ void __launch_bounds__(kThreads) write_directions(Momentum args) {
  const Entry entry = args.entries[blockIdx.x];
  if (static_cast<int>(blockIdx.y) >= entry.parts) return;
  const bool skip = *args.skip;
  const bool has_part = !skip && static_cast<int>(threadIdx.x) < entry.parts;
  const float own = has_part ? args.squares[int64_t{blockIdx.x} * kThreads + threadIdx.x] : 0;
  const float factor = 1 / (sqrt(fold(own, kThreads, Plus())) + args.epsilon);
  const float gain = *args.clip * (1 - args.beta);
  for_each_pack(entry, [&]<int N>(Pack<float, N> u, int64_t at) {
    if (!skip) {
      const Pack<float, N> g = load<N>(entry.gradient + at);
      const Pack<float, N> m = load<N>(entry.momentum + at);
#pragma unroll
      for (int i = 0; i < N; ++i) u[i] = (args.beta * m[i] + gain * g[i]) * factor;
    }
    with_direction(entry, at, [&](auto* to) { store(u, to); });
  });
}

__global__ void __launch_bounds__(kThreads) move_weights(const Entry* entries, const bool* skip) {
  const Entry entry = entries[blockIdx.x];
  if (static_cast<int>(blockIdx.y) >= entry.parts || *skip) return;
  for_each_pack(entry, [&]<int N>(Pack<float, N> direction, int64_t at) {
    Pack<float, N> weight = load<N>(entry.weight + at);
    with_direction(entry, at, [&](const auto* from) { direction = load<N>(from); });
#pragma unroll
    for (int i = 0; i < N; ++i)
      weight[i] = entry.kept_share * weight[i] - entry.step * direction[i];
    store(weight, entry.weight + at);
  });
}

}  // namespace

void execute(Stream& stream, const call::MuonDirections& args) {
  const Table table(stream, args.matrices);
  const Scratch<float> squares(stream, std::ssize(args.matrices) * kThreads);
  const Momentum momentum{
      table.data(),  args.beta, args.epsilon, elements<float>(args.clip), elements<bool>(args.skip),
      squares.data()};
  stream.launch(advance_momentum, table.grid(), momentum);
  stream.launch(write_directions, table.grid(), momentum);
}

void execute(Stream& stream, const call::MuonUpdate& args) {
  const Table table(stream, args.matrices);
  stream.launch(move_weights, table.grid(), table.data(), elements<bool>(args.skip));
}

}  // namespace tabiya::cuda
