// Sums over groups, and their transpose. Sums follow chains of rows, and so need no atomics.

#include "tabiya/engine/backends/cuda/library/grouping.cuh"

namespace tabiya::cuda {
namespace {

/// For each pair, `first` has each group's first row and `next` each live row's successor. -1 ends
/// a chain.
struct Chains {
  int64_t* first;
  int64_t* next;
};

/// A block takes one pair. Each thread reads all the rows, and links those of its own groups.
__global__ void __launch_bounds__(kThreads) link_rows(Grouping all, Chains chains) {
  const int64_t pair = blockIdx.x;
  int64_t* const first = chains.first + pair * all.groups;
  for (int64_t group = threadIdx.x; group < all.groups; group += kThreads) first[group] = -1;
  for (int64_t row = length_of(all, pair) - 1; row >= 0; --row) {
    const int32_t group = group_of(all, pair, row);
    if (group < 0 || group % kThreads != static_cast<int>(threadIdx.x)) continue;
    chains.next[pair * all.rows + row] = first[group];
    first[group] = row;
  }
}

class LinkedRows {
 public:
  LinkedRows(Stream& stream, const Grouping& all)
      : first_(stream, pairs_of(all) * all.groups), next_(stream, pairs_of(all) * all.rows) {
    stream.launch(link_rows, {pairs_of(all)}, all, chains());
  }

  Chains chains() const { return {first_.data(), next_.data()}; }

 private:
  Scratch<int64_t> first_;
  Scratch<int64_t> next_;
};

template <class T>
__global__ void __launch_bounds__(kThreads) aggregate(call::Aggregate args, Chains chains) {
  const Grouping all = grouping_of(args, args.out.dim(2));
  const int64_t count = pairs_of(all) * all.groups * args.x.dim(3);
  for (int64_t at = thread_index(); at < count; at += thread_total()) {
    const Quotient place = divide(at, args.x.dim(3));
    const int64_t start = divide(place.whole, all.groups).whole * all.rows;
    const int64_t first = chains.first[place.whole];
    // Runs of rows are added in double, so the error does not grow with the length.
    double total = 0;
    for (int64_t row = first; row >= 0;) {
      Wide<T> run = 0;
      for (int left = 256; left > 0 && row >= 0; --left, row = chains.next[start + row]) {
        run += convert<Wide<T>>(elements<T>(args.x)[(start + row) * args.x.dim(3) + place.rest]);
      }
      total += run;
    }
    auto sum = static_cast<Wide<T>>(total);
    if (first >= 0 && args.factors.data != nullptr) {
      sum *= elements<Wide<T>>(args.factors)[place.whole];
    }
    store_one(sum, elements<T>(args.out) + at);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) broadcast(call::Broadcast args) {
  const Grouping all = grouping_of(args, args.y.dim(2));
  const int64_t count = pairs_of(all) * all.rows * args.y.dim(3);
  for (int64_t at = thread_index(); at < count; at += thread_total()) {
    const Quotient place = divide(at, args.y.dim(3));
    const Quotient row = divide(place.whole, all.rows);
    const int32_t group = group_of(all, row.whole, row.rest);
    if (group < 0 && args.keep_others) continue;
    Wide<T> value = 0;
    if (group >= 0) {
      const int64_t source = row.whole * all.groups + group;
      value = convert<Wide<T>>(elements<T>(args.y)[source * args.y.dim(3) + place.rest]);
      if (args.factors.data != nullptr) value *= elements<Wide<T>>(args.factors)[source];
    }
    store_one(value, elements<T>(args.out) + at);
  }
}

/// A block takes one pair. `starts` first holds each group's number of blocks, and then the index
/// of its first block.
__global__ void __launch_bounds__(kThreads)
    sort_into_blocks(call::SortIntoBlocks args, Chains chains, int64_t* all_starts) {
  const Grouping all = grouping_of(args, args.groups);
  const int64_t pair = blockIdx.x;
  const int64_t* const first = chains.first + pair * all.groups;
  const int64_t* const next = chains.next + pair * all.rows;
  int64_t* const starts = all_starts + pair * all.groups;
  int32_t* const slots = elements<int32_t>(args.slots) + pair * all.rows;
  int32_t* const owners = elements<int32_t>(args.owners) + pair * args.owners.dim(2);
  for (int64_t row = threadIdx.x; row < all.rows; row += kThreads) slots[row] = -1;
  for (int64_t block = threadIdx.x; block < args.owners.dim(2); block += kThreads)
    owners[block] = -1;
  for (int64_t group = threadIdx.x; group < all.groups; group += kThreads) {
    int64_t count = 0;
    for (int64_t row = first[group]; row >= 0; row = next[row]) ++count;
    starts[group] = divide(count + args.block - 1, args.block).whole;
  }
  __syncthreads();
  for (int64_t group = 0, used = 0; threadIdx.x == 0 && group < all.groups; ++group) {
    const int64_t blocks = starts[group];
    starts[group] = used;
    used += blocks;
  }
  __syncthreads();
  for (int64_t group = threadIdx.x; group < all.groups; group += kThreads) {
    int64_t slot = starts[group] * args.block;
    for (int64_t row = first[group]; row >= 0; row = next[row], ++slot) {
      slots[row] = static_cast<int32_t>(slot);
      owners[divide(slot, args.block).whole] = static_cast<int32_t>(group);
    }
  }
}

}  // namespace

void execute(Stream& stream, const call::Aggregate& args) {
  const Grouping all = grouping_of(args, args.out.dim(2));
  const LinkedRows rows(stream, all);
  with_float(args.x.dtype, [&]<class T>(T*) {
    stream.launch(aggregate<T>, {stream.blocks_for(pairs_of(all) * all.groups * args.x.dim(3))},
                  args, rows.chains());
  });
}

void execute(Stream& stream, const call::Broadcast& args) {
  const Grouping all = grouping_of(args, args.y.dim(2));
  with_float(args.y.dtype, [&]<class T>(T*) {
    stream.launch(broadcast<T>, {stream.blocks_for(pairs_of(all) * all.rows * args.y.dim(3))},
                  args);
  });
}

void execute(Stream& stream, const call::SortIntoBlocks& args) {
  const Grouping all = grouping_of(args, args.groups);
  const LinkedRows rows(stream, all);
  const Scratch<int64_t> starts(stream, pairs_of(all) * all.groups);
  stream.launch(sort_into_blocks, {pairs_of(all)}, args, rows.chains(), starts.data());
}

}  // namespace tabiya::cuda
