#pragma once

// 16×16 tiles in a warp's registers. Lane l holds four pairs of neighbouring columns: with
// g = l / 4 and t = l % 4, pair p is in row g + 8 (p % 2), from column 2 t + 8 (p / 2). That is the
// layout of mma's left operand, and of two of its results side by side, so one matmul's result is
// the next one's operand without leaving the registers.

#include "tabiya/engine/backends/cuda/library/ptx.cuh"
#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {

inline constexpr int kTile = 16;
inline constexpr int kPairs = 4;
/// The lanes that share a row.
inline constexpr int kQuad = 4;

TABIYA_DEVICE int lane_index() { return threadIdx.x % kWarp; }
TABIYA_DEVICE int row_of_pair(int pair) { return lane_index() / kQuad + 8 * (pair % 2); }
TABIYA_DEVICE int column_of_pair(int pair) { return 2 * (lane_index() % kQuad) + 8 * (pair / 2); }

/// A matrix in shared memory. The padding spreads eight rows over different banks.
template <class T, int kRows, int kColumns>
struct alignas(kVectorBytes) SharedMatrix {
  T values[kRows][kColumns + 8];

  /// Starts to copy its rows, which lie `stride` elements apart, with kBlock threads.
  template <int kBlock>
  TABIYA_DEVICE void fetch(const T* from, int64_t stride) {
    constexpr int kVector = kVectorBytes / sizeof(T);
    constexpr int kPerRow = kColumns / kVector;
    static_assert(kRows * kPerRow % kBlock == 0);
#pragma unroll
    for (int first = 0; first < kRows * kPerRow; first += kBlock) {
      const int row = (first + threadIdx.x) / kPerRow;
      const int column = (first + threadIdx.x) % kPerRow * kVector;
      ptx::copy_async(&values[row][column], from + row * stride + column);
    }
  }
};

/// A tile of f32 sums. Pair p is values 2 p and 2 p + 1.
struct Sums {
  float values[2 * kPairs] = {};

  /// Returns which of the lane's two rows a value is in.
  static constexpr int half_of(int value) { return value / 2 % 2; }

  template <class T, int kRows, int kColumns>
  TABIYA_DEVICE void read(const SharedMatrix<T, kRows, kColumns>& from, int row, int column) {
#pragma unroll
    for (int p = 0; p < kPairs; ++p) {
      const Pack<float, 2> pair =
          load<2>(&from.values[row + row_of_pair(p)][column + column_of_pair(p)]);
      values[2 * p] = pair[0];
      values[2 * p + 1] = pair[1];
    }
  }

  template <class T, int kRows, int kColumns>
  TABIYA_DEVICE void write(SharedMatrix<T, kRows, kColumns>& to, int row, int column) const {
#pragma unroll
    for (int p = 0; p < kPairs; ++p) {
      T* const place = &to.values[row + row_of_pair(p)][column + column_of_pair(p)];
      if constexpr (sizeof(T) == 2) {
        *reinterpret_cast<uint32_t*>(place) = round_pair<T>(values[2 * p], values[2 * p + 1]);
      } else {
        store_raw(Pack<float, 2>{{values[2 * p], values[2 * p + 1]}}, place);
      }
    }
  }

  /// Stores the tile times `scale` to global memory, and returns the lane's sums over its two rows.
  /// Neighbours first swap a pair, so that each has four columns from stored_column() on, and a
  /// quad writes whole sectors.
  template <class T>
  TABIYA_DEVICE Pack<float, 4> store_to(T* tile, int64_t stride, float scale, bool add) const {
    const bool is_odd = lane_index() % 2 == 1;
    Pack<float, 4> column_sums = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Pack<float, 4> four;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float left = scale * values[2 * half + i];
        const float right = scale * values[4 + 2 * half + i];
        const float received = __shfl_xor_sync(kWholeWarp, is_odd ? left : right, 1);
        four[i] = is_odd ? received : left;
        four[2 + i] = is_odd ? right : received;
      }
      store(four, tile + row_of_pair(half) * stride + stored_column(), add);
#pragma unroll
      for (int i = 0; i < 4; ++i) column_sums[i] += four[i];
    }
    return column_sums;
  }

  static TABIYA_DEVICE int stored_column() {
    return lane_index() % 2 * 8 + lane_index() % kQuad / 2 * 4;
  }
};

/// A tile that is an operand. A half type has a word for each pair, and TF32 has two.
template <class T>
struct Factor {
  static constexpr bool kIsHalf = sizeof(T) == 2;
  uint32_t words[kIsHalf ? kPairs : 2 * kPairs];

  static TABIYA_DEVICE Factor of(const Sums& sums) {
    Factor factor;
#pragma unroll
    for (int i = 0; i < (kIsHalf ? kPairs : 2 * kPairs); ++i) {
      if constexpr (kIsHalf) {
        factor.words[i] = round_pair<T>(sums.values[2 * i], sums.values[2 * i + 1]);
      } else {
        factor.words[i] = ptx::to_tf32(sums.values[i]);
      }
    }
    return factor;
  }

  /// Loads the tile at (row, column) of the matrix, or of its transpose.
  template <bool kTransposed, int kRows, int kColumns>
  static TABIYA_DEVICE Factor from(const SharedMatrix<T, kRows, kColumns>& matrix, int row,
                                   int column) {
    Factor factor;
    if constexpr (kIsHalf) {
      const int line = lane_index() % 8;
      const int down = row + lane_index() / 8 % 2 * 8;
      const int across = column + lane_index() / 16 * 8;
      ptx::ldmatrix<kTransposed>(factor.words, kTransposed ? &matrix.values[across + line][down]
                                                           : &matrix.values[down + line][across]);
    } else {
#pragma unroll
      for (int i = 0; i < 2 * kPairs; ++i) {
        const int down = row + row_of_pair(i / 2);
        const int across = column + column_of_pair(i / 2) + i % 2;
        factor.words[i] =
            ptx::to_tf32(kTransposed ? matrix.values[across][down] : matrix.values[down][across]);
      }
    }
    return factor;
  }
};

/// sums += a bᵀ
template <class T>
TABIYA_DEVICE void multiply_add(Sums& sums, const Factor<T>& a, const Factor<T>& b) {
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float* const c = sums.values + 4 * side;
    if constexpr (Factor<T>::kIsHalf) {
      ptx::mma<T>(c, a.words, {b.words[side], b.words[side + 2]});
    } else {
      // TF32's mma gives a lane the terms t and t + 4. Both operands put a pair there, and the
      // order of a sum's terms is free.
#pragma unroll
      for (int k = 0; k < 8; k += 4) {
        ptx::mma<T>(c, {a.words[k], a.words[k + 2], a.words[k + 1], a.words[k + 3]},
                    {b.words[k + 2 * side], b.words[k + 2 * side + 1]});
      }
    }
  }
}

}  // namespace tabiya::cuda
