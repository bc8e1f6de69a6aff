#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/backends/cuda/gpu.h"

namespace tabiya::cuda {

class Profiler;

/// Both overloads refuse a stale or host tensor, whose address would leave the GPU unusable.
Array array_of(const Tensor& tensor);
Array array_of(const Destination& to);

/// Gives a kernel's arguments as the library takes them. A span of arrays is left empty.
template <template <class> class Kernel>
Kernel<Arrays> call_of(const Kernel<arguments::Tensors>& args) {
  const auto convert = []<class From, class To>(const From& from, To& to) {
    if constexpr (std::is_same_v<From, To>) to = from;
    if constexpr (std::is_base_of_v<Array, To>) to = array_of(from);
  };
  Kernel<Arrays> call{};
  std::apply(
      [&](auto&... to) {
        std::apply([&](const auto&... from) { (convert(from, to), ...); }, args.fields());
      },
      call.fields());
  return call;
}

/// Gives the entries of a kernel's table as the library takes them.
template <template <class> class Entry>
std::vector<Entry<Arrays>> table_of(std::span<const Entry<arguments::Tensors>> entries) {
  std::vector<Entry<Arrays>> table;
  table.reserve(entries.size());
  for (const auto& entry : entries) table.push_back(call_of(entry));
  return table;
}

/// Turns kernels on tensors into calls of the CUDA library. It needs no toolkit.
class CudaBackend final : public Backend,
                          public Allocator,
                          public std::enable_shared_from_this<CudaBackend> {
 public:
  CudaBackend(Device device, Gpu& gpu) : device_(device), gpu_(gpu) {
    set_variants(Variants::from_environment());
  }

  std::string description() const override;
  bool multiplies_natively(DType dtype) const override;
  double measure_peak_flops(DType dtype) override;
  bool fuses() const override { return !variants_.is_plain(Switch::kFusion); }
  void set_strict_f32(bool strict) override { gpu_.set_strict_f32(strict_f32_ = strict); }
  bool strict_f32() const { return strict_f32_; }
  void wait() override { gpu().wait(); }
  std::optional<DeviceMemory> memory() override { return gpu().memory(); }

  Block allocate(int64_t bytes) override;
  Block allocate_for_upload(int64_t bytes) override;
  void release(std::byte* data, int64_t capacity) noexcept override;
  bool is_stale() const override { return stale_; }
  /// Makes this backend's tensors stale, and resets the GPU.
  void retire() {
    stale_ = true;
    gpu_.reset();
  }
  void upload(std::span<const std::byte> bytes, const Tensor& to) override;
  void download(const Tensor& from, std::span<std::byte> bytes) override;
  std::vector<Tensor> download_all(std::span<const Tensor> from) override;
  std::function<Tensor()> download_later(const Tensor& from) override;

  /// Returns false if the library declines the call.
  bool send(const Call& call);

  /// Returns the GPU, once it has been sent all earlier kernels.
  Gpu& gpu();
  /// No other thread may use the GPU while the variants or the profiler are changed.
  /// Throws an Error for a variant that this build or this GPU lacks.
  void set_variants(const Variants& variants);
  /// The profiler is null unless a profile is being taken.
  std::shared_ptr<Profiler>& profiler() { return profiler_; }

 private:
#define TABIYA_DECLARE(Name) \
  void execute(const kernel::Name& args) override { submit(args); }
  TABIYA_FOR_EACH_KERNEL(TABIYA_DECLARE)
  TABIYA_FOR_EACH_FUSED_KERNEL(TABIYA_DECLARE)
#undef TABIYA_DECLARE

  /// Most kernels are one call. The overloads are those that gpu.h takes in a simpler form, or
  /// that need a table.
  void submit(const auto& args) {
    if constexpr (std::is_constructible_v<call::Step, decltype(call_of(args))>) {
      if (defer(call_of(args))) return;
    }
    send(call_of(args));
  }
  void submit(const kernel::Copies& args);
  void submit(const kernel::Reduce& args);
  void submit(const kernel::Matmul& args);
  void submit(const kernel::HiddenGradient& args);
  void submit(const kernel::Attention& args);
  void submit(const kernel::AttentionBackward& args);
  void submit(const kernel::Convolution& args);
  void submit(const kernel::ConvolutionBackward& args);
  void submit(const kernel::SumGradients& args);
  void submit(const kernel::Update& args);
  void submit(const kernel::MuonDirections& args);
  void submit(const kernel::MuonUpdate& args);

  /// Keeps a small kernel for a sequence, which goes out before the next other call. Returns false
  /// if a sequence cannot take it.
  bool defer(const call::Step& step);
  /// Both need `pending_mutex_`.
  void send_pending();
  bool send_now(const Call& call);

  /// out = scale * a b + bias, with any strides on the leading axes. An f32 b or bias is rounded to
  /// the half type of a or out.
  void multiply(const Tensor& a, const Tensor& b, double scale, const Destination& out,
                const Tensor& bias = {}, const Tensor& residual = {});
  /// Whether the activation is to run in the epilogue of a matmul of `x` and `weights`, whose
  /// other arrays are these.
  bool takes_epilogue(Activation activation, const Tensor& x, const Tensor& weights,
                      std::initializer_list<Tensor> others);
  /// The elements of `x` as `dtype`, with the same strides. They are valid until the version of x's
  /// storage changes.
  Array rounded(const Tensor& x, DType dtype);
  /// Sends one pass of a convolution to cuDNN. Returns false if that does not take it.
  bool convolve(const auto& args);
  bool can_fuse(const Tensor& q, const Tensor& k, const Tensor& v,
                std::initializer_list<Tensor> others) const;
  /// Writes attention's weights by the plain route.
  void weigh(const Tensor& q, const Tensor& k, const Tensor& bias, double scale,
             const Tensor& weights);

  Device device_;
  Gpu& gpu_;
  Variants variants_;
  std::shared_ptr<Profiler> profiler_;
  std::atomic<bool> strict_f32_ = false;
  std::atomic<bool> stale_ = false;

  std::vector<call::Step> pending_steps_;
  /// Memory that those steps may use, and which is returned after them.
  std::vector<std::byte*> pending_releases_;
  std::mutex pending_mutex_;

  /// The weights that rounded() was asked for since the last update. The update refreshes their
  /// rounded copies. The keys are only compared, so one that has been freed costs at most a
  /// needless copy.
  std::unordered_map<const Storage*, DType> rounded_weights_;
  std::mutex rounded_mutex_;
};

}  // namespace tabiya::cuda
