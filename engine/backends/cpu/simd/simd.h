#pragma once

// The CPU's vector code: single-threaded routines on rows of float or double, each written once in
// Highway and compiled for every instruction set. An optional matrix or array has null data.

#include <cstdint>
#include <string>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/tensor/activation.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya::cpu::simd {

enum class Isa : uint8_t { kPortable, kAvx2, kBest };
/// Keeps every routine from using more than this. Call it before any of them.
void cap_instruction_set(Isa most);
std::string instruction_set();

/// Runs `rounds` rounds of independent multiply-adds in registers, and returns their FLOPs.
double multiply_add_burst(int64_t rounds);
/// The same with AVX-512's bf16 dot products, which the CPU must have.
double bf16_multiply_add_burst(int64_t rounds);

void widen(const BFloat16* from, int64_t count, float* to);
void narrow(const float* from, int64_t count, BFloat16* to);

template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;

  T* row(int64_t index) const { return data + index * stride; }
  Matrix<const T> readable() const { return {data, rows, cols, stride}; }
  explicit operator bool() const { return data != nullptr; }
};

/// A rectangle of a matrix.
struct Region {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t col = 0;
  int64_t cols = 0;
};

/// c = scale * op(a) op(b) + bias
template <class T>
struct Gemm {
  Matrix<const T> a;
  bool transpose_a = false;
  Matrix<const T> b;
  bool transpose_b = false;
  T scale = 1;
  const T* bias = nullptr;
  Matrix<T> c;
  Write mode = Write::kOverwrite;
  /// Optional. Hears of each region of c as soon as it is final, while it is still in the cache.
  FunctionRef<void(const Region&)> finished;
};

/// y may be x.
template <class T>
struct Activate {
  Activation activation;
  Matrix<const T> x;
  Matrix<T> y;
  Matrix<T> slope;  ///< Optional.
};

/// product = x * factor, and sums += the product's column sums.
template <class T>
struct ColumnSums {
  Matrix<const T> x;
  Matrix<const T> factor;  ///< Optional.
  Matrix<T> product;       ///< Present with `factor`.
  T* sums;
};

/// y = softmax(x + bias) over each row. y may be x.
template <class T>
struct Softmax {
  bool log = false;
  Matrix<const T> x;
  Matrix<const T> bias;  ///< Optional.
  Matrix<T> y;
};

/// dx may be dy.
template <class T>
struct SoftmaxBackward {
  bool log = false;
  Matrix<const T> y;
  Matrix<const T> dy;
  Matrix<T> dx;
  Write mode = Write::kOverwrite;
};

// The rest mirror the kernels of the same names.

template <class T>
struct CrossEntropy {
  Matrix<const T> logits;
  Matrix<const T> targets;
  Matrix<const T> mask;  ///< Optional; 0 or 1.
  T* loss;
  Matrix<T> gradient;
};

template <class T>
struct LayerNorm {
  Matrix<const T> x;
  Matrix<const T> branch;
  T branch_scale;
  const T* scale;
  const T* bias;
  T epsilon;
  Matrix<T> y;
  Matrix<T> normalized;
  T* inverse_deviation;
};

template <class T>
struct LayerNormBackward {
  Matrix<const T> normalized;
  const T* inverse_deviation;
  const T* scale;
  T branch_scale;
  Matrix<const T> dy;
  Matrix<T> dx;
  Write dx_mode;
  Matrix<T> dbranch;
  Write dbranch_mode;
  T* dscale;  ///< Added to.
  T* dbias;   ///< Added to.
};

/// Defined for each of the structs above, of float and of double.
template <class Args>
void run(const Args& args);

// The sweeps of an update work on short f32 runs, which stay in the cache from one call to the
// next.

/// y += scale * x
void add_scaled(const float* x, float scale, int64_t count, float* y);
/// y += share * (x - y)
void blend(const float* x, float share, int64_t count, float* y);
float sum_of_squares(const float* x, int64_t count);

struct Step {
  const float* gradient;
  float* weight;
  float* first_moment;
  float* second_moment;
  int64_t count;
  float clip;
  float rate;
  float beta1;
};
struct NAdamTerms {
  float beta2;
  float epsilon;
  float weight_decay;
  // The three bias-corrected factors, of the first moment, the gradient and the second moment.
  float of_first;
  float of_gradient;
  float of_second;
};
void nadam_step(const Step& step, const NAdamTerms& terms);
void sgd_step(const Step& step, bool nesterov);

}  // namespace tabiya::cpu::simd
