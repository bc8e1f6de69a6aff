// Softmax and LRN across channels, through cuDNN.

#include <string>

#include "tabiya/engine/backends/cuda/library/cudnn.cuh"

#ifndef TABIYA_CUDNN_FILE

namespace tabiya::cuda {
namespace {

[[noreturn]] void refuse(const char* op) {
  throw DeviceError(DeviceError::Kind::kUnsupported, "cudnn",
                    std::string(op) + " needs cuDNN on a GPU, and this build found none",
                    "install cuDNN 9 with its headers, and build again");
}

}  // namespace

void execute(Stream& /*stream*/, const call::ChannelSoftmax& /*args*/) { refuse("softmax"); }
void execute(Stream& /*stream*/, const call::ChannelSoftmaxBackward& /*args*/) {
  refuse("softmax");
}
void execute(Stream& /*stream*/, const call::Lrn& /*args*/) { refuse("LRN"); }
void execute(Stream& /*stream*/, const call::LrnBackward& /*args*/) { refuse("LRN"); }

}  // namespace tabiya::cuda

#else

namespace tabiya::cuda {

namespace {

/// cuDNN takes its blending factors in the data's type.
const void* number(bool one, DType dtype) {
  static const double kDoubles[] = {0, 1};
  static const float kFloats[] = {0, 1};
  if (dtype == DType::kF64) return kDoubles + one;
  return kFloats + one;
}

/// cuDNN counts elements in an int, and some of its kernels put the first axis on a short axis of
/// their grid. So this describes one part of that axis at a time, and calls `run(offset)`.
template <class Call, class Run>
void in_parts(const Cudnn& cudnn, const Call& args, const char* what, const Run& run) {
  constexpr int64_t kMaxElements = INT32_MAX;
  constexpr int64_t kMaxOuter = 65535;
  const int64_t each = args.y.dim(1) * args.y.dim(2);
  if (each == 0) return;
  if (each > kMaxElements) {
    throw DeviceError(DeviceError::Kind::kUnsupported, "cudnn",
                      "cuDNN takes fewer than 2^31 elements for each entry of the first axis");
  }
  const int64_t step = std::min(kMaxOuter, kMaxElements / each);
  for (int64_t first = 0; first < args.y.dim(0); first += step) {
    cudnn.check(TABIYA_CUDNN(cudnnSetTensor4dDescriptor)(
                    cudnn.tensor, CUDNN_TENSOR_NCHW,
                    args.y.dtype == DType::kF64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT,
                    static_cast<int>(std::min(step, args.y.dim(0) - first)),
                    static_cast<int>(args.y.dim(1)), static_cast<int>(args.y.dim(2)), 1),
                what);
    cudnn.check(run(first * each * size_of(args.y.dtype)), what);
  }
}

void run_softmax(Stream& stream, const auto& args) {
  const Cudnn& cudnn = Cudnn::of(stream);
  const auto kind = args.log ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
  const void* const one = number(true, args.y.dtype);
  const void* const zero = number(false, args.y.dtype);
  in_parts(cudnn, args, "taking a softmax", [&](int64_t at) {
    if constexpr (!requires { args.dy; }) {
      return TABIYA_CUDNN(cudnnSoftmaxForward)(cudnn.handle, kind, CUDNN_SOFTMAX_MODE_CHANNEL, one,
                                               cudnn.tensor, args.x.data + at, zero, cudnn.tensor,
                                               args.y.data + at);
    } else {
      return TABIYA_CUDNN(cudnnSoftmaxBackward)(
          cudnn.handle, kind, CUDNN_SOFTMAX_MODE_CHANNEL, one, cudnn.tensor, args.y.data + at,
          cudnn.tensor, args.dy.data + at, zero, cudnn.tensor, args.dx.data + at);
    }
  });
}

void run_lrn(Stream& stream, const auto& args) {
  const Cudnn& cudnn = Cudnn::of(stream);
  const LrnOptions& lrn = args.options;
  cudnn.check(TABIYA_CUDNN(cudnnSetLRNDescriptor)(cudnn.lrn, lrn.n, lrn.a, lrn.b, lrn.k),
              "setting up LRN");
  const void* const one = number(true, args.y.dtype);
  const void* const zero = number(false, args.y.dtype);
  in_parts(cudnn, args, "taking an LRN", [&](int64_t at) {
    if constexpr (!requires { args.dy; }) {
      return TABIYA_CUDNN(cudnnLRNCrossChannelForward)(
          cudnn.handle, cudnn.lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1, one, cudnn.tensor,
          args.x.data + at, zero, cudnn.tensor, args.y.data + at);
    } else {
      return TABIYA_CUDNN(cudnnLRNCrossChannelBackward)(
          cudnn.handle, cudnn.lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1, one, cudnn.tensor,
          args.y.data + at, cudnn.tensor, args.dy.data + at, cudnn.tensor, args.x.data + at, zero,
          cudnn.tensor, args.dx.data + at);
    }
  });
}

}  // namespace

void execute(Stream& stream, const call::ChannelSoftmax& args) { run_softmax(stream, args); }
void execute(Stream& stream, const call::ChannelSoftmaxBackward& args) {
  run_softmax(stream, args);
}
void execute(Stream& stream, const call::Lrn& args) { run_lrn(stream, args); }
void execute(Stream& stream, const call::LrnBackward& args) { run_lrn(stream, args); }

}  // namespace tabiya::cuda

#endif
