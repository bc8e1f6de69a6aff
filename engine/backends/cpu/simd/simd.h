#pragma once

// The CPU's vector code: single-threaded routines on rows of floats, each written once in
// Highway and compiled for every instruction set. An optional matrix or array has null data.

#include <cstdint>
#include <string>
#include <type_traits>

#include "tabiya/engine/backends/cpu/tile.h"
#include "tabiya/engine/tensor/activation.h"
#include "tabiya/engine/tensor/lrn_options.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya::cpu::simd {

enum class Isa : uint8_t { kPortable, kAvx2, kAvxVnni, kAvx512 };
/// Keeps every routine from using an instruction set above `most`, or bf16 instructions. Call it
/// before any of them.
void cap_instruction_set(Isa most);
std::string instruction_set();
/// Whether an instruction multiplies more 16-bit integers than floats, as on x86. NEON's does not.
bool has_fast_int16();
/// Whether the routines use AVX-512.
bool has_avx512();
/// Whether the routines use AVX-512's bf16 instructions.
bool has_bf16();
/// Whether the routines use VNNI, or Arm's dot products. Tests may turn it off.
bool& has_integer_dot();

/// Runs `rounds` rounds of independent multiply-adds in registers, and returns their FLOPs.
double multiply_add_burst(int64_t rounds);
/// Like multiply_add_burst(), with integers. The second needs has_integer_dot().
double int16_multiply_add_burst(int64_t rounds);
double int8_multiply_add_burst(int64_t rounds);
/// Like multiply_add_burst(), with AVX-512's bf16 dot products, which the CPU must have.
double bf16_multiply_add_burst(int64_t rounds);

/// The accumulation type: the type in which elements that are stored as S are computed.
template <class S>
using Wide = std::conditional_t<std::is_same_v<S, double>, double, float>;

void widen(const BFloat16* from, int64_t count, float* to);
void narrow(const float* from, int64_t count, BFloat16* to);

/// c = f(scale * a b + bias), as kernel::Matmul has it. The types are
///
///   a     b            c and derivative
///   f64   f64          f64
///   f32   f32          f32 or bf16
///   bf16  bf16 or f32  f32 or bf16, if has_bf16() or `integers`
struct Gemm {
  Factor a;
  Factor b;
  double scale = 1;
  const std::byte* bias = nullptr;  ///< In the accumulation type.
  Activation activation = Activation::kIdentity;
  Tile c;
  Write mode = Write::kOverwrite;
  Tile derivative;
  bool sparse_a = false;
  bool integers = false;  ///< Multiplies as IntegerMatmuls says.
  Tile wanted_next;       ///< Optional. It is fetched into the cache during the last block of b.
};
void run(const Gemm& gemm);
/// Like run(), but skips the zeros of a. It takes no f64, f16, activation or transposed b.
void run_sparse(const Gemm& gemm);

/// c = scale * a b + bias where a has one row or one column, so that packing would not pay. `terms`
/// is K, and steps are in elements. b's column step is 1, or else both steps along K are.
template <class T>
struct ThinMatmul {
  const T* a;
  int64_t a_row_step, a_term_step;
  const T* b;
  int64_t b_term_step, b_col_step;
  int64_t terms;
  T scale;
  const T* bias;  ///< Optional.
  Matrix<T> c;
  Write mode;
};

/// One head of kernel::Attention.
struct AttentionHead {
  Tile q;
  Tile k;
  Tile v;
  Tile bias;
  double scale;
  Tile out;
  Tile weights;
};

struct Target {
  Tile tile;
  Write mode = Write::kOverwrite;
};

struct AttentionHeadBackward {
  Tile q;
  Tile k;
  Tile v;
  Tile weights;
  double scale;
  Tile dout;
  Target dq;
  Target dk;
  Target dv;
  Target dbias;
};

/// The bytes of scratch memory that attend() needs for such a head, or 0 if it cannot take one.
int64_t space_to_attend(const Tile& q, const Tile& v);
/// `next`, which may be empty, is fetched into the cache meanwhile.
void attend(const AttentionHead& head, const AttentionHead& next, std::byte* space);
void attend(const AttentionHeadBackward& head, const AttentionHeadBackward& next, std::byte* space);

/// Copies or adds a matrix to another of its type, f32 or bf16. Without a `from`, it writes
/// `value`.
struct WriteRows {
  Tile from;
  float value;
  Tile to;
  Write mode;
};
void run(const WriteRows& args);

/// out = a + b or a * b, on runs of f32 or bf16 with a step of 1.
struct Combine {
  bool multiply;
  Run a;
  Run b;
  Run out;
  Write mode;
  int64_t count;
};
void run(const Combine& args);

/// y may be x.
template <class S>
struct Activate {
  Activation activation;
  Matrix<const Wide<S>> x;
  Matrix<S> y;
  Matrix<S> derivative;  ///< Optional.
};

/// dx = dy f'(x). dx may be x or dy.
template <class T>
struct ActivateBackward {
  Activation activation;
  const T* x;
  const T* dy;
  T* dx;
  int64_t count;
  Write mode;
};

/// product = x * factor, and sums += the product's column sums.
template <class S>
struct ColumnSums {
  Matrix<const S> x;
  Matrix<const S> factor;  ///< Optional.
  Matrix<S> product;       ///< Present with `factor`.
  Wide<S>* sums;
};

/// y = softmax(x + bias) over each row.
template <class S>
struct Softmax {
  bool log = false;
  Matrix<const Wide<S>> x;
  Matrix<const S> bias;  ///< Optional.
  Matrix<Wide<S>> work;  ///< Overwritten. It may be x or y.
  Matrix<S> y;
};

/// dx may be dy.
template <class S>
struct SoftmaxBackward {
  bool log = false;
  Matrix<const S> y;
  Matrix<const Wide<S>> dy;
  Matrix<S> dx;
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

template <class S>
struct LayerNorm {
  Matrix<const S> x;
  Matrix<const S> branch;
  Wide<S> branch_scale;
  const Wide<S>* scale;
  const Wide<S>* bias;
  Wide<S> epsilon;
  Matrix<S> y;
  Matrix<S> normalized;
  Wide<S>* inverse_deviation;
};

template <class S>
struct LayerNormBackward {
  Matrix<const S> normalized;
  const Wide<S>* inverse_deviation;
  const Wide<S>* scale;
  Wide<S> branch_scale;
  Matrix<const S> dy;
  Matrix<S> dx;
  Write dx_mode;
  Matrix<S> dbranch;
  Write dbranch_mode;
  Wide<S>* dscale;  ///< Accumulated into.
  Wide<S>* dbias;   ///< Accumulated into.
};

/// Softmax over each column. With a dy, `x` is the forward pass's result and `out` is dx.
template <class T>
struct ColumnSoftmax {
  bool log;
  Matrix<const T> x;
  Matrix<const T> dy;
  Matrix<T> out;
};

/// Each row is a channel, and the three matrices have one stride. With a dy, `out` is dx.
template <class T>
struct Lrn {
  LrnOptions options;
  Matrix<const T> x;
  Matrix<const T> dy;
  Matrix<T> out;
};

/// sums[ids[l]] += x[l], for the ids that name a row of the sums.
template <class T>
struct AddToGroups {
  Matrix<const T> x;
  const int32_t* ids;
  Matrix<T> sums;
};

/// out[l] = factors[ids[l]] * y[ids[l]], for the ids that name a row of y.
template <class T>
struct SpreadGroups {
  Matrix<const T> y;
  const int32_t* ids;
  const T* factors;  ///< Optional.
  Matrix<T> out;
  bool keep_others;
};

/// Hashes split into 32-bit halves. `high` is null if no hash has over 32 bits.
struct Hashes {
  const uint32_t* low;
  const uint32_t* high;
  int64_t count;
};
/// Writes, for each hash, the index of the nearest centroid. Ties go to the first.
void find_nearest(const Hashes& hashes, const Hashes& centroids, int32_t* ids);
/// votes[32 * ids[l] + i] += bit i of words[l]
void count_bits(const uint32_t* words, const int32_t* ids, int64_t count, uint32_t* votes);

/// Defined for each of the templates above. T is float or double, and S may also be BFloat16.
template <class Args>
void run(const Args& args);

// An update's passes work on short f32 runs, which stay in the cache from one call to the next.

/// y += scale * x
void add_scaled(const float* x, float scale, int64_t count, float* y);
/// y += share * (x - y)
void blend(const float* x, float share, int64_t count, float* y);

/// gradient = (gradient + last) * scale + decay * weight
struct GradientSum {
  float* gradient;
  const float* last;  ///< Optional.
  const float* weight;
  int64_t count;
  float scale;
  float decay;
};
struct Squares {
  double gradient = 0;
  double weight = 0;
};
/// Also adds the squares of the result and of the weights to `squares`.
void finish_sum(const GradientSum& sum, Squares& squares);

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
