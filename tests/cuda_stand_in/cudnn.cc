// cuDNN's softmax and LRN, from their definitions, in f64.

#include <cudnn.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/cuda_stand_in/cudnn_tensor.h"
#include "tests/cuda_stand_in/internal.h"

using stand_in::demand;

struct cudnnLRNStruct {
  int64_t n = 0;
  double a = 0, b = 0, k = 0;

  bool reaches(int64_t centre, int64_t channel) const {
    return channel >= centre - (n - 1) / 2 && channel <= centre + n / 2;
  }
  double base(const std::vector<double>& x, int64_t centre) const {
    double squares = 0;
    for (int64_t j = 0; j < std::ssize(x); ++j) squares += reaches(centre, j) ? x[j] * x[j] : 0;
    return k + a / n * squares;
  }
};

namespace {

/// The channels of one position.
using Column = std::vector<double>;

struct Argument {
  cudnnTensorDescriptor_t descriptor;
  const void* data;
};

/// Queues `out = f(inputs)` for each column. The output is the last argument.
cudnnStatus_t map_columns(cudnnHandle_t handle, const void* alpha, const void* beta,
                          const std::vector<Argument>& arguments,
                          const std::function<Column(const std::vector<Column>&)>& f) {
  ++tabiya_stand_in.cudnn_calls;
  if (const int status = tabiya_stand_in.cudnn_status) return static_cast<cudnnStatus_t>(status);
  const cudnnTensorStruct form = *arguments[0].descriptor;
  demand(form.get(alpha, 0) == 1 && form.get(beta, 0) == 0, "the factors are 1 and 0");
  const int64_t bytes = form.size() * (form.doubles() ? 8 : 4);
  for (const Argument& argument : arguments) {
    demand(*argument.descriptor == form, "the tensors have one form");
    demand(stand_in::is_on_device(argument.data, bytes), "a tensor lies within its allocation");
    demand(&argument == &arguments.back() || argument.data != arguments.back().data,
           "nothing runs in place");
  }
  stand_in::enqueue(handle->stream, [=] {
    void* const out = const_cast<void*>(arguments.back().data);
    for (int64_t column = 0; column < form.n * form.positions; ++column) {
      const auto at = [&](int64_t channel) {
        return (column / form.positions * form.channels + channel) * form.positions +
               column % form.positions;
      };
      std::vector<Column> inputs(arguments.size() - 1, Column(form.channels));
      for (size_t i = 0; i < inputs.size(); ++i) {
        for (int64_t c = 0; c < form.channels; ++c)
          inputs[i][c] = form.get(arguments[i].data, at(c));
      }
      const Column result = f(inputs);
      for (int64_t c = 0; c < form.channels; ++c) {
        if (form.doubles()) {
          static_cast<double*>(out)[at(c)] = result[c];
        } else {
          static_cast<float*>(out)[at(c)] = static_cast<float>(result[c]);
        }
      }
    }
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an error of the stand-in"; }

void cudnnGetLastErrorString(char* message, size_t /*max_size*/) { *message = '\0'; }
size_t cudnnGetVersion() { return tabiya_stand_in.cudnn_version; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  *tensor = new cudnnTensorStruct;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor,
                                         cudnnTensorFormat_t /*format*/, cudnnDataType_t type,
                                         int n, int c, int h, int w) {
  demand(std::min({n, c, h, w}) > 0, "no axis of a tensor is empty");
  *tensor = {type, n, c, int64_t{h} * w, w};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateLRNDescriptor(cudnnLRNDescriptor_t* lrn) {
  *lrn = new cudnnLRNStruct;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetLRNDescriptor(cudnnLRNDescriptor_t lrn, unsigned n, double a, double b,
                                    double k) {
  demand(n >= 1 && n <= 16 && b >= 0.01 && k >= 1e-5, "LRN's parameters are within its limits");
  *lrn = {n, a, b, k};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSoftmaxForward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t kind,
                                  cudnnSoftmaxMode_t /*mode*/, const void* alpha,
                                  cudnnTensorDescriptor_t of_x, const void* x, const void* beta,
                                  cudnnTensorDescriptor_t of_y, void* y) {
  return map_columns(handle, alpha, beta, {{of_x, x}, {of_y, y}}, [=](const auto& inputs) {
    Column values = inputs[0];
    const double most = std::ranges::max(values);
    double total = 0;
    for (const double value : values) total += std::exp(value - most);
    for (double& value : values) {
      value = value - most - std::log(total);
      if (kind != CUDNN_SOFTMAX_LOG) value = std::exp(value);
    }
    return values;
  });
}

cudnnStatus_t cudnnSoftmaxBackward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t kind,
                                   cudnnSoftmaxMode_t /*mode*/, const void* alpha,
                                   cudnnTensorDescriptor_t of_y, const void* y,
                                   cudnnTensorDescriptor_t of_dy, const void* dy, const void* beta,
                                   cudnnTensorDescriptor_t of_dx, void* dx) {
  const bool log = kind == CUDNN_SOFTMAX_LOG;
  return map_columns(handle, alpha, beta, {{of_y, y}, {of_dy, dy}, {of_dx, dx}},
                     [=](const auto& inputs) {
                       const Column& out = inputs[0];
                       Column d = inputs[1];
                       double total = 0;
                       for (size_t c = 0; c < d.size(); ++c) total += log ? d[c] : d[c] * out[c];
                       for (size_t c = 0; c < d.size(); ++c) {
                         d[c] = log ? d[c] - std::exp(out[c]) * total : out[c] * (d[c] - total);
                       }
                       return d;
                     });
}

cudnnStatus_t cudnnLRNCrossChannelForward(cudnnHandle_t handle, cudnnLRNDescriptor_t lrn,
                                          cudnnLRNMode_t /*mode*/, const void* alpha,
                                          cudnnTensorDescriptor_t of_x, const void* x,
                                          const void* beta, cudnnTensorDescriptor_t of_y, void* y) {
  return map_columns(handle, alpha, beta, {{of_x, x}, {of_y, y}}, [p = *lrn](const auto& inputs) {
    Column values = inputs[0];
    for (int64_t c = 0; c < std::ssize(values); ++c)
      values[c] *= std::pow(p.base(inputs[0], c), -p.b);
    return values;
  });
}

cudnnStatus_t cudnnLRNCrossChannelBackward(cudnnHandle_t handle, cudnnLRNDescriptor_t lrn,
                                           cudnnLRNMode_t /*mode*/, const void* alpha,
                                           cudnnTensorDescriptor_t of_y, const void* y,
                                           cudnnTensorDescriptor_t of_dy, const void* dy,
                                           cudnnTensorDescriptor_t of_x, const void* x,
                                           const void* beta, cudnnTensorDescriptor_t of_dx,
                                           void* dx) {
  return map_columns(handle, alpha, beta, {{of_y, y}, {of_dy, dy}, {of_x, x}, {of_dx, dx}},
                     [p = *lrn](const auto& inputs) {
                       const Column &out = inputs[0], &d = inputs[1], &in = inputs[2];
                       Column result(in.size());
                       for (int64_t c = 0; c < std::ssize(in); ++c) {
                         const double base = p.base(in, c);
                         result[c] += d[c] * std::pow(base, -p.b);
                         const double share = 2 * p.a * p.b / p.n * d[c] * out[c] / base;
                         for (int64_t j = 0; j < std::ssize(in); ++j) {
                           if (p.reaches(c, j)) result[j] -= share * in[j];
                         }
                       }
                       return result;
                     });
}
