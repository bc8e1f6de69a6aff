#include "tabiya/engine/backends/cuda/library/elements.cuh"

namespace tabiya::cuda {
namespace {

template <class W>
__global__ void __launch_bounds__(kThreads, 2) adam_step(call::AdamStep args) {
  const auto wide = [](double x) { return static_cast<W>(x); };
  const kernel::AdamStep::Terms terms = args.terms;
  for (int64_t at = thread_index(); at < args.weight.size(); at += thread_total()) {
    const W g = elements<W>(args.gradient)[at];
    W& m = elements<W>(args.first_moment)[at];
    W& v = elements<W>(args.second_moment)[at];
    m = wide(terms.beta1) * m + wide(1 - terms.beta1) * g;
    v = wide(terms.beta2) * v + wide(1 - terms.beta2) * g * g;
    const W root = sqrt(fmax(wide(terms.of_second) * v, wide(terms.floor)));
    const W step = wide(terms.rate * terms.of_first) * m / (root + wide(terms.epsilon));
    elements<W>(args.out)[at] = elements<W>(args.weight)[at] - step;
  }
}

}  // namespace

void execute(Stream& stream, const call::AdamStep& args) {
  stream.launch(args.weight.dtype == DType::kF64 ? adam_step<double> : adam_step<float>,
                {stream.blocks_for(args.weight.size())}, args);
}

}  // namespace tabiya::cuda
