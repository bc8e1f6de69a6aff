#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

/// Calls `work(part)` for runs that cover contiguous tensors like `x`, where part(tensor) is the
/// run as one row. A half type goes through scratch memory, so its runs are short.
template <class Work>
void for_each_dense_run(const Tensor& x, const Work& work) {
  constexpr int64_t kStagedRun = 4096;
  Partition(x.size(), kElementGrain / 4, 64).run([&](int, int64_t begin, int64_t end) {
    const int64_t step = is_half(x.dtype()) ? kStagedRun : end - begin;
    for (int64_t at = begin; at < end; at += step) {
      const int64_t count = std::min(step, end - at);
      work([=](const Tensor& tensor) {
        return Tile{(run_of(tensor) + at).data, tensor.dtype(), 1, count, count};
      });
    }
  });
}

}  // namespace

void CpuBackend::execute(const kernel::Activate& args) {
  with_wide_type(args.x.dtype(), [&]<class T>(T) {
    for_each_dense_run(args.x, [&](const auto& part) {
      const Input<T> x(part(args.x));
      const Output<T> y(part(args.y));
      simd::run(simd::Activate<T>{args.activation, x.matrix(), y.matrix()});
    });
  });
}

void CpuBackend::execute(const kernel::ActivateBackward& args) {
  with_wide_type(args.x.dtype(), [&]<class T>(T) {
    for_each_dense_run(args.x, [&](const auto& part) {
      const Input<T> x(part(args.x));
      const Input<T> dy(part(args.dy));
      const Output<T> dx(part(args.dx.tensor), args.dx.mode);
      simd::run(simd::ActivateBackward<T>{args.activation, x.matrix().data, dy.matrix().data,
                                          dx.matrix().data, x.matrix().cols, args.dx.mode});
    });
  });
}

void CpuBackend::execute(const kernel::BiasBackward& args) {
  with_stored_type(args.dy.dtype(), [&]<class S>(S) {
    const RowBlocks blocks(tile_of(args.dy));
    const PartialSums<simd::Wide<S>> sums(blocks.parts(), args.dy.dim(1));
    blocks.run([&](int part, int64_t begin, int64_t end) {
      const Input<S> dy(tile_of(args.dy).row_range(begin, end));
      const Input<S> derivative(tile_of(args.derivative).row_range(begin, end));
      const Output<S> dz(tile_of(args.dz).row_range(begin, end));
      simd::run(simd::ColumnSums<S>{dy.matrix(), derivative.matrix(), dz.matrix(), sums.of(part)});
    });
    sums.deliver(args.dbias);
  });
}

}  // namespace tabiya::cpu
