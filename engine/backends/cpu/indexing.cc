// The kernels that gather, scatter or expand elements by index or by bit.

#include <algorithm>
#include <bit>
#include <cstring>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/expand_bits.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

int64_t grain_for(int64_t row_elements) { return kElementGrain / (row_elements + 1); }

/// kBytes is the size of one entry, or 0 if it is known only at run time.
template <int64_t kBytes>
void gather_row(const std::byte* x, int64_t n, std::span<const int32_t> indices, int64_t bytes,
                std::byte* out) {
  const int64_t size = kBytes != 0 ? kBytes : bytes;
  for (const int32_t index : indices) {
    if (index >= 0 && index < n) {
      std::memcpy(out, x + index * size, size);
    } else {
      std::memset(out, 0, size);
    }
    out += size;
  }
}

}  // namespace

void CpuBackend::execute(const kernel::Gather& args) {
  const int64_t n = args.x.dim(1);
  const auto indices = args.indices.values<int32_t>();
  const int64_t bytes = args.x.dim(2) * size_of(args.x.dtype());
  const auto gather = bytes == 4 ? gather_row<4> : bytes == 2 ? gather_row<2> : gather_row<0>;
  parallel_for(args.x.dim(0), grain_for(args.out.dim(1) * args.out.dim(2)),
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) {
                   gather(args.x.data() + row * n * bytes, n, indices, bytes,
                          args.out.data() + row * std::ssize(indices) * bytes);
                 }
               });
}

void CpuBackend::execute(const kernel::ScatterAdd& args) {
  const auto indices = args.indices.values<int32_t>();
  const int64_t m = args.x.dim(1);
  const int64_t n = args.out.tensor.dim(1);
  const int64_t inner = args.x.dim(2);
  with_wide_type(args.x.dtype(), [&]<class T>(T) {
    parallel_for(args.x.dim(0), grain_for((m + n) * inner), [&](int64_t begin, int64_t end) {
      for (int64_t o = begin; o < end; ++o) {
        const Input<T> x(tile_of(args.x).row_range(o * m, (o + 1) * m));
        const Output<T> out(tile_of(args.out.tensor).row_range(o * n, (o + 1) * n), args.out.mode);
        const T* from = x.matrix().data;
        T* to = out.matrix().data;
        if (args.out.mode == Write::kOverwrite) std::fill_n(to, n * inner, T{0});
        for (int64_t j = 0; j < m; ++j) {
          if (indices[j] < 0 || indices[j] >= n) continue;
          if (inner == 1) {
            to[indices[j]] += from[j];
          } else {
            for (int64_t i = 0; i < inner; ++i) to[indices[j] * inner + i] += from[j * inner + i];
          }
        }
      }
    });
  });
}

void expand_bits(const uint64_t* masks, const float* values, int64_t planes, float* to) {
  std::fill_n(to, 64 * planes, 0.0F);
  for (int64_t plane = 0; plane < planes; ++plane) {
    const float value = values[plane];
    for (uint64_t bits = masks[plane]; bits != 0; bits &= bits - 1) {
      to[std::countr_zero(bits) * planes + plane] = value;
    }
  }
}

void CpuBackend::execute(const kernel::ExpandBits& args) {
  const int64_t planes = args.masks.dim(1);
  const auto* masks = elements<const uint64_t>(args.masks);
  const auto* values = elements<const float>(args.values);
  parallel_for(args.masks.dim(0), grain_for(64 * planes), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Output<float> out(tile_of(args.out).row_range(64 * row, 64 * (row + 1)));
      expand_bits(masks + row * planes, values + row * planes, planes, out.matrix().data);
    }
  });
}

void CpuBackend::execute(const kernel::ExpandSparse& args) {
  const int64_t m = args.indices.dim(1);
  const int64_t width = args.out.dim(1);
  const auto* indices = elements<const int32_t>(args.indices);
  const auto* values = elements<const float>(args.values);
  parallel_for(args.out.dim(0), grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      float* to = elements<float>(args.out) + row * width;
      std::fill_n(to, width, args.fill);
      for (int64_t j = row * m; j < (row + 1) * m; ++j) {
        if (indices[j] >= 0 && indices[j] < width) to[indices[j]] = values[j];
      }
    }
  });
}

}  // namespace tabiya::cpu
