#pragma once

// Which rows are in which group. A pair is one head of one batch entry.

#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {

struct Grouping {
  int64_t batch, heads, rows, groups;
  Elements ids, lengths;
};

/// Takes a call that has `ids` and `lengths`.
template <class Args>
__host__ TABIYA_DEVICE Grouping grouping_of(const Args& args, int64_t groups) {
  return {args.ids.dim(0), args.ids.dim(1), args.ids.dim(2), groups, args.ids, args.lengths};
}

__host__ TABIYA_DEVICE int64_t pairs_of(const Grouping& all) { return all.batch * all.heads; }

TABIYA_DEVICE int64_t length_of(const Grouping& all, int64_t pair) {
  if (all.lengths.data == nullptr) return all.rows;
  return elements<int32_t>(all.lengths)[divide(pair, all.heads).whole];
}

/// The row's group, or -1 for a row that is not live.
TABIYA_DEVICE int32_t group_of(const Grouping& all, int64_t pair, int64_t row) {
  const int32_t id = elements<int32_t>(all.ids)[pair * all.rows + row];
  return id >= 0 && id < all.groups && row < length_of(all, pair) ? id : -1;
}

}  // namespace tabiya::cuda
