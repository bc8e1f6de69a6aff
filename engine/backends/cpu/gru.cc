#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

/// The gates of a run of units of one row.
template <class T>
class Gates {
 public:
  /// `a` and `g` point into the block of gate r. The blocks of z and n follow, `width` apart.
  Gates(bool fast, const T* a, const T* g, int64_t width, int64_t count) : count_(count) {
    const T scale = fast ? T{0.5} : T{1};
    for (int64_t i = 0; i < count; ++i) {
      gates_[i] = scale * (a[i] + g[i]);
      gates_[count + i] = scale * (a[width + i] + g[width + i]);
    }
    apply(fast ? Activation::kFastTanh : Activation::kSigmoid, gates_, 2 * count);
    for (int64_t i = 0; fast && i < 2 * count; ++i) gates_[i] = scale * gates_[i] + scale;
    for (int64_t i = 0; i < count; ++i) n_[i] = a[2 * width + i] + r(i) * g[2 * width + i];
    apply(fast ? Activation::kFastTanh : Activation::kTanh, n_, count);
  }

  T r(int64_t i) const { return gates_[i]; }
  T z(int64_t i) const { return gates_[count_ + i]; }
  T n(int64_t i) const { return n_[i]; }

 private:
  static void apply(Activation activation, T* values, int64_t count) {
    simd::run(simd::Activate<T>{activation, {values, 1, count}, {values, 1, count}});
  }

  int64_t count_;
  T gates_[2 * kRunLength];
  T n_[kRunLength];
};

/// Calls `work(gates, at, wide_at, count)` for runs of units, which start at `at` in h and at
/// `wide_at` in a and g.
template <class T, class Kernel, class Work>
void for_each_gate_run(const Kernel& args, const Work& work) {
  const int64_t width = args.h.dim(1);
  parallel_for(args.h.dim(0), kElementGrain / (8 * width + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t unit = 0; unit < width; unit += kRunLength) {
        const int64_t count = std::min(kRunLength, width - unit);
        const int64_t at = 3 * row * width + unit;
        work(Gates<T>(args.fast_tanh, elements<T>(args.a) + at, elements<T>(args.g) + at, width,
                      count),
             row * width + unit, at, count);
      }
    }
  });
}

}  // namespace

void CpuBackend::execute(const kernel::GruGates& args) {
  with_wide_type(args.h.dtype(), [&]<class T>(T) {
    for_each_gate_run<T>(args, [&](const Gates<T>& gates, int64_t at, int64_t, int64_t count) {
      const T* const h = elements<T>(args.h) + at;
      T* const out = elements<T>(args.out) + at;
      for (int64_t i = 0; i < count; ++i)
        out[i] = (1 - gates.z(i)) * gates.n(i) + gates.z(i) * h[i];
    });
  });
}

void CpuBackend::execute(const kernel::GruGatesBackward& args) {
  const int64_t width = args.h.dim(1);
  with_wide_type(args.h.dtype(), [&]<class T>(T) {
    for_each_gate_run<T>(args,
                         [&](const Gates<T>& gates, int64_t at, int64_t wide_at, int64_t count) {
                           const T* const h = elements<T>(args.h) + at;
                           const T* const d = elements<T>(args.dout) + at;
                           const T* const g_n = elements<T>(args.g) + wide_at + 2 * width;
                           T* const da = elements<T>(args.da) + wide_at;
                           T* const dg = elements<T>(args.dg) + wide_at;
                           T* const dh = elements<T>(args.dh) + at;
                           for (int64_t i = 0; i < count; ++i) {
                             const T r = gates.r(i), z = gates.z(i), n = gates.n(i);
                             const T dn = d[i] * (1 - z) * (1 - n * n);
                             da[i] = dg[i] = dn * g_n[i] * r * (1 - r);
                             da[width + i] = dg[width + i] = d[i] * (h[i] - n) * z * (1 - z);
                             da[2 * width + i] = dn;
                             dg[2 * width + i] = dn * r;
                             dh[i] = d[i] * z;
                           }
                         });
  });
}

}  // namespace tabiya::cpu
