#include "tabiya/engine/backends/cuda/cuda_backend.h"

#include <algorithm>
#include <chrono>

#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/engine/tensor/storage.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::cuda {

Array array_of(const Tensor& tensor) {
  require(!tensor.defined() || tensor.device().kind == Device::Kind::kCuda,
          "a GPU's kernel was given {} on the host", tensor);
  require_not_stale(tensor);
  return {{tensor.data(), tensor.dtype()}, tensor.shape(), tensor.strides()};
}

Array array_of(const Destination& to) {
  Array array = array_of(to.tensor);
  array.add = to.mode == Write::kAdd;
  return array;
}

std::string CudaBackend::description() const {
  const Gpu::Properties& gpu = gpu_.properties();
  return fmt::format("cuda:{} ({}, sm_{})", device_.index, gpu.name, gpu.architecture);
}

void CudaBackend::set_variants(const Variants& variants) {
  if (!variants.is_plain(Switch::kEpilogues) && !gpu_.properties().has_epilogues) {
    throw Error(
        "TABIYA_CUDA_VARIANTS: epilogues=cutlass needs a build with CUTLASS, and an sm_90 "
        "GPU such as the H100",
        "leave it out; on such a GPU, use the build of make test or make bundle");
  }
  gpu().set_variants(variants_ = variants);
}

bool CudaBackend::multiplies_natively(DType dtype) const {
  return dtype == DType::kBF16 ? gpu_.properties().multiplies_bf16 : is_float(dtype);
}

double CudaBackend::measure_peak_flops(DType dtype) {
  if (!multiplies_natively(dtype)) dtype = DType::kF32;
  // Enough tiles for many waves over the GPU. f64 can be 64 times as slow as f32.
  const int64_t side = std::clamp<int64_t>(gpu_.properties().multiprocessors / 4 * 256, 256,
                                           dtype == DType::kF64 ? 2048 : 8192);
  // A GPU draws less power on simple operands, and then clocks higher than in real work. Each row
  // is a window on the same normal numbers, which saves the host from drawing them all.
  constexpr int64_t kRowStep = 67;
  const Tensor draws = random_normal(RandomKey(1), {side * (kRowStep + 1)});
  const Tensor numbers = Tensor::from(draws.to_vector<float>(), draws.shape(), device_);
  const Tensor factor = views::copy(numbers.view({side, side}, {kRowStep, 1}, 0), dtype);
  const Tensor out = views::empty_like(factor);

  constexpr int kRounds = 4;  // The first round also makes the plan.
  constexpr int kProducts = 4;
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    wait();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kProducts; ++i) multiply(factor, views::transpose(factor), 1, {out});
    wait();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kProducts * side * side * side / taken.count());
  }
  return best;
}

Array CudaBackend::rounded(const Tensor& x, DType dtype) {
  Array array = array_of(x);
  if (!x.defined() || x.dtype() == dtype) return array;
  Storage& storage = *x.storage();
  const int64_t count = storage.bytes() / size_of(x.dtype());
  const auto copy =
      storage.derived(static_cast<int>(dtype), count * size_of(dtype), [&](Storage& to) {
        send(call::Copy{Array({storage.data(), x.dtype()}, {count}, {1}),
                        Array({to.data(), dtype}, {count}, {1})});
      });
  const std::lock_guard lock(rounded_mutex_);
  rounded_weights_[&storage] = dtype;
  array.data = copy->data() + (array.data - storage.data()) / size_of(x.dtype()) * size_of(dtype);
  array.dtype = dtype;
  return array;
}

void CudaBackend::submit(const kernel::Reduce& args) {
  if (defer(call_of(args))) return;
  const Tensor& x = args.x;
  // This is the gradient of a broadcast weight, which the bias gradient's kernel sums faster.
  if (args.op == kernel::Reduce::Op::kSum && x.dim(0) == 1 && x.dim(2) > 1 && is_float(x.dtype()) &&
      widened(args.out.tensor.dtype()) == widened(x.dtype())) {
    return submit(kernel::BiasBackward{.dy = views::rows(x), .dbias = args.out});
  }
  send(call_of(args));
}

}  // namespace tabiya::cuda
