// The two passes that end a step, summing the gradients and applying the update, in one launch
// each. The parameters are cut into chunks, and a table on the device tells a block whose chunk it
// has.

#include <vector>

#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {
namespace {

constexpr int kVector = 4;
constexpr int kChunk = 4 * kThreads * kVector;

/// A parameter in the table. It has no shapes, which keeps the upload small.
struct Entry {
  int64_t size, offset;
  bool frozen;
  float l2, weight_decay;
  float *weight, *first_moment, *second_moment, *average;
  Elements rounded;
  int64_t first_chunk;
  int64_t chunks;
  bool aligned;  ///< All of its arrays are aligned for vector access.
};

struct Table {
  const Entry* entries;
  int count;
  int64_t chunks;
};

/// The table on the device, for one scope.
class UploadedTable {
 public:
  UploadedTable(Stream& stream, std::span<const call::Parameter> parameters,
                std::span<float* const> buffers)
      : entries_(entries_of(parameters, buffers)),
        copy_(stream, std::span<const Entry>(entries_)) {}

  Table table() const {
    return {copy_.data(), static_cast<int>(entries_.size()),
            entries_.empty() ? 0 : entries_.back().first_chunk + entries_.back().chunks};
  }

 private:
  static std::vector<Entry> entries_of(std::span<const call::Parameter> parameters,
                                       std::span<float* const> buffers) {
    std::vector<Entry> entries;
    entries.reserve(parameters.size());
    int64_t chunks = 0;
    for (const call::Parameter& p : parameters) {
      bool aligned = is_aligned(p.weight.data) && is_aligned(p.first_moment.data) &&
                     is_aligned(p.second_moment.data) && is_aligned(p.average.data) &&
                     is_aligned(p.rounded.data);
      for (const float* buffer : buffers) aligned = aligned && is_aligned(buffer + p.offset);
      entries.push_back({p.weight.size(), p.offset, p.frozen, p.l2, p.weight_decay,
                         elements<float>(p.weight), elements<float>(p.first_moment),
                         elements<float>(p.second_moment), elements<float>(p.average), p.rounded,
                         chunks, ceil_div(p.weight.size(), kChunk), aligned});
      chunks += entries.back().chunks;
    }
    return entries;
  }

  std::vector<Entry> entries_;
  Scratch<Entry> copy_;
};

/// The grid has at least one block, which writes the scalars.
Launch grid_of(const Stream& stream, const Table& table) {
  return {.blocks = std::clamp<int64_t>(table.chunks, 1, 16 * stream.multiprocessors()),
          .shared_bytes = kFoldBytes};
}

template <int N>
struct Width {
  static constexpr int kValue = N;
};

/// Calls `visit(Width<N>(), parameter, first element)` for this thread's share of a chunk.
template <class Visit>
TABIYA_DEVICE void for_each_in_chunk(const Table& table, int64_t chunk, const Visit& visit) {
  // Finds the last entry that starts at or before the chunk, which skips the empty ones.
  int low = 0;
  for (int high = table.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (table.entries[middle].first_chunk <= chunk) {
      low = middle;
    } else {
      high = middle;
    }
  }
  const Entry entry = table.entries[low];
  const int64_t begin = (chunk - entry.first_chunk) * kChunk;
  const int64_t left = entry.size - begin;
  const int length = left < kChunk ? static_cast<int>(left) : kChunk;
  const int in_vectors = entry.aligned ? length / kVector * kVector : 0;
  for (int i = threadIdx.x * kVector; i < in_vectors; i += kThreads * kVector) {
    visit(Width<kVector>(), entry, begin + i);
  }
  for (int i = in_vectors + threadIdx.x; i < length; i += kThreads) {
    visit(Width<1>(), entry, begin + i);
  }
}

struct Sum {
  Table table;
  float* first_buffer;
  float* const* other_buffers;
  int others;
  float max_norm;
  const float* loss_scale;
  double* partial;  ///< [chunks, 2]: the squares of the gradients, and of the weights.
  double *gradient_squares, *weight_squares;
  float *norm, *clip;
  bool* skip;
};

/// Adds up the chunks in a fixed order, whichever block does it. A warp takes each parameter.
TABIYA_DEVICE void finish_norms(const Sum& args) {
  const volatile double* const partial = args.partial;
  const int lane = threadIdx.x % kWarp;
  Pack<double, 2> totals = {};  // The squared norms of all gradients, and of the unfrozen ones.
  for (int index = threadIdx.x / kWarp; index < args.table.count; index += kThreads / kWarp) {
    const Entry& entry = args.table.entries[index];
    const int64_t end = entry.first_chunk + entry.chunks;
    Pack<double, 2> squares = {};
    for (int64_t chunk = entry.first_chunk + lane; chunk < end; chunk += kWarp) {
      squares[0] += partial[2 * chunk];
      squares[1] += partial[2 * chunk + 1];
    }
    squares = fold_each(squares, kWarp, Plus());
    if (lane != 0) continue;
    args.gradient_squares[index] = squares[0];
    args.weight_squares[index] = squares[1];
    totals[0] += squares[0];
    if (!entry.frozen) totals[1] += squares[0];
  }
  totals = fold_each(totals, kThreads, Plus());
  if (threadIdx.x != 0) return;
  const double length = sqrt(totals[1]);
  *args.norm = static_cast<float>(sqrt(totals[0]));
  *args.clip =
      args.max_norm > 0 && length > args.max_norm ? static_cast<float>(args.max_norm / length) : 1;
  *args.skip = !isfinite(totals[0]);
}

__global__ void __launch_bounds__(kThreads) sum_gradients(Sum args, unsigned* ticket) {
  const float unscale = args.loss_scale != nullptr ? 1 / *args.loss_scale : 1;
  for (int64_t chunk = blockIdx.x; chunk < args.table.chunks; chunk += gridDim.x) {
    Pack<float, 2> squares = {};
    for_each_in_chunk(args.table, chunk, [&](auto width, const Entry& p, int64_t at) {
      constexpr int kN = decltype(width)::kValue;
      float* const gradient = args.first_buffer + p.offset + at;
      Pack<float, kN> sum = load<kN>(gradient);
      const Pack<float, kN> weight = load<kN>(p.weight + at);
      for (int buffer = 0; buffer < args.others; ++buffer) {
        const Pack<float, kN> more = load<kN>(args.other_buffers[buffer] + p.offset + at);
#pragma unroll
        for (int i = 0; i < kN; ++i) sum[i] += more[i];
      }
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        sum[i] *= unscale;
        if (p.l2 != 0) sum[i] += 2 * p.l2 * weight[i];
        squares[0] += sum[i] * sum[i];
        squares[1] += weight[i] * weight[i];
      }
      if (args.others > 0 || unscale != 1 || p.l2 != 0) store(sum, gradient);
    });
    squares = fold_each(squares, kThreads, Plus());
    if (threadIdx.x == 0) {
      args.partial[2 * chunk] = squares[0];
      args.partial[2 * chunk + 1] = squares[1];
    }
  }
  if (is_last_block(ticket, gridDim.x)) finish_norms(args);
}

struct Step {
  Table table;
  bool nadam, nesterov;
  float beta1, beta2, epsilon, average_share;
  const float *gradients, *rate, *clip;
  const bool* skip;
  int64_t* count;
};

/// NAdam's bias corrections.
struct Corrections {
  float of_first, of_gradient, of_second;
};

template <int N>
TABIYA_DEVICE void descend(const Step& args, const Corrections& terms, float rate, float clip,
                           const Entry& p, int64_t at, Pack<float, N>& weight) {
  const Pack<float, N> gradient = load<N>(args.gradients + p.offset + at);
  Pack<float, N> m = {};
  Pack<float, N> v = {};
  if (p.first_moment != nullptr) m = load<N>(p.first_moment + at);
  if (args.nadam) v = load<N>(p.second_moment + at);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float g = clip * gradient[i];
    float u = g;
    if (args.nadam) {
      m[i] = args.beta1 * m[i] + (1 - args.beta1) * g;
      v[i] = args.beta2 * v[i] + (1 - args.beta2) * (g * g);
      const float root = sqrt(v[i] * terms.of_second) + args.epsilon;
      // With an epsilon of 0, a weight that has had no gradient stays put instead of taking 0 / 0.
      u = root == 0 ? 0 : (m[i] * terms.of_first + g * terms.of_gradient) / root;
      u += p.weight_decay * weight[i];
    } else if (p.first_moment != nullptr) {
      m[i] = g + args.beta1 * m[i];
      u = args.nesterov ? g + args.beta1 * m[i] : m[i];
    }
    weight[i] -= rate * u;
  }
  if (p.first_moment != nullptr) store(m, p.first_moment + at);
  if (args.nadam) store(v, p.second_moment + at);
  store(weight, p.weight + at);
}

__global__ void __launch_bounds__(kThreads) update(Step args, unsigned* ticket) {
  if (threadIdx.x == 0) {
    const auto t = static_cast<double>(*args.count + 1);
    const double beta1 = args.beta1;
    const double power = pow(beta1, t);
    *shared<Corrections>() = {static_cast<float>(beta1 / (1 - power * beta1)),
                              static_cast<float>((1 - beta1) / (1 - power)),
                              static_cast<float>(1 / (1 - pow(double{args.beta2}, t)))};
  }
  __syncthreads();
  const Corrections terms = *shared<Corrections>();
  const bool skip = *args.skip;
  const float rate = *args.rate;
  const float clip = *args.clip;

  for (int64_t chunk = blockIdx.x; chunk < args.table.chunks; chunk += gridDim.x) {
    for_each_in_chunk(args.table, chunk, [&](auto width, const Entry& p, int64_t at) {
      constexpr int kN = decltype(width)::kValue;
      Pack<float, kN> weight = load<kN>(p.weight + at);
      if (!skip && !p.frozen) descend(args, terms, rate, clip, p, at, weight);
      if (!skip && p.average != nullptr) {
        Pack<float, kN> average = load<kN>(p.average + at);
        // This multiplies twice, so that an `average_share` of 1 gives exactly the weight.
#pragma unroll
        for (int i = 0; i < kN; ++i) {
          average[i] = fmaf(weight[i], args.average_share,
                            fmaf(-average[i], args.average_share, average[i]));
        }
        store(average, p.average + at);
      }
      if (p.rounded.data == nullptr) return;
      if (p.rounded.dtype == DType::kF16) return store(weight, elements<F16>(p.rounded) + at);
      store(weight, elements<Bf16>(p.rounded) + at);
    });
  }
  // By then every block has read the count.
  if (is_last_block(ticket, gridDim.x) && threadIdx.x == 0 && !skip) ++*args.count;
}

}  // namespace

void execute(Stream& stream, const call::SumGradients& args) {
  std::vector<float*> buffers;
  for (const Array& buffer : args.buffers) buffers.push_back(elements<float>(buffer));
  const UploadedTable uploaded(stream, args.parameters, buffers);
  const Table table = uploaded.table();
  const Scratch<float*> others(stream, std::span<float* const>(buffers).subspan(1));
  const Scratch<double> partial(stream, 2 * table.chunks);
  const Sum sum{.table = table,
                .first_buffer = buffers[0],
                .other_buffers = others.data(),
                .others = static_cast<int>(args.buffers.size()) - 1,
                .max_norm = args.max_norm,
                .loss_scale = elements<float>(args.loss_scale),
                .partial = partial.data(),
                .gradient_squares = elements<double>(args.gradient_squares),
                .weight_squares = elements<double>(args.weight_squares),
                .norm = elements<float>(args.norm),
                .clip = elements<float>(args.clip),
                .skip = elements<bool>(args.skip)};
  stream.launch(sum_gradients, grid_of(stream, table), sum, stream.tickets());
}

void execute(Stream& stream, const call::Update& args) {
  float* const gradients = elements<float>(args.gradients);
  const UploadedTable uploaded(stream, args.parameters, {&gradients, 1});
  const Step step{.table = uploaded.table(),
                  .nadam = args.rule == kernel::Update::Rule::kNAdam,
                  .nesterov = args.nesterov,
                  .beta1 = args.beta1,
                  .beta2 = args.beta2,
                  .epsilon = args.epsilon,
                  .average_share = args.average_share,
                  .gradients = gradients,
                  .rate = elements<float>(args.rate),
                  .clip = elements<float>(args.clip),
                  .skip = elements<bool>(args.skip),
                  .count = elements<int64_t>(args.count)};
  stream.launch(update, grid_of(stream, step.table), step, stream.tickets());
}

}  // namespace tabiya::cuda
