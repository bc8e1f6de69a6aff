// The gates of a GRU. A thread takes one unit of one row.

#include "tabiya/engine/backends/cuda/library/activation.cuh"

namespace tabiya::cuda {
namespace {

template <class W>
TABIYA_DEVICE W squash(W x, bool fast) {
  return fast ? evaluate<Activation::kFastTanh>(x).value : tanh(x);
}

template <class W>
TABIYA_DEVICE W gate(W x, bool fast) {
  return fast ? squash(x / 2, true) / 2 + W{0.5} : sigmoid(x).value;
}

template <class W, class Args>
__global__ void __launch_bounds__(kThreads, 2) gru_gates(Args args) {
  for (int64_t at = thread_index(); at < args.h.size(); at += thread_total()) {
    const int64_t of_r = at + 2 * divide(at, args.h.dim(1)).whole * args.h.dim(1);
    const int64_t of_z = of_r + args.h.dim(1);
    const int64_t of_n = of_z + args.h.dim(1);
    const W* const a = elements<W>(args.a);
    const W* const g = elements<W>(args.g);
    const W h = elements<W>(args.h)[at];
    const W r = gate(a[of_r] + g[of_r], args.fast_tanh);
    const W z = gate(a[of_z] + g[of_z], args.fast_tanh);
    const W n = squash(a[of_n] + r * g[of_n], args.fast_tanh);
    if constexpr (std::is_same_v<Args, call::GruGates>) {
      elements<W>(args.out)[at] = (1 - z) * n + z * h;
    } else {
      const W d = elements<W>(args.dout)[at];
      const W dn = d * (1 - z) * (1 - n * n);
      W* const da = elements<W>(args.da);
      W* const dg = elements<W>(args.dg);
      da[of_r] = dg[of_r] = dn * g[of_n] * r * (1 - r);
      da[of_z] = dg[of_z] = d * (h - n) * z * (1 - z);
      da[of_n] = dn;
      dg[of_n] = dn * r;
      elements<W>(args.dh)[at] = d * z;
    }
  }
}

template <class Args>
void launch(Stream& stream, const Args& args) {
  stream.launch(args.h.dtype == DType::kF64 ? gru_gates<double, Args> : gru_gates<float, Args>,
                {stream.blocks_for(args.h.size())}, args);
}

}  // namespace

void execute(Stream& stream, const call::GruGates& args) { launch(stream, args); }
void execute(Stream& stream, const call::GruGatesBackward& args) { launch(stream, args); }

}  // namespace tabiya::cuda
