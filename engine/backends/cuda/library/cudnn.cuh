#pragma once

// cuDNN is loaded when first needed, so that a program can run where it is not installed.

#include "tabiya/engine/backends/cuda/library/stream.cuh"

#ifdef TABIYA_CUDNN_FILE

#include <cudnn.h>
#include <dlfcn.h>

#include <string>

#define TABIYA_CUDNN(function) cudnn.find<decltype(&function)>(#function)

namespace tabiya::cuda {

/// The library, and one set of its objects for a stream. It is never destroyed.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream)
      : stream_(stream), library_(dlopen(TABIYA_CUDNN_FILE, RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) refuse(dlerror());
    const Cudnn& cudnn = *this;
    check(TABIYA_CUDNN(cudnnCreate)(&handle), "starting");
    check(TABIYA_CUDNN(cudnnSetStream)(handle, stream), "starting");
    check(TABIYA_CUDNN(cudnnCreateTensorDescriptor)(&tensor), "starting");
    check(TABIYA_CUDNN(cudnnCreateLRNDescriptor)(&lrn), "starting");
    check(TABIYA_CUDNN(cudnnCreateTensorDescriptor)(&result), "starting");
    check(TABIYA_CUDNN(cudnnCreateFilterDescriptor)(&filter), "starting");
    check(TABIYA_CUDNN(cudnnCreateConvolutionDescriptor)(&convolution), "starting");
  }

  static const Cudnn& of(Stream& stream) {
    if (!stream.cudnn()) stream.cudnn() = std::make_shared<Cudnn>(stream.handle());
    return *stream.cudnn();
  }
  static bool is_installed() {
    static const bool is_found = dlopen(TABIYA_CUDNN_FILE, RTLD_NOW | RTLD_LOCAL) != nullptr;
    return is_found;
  }
  /// A status is its category, in thousands, plus a detail.
  static bool is_unsupported(cudnnStatus_t status) {
    return status / 1000 * 1000 == CUDNN_STATUS_NOT_SUPPORTED;
  }

  template <class Function>
  Function find(const char* name) const {
    void* const function = dlsym(library_, name);
    if (function == nullptr) refuse(dlerror());
    return reinterpret_cast<Function>(function);
  }

  void check(cudnnStatus_t status, const char* what) const {
    if (status == CUDNN_STATUS_SUCCESS) return;
    // The cause may be a fault of earlier work, which then is the one to report.
    cuda::check(cudaStreamSynchronize(stream_), "running its kernels");
    const Cudnn& cudnn = *this;
    throw DeviceError(
        is_unsupported(status) ? DeviceError::Kind::kUnsupported : DeviceError::Kind::kLibrary,
        "cudnn",
        std::string("cuDNN failed while ") + what + ": " +
            TABIYA_CUDNN(cudnnGetErrorString)(status));
  }

  cudnnHandle_t handle = nullptr;
  cudnnTensorDescriptor_t tensor = nullptr;
  cudnnLRNDescriptor_t lrn = nullptr;
  cudnnTensorDescriptor_t result = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t convolution = nullptr;

 private:
  [[noreturn]] static void refuse(const char* reason) {
    throw DeviceError(DeviceError::Kind::kUnsupported, "cudnn",
                      std::string("cuDNN cannot be loaded: ") + reason,
                      "install cuDNN 9, or add its folder to LD_LIBRARY_PATH");
  }

  cudaStream_t stream_;
  void* library_;
};

}  // namespace tabiya::cuda

#endif
