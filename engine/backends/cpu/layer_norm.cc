#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {

void CpuBackend::execute(const kernel::LayerNorm& args) {
  with_stored_type(args.x.dtype(), [&]<class S>(S) {
    using T = simd::Wide<S>;
    RowBlocks(tile_of(args.x)).run([&](int, int64_t begin, int64_t end) {
      const Input<S> x(tile_of(args.x).row_range(begin, end));
      const Input<S> branch(tile_of(args.branch).row_range(begin, end));
      const Output<S> y(tile_of(args.y).row_range(begin, end));
      const Output<S> normalized(tile_of(args.normalized).row_range(begin, end));
      simd::run(simd::LayerNorm<S>{
          .x = x.matrix(),
          .branch = branch.matrix(),
          .branch_scale = static_cast<T>(args.branch_scale),
          .scale = elements<T>(args.scale),
          .bias = elements<T>(args.bias),
          .epsilon = static_cast<T>(args.epsilon),
          .y = y.matrix(),
          .normalized = normalized.matrix(),
          .inverse_deviation =
              normalized.matrix() ? elements<T>(args.inverse_deviation) + begin : nullptr});
    });
  });
}

void CpuBackend::execute(const kernel::LayerNormBackward& args) {
  with_stored_type(args.dy.dtype(), [&]<class S>(S) {
    using T = simd::Wide<S>;
    const RowBlocks blocks(tile_of(args.dy));
    const PartialSums<T> dscale(blocks.parts(), args.dy.dim(1));
    const PartialSums<T> dbias(blocks.parts(), args.dy.dim(1));
    blocks.run([&](int part, int64_t begin, int64_t end) {
      const Input<S> normalized(tile_of(args.normalized).row_range(begin, end));
      const Input<S> dy(tile_of(args.dy).row_range(begin, end));
      const Output<S> dx(tile_of(args.dx.tensor).row_range(begin, end), args.dx.mode);
      const Output<S> dbranch(tile_of(args.dbranch.tensor).row_range(begin, end),
                              args.dbranch.mode);
      simd::run(simd::LayerNormBackward<S>{
          .normalized = normalized.matrix(),
          .inverse_deviation = elements<T>(args.inverse_deviation) + begin,
          .scale = elements<T>(args.scale),
          .branch_scale = static_cast<T>(args.branch_scale),
          .dy = dy.matrix(),
          .dx = dx.matrix(),
          .dx_mode = args.dx.mode,
          .dbranch = dbranch.matrix(),
          .dbranch_mode = args.dbranch.mode,
          .dscale = dscale.of(part),
          .dbias = dbias.of(part)});
    });
    dscale.deliver(args.dscale);
    dbias.deliver(args.dbias);
  });
}

}  // namespace tabiya::cpu
