#pragma once

// The kernels that put rows into groups and work on those. The rules of kernels.h hold, and "wide"
// is the accumulation type, as there.
//
// Each of the batch * heads pairs is independent. Optional `lengths` are i32 [batch], in [0, rows].
// A row is live if its group is in [0, groups) and it is below its length.

#include <cstdint>

#include "tabiya/engine/backends/arguments.h"

namespace tabiya::arguments {

/// out[c] = factors[c] * the sum of the live rows of group c; or 0 if there are none.
template <class A>
struct Aggregate {
  In<A> x;        ///< Float [batch, heads, rows, width]
  In<A> ids;      ///< i32 [batch, heads, rows]
  In<A> factors;  ///< Optional, wide [batch, heads, groups]
  In<A> lengths;
  Out<A> out;  ///< [batch, heads, groups, width], of x's type
  TABIYA_KERNEL("aggregate", x, ids, factors, lengths, out)
};

/// out[l] = factors[c] * y[c] for a live row l of group c.
template <class A>
struct Broadcast {
  In<A> y;  ///< Float [batch, heads, groups, width]
  In<A> ids;
  In<A> factors;
  In<A> lengths;
  Out<A> out;                ///< [batch, heads, rows, width], of y's type
  bool keep_others = false;  ///< Else the rows that are not live become 0.
  TABIYA_KERNEL("broadcast", y, ids, factors, lengths, out, keep_others)
};

/// Bit i of out[m] is x[m] . planes[i, :-1] > planes[i, -1], or without planes x[m, i] > 0. The
/// operands are never rounded to TF32.
template <class A>
struct Hash {
  In<A> x;       ///< Wide [rows, width]
  In<A> planes;  ///< Optional, wide [bits, width + 1]. There are 1 to 63 bits.
  Out<A> out;    ///< i64 [rows]
  TABIYA_KERNEL("hash", x, planes, out)
};

/// k-means by the Hamming distance of the low `bits` bits: `iterations` assignments, with an update
/// between each two. Ties go to the lowest group. A centroid takes the bits that over half of its
/// members have, and stays as it is without members. Rows past their length get groups + 1.
template <class A>
struct Cluster {
  int iterations;  ///< At least 1.
  int bits;        ///< 1 to 63.
  In<A> hashes;    ///< i64 [batch, heads, rows]
  In<A> lengths;
  /// Optional i32 [batch, heads, groups]: the rows whose hashes the centroids start from, where -1
  /// stands for the hash 0.
  In<A> first_rows;
  InOut<A> centroids;  ///< i64 [batch, heads, groups], groups > 0. Changed in place.
  Out<A> ids;          ///< i32, like the hashes.
  Out<A> counts;       ///< i32, like the centroids.
  TABIYA_KERNEL("cluster", iterations, bits, hashes, lengths, first_rows, centroids, ids, counts)
};

/// The indices of each row's greatest entries below the length, greatest first, and then -1 if
/// there are too few. Ties go to the lowest index, and a NaN counts as -inf.
template <class A>
struct TopK {
  In<A> x;        ///< Wide [batch, rows, n]
  In<A> lengths;  ///< Lengths along the last axis.
  Out<A> out;     ///< i32 [batch, rows, k]
  TABIYA_KERNEL("top k", x, lengths, out)
};

/// Gives the live rows slots in blocks of `block` slots, so that a block holds rows of one group.
/// Groups come in order, each from the start of a block, and so do the rows of a group.
template <class A>
struct SortIntoBlocks {
  int64_t groups;
  int64_t block;
  In<A> ids;  ///< i32 [batch, heads, rows]
  In<A> lengths;
  Out<A> slots;   ///< Like ids; -1 for a row that is not live.
  Out<A> owners;  ///< i32 [batch, heads, enough blocks]: each one's group, or -1.
  TABIYA_KERNEL("sort into blocks", groups, block, ids, lengths, slots, owners)
};

}  // namespace tabiya::arguments
