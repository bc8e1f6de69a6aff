// Bias, activation and derivative in one pass.

#include "tabiya/engine/backends/cuda/library/activation.cuh"

namespace tabiya::cuda {
namespace {

/// With a dy, `out` gets dy f'(z) in place of f(z).
template <class T, int N>
__global__ void __launch_bounds__(kThreads) activate(call::BiasActivate args, const T* dy) {
  using W = Wide<T>;
  for (int64_t at = thread_index() * N; at < args.out.size(); at += thread_total() * N) {
    Pack<W, N> values = args.x.dtype == args.out.dtype ? load<N>(elements<T>(args.x) + at)
                                                       : load<N>(elements<W>(args.x) + at);
    if (args.bias.data != nullptr) {
      const Pack<W, N> bias = load<N>(elements<W>(args.bias) + divide(at, args.bias.size()).rest);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] += bias[i];
    }
    Pack<W, N> derivatives;
    evaluate_all(args.activation, values, derivatives);
    if (dy != nullptr) {
      values = load<N>(dy + at);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] *= derivatives[i];
    }
    store(values, elements<T>(args.out) + at, args.out.add);
    if (args.derivative.data != nullptr) store(derivatives, elements<T>(args.derivative) + at);
  }
}

void launch(Stream& stream, const call::BiasActivate& args, const Elements& dy = {}) {
  const bool packed = can_pack(stream, args.bias ? args.bias.size() : args.out.size(),
                               {args.x, args.out, args.derivative, dy, args.bias});
  with_float(args.out.dtype, [&]<class T>(T*) {
    stream.launch(packed ? activate<T, kPackOf<T>> : activate<T, 1>,
                  {stream.blocks_for(args.out.size() / (packed ? kPackOf<T> : 1))}, args,
                  elements<T>(dy));
  });
}

}  // namespace

void execute(Stream& stream, const call::BiasActivate& args) { launch(stream, args); }

void execute(Stream& stream, const call::Activate& args) {
  launch(stream, {.activation = args.activation, .x = args.x, .out = args.y});
}

void execute(Stream& stream, const call::ActivateBackward& args) {
  launch(stream, {.activation = args.activation, .x = args.x, .out = args.dx}, args.dy);
}

}  // namespace tabiya::cuda
