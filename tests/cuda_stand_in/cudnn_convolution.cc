// cuDNN's convolution, from its definition, in f64.

#include <array>
#include <vector>

#include "tabiya/engine/tensor/dtype.h"
#include "tests/cuda_stand_in/cudnn_tensor.h"
#include "tests/cuda_stand_in/internal.h"

using stand_in::demand;

struct cudnnFilterStruct {
  cudnnTensorStruct form;  ///< An image of taps for each output.
};

struct cudnnConvolutionStruct {
  int64_t padding = 0;
};

namespace {

enum Role : uint8_t { kX, kWeights, kY };

void with_elements(cudnnDataType_t type, const void* data, const auto& use) {
  void* const start = const_cast<void*>(data);
  if (type == CUDNN_DATA_HALF) return use(static_cast<tabiya::Float16*>(start));
  if (type == CUDNN_DATA_BFLOAT16) return use(static_cast<tabiya::BFloat16*>(start));
  use(static_cast<float*>(start));
}

/// Each term joins one element of each of the three arrays. Those of `result` get the sums.
cudnnStatus_t convolve(cudnnHandle_t handle, const void* alpha, const void* beta,
                       cudnnConvolutionDescriptor_t convolution, Role result,
                       const std::array<cudnnTensorStruct, 3>& forms,
                       const std::array<const void*, 3>& data) {
  ++tabiya_stand_in.cudnn_calls;
  if (const int status = tabiya_stand_in.cudnn_status) return static_cast<cudnnStatus_t>(status);
  const int64_t n = forms[kX].n, pixels = forms[kX].positions, width = forms[kX].width;
  const int64_t in = forms[kX].channels, out = forms[kY].channels, k = forms[kWeights].width;
  demand(*static_cast<const float*>(alpha) == 1, "the sums are not scaled");
  demand(forms[kWeights].n == out && forms[kWeights].channels == in && forms[kY].n == n &&
             forms[kY].positions == pixels && convolution->padding == k / 2,
         "the sizes agree");
  for (const Role role : {kX, kWeights, kY}) {
    const cudnnTensorStruct& form = forms[role];
    demand(form.is_channels_last && form.type == forms[kX].type, "one layout and one type");
    demand(
        stand_in::is_on_device(data[role], form.size() * (form.type == CUDNN_DATA_FLOAT ? 4 : 2)),
        "a tensor lies within its allocation");
  }
  stand_in::enqueue(handle->stream, [=, adds = *static_cast<const float*>(beta) == 1] {
    std::array<std::vector<double>, 3> values;
    for (const Role role : {kX, kWeights, kY}) {
      values[role].resize(forms[role].size());
      if (role == result && !adds) continue;
      with_elements(forms[role].type, data[role], [&](const auto* from) {
        for (double& value : values[role]) value = static_cast<float>(*from++);
      });
    }
    const auto add_tap = [&](int64_t from, int64_t tap, int64_t to) {
      for (int64_t o = 0; o < out; ++o) {
        for (int64_t i = 0; i < in; ++i) {
          const std::array<double*, 3> term = {&values[kX][from * in + i],
                                               &values[kWeights][(o * k * k + tap) * in + i],
                                               &values[kY][to * out + o]};
          *term[result] += *term[(result + 1) % 3] * *term[(result + 2) % 3];
        }
      }
    };
    for (int64_t to = 0; to < n * pixels; ++to) {
      for (int64_t tap = 0; tap < k * k; ++tap) {
        const int64_t row = to % pixels / width + tap / k - k / 2;
        const int64_t column = to % width + tap % k - k / 2;
        if (row < 0 || row >= pixels / width || column < 0 || column >= width) continue;
        add_tap(to / pixels * pixels + row * width + column, tap, to);
      }
    }
    with_elements(forms[result].type, data[result], [&]<class T>(T* to) {
      for (const double value : values[result]) *to++ = T(static_cast<float>(value));
    });
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t ask_for_space(size_t* bytes) {
  *bytes = 64;
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) {
  *filter = new cudnnFilterStruct;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(&filter->form, format, type, k, c, h, w);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* convolution) {
  *convolution = new cudnnConvolutionStruct;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t /*mode*/,
                                              cudnnDataType_t sums) {
  demand(pad_h == pad_w && u * v * dilation_h * dilation_w == 1 && sums == CUDNN_DATA_FLOAT,
         "the convolution is a plain one, with f32 sums");
  convolution->padding = pad_h;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t, cudnnMathType_t) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                      cudnnFilterDescriptor_t,
                                                      cudnnConvolutionDescriptor_t,
                                                      cudnnTensorDescriptor_t,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return ask_for_space(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnTensorDescriptor_t, cudnnConvolutionBwdDataAlgo_t, size_t* bytes) {
  return ask_for_space(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnFilterDescriptor_t, cudnnConvolutionBwdFilterAlgo_t, size_t* bytes) {
  return ask_for_space(bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t of_x, const void* x,
                                      cudnnFilterDescriptor_t of_w, const void* w,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t, void*, size_t, const void* beta,
                                      cudnnTensorDescriptor_t of_y, void* y) {
  return convolve(handle, alpha, beta, convolution, kY, {*of_x, of_w->form, *of_y}, {x, w, y});
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t of_w, const void* w,
                                           cudnnTensorDescriptor_t of_y, const void* y,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t, void*, size_t,
                                           const void* beta, cudnnTensorDescriptor_t of_x,
                                           void* x) {
  return convolve(handle, alpha, beta, convolution, kX, {*of_x, of_w->form, *of_y}, {x, w, y});
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t of_x, const void* x,
                                             cudnnTensorDescriptor_t of_y, const void* y,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t, void*, size_t,
                                             const void* beta, cudnnFilterDescriptor_t of_w,
                                             void* w) {
  return convolve(handle, alpha, beta, convolution, kWeights, {*of_x, of_w->form, *of_y},
                  {x, w, y});
}
