// The kernels that move elements by index, and the dropout mask.

#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {
namespace {

/// Word is an integer of the elements' size.
template <class Word>
__global__ void __launch_bounds__(kThreads) gather(call::Gather args) {
  for (int64_t at = thread_index(); at < args.out.size(); at += thread_total()) {
    const Quotient inner = divide(at, args.x.dim(2));
    const Quotient listed = divide(inner.whole, args.indices.size());
    const int64_t index = elements<int32_t>(args.indices)[listed.rest];
    const bool inside = index >= 0 && index < args.x.dim(1);
    elements<Word>(args.out)[at] =
        inside ? elements<Word>(
                     args.x)[(listed.whole * args.x.dim(1) + index) * args.x.dim(2) + inner.rest]
               : Word{0};
  }
}

struct Lesser {
  TABIYA_DEVICE int64_t operator()(int64_t a, int64_t b) const { return a < b ? a : b; }
};

/// Chains the entries that name each target, so that a sum needs no atomics. links[t] is the first
/// entry for the target t, links[n + j] is the next after the entry j, and m ends a chain. A warp
/// finds each link.
__global__ void __launch_bounds__(kThreads)
    link_entries(const int32_t* indices, int64_t n, int64_t m, int64_t* links) {
  const int64_t link = thread_index() / kWarp;
  if (link >= n + m) return;
  const int64_t target = link < n ? link : indices[link - n];
  int64_t j = (link < n ? 0 : link - n + 1) + threadIdx.x % kWarp;
  while (j < m && indices[j] != target) j += kWarp;
  j = fold_in_warp(j < m ? j : m, kWarp, Lesser());
  if (threadIdx.x % kWarp == 0) links[link] = j;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    scatter_add(call::ScatterAdd args, const int64_t* links) {
  for (int64_t at = thread_index(); at < args.out.size(); at += thread_total()) {
    const Quotient inner = divide(at, args.x.dim(2));
    const Quotient target = divide(inner.whole, args.out.dim(1));
    const T* const x =
        elements<T>(args.x) + target.whole * args.indices.size() * args.x.dim(2) + inner.rest;
    Wide<T> sum = 0;
    for (int64_t j = 0; links == nullptr && j < args.indices.size(); ++j) {
      if (elements<int32_t>(args.indices)[j] == target.rest)
        sum += convert<Wide<T>>(x[j * args.x.dim(2)]);
    }
    for (int64_t j = links != nullptr ? links[target.rest] : args.indices.size();
         j < args.indices.size(); j = links[args.out.dim(1) + j]) {
      sum += convert<Wide<T>>(x[j * args.x.dim(2)]);
    }
    store_one(sum, elements<T>(args.out) + at, args.out.add);
  }
}

/// A thread takes one plane, so that neighbours write neighbouring elements.
template <class T>
__global__ void __launch_bounds__(kThreads) expand_bits(call::ExpandBits args) {
  constexpr int kBits = 64;
  for (int64_t at = thread_index(); at < args.masks.size(); at += thread_total()) {
    const Quotient plane = divide(at, args.masks.dim(1));
    const uint64_t mask = elements<uint64_t>(args.masks)[at];
    const T value = convert<T>(elements<float>(args.values)[at]);
    const T zero = convert<T>(0.0F);
    T* const out = elements<T>(args.out) + plane.whole * kBits * args.masks.dim(1) + plane.rest;
#pragma unroll 8
    for (int bit = 0; bit < kBits; ++bit)
      out[bit * args.masks.dim(1)] = (mask >> bit & 1) != 0 ? value : zero;
  }
}

/// A block takes one row.
__global__ void __launch_bounds__(kThreads) expand_sparse(call::ExpandSparse args) {
  const int64_t row = blockIdx.x;
  float* const out = elements<float>(args.out) + row * args.out.dim(1);
  for (int64_t i = threadIdx.x; i < args.out.dim(1); i += kThreads) out[i] = args.fill;
  __syncthreads();
  for (int64_t j = threadIdx.x; j < args.indices.dim(1); j += kThreads) {
    const int64_t index = elements<int32_t>(args.indices)[row * args.indices.dim(1) + j];
    if (index >= 0 && index < args.out.dim(1))
      out[index] = elements<float>(args.values)[row * args.indices.dim(1) + j];
  }
}

TABIYA_DEVICE uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
TABIYA_DEVICE uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

/// Philox4x32-10, by Salmon and others.
TABIYA_DEVICE Pack<uint32_t, 4> philox(uint64_t counter, uint64_t stream, uint64_t seed) {
  Pack<uint32_t, 4> words = {{low(counter), high(counter), low(stream), high(stream)}};
#pragma unroll
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53} * words[0];
    const uint64_t b = uint64_t{0xCD9E8D57} * words[2];
    words = {{high(b) ^ words[1] ^ (low(seed) + round * 0x9E3779B9), low(b),
              high(a) ^ words[3] ^ (high(seed) + round * 0xBB67AE85), low(a)}};
  }
  return words;
}

__global__ void __launch_bounds__(kThreads) dropout_mask(call::DropoutMask args) {
  const auto skipped = static_cast<int64_t>(args.first % 4);
  for (int64_t group = thread_index(); 4 * group < skipped + args.mask.size();
       group += thread_total()) {
    const Pack<uint32_t, 4> words = philox(args.first / 4 + group, args.stream, args.seed);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int64_t at = 4 * group + i - skipped;
      if (at < 0 || at >= args.mask.size()) continue;
      elements<uint8_t>(args.mask)[at] =
          static_cast<float>(words[i] >> 8) * 0x1p-24F >= args.probability;
    }
  }
}

}  // namespace

void execute(Stream& stream, const call::Gather& args) {
  const int64_t size = size_of(args.x.dtype);
  stream.launch(size == 1   ? gather<uint8_t>
                : size == 2 ? gather<uint16_t>
                : size == 4 ? gather<uint32_t>
                            : gather<uint64_t>,
                {stream.blocks_for(args.out.size())}, args);
}

void execute(Stream& stream, const call::ScatterAdd& args) {
  const int64_t n = args.out.dim(1), m = args.indices.size();
  const int64_t count = scatter_needs_links(m) ? n + m : 0;
  const Scratch<int64_t> links(stream, count);
  stream.launch(link_entries, {ceil_div(count, kThreads / kWarp)}, elements<int32_t>(args.indices),
                n, m, links.data());
  with_float(args.x.dtype, [&]<class T>(T*) {
    stream.launch(scatter_add<T>, {stream.blocks_for(args.out.size())}, args, links.data());
  });
}

void execute(Stream& stream, const call::ExpandBits& args) {
  with_float(args.out.dtype, [&]<class T>(T*) {
    stream.launch(expand_bits<T>, {stream.blocks_for(args.masks.size())}, args);
  });
}

void execute(Stream& stream, const call::ExpandSparse& args) {
  stream.launch(expand_sparse, {args.out.dim(0)}, args);
}

void execute(Stream& stream, const call::DropoutMask& args) {
  stream.launch(dropout_mask, {stream.blocks_for(ceil_div(args.mask.size(), 4) + 1)}, args);
}

}  // namespace tabiya::cuda
