// Convolutions through cuDNN. Each pass has one fixed algorithm that uses no atomics, so runs
// repeat.

#include "tabiya/engine/backends/cuda/library/cudnn.cuh"

namespace tabiya::cuda {

#ifndef TABIYA_CUDNN_FILE

void execute(Stream& /*stream*/, const call::Convolution& /*args*/) {}

#else

namespace {

using Pass = call::Convolution::Pass;

/// Its kernels for the tensor cores need vectors of 16 bytes, and it counts in ints.
bool suits_cudnn(const call::Convolution& args) {
  for (const Array& array : {args.x, args.weights, args.y}) {
    if (reinterpret_cast<uintptr_t>(array.data) % 16 != 0) return false;
  }
  return args.n * args.height * args.width * std::max(args.in, args.out) <= INT32_MAX;
}

void describe(const Cudnn& cudnn, const call::Convolution& args) {
  constexpr const char* kWhat = "setting up a convolution";
  const cudnnDataType_t type = args.y.dtype == DType::kF32   ? CUDNN_DATA_FLOAT
                               : args.y.dtype == DType::kF16 ? CUDNN_DATA_HALF
                                                             : CUDNN_DATA_BFLOAT16;
  const auto size = [](int64_t count) { return static_cast<int>(count); };
  for (const auto tensor : {cudnn.tensor, cudnn.result}) {
    cudnn.check(
        TABIYA_CUDNN(cudnnSetTensor4dDescriptor)(tensor, CUDNN_TENSOR_NHWC, type, size(args.n),
                                                 size(tensor == cudnn.tensor ? args.in : args.out),
                                                 size(args.height), size(args.width)),
        kWhat);
  }
  const int k = size(args.k);
  cudnn.check(TABIYA_CUDNN(cudnnSetFilter4dDescriptor)(cudnn.filter, type, CUDNN_TENSOR_NHWC,
                                                       size(args.out), size(args.in), k, k),
              kWhat);
  cudnn.check(
      TABIYA_CUDNN(cudnnSetConvolution2dDescriptor)(cudnn.convolution, k / 2, k / 2, 1, 1, 1, 1,
                                                    CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
      kWhat);
  const bool is_strict = type == CUDNN_DATA_FLOAT && !args.tf32;
  cudnn.check(TABIYA_CUDNN(cudnnSetConvolutionMathType)(
                  cudnn.convolution, is_strict ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH),
              kWhat);
}

/// One array and its descriptor.
template <class Descriptor>
struct Operand {
  Descriptor descriptor;
  const Array& array;
};

/// The three passes have one form: two operands give a third. False if cuDNN cannot take them.
template <class Ask, class Run, class Algorithm, class A, class B, class C>
bool run_pass(Stream& stream, const Cudnn& cudnn, Ask ask, Run run, Algorithm algorithm,
              Operand<A> a, Operand<B> b, Operand<C> c) {
  size_t bytes = 0;
  cudnnStatus_t status = ask(cudnn.handle, a.descriptor, b.descriptor, cudnn.convolution,
                             c.descriptor, algorithm, &bytes);
  if (status == CUDNN_STATUS_SUCCESS) {
    const Scratch<std::byte> space(stream, static_cast<int64_t>(bytes));
    const float one = 1;
    const float kept = c.array.add ? 1 : 0;
    status =
        run(cudnn.handle, &one, a.descriptor, a.array.data, b.descriptor, b.array.data,
            cudnn.convolution, algorithm, space.data(), bytes, &kept, c.descriptor, c.array.data);
  }
  if (Cudnn::is_unsupported(status)) return false;
  cudnn.check(status, "taking a convolution");
  return true;
}

}  // namespace

void execute(Stream& stream, const call::Convolution& args) {
  if (!suits_cudnn(args) || !Cudnn::is_installed()) return;
  const Cudnn& cudnn = Cudnn::of(stream);
  describe(cudnn, args);
  const Operand<cudnnTensorDescriptor_t> x = {cudnn.tensor, args.x};
  const Operand<cudnnTensorDescriptor_t> y = {cudnn.result, args.y};
  const Operand<cudnnFilterDescriptor_t> weights = {cudnn.filter, args.weights};
  if (args.pass == Pass::kForward) {
    *args.is_done = run_pass(stream, cudnn, TABIYA_CUDNN(cudnnGetConvolutionForwardWorkspaceSize),
                             TABIYA_CUDNN(cudnnConvolutionForward),
                             CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, x, weights, y);
  } else if (args.pass == Pass::kInputGradient) {
    *args.is_done =
        run_pass(stream, cudnn, TABIYA_CUDNN(cudnnGetConvolutionBackwardDataWorkspaceSize),
                 TABIYA_CUDNN(cudnnConvolutionBackwardData), CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                 weights, y, x);
  } else {
    *args.is_done =
        run_pass(stream, cudnn, TABIYA_CUDNN(cudnnGetConvolutionBackwardFilterWorkspaceSize),
                 TABIYA_CUDNN(cudnnConvolutionBackwardFilter), CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
                 x, y, weights);
  }
}

#endif

}  // namespace tabiya::cuda
