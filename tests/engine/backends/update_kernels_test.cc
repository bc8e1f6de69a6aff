// The two passes of an update: SumGradients and Update.

#include "tests/engine/backends/conformance.h"

namespace tabiya::conformance {
namespace {

using enum DType;
using Rule = kernel::Update::Rule;
using Sizes = std::vector<int64_t>;

const Sizes kSmall = {37, 1, 0, 1031, 64, 5};
const Sizes kLarge = {3, 70'001, 30'011, 19};
/// The second and third start at multiples of four, where a GPU takes vectors.
const Sizes kAligned = {2, 9003, 4098, 7};

/// Parameters without their tensors, with gaps between them. Every third is frozen.
std::vector<kernel::Parameter> lay_out(const Sizes& sizes) {
  std::vector<kernel::Parameter> parameters;
  int64_t offset = 2;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    parameters.push_back({.offset = offset,
                          .frozen = i % 3 == 0 && i > 0,
                          .l2 = i % 2 == 0 ? 0 : 0.25f,
                          .weight_decay = i < 2 ? 0.125f : 0});
    offset += sizes[i] + i % 3;
  }
  return parameters;
}

int64_t flat_length(const Sizes& sizes) {
  return sizes.empty() ? 3 : lay_out(sizes).back().offset + sizes.back() + 3;
}

struct Gradients {
  Sizes sizes = kSmall;
  int buffers = 3;
  float max_norm = 1.5;
  /// Goes into the first gradient of the last buffer.
  double first = 1;
  double loss_scale = 1;  ///< 1 leaves it out.
};

void check_sum(Trial trial, const Gradients& c) {
  const int64_t length = flat_length(c.sizes);
  const int64_t count = std::ssize(c.sizes);
  std::vector<const Operand*> buffers;
  std::vector<Tensor> flat;
  for (int i = 0; i < c.buffers; ++i) {
    Values values = trial.uniform(length, -2, 2);
    if (i == c.buffers - 1) values[2] = c.first;
    // A gap may hold anything.
    values[0] = kNan;
    buffers.push_back(i == 0 ? &trial.state({length}, kF32, values)
                             : &trial.input({length}, kF32, values));
    flat.push_back(buffers.back()->tensor);
  }

  std::vector<kernel::Parameter> parameters = lay_out(c.sizes);
  Values want = buffers[0]->values;
  Values want_gradient_squares(count);
  Values want_weight_squares(count);
  double all = 0, unfrozen = 0;
  for (int64_t p = 0; p < count; ++p) {
    kernel::Parameter& parameter = parameters[p];
    const auto& weight = trial.input({c.sizes[p]}, kF32);
    parameter.weight = weight.tensor;
    for (int64_t i = 0; i < c.sizes[p]; ++i) {
      double gradient = 2 * parameter.l2 * weight[i];
      for (const Operand* buffer : buffers) {
        gradient += (*buffer)[parameter.offset + i] / c.loss_scale;
      }
      want[parameter.offset + i] = gradient;
      want_gradient_squares[p] += gradient * gradient;
      want_weight_squares[p] += weight[i] * weight[i];
    }
    all += want_gradient_squares[p];
    if (!parameter.frozen) unfrozen += want_gradient_squares[p];
  }

  const auto& gradient_squares = trial.output({count}, kF64);
  const auto& weight_squares = trial.output({count}, kF64);
  const auto& norm = trial.output({}, kF32);
  const auto& clip = trial.output({}, kF32);
  const bool finite = std::isfinite(all);
  const auto& skip = trial.state({}, kBool, {finite ? 1.0 : 0.0});
  const auto& scale = c.loss_scale != 1 ? trial.input({}, kF32, Values{c.loss_scale}) : kAbsent;
  trial.run(kernel::SumGradients{.buffers = flat,
                                 .parameters = parameters,
                                 .max_norm = c.max_norm,
                                 .gradient_squares = gradient_squares,
                                 .weight_squares = weight_squares,
                                 .norm = norm,
                                 .clip = clip,
                                 .skip = skip,
                                 .loss_scale = scale});
  trial.expect(*buffers[0], want);
  trial.expect(gradient_squares, want_gradient_squares);
  trial.expect(weight_squares, want_weight_squares);
  trial.expect(norm, Values{std::sqrt(all)});
  trial.expect_exactly(skip, {finite ? 0.0 : 1.0});
  if (!finite) return;
  trial.expect(clip, Values{c.max_norm == 0 ? 1 : std::fmin(1, c.max_norm / std::sqrt(unfrozen))});
}

TEST_P(Conformance, SumGradients) {
  const Gradients cases[] = {{},
                             {.buffers = 1},
                             {.max_norm = 0},
                             {.max_norm = 1e6},
                             {.first = kNan},
                             {.first = -kInf},
                             {.loss_scale = 8},
                             {.first = kInf, .loss_scale = 65536},
                             {.sizes = {}},
                             {.sizes = kAligned},
                             {.sizes = kAligned, .buffers = 1},
                             {.sizes = kLarge, .buffers = 2, .max_norm = 100}};
  for (const Gradients& c : cases) check_sum(start(kF32), c);
}

struct Step {
  Rule rule;
  bool momentum = true;
  bool nesterov = false;
  int64_t count = 0;
  bool skip = false;
  Sizes sizes = kSmall;
};

constexpr float kBeta1 = 0.9f;
constexpr float kBeta2 = 0.98f;
constexpr float kEpsilon = 0.01f;
constexpr float kShare = 0.3f;
constexpr double kRate = 0.5;
constexpr double kClip = 0.75;

/// Advances the moments, and returns u.
double direction(const Step& step, double g, double decay, double& m, double& v) {
  const double b1 = kBeta1, b2 = kBeta2, t = step.count + 1;
  if (step.rule == Rule::kSgd) {
    if (!step.momentum) return g;
    m = g + b1 * m;
    return step.nesterov ? g + b1 * m : m;
  }
  m = b1 * m + (1 - b1) * g;
  v = b2 * v + (1 - b2) * g * g;
  const double ahead = b1 * m / (1 - std::pow(b1, t + 1)) + (1 - b1) * g / (1 - std::pow(b1, t));
  return ahead / (std::sqrt(v / (1 - std::pow(b2, t))) + kEpsilon) + decay;
}

void check_update(Trial trial, const Step& step) {
  const auto& gradients = trial.input({flat_length(step.sizes)}, kF32);
  std::vector<kernel::Parameter> parameters = lay_out(step.sizes);
  std::vector<std::pair<const Operand*, Values>> wanted;
  for (size_t p = 0; p < parameters.size(); ++p) {
    kernel::Parameter& parameter = parameters[p];
    const int64_t size = step.sizes[p];
    Values w = trial.uniform(size, -2, 2);
    Values m = trial.uniform(size, -1, 1);
    Values v = trial.uniform(size, 0.01, 1);
    Values average = trial.uniform(size, -2, 2);
    const auto attach = [&](Tensor& tensor, const Values& values, bool present) {
      const Operand& operand = present ? trial.state({size}, kF32, values) : kAbsent;
      tensor = operand.tensor;
      return &operand;
    };
    const bool moves = !parameter.frozen;
    const Operand* const operands[] = {
        attach(parameter.weight, w, true),
        attach(parameter.first_moment, m, moves && step.momentum),
        attach(parameter.second_moment, v, moves && step.rule == Rule::kNAdam),
        attach(parameter.average, average, p % 2 == 1)};
    for (int64_t i = 0; !step.skip && i < size; ++i) {
      const double g = kClip * gradients[parameter.offset + i];
      if (moves) w[i] -= kRate * direction(step, g, parameter.weight_decay * w[i], m[i], v[i]);
      average[i] += kShare * (w[i] - average[i]);
    }
    wanted.insert(wanted.end(),
                  {{operands[0], w}, {operands[1], m}, {operands[2], v}, {operands[3], average}});
  }
  const auto& count = trial.state({}, kI64, {static_cast<double>(step.count)});
  trial.run(kernel::Update{.rule = step.rule,
                           .beta1 = kBeta1,
                           .beta2 = kBeta2,
                           .epsilon = kEpsilon,
                           .nesterov = step.nesterov,
                           .average_share = kShare,
                           .gradients = gradients,
                           .parameters = parameters,
                           .rate = trial.input({}, kF32, Values{kRate}),
                           .clip = trial.input({}, kF32, Values{kClip}),
                           .skip = trial.input({}, kBool, Values{step.skip ? 1.0 : 0.0}),
                           .count = count});
  for (const auto& [operand, want] : wanted) {
    if (step.skip) {
      trial.expect_exactly(*operand, want);
    } else {
      trial.expect(*operand, want);
    }
  }
  trial.expect_exactly(count, {step.count + (step.skip ? 0.0 : 1.0)});
}

TEST_P(Conformance, Update) {
  const Step steps[] = {{.rule = Rule::kNAdam},
                        {.rule = Rule::kNAdam, .count = 5'000'000'000},
                        {.rule = Rule::kNAdam, .count = 6, .sizes = kLarge},
                        {.rule = Rule::kNAdam, .count = 6, .skip = true},
                        {.rule = Rule::kNAdam, .sizes = {}},
                        {.rule = Rule::kNAdam, .count = 6, .sizes = kAligned},
                        {.rule = Rule::kSgd, .sizes = kAligned},
                        {.rule = Rule::kSgd},
                        {.rule = Rule::kSgd, .nesterov = true, .count = 6},
                        {.rule = Rule::kSgd, .momentum = false},
                        {.rule = Rule::kSgd, .momentum = false, .nesterov = true},
                        {.rule = Rule::kSgd, .skip = true}};
  for (const Step& step : steps) check_update(start(kF32), step);
}

void check_muon(Trial trial, DType dtype, const Shape& shape, bool skips) {
  constexpr float kBeta = 0.9F, kStep = 0.3F, kKept = 0.99F;
  const auto random = [&] { return trial.uniform(shape.size(), -2, 2); };
  const Layout layout = shape[1] % 8 == 0 ? Layout::kDense : Layout::kPadded;
  const auto &g = trial.input(shape, DType::kF32), &given = trial.input(shape, dtype, layout);
  const auto &m = trial.state(shape, DType::kF32, random()),
             &w = trial.state(shape, DType::kF32, random());
  const auto& direction = trial.output(shape, dtype, Write::kOverwrite, layout);
  const auto &clip = trial.input({}, DType::kF32, {kClip}),
             &skip = trial.input({}, DType::kBool, {skips ? 1.0 : 0.0});
  const kernel::MuonMatrix first{g, m, w, direction, kStep, kKept},
      second{g, m, w, given, kStep, kKept};
  trial.run_all([&](Backend& backend) {
    backend.run(kernel::MuonDirections{{&first, 1}, kBeta, kEpsilon, clip, skip});
    backend.run(kernel::MuonUpdate{{&second, 1}, skip});
  });
  Values want_m = m.values, want_w = w.values, u(shape.size());
  double squares = 0;
  for (int64_t i = 0; i < shape.size() && !skips; ++i) {
    want_m[i] = kBeta * m[i] + (1 - kBeta) * kClip * g[i];
    u[i] = kBeta * want_m[i] + (1 - kBeta) * kClip * g[i];
    squares += u[i] * u[i];
    want_w[i] = kKept * w[i] - kStep * given[i];
  }
  for (double& value : u) value /= std::sqrt(squares) + kEpsilon;
  trial.expect(m, want_m);
  trial.expect(direction, u);
  trial.expect(w, want_w);
}

TEST_P(Conformance, MuonsStepsAroundItsMatmuls) {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    for (const Shape& shape : {Shape{1, 1}, Shape{5, 37}, Shape{3, 16}, Shape{130, 136}}) {
      for (const bool skips : {false, true}) check_muon(start(dtype), dtype, shape, skips);
    }
  }
}

}  // namespace
}  // namespace tabiya::conformance
