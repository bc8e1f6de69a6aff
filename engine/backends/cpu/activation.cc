#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

/// Calls `work(first, count)` for runs that cover a contiguous tensor.
template <class Work>
void for_each_run(const Tensor& x, const Work& work) {
  parallel_for(x.size(), kElementGrain / 4, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += kRunLength) work(at, std::min(kRunLength, end - at));
  });
}

}  // namespace

void CpuBackend::execute(const kernel::Activate& args) {
  with_wide_type(args.x.dtype(), [&]<class T>(T) {
    for_each_run(args.x, [&](int64_t first, int64_t count) {
      T buffer[kRunLength];
      const Run to = run_of(args.y) + first;
      T* const array = as_array<T>(to);
      simd::run(simd::Activate<T>{.activation = args.activation,
                                  .x = {borrow(run_of(args.x) + first, count, buffer), 1, count},
                                  .y = {array != nullptr ? array : buffer, 1, count}});
      if (array == nullptr) store(buffer, count, to);
    });
  });
}

void CpuBackend::execute(const kernel::ActivateBackward& args) {
  with_wide_type(args.x.dtype(), [&]<class T>(T) {
    for_each_run(args.x, [&](int64_t first, int64_t count) {
      T buffer[kRunLength];
      T dx[kRunLength];
      simd::run(simd::Activate<T>{.activation = args.activation,
                                  .x = {borrow(run_of(args.x) + first, count, buffer), 1, count},
                                  .y = {buffer, 1, count},
                                  .slope = {dx, 1, count}});
      const T* dy = borrow(run_of(args.dy) + first, count, buffer);
      for (int64_t i = 0; i < count; ++i) dx[i] *= dy[i];
      store(dx, count, run_of(args.dx.tensor) + first, args.dx.mode);
    });
  });
}

void CpuBackend::execute(const kernel::BiasBackward& args) {
  with_stored_type(args.dy.dtype(), [&]<class S>(S) {
    const RowBlocks blocks(tile_of(args.dy));
    const PartialSums<simd::Wide<S>> sums(blocks.parts(), args.dy.dim(1));
    blocks.run([&](int part, int64_t begin, int64_t end) {
      const Input<S> dy(tile_of(args.dy).row_range(begin, end));
      const Input<S> slope(tile_of(args.slope).row_range(begin, end));
      const Output<S> dz(tile_of(args.dz).row_range(begin, end));
      simd::run(simd::ColumnSums<S>{dy.matrix(), slope.matrix(), dz.matrix(), sums.of(part)});
    });
    sums.deliver(args.dbias);
  });
}

}  // namespace tabiya::cpu
