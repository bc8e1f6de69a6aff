#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tabiya/engine/backends/activity.h"
#include "tabiya/engine/tensor/allocator.h"

namespace tabiya {

/// All that the engine asks of a device. Calls from one thread take effect in order, but may return
/// before they have: only downloads and wait() wait. Any thread may call.
class Backend {
 public:
  virtual ~Backend() = default;

  // See tensor/device.h.
  virtual std::string description() const = 0;
  virtual bool multiplies_natively(DType dtype) const = 0;
  virtual double measure_peak_flops(DType dtype) = 0;
  virtual void set_strict_f32(bool /*strict*/) {}
  virtual void wait() {}
  virtual std::optional<DeviceMemory> memory() { return std::nullopt; }

  /// Whether it has the kernels of fused_kernels.h, and takes the arguments that are marked
  /// "fused".
  virtual bool fuses() const { return false; }

  virtual Block allocate(int64_t bytes) = 0;
  /// Host memory for a tensor that will be uploaded. See TensorsForUpload.
  virtual Block allocate_for_upload(int64_t bytes) { return allocate_host(bytes); }
  /// The tensor is contiguous, and as long as the bytes, which may be reused on return. A GPU takes
  /// them from pinned memory, while it works on earlier calls.
  virtual void upload(std::span<const std::byte> bytes, const Tensor& to) = 0;
  virtual void download(const Tensor& from, std::span<std::byte> bytes) = 0;
  /// Downloads contiguous tensors, through pinned memory and with few waits. The default
  /// implementation is the CPU's.
  virtual std::vector<Tensor> download_all(std::span<const Tensor> from) {
    return {from.begin(), from.end()};
  }
  /// Starts a download of a contiguous tensor, and does not wait. The returned function waits for
  /// that download alone, not for later calls, and gives the tensor on the host. The default
  /// implementation is the CPU's.
  virtual std::function<Tensor()> download_later(const Tensor& from) {
    return [from] { return from; };
  }

  template <class Kernel>
  void run(const Kernel& args) {
    if (!Span::wanted()) return execute(args);
    const Span span(activity_of(args));
    execute(args);
  }

 private:
#define TABIYA_DECLARE(Name) virtual void execute(const kernel::Name& args) = 0;
  TABIYA_FOR_EACH_KERNEL(TABIYA_DECLARE)
#undef TABIYA_DECLARE

  [[noreturn]] static void refuse(const char* kernel);
#define TABIYA_DECLARE(Name) \
  virtual void execute(const kernel::Name& args) { refuse(args.kName); }
  TABIYA_FOR_EACH_FUSED_KERNEL(TABIYA_DECLARE)
#undef TABIYA_DECLARE
};

Backend& backend_of(Device device);
inline Backend& backend_of(const Tensor& tensor) { return backend_of(tensor.device()); }

/// While it lives, the host tensors that this thread makes lie in pinned memory if `device` is a
/// GPU, which spares the thread that uploads them a copy. Such a tensor may be dropped once it has
/// been sent, but must not be changed.
class TensorsForUpload {
 public:
  explicit TensorsForUpload(Device device);
  ~TensorsForUpload();
  TensorsForUpload(const TensorsForUpload&) = delete;
  TensorsForUpload& operator=(const TensorsForUpload&) = delete;

 private:
  Backend* outer_;
};

/// For tests: makes the first GPU of another build of the CUDA library a device, beside those of
/// find_gpus().
Device add_cuda_library(const std::string& path);

}  // namespace tabiya
