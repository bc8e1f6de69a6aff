#pragma once

// What each kernel computes. Ops check the arguments, so a kernel may assume what is written here.
//
// - Tensors are contiguous unless a kernel says "any strides". Axes may be empty.
// - Outputs overlap neither themselves nor the inputs, unless a kernel says that one may be an
//   input. An optional tensor is undefined when absent.
// - "Wide" is the accumulation type, widened(dtype): f64 for f64 data and f32 for the other
//   floats. All arithmetic is wide, and a half result is rounded once, after adding for
//   Write::kAdd. Kernels may flush denormals to zero.
// - The operands of an f32 matmul may be rounded to TF32; see set_strict_f32().
// - What is marked "fused" is given only to a backend that fuses(); see fused_kernels.h.
// - Equal arguments and thread count give equal bits.

#include <cstdint>
#include <span>

#include "tabiya/engine/backends/arguments.h"
#include "tabiya/engine/backends/fused_kernels.h"
#include "tabiya/engine/backends/group_kernels.h"
#include "tabiya/engine/backends/image_kernels.h"
#include "tabiya/engine/tensor/activation.h"
#include "tabiya/engine/tensor/lrn_options.h"

namespace tabiya::arguments {

// General kernels take any strides and any mix of dtypes, and their operands have the output's
// shape. They compute in f64 if an operand is f64, else in f32 if one is a float, else in i64.
// A float becomes an integer by truncation, saturating at the ends of i64, and NaN becomes 0;
// narrower integers wrap. Anything but 0 becomes true. Binary's output may be an operand.

template <class A>
struct Fill {
  double value;
  Out<A> out;
  TABIYA_KERNEL("fill", value, out)
};

template <class A>
struct Copy {
  In<A> x;
  Into<A> out;
  TABIYA_KERNEL("copy", x, out)
};

enum class UnaryOp : uint8_t { kNegate, kAbs, kSign, kSqrt, kExp, kLog, kFloor };

template <class A>
struct Unary {
  using Op = UnaryOp;
  Op op;
  In<A> x;  ///< Float.
  Out<A> out;
  TABIYA_KERNEL("unary", op, x, out)
};

/// kDivide and kPower need a float. kMinimum and kMaximum pass a NaN on. Comparisons give 0 or 1.
enum class BinaryOp : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kPower,
  kMinimum,
  kMaximum,
  kLess,
  kLessEqual,
  kEqual,
};

template <class A>
struct Binary {
  using Op = BinaryOp;
  Op op;
  In<A> a;
  In<A> b;
  Into<A> out;
  TABIYA_KERNEL("binary", op, a, b, out)
};

/// out = condition ? a : b
template <class A>
struct Select {
  In<A> condition;  ///< bool
  In<A> a;
  In<A> b;
  Out<A> out;
  TABIYA_KERNEL("select", condition, a, b, out)
};

/// kMax passes a NaN on. kArgMax gives the first greatest entry, or the first NaN. Both need
/// n > 0, and kProduct needs floats.
enum class ReduceOp : uint8_t { kSum, kMax, kArgMax, kProduct };

/// Folds the middle axis of x [outer, n, inner] into out [outer, inner]. Both are contiguous.
template <class A>
struct Reduce {
  using Op = ReduceOp;
  Op op;
  In<A> x;
  Into<A> out;
  TABIYA_KERNEL("reduce", op, x, out)
};

/// out[o, j, i] = x[o, indices[j], i], or 0 where the index is not in [0, n). All contiguous.
template <class A>
struct Gather {
  In<A> x;        ///< [outer, n, inner]
  In<A> indices;  ///< i32 [m]
  Out<A> out;     ///< [outer, m, inner], of x's type
  TABIYA_KERNEL("gather", x, indices, out)
};

/// Gather's transpose: out[o, indices[j], i] gets the sum, in order of j, of those x[o, j, i].
template <class A>
struct ScatterAdd {
  In<A> x;        ///< Float [outer, m, inner]
  In<A> indices;  ///< i32 [m]
  Into<A> out;    ///< [outer, n, inner], of x's type
  TABIYA_KERNEL("scatter add", x, indices, out)
};

/// out[r, s, p] = values[r, p] where bit s of masks[r, p] is set, else 0.
template <class A>
struct ExpandBits {
  In<A> masks;   ///< i64 [rows, planes]
  In<A> values;  ///< f32 [rows, planes]
  Out<A> out;    ///< Float [rows, 64, planes]
  TABIYA_KERNEL("expand bits", masks, values, out)
};

/// out[r, indices[r, j]] = values[r, j], and `fill` elsewhere. Indices outside [0, width) are
/// padding; the others do not repeat within a row.
template <class A>
struct ExpandSparse {
  In<A> indices;  ///< i32 [rows, m]
  In<A> values;   ///< f32 [rows, m]
  float fill;
  Out<A> out;  ///< f32 [rows, width]
  TABIYA_KERNEL("expand sparse", indices, values, fill, out)
};

/// mask[i] = (word >> 8) / 2^24 >= probability, where the word is entry i % 4 of Philox4x32-10
/// with the counter (i / 4, stream) and the key `seed`, each as its low and then its high half.
template <class A>
struct DropoutMask {
  float probability;
  uint64_t seed;
  uint64_t stream;
  Out<A> mask;         ///< u8
  uint64_t first = 0;  ///< The i of the mask's first element.
  TABIYA_KERNEL("dropout mask", probability, seed, stream, mask, first)
};

/// y = f(x). Both have one shape and float type, and y may be x.
template <class A>
struct Activate {
  Activation activation;
  In<A> x;
  Out<A> y;
  TABIYA_KERNEL("activate", activation, x, y)
};

/// dx = dy f'(x). dx may be x or dy.
template <class A>
struct ActivateBackward {
  Activation activation;
  In<A> x;
  In<A> dy;
  Into<A> dx;
  TABIYA_KERNEL("activate backward", activation, x, dy, dx)
};

/// Over each row of x [rows, n]. An entry of -inf is a mask. A row that is all -inf, or holds +inf
/// or NaN, gives NaN throughout.
template <class A>
struct Softmax {
  bool log;
  In<A> x;
  Out<A> y;
  TABIYA_KERNEL("softmax", log, x, y)
};

template <class A>
struct SoftmaxBackward {
  bool log;
  In<A> y;
  In<A> dy;
  Into<A> dx;
  TABIYA_KERNEL("softmax backward", log, y, dy, dx)
};

/// Softmax over the middle axis of wide tensors [outer, n, inner].
template <class A>
struct ChannelSoftmax {
  bool log;
  In<A> x;
  Out<A> y;
  TABIYA_KERNEL("channel softmax", log, x, y)
};

template <class A>
struct ChannelSoftmaxBackward {
  bool log;
  In<A> y;
  In<A> dy;
  Out<A> dx;
  TABIYA_KERNEL("channel softmax backward", log, y, dy, dx)
};

/// The LRN that LrnOptions defines, for wide tensors [outer, channels, inner].
template <class A>
struct Lrn {
  LrnOptions options;
  In<A> x;
  Out<A> y;
  TABIYA_KERNEL("lrn", options, x, y)
};

template <class A>
struct LrnBackward {
  LrnOptions options;
  In<A> x;
  In<A> y;
  In<A> dy;
  Out<A> dx;
  TABIYA_KERNEL("lrn backward", options, x, y, dy, dx)
};

/// loss = -sum(targets * log_softmax(logits)) over each row, leaving out targets of 0. Entries that
/// the mask excludes take no part at all, and get the gradient 0.
template <class A>
struct CrossEntropy {
  In<A> logits;     ///< Float [rows, n]
  In<A> targets;    ///< Wide [rows, n]
  In<A> mask;       ///< Optional bool [rows, n], true for the entries that count.
  Out<A> loss;      ///< Wide [rows]
  Out<A> gradient;  ///< Optional, wide [rows, n]: softmax * sum(targets) - targets.
  TABIYA_KERNEL("cross entropy", logits, targets, mask, loss, gradient)
};

/// With s = x + branch_scale * branch: normalized = (s - mean) * inverse_deviation over each row,
/// inverse_deviation = 1 / sqrt(variance + epsilon), and y = normalized * scale + bias.
template <class A>
struct LayerNorm {
  In<A> x;       ///< Float [rows, n]
  In<A> branch;  ///< Optional, like x.
  double branch_scale;
  In<A> scale;  ///< Wide [n]
  In<A> bias;   ///< Wide [n]
  double epsilon;
  Out<A> y;                  ///< Like x.
  Out<A> normalized;         ///< Optional, like x.
  Out<A> inverse_deviation;  ///< Wide [rows], present with `normalized`.
  /// Fused, optional, wide [n], in place of a branch: s = x + branch_scale * shift.
  In<A> shift;
  Out<A>
      mean;  ///< Fused, optional, wide [rows], with inverse_deviation and in place of `normalized`.
  TABIYA_KERNEL("layer norm", x, branch, branch_scale, scale, bias, epsilon, y, normalized,
                inverse_deviation, shift, mean)
};

/// Every destination is optional.
template <class A>
struct LayerNormBackward {
  In<A> normalized;
  In<A> inverse_deviation;
  In<A> scale;
  double branch_scale;
  In<A> dy;
  Into<A> dx;
  Into<A> dbranch;
  Into<A> dscale;  ///< Any float type.
  Into<A> dbias;   ///< Any float type.
  /// Fused, optional. With a mean, `normalized` holds the forward pass's x instead.
  In<A> mean;
  In<A> shift;
  Into<A> dshift;  ///< Fused, any float type. It needs a dx with Write::kOverwrite.
  TABIYA_KERNEL("layer norm backward", normalized, inverse_deviation, scale, branch_scale, dy, dx,
                dbranch, dscale, dbias, mean, shift, dshift)
};

/// out = f(scale * a b + bias) for a [..., m, k], b [..., k, n] and out [..., m, n], whose leading
/// axes agree. a and b have any strides, provided that one of their last two is 1.
template <class A>
struct Matmul {
  In<A> a;
  /// b has a's type; or with a half `a` it may be an f32 weight, which is rounded to that type
  /// first, or to integers under IntegerMatmuls. The backend may keep the rounded form until the
  /// weight's storage changes.
  In<A> b;
  double scale = 1;
  In<A> bias;  ///< Optional, wide [n]. A GPU may round it first, or be given it in out's type.
  /// Anything but the identity needs Write::kOverwrite.
  Activation activation = Activation::kIdentity;
  Into<A> out;        ///< Any float type that widens to the same type as a's.
  Out<A> derivative;  ///< Optional, like out, with an activation: f' at the same argument.
  /// A hint that a is mostly zeros. The backend may then skip those entries, whatever b holds.
  bool sparse_a = false;
  /// Fused, optional, like out: it is added to the result. It needs Write::kOverwrite, the
  /// identity, and an out of a's type.
  In<A> residual;
  /// Fused, optional, like out, in place of `derivative`: f's argument, which is rounded before f
  /// is taken. It needs an out of a's type, and may be out.
  Out<A> argument;
  TABIYA_KERNEL("matmul", a, b, scale, bias, activation, out, derivative, sparse_a, residual,
                argument)
};

/// The gradient of Matmul's last steps: dz = dy * derivative, and dbias = the column sums of dz,
/// taken before it is rounded. Without a derivative, dz is dy and is not written.
template <class A>
struct BiasBackward {
  In<A> dy;          ///< Float [rows, n]
  In<A> derivative;  ///< Optional, like dy.
  Out<A> dz;         ///< Like dy, present with `derivative`.
  Into<A> dbias;     ///< Optional, any float type, [n].
  /// Fused: with any but the identity, `derivative` holds this activation's argument instead.
  Activation activation = Activation::kIdentity;
  TABIYA_KERNEL("bias backward", dy, derivative, dz, dbias, activation)
};

/// For each batch entry and head, weights = softmax(scale * q k^T + bias) and out = weights v.
/// All have one float type, to which the weights are rounded before they meet v.
///
/// q, k, v and their gradients may be columns of a wider matrix. They then share one stride between
/// tokens, which are evenly spaced across the batch.
template <class A>
struct Attention {
  In<A> q;     ///< [batch, queries, heads, depth]
  In<A> k;     ///< [batch, keys, heads, depth], keys > 0
  In<A> v;     ///< [batch, keys, heads, value depth]
  In<A> bias;  ///< Optional [batch, heads, queries, keys]
  double scale;
  Out<A> out;      ///< [batch, queries, heads, value depth]
  Out<A> weights;  ///< Optional [batch, heads, queries, keys]
  TABIYA_KERNEL("attention", q, k, v, bias, scale, out, weights)
};

/// Every destination is optional. The scores' gradient, which is the bias's, is rounded to the
/// tensors' type before it meets q and k.
template <class A>
struct AttentionBackward {
  In<A> q;
  In<A> k;
  In<A> v;
  In<A> weights;
  double scale;
  In<A> dout;
  Into<A> dq;
  Into<A> dk;
  Into<A> dv;
  Into<A> dbias;
  /// Fused: without `weights`, they are computed again, with this optional bias.
  In<A> bias;
  /// Fused, optional, any float type, [heads * depth]: the sums of dq, dk and dv over all tokens of
  /// the batch, before or after those are rounded. Each needs its gradient, with Write::kOverwrite.
  Into<A> dq_sums;
  Into<A> dk_sums;
  Into<A> dv_sums;
  TABIYA_KERNEL("attention backward", q, k, v, weights, scale, dout, dq, dk, dv, dbias, bias,
                dq_sums, dk_sums, dv_sums)
};

/// One step of a GRU, after its two matmuls. a and g hold the blocks r, z and n:
///
///   r = σ(a_r + g_r);  z = σ(a_z + g_z);  n = tanh(a_n + r g_n);  out = (1 - z) n + z h
///
/// With `fast_tanh`, tanh is Activation::kFastTanh and σ(x) is tanh(x / 2) / 2 + 1 / 2.
template <class A>
struct GruGates {
  bool fast_tanh;
  In<A> a;     ///< Wide [rows, 3 * width], from the input.
  In<A> g;     ///< Like a, from the state.
  In<A> h;     ///< Wide [rows, width]
  Out<A> out;  ///< Like h, and may be h.
  TABIYA_KERNEL("gru gates", fast_tanh, a, g, h, out)
};

/// The derivatives of the gates are taken from their values, as r (1 - r) and 1 - n².
template <class A>
struct GruGatesBackward {
  bool fast_tanh;
  In<A> a;
  In<A> g;
  In<A> h;
  In<A> dout;
  Out<A> da;
  Out<A> dg;
  Out<A> dh;
  TABIYA_KERNEL("gru gates backward", fast_tanh, a, g, h, dout, da, dg, dh)
};

struct AdamStepTerms {
  double rate, beta1, beta2, epsilon, floor, of_first, of_second;
};

/// m = b1 m + (1 - b1) g;  v = b2 v + (1 - b2) g^2;
/// out = weight - rate * of_first * m / (sqrt(max(of_second * v, floor)) + epsilon)
template <class A>
struct AdamStep {
  using Terms = AdamStepTerms;
  Terms terms;
  In<A> weight;  ///< All five are wide, and of one size.
  In<A> gradient;
  InOut<A> first_moment;
  InOut<A> second_moment;
  Out<A> out;
  TABIYA_KERNEL("adam step", terms, weight, gradient, first_moment, second_moment, out)
};

/// One parameter, as SumGradients and Update see it. Its tensors are f32, and of one size.
template <class A>
struct Parameter {
  InOut<A> weight;
  int64_t offset = 0;  ///< Where its gradient starts in each flat buffer.
  bool frozen = false;
  float l2 = 0;            ///< The loss holds l2 * sum(weight^2).
  float weight_decay = 0;  ///< For kNAdam.
  InOut<A> first_moment;   ///< Absent if frozen, and for kSgd without momentum.
  InOut<A> second_moment;  ///< For kNAdam, unless frozen.
  InOut<A> average;        ///< Optional.
  /// Only a backend sets this: Update then leaves the weight here in a half type, even if it skips.
  Out<A> rounded;
  TABIYA_KERNEL("parameter", weight, offset, frozen, l2, weight_decay, first_moment, second_moment,
                average, rounded)
};

/// The first pass of an update. Each parameter's gradient becomes the sum, in order, over all
/// buffers, divided by loss_scale, plus 2 * l2 * weight, and replaces its part of the first buffer.
/// Gaps between the parts are left as they are.
template <class A>
struct SumGradients {
  std::span<const InOut<A>> buffers;  ///< At least one; flat f32.
  std::span<const Parameter<A>> parameters;
  float max_norm;           ///< 0 for no clipping.
  Out<A> gradient_squares;  ///< f64 [parameters]: the sum of squares of each gradient.
  Out<A> weight_squares;    ///< f64 [parameters]: the same for each weight.
  Out<A> norm;              ///< f32 []: the norm of all gradients.
  Out<A> clip;              ///< f32 []: min(1, max_norm / the norm of the unfrozen gradients).
  Out<A> skip;              ///< bool []: the norm is not finite.
  In<A> loss_scale;         ///< Optional f32 []: a power of two by which the loss was multiplied.
  TABIYA_KERNEL("sum gradients", buffers, parameters, max_norm, gradient_squares, weight_squares,
                norm, clip, skip, loss_scale)
};

enum class UpdateRule : uint8_t { kNAdam, kSgd };

/// The second pass of an update, which does nothing if `skip` is set. With g = clip * gradient and
/// t = count + 1, each parameter that is not frozen takes
///
///   kNAdam: m = b1 m + (1 - b1) g;  v = b2 v + (1 - b2) g^2;
///           u = (b1 m / (1 - b1^(t + 1)) + (1 - b1) g / (1 - b1^t))
///               / (sqrt(v / (1 - b2^t)) + epsilon) + weight_decay * w
///   kSgd:   m = g + b1 m;  u = nesterov ? g + b1 m : m;  or u = g without a moment
///
/// and w -= rate * u. Then every average moves by average_share * (w - average), and count is t.
template <class A>
struct Update {
  using Rule = UpdateRule;
  Rule rule;
  float beta1;
  float beta2;
  float epsilon;
  bool nesterov;
  float average_share;
  In<A> gradients;  ///< Flat f32.
  std::span<const Parameter<A>> parameters;
  In<A> rate;      ///< f32 []: the learning rate.
  In<A> clip;      ///< f32 []
  In<A> skip;      ///< bool []
  InOut<A> count;  ///< i64 []
  TABIYA_KERNEL("update", rule, beta1, beta2, epsilon, nesterov, average_share, gradients,
                parameters, rate, clip, skip, count)
};

/// One parameter of Muon. Its tensors are [rows, columns], and not empty.
template <class A>
struct MuonMatrix {
  In<A> gradient;  ///< f32, like the next two.
  InOut<A> momentum;
  InOut<A> weight;
  InOut<A> direction;  ///< f32 or bf16, with any row stride. All matrices have the same type.
  float step;
  float kept_share;  ///< What weight decay leaves of the weight.
  TABIYA_KERNEL("muon matrix", gradient, momentum, weight, direction, step, kept_share)
};

/// With g = clip * gradient: m = beta m + (1 - beta) g;  u = beta m + (1 - beta) g;
/// direction = u / (|u| + epsilon), by the Frobenius norm. If `skip` is set, the momentum stays and
/// the direction is 0.
template <class A>
struct MuonDirections {
  std::span<const MuonMatrix<A>> matrices;
  float beta;
  float epsilon;
  In<A> clip;  ///< f32 []
  In<A> skip;  ///< bool []
  TABIYA_KERNEL("muon directions", matrices, beta, epsilon, clip, skip)
};

/// weight = kept_share * weight - step * direction, unless `skip` is set.
template <class A>
struct MuonUpdate {
  std::span<const MuonMatrix<A>> matrices;
  In<A> skip;  ///< bool []
  TABIYA_KERNEL("muon update", matrices, skip)
};

}  // namespace tabiya::arguments

/// Applies X to every kernel, those of group_kernels.h and image_kernels.h included. The backends
/// and the CUDA library declare their execute() overloads from it, so a missing one fails to link.
// clang-format off
#define TABIYA_FOR_EACH_KERNEL(X)                                                                  \
  X(Fill) X(Copy) X(Unary) X(Binary) X(Select) X(Reduce)                                           \
  X(Gather) X(ScatterAdd) X(ExpandBits) X(ExpandSparse) X(DropoutMask)                             \
  X(Activate) X(ActivateBackward) X(Softmax) X(SoftmaxBackward) X(CrossEntropy)                    \
  X(ChannelSoftmax) X(ChannelSoftmaxBackward) X(Lrn) X(LrnBackward)                                \
  X(LayerNorm) X(LayerNormBackward)                                                                \
  X(Matmul) X(BiasBackward)                                                                        \
  X(Attention) X(AttentionBackward)                                                                \
  X(GruGates) X(GruGatesBackward) X(AdamStep)                                                      \
  X(SumGradients) X(Update) X(MuonDirections) X(MuonUpdate)                                        \
  X(Aggregate) X(Broadcast) X(Hash) X(Cluster) X(TopK) X(SortIntoBlocks)                           \
  X(Convolution) X(ConvolutionBackward) X(PixelSums) X(ScaleChannels)
// clang-format on

namespace tabiya::kernel {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define TABIYA_DECLARE(Name) using Name = arguments::Name<arguments::Tensors>;
TABIYA_FOR_EACH_KERNEL(TABIYA_DECLARE)
TABIYA_FOR_EACH_FUSED_KERNEL(TABIYA_DECLARE)
TABIYA_DECLARE(Parameter)
TABIYA_DECLARE(MuonMatrix)
#undef TABIYA_DECLARE

}  // namespace tabiya::kernel
