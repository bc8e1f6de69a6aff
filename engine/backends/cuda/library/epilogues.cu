// The calls that take Mish, or its derivative, in a matmul's epilogue.

#include <string>

#include "tabiya/engine/backends/cuda/library/elements.cuh"
#include "tabiya/engine/backends/cuda/library/mish_matmul.cuh"

namespace tabiya::cuda {
namespace {

MishProblem problem_of(Stream& stream, const Array& x, const Array& weights, double scale,
                       const Array& out) {
  return {.rows = static_cast<int>(x.dim(0)),
          .k = static_cast<int>(x.dim(1)),
          .n = static_cast<int>(out.dim(1)),
          .scale = static_cast<float>(scale),
          .x = elements<Bf16>(x),
          .weights = elements<Bf16>(weights),
          .out = elements<Bf16>(out),
          .multiprocessors = stream.multiprocessors(),
          .stream = stream.handle()};
}

void check_launch(const char* failure) {
  if (failure == nullptr) return;
  throw DeviceError(DeviceError::Kind::kLibrary, "cutlass",
                    std::string("a matmul of epilogues=cutlass failed: ") + failure);
}

}  // namespace

void execute(Stream& stream, const call::MishMatmul& args) {
  check_launch(launch_mish_forward(problem_of(stream, args.x, args.weights, args.scale, args.y),
                                   elements<Bf16>(args.bias), elements<Bf16>(args.argument)));
}

void execute(Stream& stream, const call::HiddenGradient& args) {
  const int64_t tiles = ceil_div(args.dz.dim(0), kMishTileRows);
  const int64_t width = ceil_div(args.dz.dim(1), kMishTileColumns) * kMishTileColumns;
  const Scratch<float> sums(stream, args.dbias ? tiles * width : 0);
  check_launch(launch_mish_backward(problem_of(stream, args.dy, args.weights, args.scale, args.dz),
                                    elements<Bf16>(args.argument), sums.data()));
  const Elements partial = {reinterpret_cast<std::byte*>(sums.data()), DType::kF32};
  execute(stream, call::BiasBackward{.dy = Array(partial, {tiles, width}, {width, 1}),
                                     .dbias = args.dbias});
}

}  // namespace tabiya::cuda
