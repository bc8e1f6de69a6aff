#include "tabiya/engine/backends/cpu/cpu_backend.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include "tabiya/engine/backends/cpu/amx.h"
#include "tabiya/engine/backends/cpu/onednn.h"
#include "tabiya/engine/backends/cpu/simd/simd.h"
#include "tabiya/engine/backends/integer_matmuls.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"

namespace tabiya::cpu {

CpuBackend::CpuBackend() {
  const char* setting = std::getenv("TABIYA_MAX_ISA");
  const std::string_view cap = setting != nullptr ? setting : "";
  if (cap.empty()) return;
  constexpr std::array<std::string_view, 4> kNames = {"portable", "avx2", "avx-vnni", "avx512"};
  const auto* const name = std::ranges::find(kNames, cap);
  if (name == kNames.end()) {
    throw Error("TABIYA_MAX_ISA names no instruction set that can be a cap",
                "set it to avx512, avx-vnni, avx2 or portable, or unset it");
  }
  simd::cap_instruction_set(static_cast<simd::Isa>(name - kNames.begin()));
  onednn::cap_at_avx2();
}

std::string CpuBackend::description() const {
  return "cpu (" + simd::instruction_set() + (simd::has_bf16() ? ", bf16)" : ")");
}

bool CpuBackend::multiplies_natively(DType dtype) const {
  return dtype == DType::kF64 || dtype == DType::kF32 ||
         (dtype == DType::kBF16 && simd::has_bf16());
}

double CpuBackend::measure_peak_flops(DType dtype) {
  const bool bf16 = dtype == DType::kBF16 && simd::has_bf16();
  const bool integers = dtype == DType::kBF16 && prefers_integer_matmuls({});
  const auto burst = integers            ? simd::int16_multiply_add_burst
                     : !bf16             ? simd::multiply_add_burst
                     : onednn::has_amx() ? amx_multiply_add_burst
                                         : simd::bf16_multiply_add_burst;
  const double best = peak_flops_of(burst);
  return dtype == DType::kF64 ? best / 2 : best;
}

double peak_flops_of(double (*burst)(int64_t rounds)) {
  std::vector<double> flops(team_size());
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    run_workers(team_size(), [&](int worker) { flops[worker] = burst(2'000'000); });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, std::reduce(flops.begin(), flops.end()) / taken.count());
  }
  return best;
}

Block CpuBackend::allocate(int64_t bytes) { return allocate_host(bytes); }

void CpuBackend::upload(std::span<const std::byte> bytes, const Tensor& to) {
  std::copy(bytes.begin(), bytes.end(), to.data());
}

void CpuBackend::download(const Tensor& from, std::span<std::byte> bytes) {
  std::copy_n(from.data(), bytes.size(), bytes.begin());
}

}  // namespace tabiya::cpu
