// Matmuls and attention.

#include "tabiya/engine/backends/cpu/multiply.h"
#include "tabiya/engine/backends/cpu/onednn.h"
#include "tests/engine/backends/conformance.h"

namespace tabiya::conformance {
namespace {

using enum DType;
using enum Layout;

/// The sum of a[i * a_step] * b[i * b_step] over i < count, times `scale`.
Sum dot(const double* a, int64_t a_step, const double* b, int64_t b_step, int64_t count,
        double scale = 1) {
  double value = 0, magnitude = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double term = a[i * a_step] * b[i * b_step];
    value += term;
    magnitude += std::fabs(term);
  }
  return {scale * value, std::fabs(scale) * magnitude};
}

struct Product {
  int64_t m;
  int64_t k;
  int64_t n;
  Shape batch = {};
  Layout a = kDense;
  Layout b = kDense;
  Write mode = Write::kOverwrite;
  bool bias = false;
  Activation activation = Activation::kIdentity;
  bool derivative = false;
  bool wide_weight = false;
  bool wide_out = false;
  bool scaled = true;  ///< If there is a bias.
  bool sparse = false;

  Shape matrices(int64_t rows, int64_t columns) const {
    Shape shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  }
};

void check_matmul(Trial trial, DType dtype, const Product& p) {
  SCOPED_TRACE(static_cast<int>(p.activation));
  const int64_t m = p.m, k = p.k, n = p.n;
  const DType wide = widened(dtype);
  const DType out_type = p.wide_out ? wide : dtype;
  const double scale = p.bias && p.scaled ? -1 / std::sqrt(k + 2.0) : 1;
  const auto mostly_zeros = [&] {
    Values values = trial.uniform(p.matrices(m, k).size(), -10, 10);
    for (double& value : values) value = std::fabs(value) < 1 ? value : 0;
    return values;
  };
  const auto& a = p.sparse ? trial.input(p.matrices(m, k), dtype, mostly_zeros(), p.a)
                           : trial.input(p.matrices(m, k), dtype, p.a);
  const auto& b = trial.input(p.matrices(k, n), p.wide_weight ? wide : dtype, p.b);
  Values offsets = trial.uniform(p.bias ? n : 0, -2, 2);
  if (trial.on_gpu()) {
    for (double& offset : offsets) offset = stored(offset, out_type);  // A GPU may round it too.
  }
  const auto& bias = p.bias ? trial.input({n}, wide, offsets) : kAbsent;
  const auto& out = trial.output(p.matrices(m, n), out_type, p.mode);
  const auto& derivative = p.derivative ? trial.output(p.matrices(m, n), out_type) : kAbsent;
  trial.run(kernel::Matmul{.a = a,
                           .b = b,
                           .scale = scale,
                           .bias = bias,
                           .activation = p.activation,
                           .out = out,
                           .derivative = derivative,
                           .sparse_a = p.sparse});

  Values weights = b.values;
  if (p.wide_weight) {
    for (double& weight : weights) weight = stored(weight, dtype);
  }
  Sums want_out(out.values.size());
  Sums want_derivative(out.values.size());
  for (int64_t i = 0; i < std::ssize(want_out); ++i) {
    const int64_t row = i / n, column = i % n;
    Sum z =
        dot(a.values.data() + row * k, 1, weights.data() + row / m * k * n + column, n, k, scale);
    if (p.bias) z.add(bias[column]);
    const Activated f = reference_activation(p.activation, z.value);
    want_out[i] = {f.value, z.magnitude};
    want_derivative[i] = {f.derivative, z.magnitude};
  }
  trial.expect(out, want_out);
  trial.expect(derivative, want_derivative);
}

constexpr Layout kMatrixLayouts[] = {kDense, kTransposed, kPadded, kTransposedPadded};

/// The bits of `variant` choose the layouts and the options.
Product vary(Product p, int variant) {
  p.a = kMatrixLayouts[variant & 3];
  p.b = kMatrixLayouts[variant >> 2 & 3];
  p.mode = kModes[variant >> 4 & 1];
  p.bias = (variant & 32) != 0;
  p.wide_weight = (variant & 64) != 0;
  p.wide_out = (variant & 128) != 0;
  return p;
}

/// It is odd, so stepping by it meets every variant, and large, so each step changes many bits.
constexpr int kVariantStep = 93;

TEST_P(Conformance, MatmulWithEveryLayoutAndOption) {
  for (const DType dtype : kFloats) {
    for (int variant = 0; variant < (is_half(dtype) ? 256 : 64); ++variant) {
      if (dtype == kF16 && variant % 5 != 0) continue;
      check_matmul(start(dtype), dtype, vary({7, 5, 19}, variant));
    }
  }
}

TEST_P(Conformance, MatmulAtTheEdgesOfTiles) {
  int variant = 0;
  for (const DType dtype : kFloats) {
    for (int64_t m = 1; m <= 13; ++m) {
      for (const Product& p : {Product{m, 1, 1}, {m, 16, 64}, {m, 9, 6 * m + 1}, {m, 33, 8 * m}}) {
        check_matmul(start(dtype), dtype, vary(p, variant += kVariantStep));
      }
    }
  }
}

TEST_P(Conformance, MatmulOfASparseFactor) {
  int variant = 0;
  for (const DType dtype : kFloats) {
    for (int i = 0; i < 12; ++i) {
      for (const Product& size : {Product{9, 7, 149}, {2, 41, 5}, {3, 0, 16}}) {
        Product p = vary(size, variant += kVariantStep);
        p.sparse = true;
        check_matmul(start(dtype), dtype, p);
      }
    }
    check_matmul(start(dtype), dtype,
                 {.m = 3, .k = 30, .n = 5, .activation = Activation::kMish, .sparse = true});
  }
}

TEST_P(Conformance, MatmulOfEmptyMatrices) {
  for (const DType dtype : kFloats) {
    for (const Product& p : {Product{0, 3, 5}, {3, 0, 5}, {3, 5, 0}, {2, 3, 5, {0}}}) {
      for (const int variant : {0, 16, 32, 255})
        check_matmul(start(dtype), dtype, vary(p, variant));
    }
    check_matmul(start(dtype), dtype,
                 {.m = 3,
                  .k = 0,
                  .n = 5,
                  .bias = true,
                  .activation = Activation::kMish,
                  .derivative = true});
  }
}

TEST_P(Conformance, MatmulPastItsBlocks) {
  const Product products[] = {{5, 311, 67},  {13, 1031, 17}, {7, 33, 613}, {2, 5, 2053},
                              {523, 19, 35}, {1, 613, 70},   {521, 67, 1}};
  int variant = 0;
  for (const DType dtype : kFloats) {
    for (const Product& p : products) {
      check_matmul(start(dtype), dtype, vary(p, variant += kVariantStep));
    }
  }
  // A half result too large to be summed in one piece of scratch.
  check_matmul(start(kBF16), kBF16,
               {.m = 523, .k = 3, .n = 515, .mode = Write::kAdd, .bias = true});
  // These are worth splitting over threads: by rows, by columns, and as a weight's gradient.
  for (const DType dtype : {kF32, kBF16}) {
    check_matmul(start(dtype), dtype, {.m = 517, .k = 131, .n = 67, .b = kTransposed});
    check_matmul(start(dtype), dtype,
                 {.m = 13,
                  .k = 613,
                  .n = 307,
                  .bias = true,
                  .activation = Activation::kSwish,
                  .derivative = true,
                  .wide_weight = true});
    check_matmul(
        start(dtype), dtype,
        {.m = 71, .k = 601, .n = 99, .a = kTransposed, .mode = Write::kAdd, .wide_out = true});
  }
}

TEST_P(Conformance, MatmulOfFactorsThatAreTooWideToReadInPlace) {
  for (int64_t m = 132; m < 138; ++m) {
    check_matmul(start(kF32), kF32, {.m = m, .k = m == 137 ? 512 : 11, .n = 17, .a = kTransposed});
  }
  check_matmul(start(kF32), kF32, {.m = 133, .k = 11, .n = 3, .a = kTransposed});
  check_matmul(start(kF32), kF32, {.m = 7, .k = 600, .n = 32});
  check_matmul(start(kF32), kF32, {.m = 7, .k = 1024, .n = 131, .mode = Write::kAdd});
  check_matmul(start(kF32), kF32, {.m = 7, .k = 2051, .n = 131, .b = kTransposed, .bias = true});
}

TEST_P(Conformance, MatmulInBf16ByEachRouteThatTheCpuAllows) {
  if (GetParam().kind != Subject::Kind::kCpu) GTEST_SKIP() << "the routes are the CPU's";
  using cpu::Bf16Matmuls;
  const Bf16Matmuls usual = cpu::bf16_matmuls();
  int variant = 0;
  for (const auto route : {Bf16Matmuls::kWidened, Bf16Matmuls::kOwnTiles, Bf16Matmuls::kOneDnn}) {
    if (route != Bf16Matmuls::kWidened && !cpu::simd::has_bf16()) continue;
    if (route == Bf16Matmuls::kOneDnn && !cpu::onednn::is_built()) continue;
    cpu::bf16_matmuls() = route;
    for (int i = 0; i < 8; ++i) {
      Product p = vary({67, 61, 70}, variant += kVariantStep);
      p.scaled = false;
      if (p.mode == Write::kOverwrite) p.activation = Activation::kMish;
      p.derivative = p.mode == Write::kOverwrite;
      check_matmul(start(kBF16), kBF16, p);
    }
  }
  cpu::bf16_matmuls() = usual;
}

TEST_P(Conformance, MatmulOverBatchAxes) {
  int variant = 0;
  for (const DType dtype : kFloats) {
    for (const Shape& batch : {Shape{1}, Shape{3}, Shape{2, 3}, Shape{2, 1, 2}}) {
      Product p = vary({5, 7, 19, batch}, variant += kVariantStep);
      check_matmul(start(dtype), dtype, p);
      p.a = kRepeatFirst;
      check_matmul(start(dtype), dtype, p);
      p.a = kTransposed;
      p.b = kRepeatFirst;
      check_matmul(start(dtype), dtype, p);
    }
    // A matrix whose rows are all one row.
    check_matmul(start(dtype), dtype, {.m = 7, .k = 5, .n = 19, .a = kRepeatFirst});
    check_matmul(start(dtype), dtype, {.m = 7, .k = 5, .n = 19, .b = kRepeatFirst});
  }
  check_matmul(start(kF32), kF32, {.m = 33, .k = 47, .n = 65, .batch = {29}, .b = kTransposed});
}

TEST_P(Conformance, MatmulWithAnActivation) {
  int variant = 0;
  for (const Activation activation : kActivations) {
    if (activation == Activation::kIdentity) continue;
    for (const DType dtype : kFloats) {
      for (const bool derivative : {false, true}) {
        Product p = vary({7, 9, derivative == is_half(dtype) ? 72 : 67}, variant += kVariantStep);
        p.mode = Write::kOverwrite;
        p.activation = activation;
        p.derivative = derivative;
        check_matmul(start(dtype), dtype, p);
      }
    }
  }
}

TEST_P(Conformance, MatmulKeepsNanAndInfinityToTheirRowsAndColumns) {
  for (const DType dtype : kFloats) {
    Trial trial = start(dtype);
    const auto& a = trial.input({3, 3}, dtype, {1, 2, 3, kNan, 0, 1, 0, 1, 2});
    const auto& b = trial.input({3, 3}, dtype, {kInf, 0, 1, 1, 2, 3, 1, 1, -kInf});
    const auto& out = trial.output({3, 3}, dtype);
    trial.run(kernel::Matmul{.a = a, .b = b, .out = out});
    trial.expect_exactly(out, {kInf, 7, -kInf, kNan, kNan, kNan, kNan, 4, -kInf});
  }
}

TEST_P(Conformance, MatmulRenewsTheHalfFormOfAWeight) {
  Backend& backend = backend_of(GetParam());
  Tensor weight = Tensor::full({5, 3}, 1, kF32, GetParam());
  const std::byte* const address = weight.data();
  const auto product = [&](DType dtype) {
    const Tensor out = Tensor::empty({1, 3}, kF32, GetParam());
    backend.run(
        kernel::Matmul{.a = Tensor::full({1, 5}, 1, dtype, GetParam()), .b = weight, .out = {out}});
    return out.to_vector<double>();
  };
  for (const DType dtype : {kBF16, kF16}) {
    for (const double value : {0.1, 0.3}) {
      weight.make_writable();
      ASSERT_EQ(weight.data(), address) << "a copy would hide a stale form";
      backend.run(kernel::Fill{.value = value, .out = weight});
      EXPECT_EQ(product(dtype), Values(3, 5 * stored(value, dtype)));
    }
  }
  EXPECT_EQ(product(kBF16), Values(3, 5 * stored(0.3, kBF16))) << "the other type's form was used";
}

struct Heads {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;

  Shape q() const { return {batch, queries, heads, depth}; }
  Shape k() const { return {batch, keys, heads, depth}; }
  Shape v() const { return {batch, keys, heads, value_depth}; }
  Shape out() const { return {batch, queries, heads, value_depth}; }
  Shape scores() const { return {batch, heads, queries, keys}; }
  /// Which vector of a [batch, tokens, heads, ...] tensor a token has; `head` counts over the
  /// batch.
  int64_t slot(int64_t head, int64_t token, int64_t tokens) const {
    return (head / heads * tokens + token) * heads + head % heads;
  }
};

constexpr Heads kHeads[] = {{1, 1, 1, 1, 1, 1},   {0, 2, 3, 3, 4, 4},    {2, 0, 3, 3, 4, 4},
                            {2, 2, 0, 3, 4, 4},   {1, 2, 3, 5, 0, 4},    {1, 2, 3, 5, 4, 0},
                            {1, 2, 64, 64, 8, 8}, {1, 1, 7, 311, 3, 17}, {1, 1, 67, 5, 65, 33}};
constexpr Heads kSmallHeads = {2, 3, 5, 19, 7, 9};
constexpr Heads kManyHeads = {2, 4, 64, 64, 32, 32};
/// Whole tiles for the CPU, with odd and even numbers of vectors.
constexpr Heads kTiledHeads[] = {{2, 2, 16, 64, 16, 32}, {1, 2, 48, 128, 32, 48}};
/// The sizes of a GPU's fused kernel.
constexpr Heads kBoardHeads[] = {
    {2, 3, 64, 64, 16, 16}, {1, 2, 64, 64, 32, 32}, {1, 1, 64, 64, 64, 64}};
constexpr double kScoreScale = 0.3;

/// For each head, scale * w x, or scale * w^T x. Here w is [batch, heads, queries, keys], and x and
/// the result are [batch, tokens, heads, depth].
enum class Over : uint8_t { kKeys, kQueries };
Sums mix(const Heads& h, const Values& w, Over over, const Operand& x, double scale) {
  const bool keys = over == Over::kKeys;
  const int64_t tokens = keys ? h.queries : h.keys, count = keys ? h.keys : h.queries;
  const int64_t depth = x.tensor.dim(-1);
  Sums result(h.batch * tokens * h.heads * depth);
  for (int64_t head = 0; count > 0 && head < h.batch * h.heads; ++head) {
    for (int64_t i = 0; i < tokens; ++i) {
      const double* const line = w.data() + head * h.queries * h.keys + (keys ? i * h.keys : i);
      for (int64_t d = 0; d < depth; ++d) {
        const double* const column = x.values.data() + h.slot(head, 0, count) * depth + d;
        result[h.slot(head, i, tokens) * depth + d] =
            dot(line, keys ? 1 : h.keys, column, h.heads * depth, count, scale);
      }
    }
  }
  return result;
}

void check_attention(Trial trial, DType dtype, const Heads& h, int variant) {
  const auto& q = trial.input(h.q(), dtype);
  const auto& k = trial.input(h.k(), dtype);
  const auto& v = trial.input(h.v(), dtype);
  Values offsets = trial.uniform(h.scores().size(), -2, 2);
  if (h.keys > 2 && h.scores().size() > h.keys) {
    offsets[1] = -kInf;
    offsets[h.keys] = 900;
  }
  const auto& bias = (variant & 1) != 0 ? trial.input(h.scores(), dtype, offsets) : kAbsent;
  const auto& out = trial.output(h.out(), dtype);
  const auto& weights = (variant & 2) != 0 ? trial.output(h.scores(), dtype) : kAbsent;
  trial.run(kernel::Attention{
      .q = q, .k = k, .v = v, .bias = bias, .scale = kScoreScale, .out = out, .weights = weights});

  Values want_weights;
  for (int64_t head = 0; head < h.batch * h.heads; ++head) {
    for (int64_t i = 0; i < h.queries; ++i) {
      const int64_t query = h.slot(head, i, h.queries);
      Values p(h.keys);
      for (int64_t j = 0; j < h.keys; ++j) {
        const double* const key = k.values.data() + h.slot(head, j, h.keys) * h.depth;
        p[j] = dot(q.values.data() + query * h.depth, 1, key, 1, h.depth, kScoreScale).value;
        if (bias.present()) p[j] += bias[(head * h.queries + i) * h.keys + j];
      }
      p = reference_log_softmax(p);
      for (double& weight : p) weight = std::exp(weight);
      want_weights.insert(want_weights.end(), p.begin(), p.end());
    }
  }
  trial.expect(weights, want_weights);
  // A weight near a tie may round either way, so the output is held to the kernel's own weights.
  const Tensor rounded = Tensor::empty(h.scores(), dtype, q.tensor.device());
  backend_of(rounded).run(kernel::Attention{.q = q,
                                            .k = k,
                                            .v = v,
                                            .bias = bias,
                                            .scale = kScoreScale,
                                            .out = Tensor::empty(h.out(), dtype, rounded.device()),
                                            .weights = rounded});
  trial.expect(
      out, mix(h, is_half(dtype) ? rounded.to_vector<double>() : want_weights, Over::kKeys, v, 1));
}

TEST_P(Conformance, Attention) {
  for (const DType dtype : kFloats) {
    for (const Heads& h : kHeads) check_attention(start(dtype), dtype, h, 3);
    for (const int variant : {0, 1, 2, 3})
      check_attention(start(dtype), dtype, kSmallHeads, variant);
  }
  check_attention(start(kF32), kF32, kManyHeads, 1);
}

TEST_P(Conformance, AttentionOfWholeTiles) {
  for (const DType dtype : {kF32, kBF16}) {
    for (const int variant : {0, 1, 2, 3})
      check_attention(start(dtype), dtype, kTiledHeads[variant % 2], variant);
  }
}

TEST_P(Conformance, AttentionOverABoard) {
  for (const DType dtype : {kF16, kBF16}) {
    for (const Heads& h : kBoardHeads) {
      for (const int variant : {0, 3}) check_attention(start(dtype), dtype, h, variant);
    }
  }
}

/// The low four bits of `variant` choose the destinations, and the high four their modes.
void check_attention_backward(Trial trial, DType dtype, const Heads& h, int variant) {
  const auto& q = trial.input(h.q(), dtype);
  const auto& k = trial.input(h.k(), dtype);
  const auto& v = trial.input(h.v(), dtype);
  const auto& weights =
      trial.input(h.scores(), dtype, trial.uniform(h.scores().size(), 0, 2.0 / h.keys));
  const auto& dout = trial.input(h.out(), dtype);
  const auto destination = [&](int bit, const Shape& shape) -> const Operand& {
    if ((variant >> bit & 1) == 0) return kAbsent;
    return trial.output(shape, dtype, kModes[variant >> (4 + bit) & 1]);
  };
  const auto& dq = destination(0, h.q());
  const auto& dk = destination(1, h.k());
  const auto& dv = destination(2, h.v());
  const auto& dbias = destination(3, h.scores());
  trial.run(kernel::AttentionBackward{.q = q,
                                      .k = k,
                                      .v = v,
                                      .weights = weights,
                                      .scale = kScoreScale,
                                      .dout = dout,
                                      .dq = dq,
                                      .dk = dk,
                                      .dv = dv,
                                      .dbias = dbias});

  Values dscores(h.scores().size());
  for (int64_t row = 0; row < h.batch * h.heads * h.queries; ++row) {
    const int64_t head = row / h.queries, first = row * h.keys;
    const double* const from =
        dout.values.data() + h.slot(head, row % h.queries, h.queries) * h.value_depth;
    double mean = 0;
    for (int64_t j = 0; j < h.keys; ++j) {
      const double* const value = v.values.data() + h.slot(head, j, h.keys) * h.value_depth;
      dscores[first + j] = dot(from, 1, value, 1, h.value_depth).value;
      mean += weights[first + j] * dscores[first + j];
    }
    for (int64_t i = first; i < first + h.keys; ++i) dscores[i] = weights[i] * (dscores[i] - mean);
  }
  trial.expect(dbias, dscores);
  if (is_half(dtype)) {
    const Tensor rounded = Tensor::empty(h.scores(), dtype, q.tensor.device());
    backend_of(rounded).run(kernel::AttentionBackward{.q = q,
                                                      .k = k,
                                                      .v = v,
                                                      .weights = weights,
                                                      .scale = kScoreScale,
                                                      .dout = dout,
                                                      .dbias = {rounded}});
    dscores = rounded.to_vector<double>();
  }
  trial.expect(dq, mix(h, dscores, Over::kKeys, k, kScoreScale));
  trial.expect(dk, mix(h, dscores, Over::kQueries, q, kScoreScale));
  trial.expect(dv, mix(h, weights.values, Over::kQueries, dout, 1));
}

TEST_P(Conformance, AttentionBackward) {
  for (const DType dtype : kFloats) {
    for (const Heads& h : kHeads) check_attention_backward(start(dtype), dtype, h, 0x0f);
    for (const int variant : {0x00, 0x01, 0x02, 0x04, 0x08, 0x57, 0xaf, 0xff}) {
      check_attention_backward(start(dtype), dtype, kSmallHeads, variant);
    }
  }
  check_attention_backward(start(kF32), kF32, kManyHeads, 0x3f);
}

TEST_P(Conformance, AttentionBackwardOfWholeTiles) {
  for (const DType dtype : {kF32, kBF16}) {
    for (const int variant : {0x00, 0x01, 0x02, 0x04, 0x08, 0x0f, 0x57, 0xaf}) {
      check_attention_backward(start(dtype), dtype, kTiledHeads[0], variant);
    }
    check_attention_backward(start(dtype), dtype, kTiledHeads[1], 0x3f);
  }
}

TEST_P(Conformance, AttentionBackwardOverABoard) {
  for (const DType dtype : {kF16, kBF16}) {
    for (const Heads& h : kBoardHeads) check_attention_backward(start(dtype), dtype, h, 0x0f);
    for (const int variant : {0x01, 0x02, 0x04, 0x08, 0x5f, 0xaf}) {
      check_attention_backward(start(dtype), dtype, kBoardHeads[1], variant);
    }
  }
}

}  // namespace
}  // namespace tabiya::conformance
