// The kernels and arguments that only a backend which fuses has.

#include <algorithm>

#include "tabiya/engine/tensor/views.h"
#include "tests/engine/backends/conformance.h"
#include "tests/support/gpu.h"

namespace tabiya::conformance {
namespace {

using enum DType;
using enum Subject::Kind;

class FusedConformance : public Conformance {};

INSTANTIATE_TEST_SUITE_P(StandIn, FusedConformance,
                         ::testing::Values(Subject{kStandIn}, Subject{kWideStandIn, true}));
INSTANTIATE_TEST_SUITE_P(Cuda, FusedConformance,
                         ::testing::Values(Subject{kGpu}, Subject{kGpu, true}));

Values make(int64_t count, const auto& value) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = value(i);
  return values;
}

/// Adds each of `count` terms to the sum that `place` names.
Sums sum_into(int64_t sums, int64_t count, const auto& place, const auto& term) {
  Sums result(sums);
  for (int64_t i = 0; i < count; ++i) result[place(i)].add(term(i));
  return result;
}

Sums column_sums(const Shape& shape, const auto& term) {
  return sum_into(shape[1], shape.size(), [&](int64_t i) { return i % shape[1]; }, term);
}

/// The last two need a tree of blocks for their sums, and a pass of their own for a norm's.
const Shape kRowShapes[] = {{0, 5}, {3, 37}, {5, 40}, {850, 256}, {3, 2056}};

TEST_P(FusedConformance, MatmulAddsAResidualOrKeepsItsArgument) {
  for (const DType dtype : kFloats) {
    for (const int64_t k : {0, 7, 16}) {
      const Shape shape = {2, 5, 24};
      Trial trial = start(dtype);
      const auto &a = trial.input({2, 5, k}, dtype), &b = trial.input({2, k, 24}, dtype);
      const auto &residual = trial.input(shape, dtype), &sum = trial.output(shape, dtype);
      const auto &argument = trial.output(shape, dtype), &y = trial.output(shape, dtype);
      trial.run_all([&](Backend& backend) {
        backend.run(kernel::Matmul{.a = a, .b = b, .scale = 0.5, .out = sum, .residual = residual});
        backend.run(kernel::Matmul{.a = a,
                                   .b = b,
                                   .scale = 0.5,
                                   .activation = Activation::kMish,
                                   .out = y,
                                   .argument = argument});
      });
      Sums want = sum_into(
          shape.size(), shape.size() * k, [&](int64_t i) { return i / k; },
          [&](int64_t i) {
            const int64_t row = i / k / 24;
            return 0.5 * a[row * k + i % k] * b[(row / 5 * k + i % k) * 24 + i / k % 24];
          });
      trial.expect(argument, want);
      trial.expect(
          y, make(shape.size(), [&](int64_t i) {
            return reference_activation(Activation::kMish, stored(want[i].value, dtype)).value;
          }));
      for (int64_t i = 0; i < shape.size(); ++i) want[i].add(residual[i]);
      trial.expect(sum, want);
    }
  }
}

/// Runs a dense layer with Mish each way. Small whole numbers make every matmul exact, so the
/// routes that round its result and those that do not must agree.
void check_mish_layer(Trial trial, DType dtype, int64_t rows, int64_t k, int64_t n, int options) {
  const bool has_bias = (options & 1) != 0, keeps_argument = (options & 2) != 0;
  const DType wide = widened(dtype);
  const auto small = [&](const Shape& shape, DType type) -> const Operand& {
    return trial.input(shape, type, trial.whole(shape.size(), -1, 1));
  };
  const auto &x = small({rows, k}, dtype), &z = trial.input({rows, n}, dtype);
  const auto &first = small({k, n}, keeps_argument ? wide : dtype), &second = small({n, k}, wide);
  const auto& bias = has_bias ? small({n}, wide) : kAbsent;
  const auto &y = trial.output({rows, n}, dtype), &dz = trial.output({rows, n}, dtype);
  const auto& argument = keeps_argument ? trial.output({rows, n}, dtype) : y;
  const auto& dbias = has_bias ? trial.output({n}, wide, kModes[options / 2]) : kAbsent;
  constexpr double kScale = 0.25;
  trial.run_all([&](Backend& backend) {
    backend.run(kernel::Matmul{.a = x,
                               .b = first,
                               .scale = kScale,
                               .bias = bias,
                               .activation = Activation::kMish,
                               .out = y,
                               .argument = argument});
    backend.run(kernel::HiddenGradient{Activation::kMish, x, second, kScale, z, dz, dbias});
  });
  const auto times = [&](const Operand& weights, int64_t i, int64_t term_stride, int64_t stride) {
    double sum = 0;
    for (int64_t j = 0; j < k; ++j)
      sum += x[i / n * k + j] * weights[j * term_stride + i % n * stride];
    return kScale * sum;
  };
  const auto mish = [](double at) { return reference_activation(Activation::kMish, at); };
  const Values want = make(
      rows * n, [&](int64_t i) { return times(first, i, n, 1) + (has_bias ? bias[i % n] : 0); });
  if (keeps_argument) trial.expect_exactly(argument, want);
  trial.expect(y, make(rows * n, [&](int64_t i) { return mish(want[i]).value; }));
  const Values want_dz =
      make(rows * n, [&](int64_t i) { return times(second, i, 1, k) * mish(z[i]).derivative; });
  trial.expect(dz, want_dz);
  trial.expect(dbias, column_sums({rows, n}, [&](int64_t i) { return want_dz[i]; }));
}

/// These have rows, k and n. After the first three come parts of a tile, an odd number of tiles for
/// a cluster of two, and more steps along k than the kernel has stages.
constexpr int64_t kMishLayers[][3] = {{0, 8, 8},     {5, 7, 24},    {5, 16, 12}, {1, 8, 8},
                                      {300, 24, 72}, {513, 8, 192}, {9, 520, 16}};

TEST_P(FusedConformance, AMishLayerEachWay) {
  int options = 0;
  for (const DType dtype : {kF32, kBF16}) {
    for (const auto [rows, k, n] : kMishLayers)
      check_mish_layer(start(dtype), dtype, rows, k, n, options++ % 4);
  }
}

TEST_P(FusedConformance, AMishLayerEachWayInEpilogues) {
  const Device device = GetParam();
  if (!testing::has_epilogues(device)) GTEST_SKIP() << "it needs CUTLASS and an sm_90 GPU";
  const testing::WithVariants route(device, "epilogues=cutlass");
  const int64_t before = testing::stand_in_state().mish_matmuls;
  for (const auto [rows, k, n] : kMishLayers) {
    for (int options = 0; options < 4; ++options)
      check_mish_layer(start(kBF16), kBF16, rows, k, n, options);
  }
  if (testing::is_stand_in(device) && GetParam().aligned) {
    // Four sizes fit. Each has four sets of options, and runs twice each way.
    EXPECT_EQ(testing::stand_in_state().mish_matmuls - before, 4 * 4 * 2 * 2);
  }
  // On a GPU, each block then takes several tiles.
  if (!testing::is_stand_in(device)) check_mish_layer(start(kBF16), kBF16, 20'000, 72, 384, 3);
}

TEST_P(FusedConformance, BiasBackwardComputesTheDerivative) {
  for (const DType dtype : {kF64, kF32, kBF16}) {
    for (const Shape& shape : kRowShapes) {
      Trial trial = start(dtype);
      const auto &dy = trial.input(shape, dtype), &z = trial.input(shape, dtype);
      const auto &dz = trial.output(shape, dtype),
                 &dbias = trial.output({shape[1]}, widened(dtype), Write::kAdd);
      trial.run(kernel::BiasBackward{dy, z, dz, dbias, Activation::kSwish});
      const Values want = make(shape.size(), [&](int64_t i) {
        return dy[i] * reference_activation(Activation::kSwish, z[i]).derivative;
      });
      trial.expect(dz, want);
      trial.expect(dbias, column_sums(shape, [&](int64_t i) { return want[i]; }));
    }
  }
}

void check_norm_of_sum(Trial trial, DType dtype, const Shape& shape) {
  constexpr double kBranchScale = 0.7, kEpsilon = 1e-3;
  const int64_t rows = shape[0], n = shape[1];
  const DType wide = widened(dtype);
  const auto &x = trial.input(shape, dtype), &dy = trial.input(shape, dtype);
  const auto &shift = trial.input({n}, wide), &scale = trial.input({n}, wide),
             &bias = trial.input({n}, wide);
  const auto &y = trial.output(shape, dtype), &dx = trial.output(shape, dtype);
  const auto &mean = trial.output({rows}, wide), &inverse = trial.output({rows}, wide);
  const auto &dscale = trial.output({n}, wide), &dbias = trial.output({n}, wide),
             &dshift = trial.output({n}, wide, Write::kAdd);
  trial.run_all([&](Backend& backend) {
    backend.run(kernel::LayerNorm{.x = x,
                                  .branch_scale = kBranchScale,
                                  .scale = scale,
                                  .bias = bias,
                                  .epsilon = kEpsilon,
                                  .y = y,
                                  .inverse_deviation = inverse,
                                  .shift = shift,
                                  .mean = mean});
    backend.run(kernel::LayerNormBackward{.normalized = x,
                                          .inverse_deviation = inverse,
                                          .scale = scale,
                                          .branch_scale = kBranchScale,
                                          .dy = dy,
                                          .dx = dx,
                                          .dscale = dscale,
                                          .dbias = dbias,
                                          .mean = mean,
                                          .shift = shift,
                                          .dshift = dshift});
  });

  const auto row_means = [&](const auto& term) {
    return sum_into(
        rows, shape.size(), [&](int64_t i) { return i / n; },
        [&](int64_t i) { return term(i) / n; });
  };
  const auto s = [&](int64_t i) { return x[i] + kBranchScale * shift[i % n]; };
  const Sums means = row_means(s);
  const Sums variances =
      row_means([&](int64_t i) { return std::pow(s(i) - means[i / n].value, 2); });
  const Values inverses =
      make(rows, [&](int64_t row) { return 1 / std::sqrt(variances[row].value + kEpsilon); });
  const auto v = [&](int64_t i) { return (s(i) - means[i / n].value) * inverses[i / n]; };
  const auto g = [&](int64_t i) { return dy[i] * scale[i % n]; };
  const Sums g_means = row_means(g), along = row_means([&](int64_t i) { return g(i) * v(i); });
  const Values want_dx = make(shape.size(), [&](int64_t i) {
    return inverses[i / n] * (g(i) - g_means[i / n].value - v(i) * along[i / n].value);
  });
  trial.expect(mean, means);
  trial.expect(inverse, inverses);
  trial.expect(y, make(shape.size(), [&](int64_t i) { return v(i) * scale[i % n] + bias[i % n]; }));
  trial.expect(dx, want_dx);
  trial.expect(dscale, column_sums(shape, [&](int64_t i) { return dy[i] * v(i); }));
  trial.expect(dbias, column_sums(shape, [&](int64_t i) { return dy[i]; }));
  // Long rows are summed after dx is rounded, so the wide types check those sums.
  if (is_half(dtype) && n > 256) return;
  trial.expect(dshift, column_sums(shape, [&](int64_t i) { return kBranchScale * want_dx[i]; }));
}

TEST_P(FusedConformance, ALayerNormKeepsOnlyItsMoments) {
  for (const DType dtype : {kF64, kF32, kBF16}) {
    for (const Shape& shape : kRowShapes) check_norm_of_sum(start(dtype), dtype, shape);
  }
}

TEST_P(FusedConformance, Copies) {
  for (const DType dtype : kFloats) {
    Trial trial = start(dtype);
    std::vector<kernel::Copy> copies;
    std::vector<std::pair<const Operand*, Values>> wanted;
    for (int64_t i = 0; i < 30; ++i) {
      const Shape shape = {i % 7, 1 + 5 * i};
      const auto& x = i % 4 == 3 ? kAbsent
                                 : trial.input(shape, widened(dtype),
                                               i % 3 == 0 ? Layout::kTransposed : Layout::kDense);
      const auto& out = trial.output(shape, dtype, kModes[i % 5 == 0], Layout::kPadded);
      copies.push_back({x, out});
      wanted.emplace_back(&out, x.present() ? x.values : Values(shape.size()));
    }
    trial.run(kernel::Copies{copies});
    for (const auto& [out, values] : wanted) trial.expect(*out, values);
  }
}

struct Images {
  Shape shape;
  int64_t groups;

  int64_t count() const { return shape[0] / groups * shape[1]; }
  int64_t entry_of(int64_t i) const {
    return i / shape[2] / shape[1] % groups * shape[2] + i % shape[2];
  }
  Sums totals(const auto& term) const {
    return sum_into(groups * shape[2], shape.size(), [&](int64_t i) { return entry_of(i); }, term);
  }
};

const Images kImages[] = {
    {{1, 1, 1}, 1}, {{6, 5, 37}, 3}, {{4, 64, 24}, 2}, {{2, 3, 264}, 1}, {{14, 64, 256}, 1}};

TEST_P(FusedConformance, ChannelMoments) {
  for (const DType dtype : {kF64, kF32, kF16}) {
    for (const Images& images : kImages) {
      Trial trial = start(dtype);
      const Shape table = {images.groups, images.shape[2]};
      const auto& x = trial.input(images.shape, dtype, trial.uniform(images.shape.size(), 98, 102));
      const auto &mean = trial.output(table, widened(dtype)),
                 &variance = trial.output(table, widened(dtype));
      trial.run(kernel::ChannelMoments{x, mean, variance});
      const Sums means = images.totals([&](int64_t i) { return x[i] / images.count(); });
      trial.expect(mean, means);
      trial.expect(variance, images.totals([&](int64_t i) {
        return std::pow(x[i] - means[images.entry_of(i)].value, 2) / images.count();
      }));
    }
  }
}

TEST_P(FusedConformance, PixelSumsAlsoScaleTheGradient) {
  for (const DType dtype : kFloats) {
    for (const Images& images : std::span(kImages).first(4)) {
      Trial trial = start(dtype);
      const Shape& shape = images.shape;
      const auto &x = trial.input(shape, dtype), &dy = trial.input(shape, dtype);
      const auto& scale = trial.input({images.groups, shape[2]}, widened(dtype));
      const auto &sums = trial.output(shape.without(1), widened(dtype)),
                 &products = trial.output(shape.without(1), widened(dtype));
      const auto& scaled = trial.output(shape, dtype, kModes[images.groups % 2]);
      trial.run(kernel::PixelSums{x, {}, dy, {}, sums, products, scale, scaled});
      trial.expect(products,
                   Images{shape, shape[0]}.totals([&](int64_t i) { return dy[i] * x[i]; }));
      trial.expect(
          scaled, make(shape.size(), [&](int64_t i) { return dy[i] * scale[images.entry_of(i)]; }));
    }
  }
}

void check_batch_norm_backward(Trial trial, DType dtype, const Images& images, Activation f,
                               Write mode) {
  const Shape table = {images.groups, images.shape[2]};
  const DType wide = widened(dtype);
  const auto &x = trial.input(images.shape, dtype), &dy = trial.input(images.shape, dtype);
  const auto &mean = trial.input(table, wide), &inverse = trial.input(table, wide);
  const auto &factor = trial.input(table, wide), &offset = trial.input(table, wide);
  const auto &dscale = trial.output(table, wide), &dbias = trial.output(table, wide),
             &dx = trial.output(images.shape, dtype, mode);
  trial.run(kernel::BatchNormBackward{f, x, dy, mean, inverse, factor, offset, dscale, dbias, dx});
  const Values dz = make(images.shape.size(), [&](int64_t i) {
    return dy[i] *
           reference_activation(f, x[i] * factor[images.entry_of(i)] + offset[images.entry_of(i)])
               .derivative;
  });
  const auto v = [&](int64_t i) {
    return (x[i] - mean[images.entry_of(i)]) * inverse[images.entry_of(i)];
  };
  const Sums sums = images.totals([&](int64_t i) { return dz[i]; });
  const Sums products = images.totals([&](int64_t i) { return dz[i] * v(i); });
  trial.expect(dbias, sums);
  trial.expect(dscale, products);
  Sums want(dz.size());
  for (int64_t i = 0; i < std::ssize(want); ++i) {
    const int64_t entry = images.entry_of(i);
    for (const double term : {dz[i], -sums[entry].value / images.count(),
                              -v(i) * products[entry].value / images.count()}) {
      want[i].add(factor[entry] * term);
    }
  }
  trial.expect(dx, want);
}

TEST_P(FusedConformance, BatchNormBackward) {
  for (const DType dtype : {kF64, kF32, kBF16}) {
    for (const Images& images : kImages)
      check_batch_norm_backward(start(dtype), dtype, images, Activation::kMish, Write::kOverwrite);
    check_batch_norm_backward(start(dtype), dtype, kImages[2], Activation::kIdentity, Write::kAdd);
  }
}

void check_excite(Trial trial, DType dtype, const Shape& shape, Write mode) {
  constexpr Activation kF = Activation::kMish;
  const int64_t channels = shape[2];
  const auto &x = trial.input(shape, dtype), &skip = trial.input(shape, dtype),
             &dy = trial.input(shape, dtype);
  const auto &gates = trial.input({shape[0], 2 * channels}, dtype), &y = trial.output(shape, dtype);
  const auto &dx = trial.output(shape, dtype, mode), &dskip = trial.output(shape, dtype, mode);
  const auto& dgates = trial.output(gates.tensor.shape(), dtype, mode);
  trial.run_all([&](Backend& backend) {
    backend.run(kernel::Excite{kF, x, gates, skip, y});
    backend.run(kernel::ExciteBackward{kF, x, gates, skip, dy, dx, dgates, dskip});
  });
  Values want_y, want_dx, want_dskip;
  Sums want_dgates(gates.values.size());
  for (int64_t i = 0; i < shape.size(); ++i) {
    const int64_t at = i / channels / shape[1] * 2 * channels + i % channels;
    const auto gate = reference_activation(Activation::kSigmoid, gates[at]);
    const auto [value, derivative] =
        reference_activation(kF, skip[i] + x[i] * gate.value + gates[at + channels]);
    want_y.push_back(value);
    want_dskip.push_back(dy[i] * derivative);
    want_dx.push_back(dy[i] * derivative * gate.value);
    want_dgates[at].add(dy[i] * derivative * x[i] * gate.derivative);
    want_dgates[at + channels].add(dy[i] * derivative);
  }
  trial.expect(y, want_y);
  trial.expect(dx, want_dx);
  trial.expect(dskip, want_dskip);
  trial.expect(dgates, want_dgates);
}

TEST_P(FusedConformance, ExciteAndItsGradient) {
  for (const DType dtype : kFloats) {
    for (const Images& images : std::span(kImages).first(4))
      check_excite(start(dtype), dtype, images.shape, kModes[images.groups % 2]);
  }
}

/// The conformance of attention on dense arrays and stored weights is tested elsewhere, so that is
/// the reference here.
void check_joined_attention(Trial trial, DType dtype, const Shape& shape) {
  constexpr double kScale = 0.3;
  const int64_t inner = shape[2] * shape[3];
  const Shape joined = {shape[0], shape[1], 3 * inner};
  const auto part = [&](const Tensor& all, int64_t index) {
    return all.view(shape, {shape[1] * joined[2], joined[2], shape[3], 1}, index * inner);
  };
  const auto &qkv = trial.input(joined, dtype), &dout = trial.input(shape, dtype);
  const auto& bias = trial.input({shape[0], shape[2], shape[1], shape[1]}, dtype);
  const auto &out = trial.output(shape, dtype), &dqkv = trial.output(joined, dtype);
  const auto &dbias = trial.output(bias.tensor.shape(), dtype),
             &sums = trial.output({3 * inner}, widened(dtype), Write::kAdd);
  const auto sums_of = [&](int64_t index) {
    return Destination{sums.tensor.view({inner}, {1}, index * inner), Write::kAdd};
  };
  const Tensor q = part(qkv, 0), k = part(qkv, 1), v = part(qkv, 2);
  trial.run_all([&](Backend& backend) {
    backend.run(kernel::Attention{q, k, v, bias, kScale, out});
    backend.run(kernel::AttentionBackward{q,
                                          k,
                                          v,
                                          {},
                                          kScale,
                                          dout,
                                          {part(dqkv, 0)},
                                          {part(dqkv, 1)},
                                          {part(dqkv, 2)},
                                          dbias,
                                          bias,
                                          sums_of(0),
                                          sums_of(1),
                                          sums_of(2)});
  });

  // These arrays are aligned as the trial's are, so that both take the same route.
  const auto like = [&](const Tensor& x) { return trial.output(x.shape(), dtype).tensor; };
  const Tensor weights = like(bias), want_out = like(out), want_dbias = like(bias),
               want_dqkv = like(qkv);
  Backend& backend = backend_of(q);
  backend.run(kernel::Attention{views::dense(q), views::dense(k), views::dense(v), bias, kScale,
                                want_out, weights});
  backend.run(kernel::AttentionBackward{views::dense(q),
                                        views::dense(k),
                                        views::dense(v),
                                        weights,
                                        kScale,
                                        dout,
                                        {part(want_dqkv, 0)},
                                        {part(want_dqkv, 1)},
                                        {part(want_dqkv, 2)},
                                        {want_dbias}});
  const Values gradients = want_dqkv.to_vector<double>();
  trial.expect(out, want_out.to_vector<double>());
  trial.expect(dbias, want_dbias.to_vector<double>());
  trial.expect(dqkv, gradients);
  // The sums may be taken before their terms are rounded, which moves each by half a last place.
  Sums want_sums =
      column_sums({shape[0] * shape[1], joined[2]}, [&](int64_t i) { return gradients[i]; });
  for (Sum& sum : want_sums)
    sum.magnitude *= is_half(dtype) ? (dtype == kF16 ? 0x1p-11 : 0x1p-8) / 1e-5 : 1;
  trial.expect(sums, want_sums);
}

TEST_P(FusedConformance, AttentionReadsJoinedColumnsAndComputesItsWeightsAgain) {
  for (const DType dtype : {kF64, kF32}) check_joined_attention(start(dtype), dtype, {2, 5, 3, 7});
  if (!GetParam().aligned) return;
  for (const int64_t depth : {16, 32, 64})
    check_joined_attention(start(kBF16), kBF16, {2, 64, 2, depth});
  check_joined_attention(start(kF16), kF16, {26, 64, 1, 16});
}

}  // namespace
}  // namespace tabiya::conformance
