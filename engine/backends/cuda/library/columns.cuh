#pragma once

// Kernels in which a thread keeps to one pack of columns, and so holds their coefficients and sums
// in registers. Each block leaves a row of partial sums, and the blocks that finish last add those
// up in a fixed order, so there is no second launch and no floating-point atomic.

#include "tabiya/engine/backends/cuda/library/row_queue.cuh"
#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {

/// The shared memory that store_block_sums() needs. It is enough for fold() too.
inline constexpr size_t kBlockSumBytes = kThreads * kPack * sizeof(float);

/// Each lane holds the sums of N neighbouring columns over the rows of its group. This adds the
/// groups up, and writes the first `count` columns. The whole block must call it.
template <class W, int N>
TABIYA_DEVICE void store_block_sums(const Pack<W, N>& sums, int lanes, int64_t count, W* to) {
  shared<Pack<W, N>>()[threadIdx.x] = sums;
  __syncthreads();
  const int width = lanes * N;
  for (int column = threadIdx.x; column < width && column < count; column += kThreads) {
    W total = 0;
    for (int at = column; at < kThreads * N; at += width) total += shared<W>()[at];
    to[column] = total;
  }
  __syncthreads();
}

/// One block adds up at most this many rows of partial sums.
inline constexpr int kFanIn = 24;

/// Adds up `partial` [parts, K, width] in a tree, once each of `parts` blocks has written its
/// `part`. One block then calls `finish(column, totals)` for the first `count` columns. It uses at
/// most `parts` tickets. The whole block must call it.
template <int K, class W, class Finish>
TABIYA_DEVICE void sum_over_blocks(W* partial, int part, int parts, int width, int count,
                                   unsigned* tickets, const Finish& finish) {
  for (int64_t stride = int64_t{K} * width;; stride *= kFanIn) {
    const int first = part / kFanIn * kFanIn;
    const int members = parts - first < kFanIn ? parts - first : kFanIn;
    if (members > 1 && !is_last_block(tickets + part / kFanIn, members)) return;
    // __ldcg declares no memory access, so the compiler could move it above this block's stores.
    if (members == 1) __syncthreads();
    W* const rows = partial + first * stride;
    for (int column = threadIdx.x; column < count; column += blockDim.x) {
      W totals[K] = {};
#pragma unroll 6
      for (int member = 0; member < members; ++member) {
#pragma unroll
        for (int k = 0; k < K; ++k)
          totals[k] += __ldcg(rows + member * stride + k * width + column);
      }
      if (parts <= kFanIn) {
        finish(column, totals);
        continue;
      }
#pragma unroll
      for (int k = 0; k < K; ++k) rows[k * width + column] = totals[k];
    }
    if (parts <= kFanIn) return;
    parts = (parts + kFanIn - 1) / kFanIn;
    part /= kFanIn;
    tickets += parts;
  }
}

/// An array [images, pixels, n], in which image i belongs to group i mod `groups`. blockIdx.x picks
/// a group and `lanes` packs of columns, and blockIdx.y some of the group's rows.
struct ColumnGrid {
  int64_t rows;  ///< In each group.
  int64_t pixels, groups, n, tiles;
  int lanes;
  std::byte* partial;
  unsigned* tickets;
};

struct Images {
  int64_t count, pixels, n, groups = 1;
};

inline Images images_of(const Array& x, int64_t groups) {
  return {x.dim(0), x.dim(1), x.dim(2), groups};
}

/// Launches `kernel(args, grid)`, which takes N columns to a thread and `sums` sums for each.
/// `resident` is the number of its blocks that a multiprocessor has registers for.
template <class T, int N, class Args>
void launch_columns(Stream& stream, void (*kernel)(Args, ColumnGrid), const Args& args,
                    const Images& images, int sums, int resident) {
  if (images.n == 0 || images.groups == 0) return;
  const int lanes = lanes_for(ceil_div(images.n, N), kWarp);
  const int64_t tiles = ceil_div(images.n, lanes * N);
  const int64_t rows = images.count / images.groups * images.pixels;
  const int64_t blocks = tiles * images.groups;
  static_assert(kRowQueueBytes >= kBlockSumBytes);
  const size_t shared_bytes = N > 1 && stream.has_async_copies() ? kRowQueueBytes : kBlockSumBytes;
  resident = std::min(resident, stream.blocks_that_fit(shared_bytes));
  // As many blocks as the GPU runs at once, if each thread then still has a few rows.
  const int64_t room = std::min(resident * stream.multiprocessors(), kTickets) / blocks;
  const int64_t parts = std::max<int64_t>(std::min(rows / (4 * kThreads / lanes), room), 1);
  const Scratch<Wide<T>> partial(stream, blocks * parts * sums * lanes * N);
  stream.launch(kernel, Launch{.blocks = blocks, .shared_bytes = shared_bytes, .blocks_y = parts},
                args,
                ColumnGrid{rows, images.pixels, images.groups, images.n, tiles, lanes,
                           reinterpret_cast<std::byte*>(partial.data()), stream.tickets()});
}

/// Calls `visit` with a null pointer to a pack of the type that `dtype` names.
template <class Visit>
void with_pack(DType dtype, bool is_packed, const Visit& visit) {
  with_float(dtype, [&]<class T>(T*) {
    if (is_packed) return visit(static_cast<Pack<T, kPackOf<T>>*>(nullptr));
    visit(static_cast<Pack<T, 1>*>(nullptr));
  });
}

/// A thread's place in a ColumnGrid.
template <class T, int N>
class Columns {
 public:
  using W = Wide<T>;
  using Values = Pack<W, N>;

  TABIYA_DEVICE explicit Columns(const ColumnGrid& grid) : grid_(grid) {
    const Quotient tile = divide(blockIdx.x, grid.tiles);
    group = tile.whole;
    first_column_ = tile.rest * grid.lanes * N;
    column = first_column_ + (threadIdx.x & (grid.lanes - 1)) * N;
  }

  /// Loads this thread's columns from the row of `table` [any, n] that belongs to its group.
  TABIYA_DEVICE Values coefficients(const Array& table, W otherwise = 0) const {
    if (table && exists()) {
      return load<N>(elements<W>(table) + divide(group, table.dim(0)).rest * grid_.n + column);
    }
    Values values;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = otherwise;
    return values;
  }

  TABIYA_DEVICE bool exists() const { return column < grid_.n; }

  /// Calls `visit(values, offset)` for each of this thread's rows, with a pack of each input. An
  /// absent input gives zeros.
  template <int kInputs, class Visit>
  TABIYA_DEVICE void for_each_row(const T* const (&inputs)[kInputs], const Visit& visit) const {
    if (!exists()) return;
    const int rows_in_block = kThreads / grid_.lanes;
    const int64_t step = int64_t{gridDim.y} * rows_in_block;
    const int64_t first = int64_t{blockIdx.y} * rows_in_block + threadIdx.x / grid_.lanes;
    RowQueue<T, N, kInputs> queue;
    const auto fetch = [&](int64_t row) {
      queue.push(inputs, row < grid_.rows ? offset_of(row) : RowQueue<T, N, kInputs>::kNoRow);
    };
#pragma unroll 1
    for (int ahead = 0; ahead < queue.kAhead; ++ahead) fetch(first + ahead * step);
#pragma unroll 1
    for (int64_t row = first; row < grid_.rows; row += step) {
      fetch(row + queue.kAhead * step);
      Values values[kInputs];
      const int64_t offset = offset_of(row);
      queue.pop(inputs, offset, values);
      visit(values, offset);
    }
  }

  /// Adds up all threads' sums, and calls `finish(column, totals)` once for each column of the
  /// group. The whole block must call it.
  template <int K, class Finish>
  TABIYA_DEVICE void sum(const Values (&sums)[K], const Finish& finish) const {
    const int width = grid_.lanes * N;
    const int count =
        grid_.n - first_column_ < width ? static_cast<int>(grid_.n - first_column_) : width;
    const int64_t first_part = int64_t{blockIdx.x} * gridDim.y;
    W* const partial = reinterpret_cast<W*>(grid_.partial) + first_part * K * width;
    __syncthreads();  // The sums take the memory of other threads' row queues.
#pragma unroll
    for (int k = 0; k < K; ++k) {
      store_block_sums(sums[k], grid_.lanes, count, partial + (blockIdx.y * K + k) * width);
    }
    sum_over_blocks<K>(partial, blockIdx.y, gridDim.y, width, count,
                       grid_.tickets + (gridDim.y > 1 ? first_part : 0),
                       [&](int own, const W(&totals)[K]) { finish(first_column_ + own, totals); });
  }

  int64_t group;
  int64_t column;

 private:
  TABIYA_DEVICE int64_t offset_of(int64_t row) const {
    const Quotient image = grid_.groups > 1 ? divide(row, grid_.pixels) : Quotient{0, row};
    return ((image.whole * grid_.groups + group) * grid_.pixels + image.rest) * grid_.n + column;
  }

  ColumnGrid grid_;
  int64_t first_column_;
};

}  // namespace tabiya::cuda
