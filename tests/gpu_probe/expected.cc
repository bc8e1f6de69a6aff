#include "tests/gpu_probe/expected.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tabiya/engine/tensor/random.h"
#include "tests/gpu_probe/expectations.h"

namespace tabiya::probe {
namespace {

Row random_indices(int64_t count, int64_t bound) {
  RandomStream draws{RandomKey(1)};
  return row_of(std::max<int64_t>(count, 1),
                [&](int64_t) { return static_cast<double>(draws.below(bound)); });
}

double apply(kernel::Unary::Op op, double x) {
  const double results[] = {-x,           std::fabs(x), x > 0 ? 1 : x < 0 ? -1 : x,
                            std::sqrt(x), std::exp(x),  std::log(x),
                            std::floor(x)};
  return results[static_cast<int>(op)];
}

double apply(kernel::Binary::Op op, double a, double b) {
  const auto truth = [](bool holds) { return holds ? 1.0 : 0.0; };
  const double results[] = {a + b,          a - b,          a * b,          a / b,
                            std::pow(a, b), std::min(a, b), std::max(a, b), truth(a < b),
                            truth(a <= b),  truth(a == b)};
  return results[static_cast<int>(op)];
}

/// With f32 arrays, up to three matmuls in a row round their factors to TF32.
constexpr double kAttentionTolerance = 2 * kLongSumTolerance;

/// The row-major indices of one attention head's tokens and scores.
struct Head {
  static constexpr int64_t kTokens = call::kFusedTokens;
  int64_t heads, depth;
  int64_t index;  ///< It counts the heads of all batch entries.

  int64_t token(int64_t row, int64_t column) const {
    return ((index / heads * kTokens + row) * heads + index % heads) * depth + column;
  }
  int64_t score(int64_t query, int64_t key) const {
    return (index * kTokens + query) * kTokens + key;
  }
};

/// Each overload of define() describes one kind of call.
class Definitions : public Expectations {
 public:
  using Expectations::Expectations;

  void define(const auto& /*args*/) {}

  void define(const call::Fill& args) {
    elementwise(args.out, [value = args.value](int64_t) { return value; });
  }

  void define(const call::Copy& args) { elementwise(args.out, by_index(args.x)); }

  void define(const call::Unary& args) {
    using Op = kernel::Unary::Op;
    const Formula x = by_index(args.x, args.op == Op::kSqrt || args.op == Op::kLog);
    elementwise(args.out, [=](int64_t i) { return apply(args.op, x(i)); });
  }

  void define(const call::Binary& args) {
    using Op = kernel::Binary::Op;
    const bool is_positive = args.op == Op::kDivide || args.op == Op::kPower;
    const Formula a = by_index(args.a, is_positive), b = by_index(args.b, is_positive);
    elementwise(args.out, [=](int64_t i) { return apply(args.op, a(i), b(i)); });
  }

  void define(const call::Select& args) {
    const Formula condition = by_index(args.condition), a = by_index(args.a), b = by_index(args.b);
    elementwise(args.out, [=](int64_t i) { return condition(i) != 0 ? a(i) : b(i); });
  }

  void define(const call::Reduce& args) {
    const int64_t outer = args.x.dim(0), n = args.x.dim(1), inner = args.x.dim(2);
    using Op = kernel::Reduce::Op;
    const Values x = args.op == Op::kProduct ? in_.positive(args.x) : in_.normal(args.x);
    const auto fold = [=](int64_t i) -> double {
      const Row row =
          row_of(n, [&](int64_t j) { return x[(i / inner * n + j) * inner + i % inner]; });
      if (args.op == Op::kSum) return std::accumulate(row.begin(), row.end(), 0.0);
      if (args.op == Op::kProduct)
        return std::reduce(row.begin(), row.end(), 1.0, std::multiplies());
      const auto greatest = std::ranges::max_element(row);
      return args.op == Op::kMax ? *greatest : static_cast<double>(greatest - row.begin());
    };
    dense(args.out, outer * inner, fold, kLongSumTolerance);
  }

  void define(const call::Gather& args) {
    const int64_t outer = args.x.dim(0), n = args.x.dim(1), m = args.indices.size(),
                  inner = args.x.dim(2);
    const Values x = in_.normal(args.x);
    const Values indices = in_.repeating(args.indices, random_indices(m, n));
    dense(args.out, outer * m * inner, [=](int64_t i) {
      const auto index = static_cast<int64_t>(indices[i / inner % m]);
      return x[(i / inner / m * n + index) * inner + i % inner];
    });
  }

  void define(const call::ScatterAdd& args) {
    const int64_t outer = args.x.dim(0), n = args.out.dim(1), m = args.indices.size(),
                  inner = args.x.dim(2);
    const Values x = in_.normal(args.x);
    const Values indices = in_.repeating(args.indices, random_indices(m, n));
    dense(args.out, outer * n * inner, [=](int64_t i) {
      return sum(m, [&](int64_t j) {
        if (static_cast<int64_t>(indices[j]) != i / inner % n) return 0.0;
        return x[(i / inner / n * m + j) * inner + i % inner];
      });
    });
  }

  void define(const call::ExpandBits& args) {
    const int64_t rows = args.masks.dim(0), planes = args.masks.dim(1);
    // A double holds 53 bits, so these masks have them at the top or at the bottom.
    RandomStream draws{RandomKey(1)};
    const Values masks = in_.repeating(args.masks, row_of(1009, [&](int64_t i) {
                                         const auto bits = static_cast<int64_t>(draws.next()) >> 11;
                                         return static_cast<double>(bits * (i % 2 == 0 ? 1 : 2048));
                                       }));
    const Values values = in_.normal(args.values);
    dense(args.out, rows * 64 * planes, [=](int64_t i) {
      const int64_t plane = i / planes / 64 * planes + i % planes;
      const auto mask = static_cast<int64_t>(masks[plane]);
      return (mask >> (i / planes % 64) & 1) != 0 ? values[plane] : 0;
    });
  }

  void define(const call::ExpandSparse& args) {
    const int64_t rows = args.out.dim(0), m = args.indices.dim(1), width = args.out.dim(1);
    // Indices that count up never repeat within a row. -1 is padding.
    const Values indices = in_.repeating(
        args.indices, row_of(width + 1, [](int64_t i) { return static_cast<double>(i - 1); }));
    const Values values = in_.normal(args.values);
    dense(args.out, rows * width, [=](int64_t i) -> double {
      for (int64_t j = i / width * m, end = j + m; j < end; ++j) {
        if (static_cast<int64_t>(indices[j]) == i % width) return values[j];
      }
      return args.fill;
    });
  }

  void define(const call::DropoutMask& args) {
    const int64_t count = args.mask.size();
    dense(args.mask, count, [=](int64_t i) {
      const double draw = conformance::dropout_draw(args.first + i, args.stream, args.seed);
      return draw >= args.probability ? 1.0 : 0.0;
    });
  }

  void define(const call::BiasActivate& args) {
    const Values x = in_.normal(args.x), bias = in_.normal(args.bias);
    const auto at = [=](int64_t i) {
      return reference_activation(args.activation, x[i] + bias[i % args.bias.size()]);
    };
    elementwise(args.out, [=](int64_t i) { return at(i).value; });
    elementwise(args.derivative, [=](int64_t i) { return at(i).derivative; });
  }

  void define(const call::Activate& args) {
    const Values x = in_.normal(args.x);
    elementwise(args.y,
                [=](int64_t i) { return reference_activation(args.activation, x[i]).value; });
  }

  void define(const call::ActivateBackward& args) {
    const Values x = in_.normal(args.x), dy = in_.normal(args.dy);
    elementwise(args.dx, [=](int64_t i) {
      return dy[i] * reference_activation(args.activation, x[i]).derivative;
    });
  }

  void define(const call::Softmax& args) {
    const int64_t rows = args.y.dim(0), n = args.y.dim(1);
    const Values x = in_.normal(args.x);
    dense(args.y, rows * n, [=](int64_t i) {
      const int64_t start = i - i % n;
      const double log =
          reference_log_softmax(row_of(n, [&](int64_t j) { return x[start + j]; }))[i - start];
      return args.log ? log : std::exp(log);
    });
  }

  void define(const call::SoftmaxBackward& args) {
    const int64_t rows = args.y.dim(0), n = args.y.dim(1);
    const Values y = in_.normal(args.y), dy = in_.normal(args.dy);
    const auto gradient = [=](int64_t i) {
      const int64_t start = i - i % n;
      const double total =
          sum(n, [&](int64_t j) { return dy[start + j] * (args.log ? 1 : y[start + j]); });
      return args.log ? dy[i] - std::exp(y[i]) * total : y[i] * (dy[i] - total);
    };
    dense(args.dx, rows * n, gradient);
  }

  void define(const call::CrossEntropy& args) {
    const int64_t rows = args.logits.dim(0), n = args.logits.dim(1);
    const Values logits = in_.normal(args.logits), targets = in_.positive(args.targets);
    const Values mask = in_.normal(args.mask, /*if_absent=*/1);
    const auto logs_of = [=](int64_t start) {
      return reference_log_softmax(row_of(
          n, [&](int64_t j) { return mask[start + j] != 0 ? logits[start + j] : -HUGE_VAL; }));
    };
    dense(args.loss, rows, [=](int64_t row) {
      const int64_t start = row * n;
      const Row logs = logs_of(start);
      return sum(
          n, [&](int64_t j) { return mask[start + j] != 0 ? -targets[start + j] * logs[j] : 0; });
    });
    dense(args.gradient, rows * n, [=](int64_t i) {
      const int64_t start = i - i % n;
      const double total = sum(n, [&](int64_t j) { return mask[start + j] * targets[start + j]; });
      return mask[i] != 0 ? std::exp(logs_of(start)[i - start]) * total - targets[i] : 0;
    });
  }

  void define(const call::LayerNorm& args) {
    const int64_t rows = args.x.dim(0), n = args.x.dim(1);
    const Values x = in_.normal(args.x), branch = in_.normal(args.branch),
                 shift = in_.normal(args.shift);
    const Values scale = in_.normal(args.scale), bias = in_.normal(args.bias);
    const auto input = [=](int64_t i) {
      return x[i] + args.branch_scale * (branch[i] + shift[i % n]);
    };
    const auto mean = [=](int64_t row) {
      return sum(n, [&](int64_t j) { return input(row * n + j); }) / n;
    };
    const auto inverse = [=](int64_t row) {
      const double centre = mean(row);
      const double squares =
          sum(n, [&](int64_t j) { return std::pow(input(row * n + j) - centre, 2); });
      return 1 / std::sqrt(squares / n + args.epsilon);
    };
    const auto normalized = [=](int64_t i) { return (input(i) - mean(i / n)) * inverse(i / n); };
    dense(args.y, rows * n, [=](int64_t i) { return normalized(i) * scale[i % n] + bias[i % n]; });
    dense(args.normalized, rows * n, normalized);
    dense(args.inverse_deviation, rows, inverse);
    dense(args.mean, rows, mean);
  }

  void define(const call::LayerNormBackward& args) {
    const int64_t rows = args.dy.dim(0), n = args.dy.dim(1);
    const Values kept = in_.normal(args.normalized), dy = in_.normal(args.dy);
    const Values mean = in_.normal(args.mean), shift = in_.normal(args.shift);
    const Values inverse = in_.positive(args.inverse_deviation), scale = in_.normal(args.scale);
    const auto normalized = [=](int64_t i) {
      return mean.exists()
                 ? (kept[i] + args.branch_scale * shift[i % n] - mean[i / n]) * inverse[i / n]
                 : kept[i];
    };
    const auto dx = [=](int64_t i) {
      const int64_t start = i - i % n;
      const double projection = sum(n, [&](int64_t j) {
        return dy[start + j] * scale[j] * (1 + normalized(start + j) * normalized(i));
      });
      return inverse[i / n] * (dy[i] * scale[i % n] - projection / n);
    };
    dense(args.dx, rows * n, dx);
    dense(args.dbranch, rows * n, [=](int64_t i) { return args.branch_scale * dx(i); });
    column_sums(args.dscale, rows, [=](int64_t i) { return dy[i] * normalized(i); });
    column_sums(args.dbias, rows, [=](int64_t i) { return dy[i]; });
    sums_of_output(args.dshift, args.dx, n, args.branch_scale);
  }

  void define(const call::BiasBackward& args) {
    const Values dy = in_.normal(args.dy), kept = in_.normal(args.derivative, /*if_absent=*/1);
    const auto dz = [=](int64_t i) {
      return dy[i] * (args.activation == Activation::kIdentity
                          ? kept[i]
                          : reference_activation(args.activation, kept[i]).derivative);
    };
    elementwise(args.dz, dz);
    column_sums(args.dbias, args.dy.dim(0), dz);
  }

  void define(const call::Copies& args) {
    for (const call::Copy& copy : args.copies) define(copy);
  }

  /// Each array of a replay is a buffer of its own, so the steps do not feed each other.
  void define(const call::Sequence& args) {
    for (const call::Step& step : args.steps)
      std::visit([this](const auto& held) { define(held); }, step);
  }

  void define(const call::MuonDirections& args) {
    const double gain = in_.repeating(args.clip, {0.75})[0] * (1 - args.beta);
    in_.repeating(args.skip, {0});
    for (const call::MuonMatrix& matrix : args.matrices) {
      const Values g = in_.normal(matrix.gradient), before = in_.normal(matrix.momentum);
      const auto m = [=](int64_t i) { return args.beta * before[i] + gain * g[i]; };
      const auto u = [=](int64_t i) { return args.beta * m(i) + gain * g[i]; };
      const double norm =
          std::sqrt(sum(matrix.weight.size(), [&](int64_t i) { return u(i) * u(i); }));
      elementwise(matrix.momentum, m);
      elementwise(matrix.direction, [=](int64_t i) { return u(i) / (norm + args.epsilon); });
    }
  }

  void define(const call::MuonUpdate& args) {
    in_.repeating(args.skip, {0});
    for (const call::MuonMatrix& matrix : args.matrices) {
      const Formula weight = by_index(matrix.weight), direction = by_index(matrix.direction);
      elementwise(matrix.weight, [=](int64_t i) {
        return matrix.kept_share * weight(i) - matrix.step * direction(i);
      });
    }
  }

  void define(const call::Matmul& args) {
    const int64_t m = args.a.dim(1), k = args.a.dim(2), n = args.b.dim(2);
    const Formula a = by_index(args.a), b = by_index(args.b), residual = by_index(args.residual);
    const Values bias = in_.normal(args.bias);
    const auto element = [=](int64_t i) {
      const double total =
          sum(k, [&](int64_t j) { return a(i / n * k + j) * b((i / n / m * k + j) * n + i % n); });
      return args.scale * total + bias[i % n] + residual(i);
    };
    elementwise(args.out, element, kLongSumTolerance);
  }

  void define(const call::MishMatmul& args) {
    const int64_t k = args.x.dim(1), n = args.y.dim(1);
    const Values x = in_.normal(args.x), weights = in_.normal(args.weights);
    const Values bias = in_.normal(args.bias);
    const auto z = [=](int64_t i) {
      const auto term = [&](int64_t j) { return x[i / n * k + j] * weights[j * n + i % n]; };
      return args.scale * sum(k, term) + bias[i % n];
    };
    elementwise(args.argument, z);
    elementwise(args.y,
                [=](int64_t i) { return reference_activation(Activation::kMish, z(i)).value; });
  }

  void define(const call::HiddenGradient& args) {
    const int64_t k = args.dy.dim(1), n = args.dz.dim(1);
    const Values dy = in_.normal(args.dy), weights = in_.normal(args.weights);
    const Values z = in_.normal(args.argument);
    elementwise(args.dz, [=](int64_t i) {
      const auto term = [&](int64_t j) { return dy[i / n * k + j] * weights[i % n * k + j]; };
      return args.scale * sum(k, term) * reference_activation(args.activation, z[i]).derivative;
    });
    sums_of_output(args.dbias, args.dz, n, 1);
  }

  /// Returns a function from a head and a query to the logarithms of its weights.
  std::function<Row(const Head&, int64_t)> log_weights(const auto& args) {
    const int64_t depth = args.q.dim(3);
    const Formula q = by_index(args.q), k = by_index(args.k);
    const Values bias = in_.normal(args.bias);
    return [=](const Head& head, int64_t query) {
      return reference_log_softmax(row_of(Head::kTokens, [&](int64_t key) {
        const double score =
            sum(depth, [&](int64_t d) { return q(head.token(query, d)) * k(head.token(key, d)); });
        return args.scale * score + bias[head.score(query, key)];
      }));
    };
  }

  void define(const call::Attention& args) {
    const Formula v = by_index(args.v);
    const auto logs_of = log_weights(args);
    tokens(args.out, args, [=](const Head& head, int64_t query, int64_t d) {
      const Row logs = logs_of(head, query);
      return sum(Head::kTokens,
                 [&](int64_t key) { return std::exp(logs[key]) * v(head.token(key, d)); });
    });
    scores(args.weights, args, [=](const Head& head, int64_t query, int64_t key) {
      return std::exp(logs_of(head, query)[key]);
    });
  }

  void define(const call::AttentionBackward& args) {
    const int64_t depth = args.q.dim(3);
    const Formula q = by_index(args.q), k = by_index(args.k), v = by_index(args.v);
    const Values stored = in_.normal(args.weights), dout = in_.normal(args.dout);
    const auto weights_of = [stored, logs_of = log_weights(args)](const Head& head, int64_t query) {
      const Row logs = logs_of(head, query);
      return row_of(Head::kTokens, [&](int64_t key) {
        return stored.exists() ? stored[head.score(query, key)] : std::exp(logs[key]);
      });
    };
    const auto dscores_of = [=](const Head& head, int64_t query) {
      const Row dweights = row_of(Head::kTokens, [&](int64_t key) {
        return sum(depth,
                   [&](int64_t d) { return dout[head.token(query, d)] * v(head.token(key, d)); });
      });
      const Row weights = weights_of(head, query);
      const double mean =
          sum(Head::kTokens, [&](int64_t key) { return weights[key] * dweights[key]; });
      return row_of(Head::kTokens,
                    [&](int64_t key) { return weights[key] * (dweights[key] - mean); });
    };
    tokens(args.dq, args, [=](const Head& head, int64_t query, int64_t d) {
      const Row dscores = dscores_of(head, query);
      return args.scale *
             sum(Head::kTokens, [&](int64_t key) { return dscores[key] * k(head.token(key, d)); });
    });
    tokens(args.dk, args, [=](const Head& head, int64_t key, int64_t d) {
      return args.scale * sum(Head::kTokens, [&](int64_t query) {
               return dscores_of(head, query)[key] * q(head.token(query, d));
             });
    });
    tokens(args.dv, args, [=](const Head& head, int64_t key, int64_t d) {
      return sum(Head::kTokens, [&](int64_t query) {
        return weights_of(head, query)[key] * dout[head.token(query, d)];
      });
    });
    scores(args.dbias, args, [=](const Head& head, int64_t query, int64_t key) {
      return dscores_of(head, query)[key];
    });
    sums_of_output(args.dq_sums, args.dq, args.dq.strides()[1], 1);
    sums_of_output(args.dk_sums, args.dk, args.dk.strides()[1], 1);
    sums_of_output(args.dv_sums, args.dv, args.dv.strides()[1], 1);
  }

  void define(const call::SumGradients& args) {
    std::vector<Values> buffers;
    for (const Array& buffer : args.buffers) buffers.push_back(in_.normal(buffer));
    const double loss_scale = in_.repeating(args.loss_scale, {4}, /*if_absent=*/1)[0];
    Row gradient_squares, weight_squares;
    double all = 0, unfrozen = 0;
    for (const call::Parameter& p : args.parameters) {
      const Values weight = in_.normal(p.weight);
      const auto gradient = [=](int64_t i) {
        const double total =
            sum(std::ssize(buffers), [&](int64_t j) { return buffers[j][p.offset + i]; });
        return total / loss_scale + 2 * p.l2 * weight[i];
      };
      outputs.push_back({&args.buffers[0].data, p.weight.size(),
                         [=](int64_t i) { return Element{p.offset + i, gradient(i)}; },
                         tolerance_of(DType::kF32)});
      gradient_squares.push_back(
          sum(p.weight.size(), [&](int64_t i) { return std::pow(gradient(i), 2); }));
      weight_squares.push_back(
          sum(p.weight.size(), [&](int64_t i) { return weight[i] * weight[i]; }));
      all += gradient_squares.back();
      if (!p.frozen) unfrozen += gradient_squares.back();
    }
    const auto count = std::ssize(args.parameters);
    const double clip = args.max_norm > 0 ? std::min(1.0, args.max_norm / std::sqrt(unfrozen)) : 1;
    dense(args.gradient_squares, count, [=](int64_t i) { return gradient_squares[i]; });
    dense(args.weight_squares, count, [=](int64_t i) { return weight_squares[i]; });
    dense(args.norm, 1, [=](int64_t) { return std::sqrt(all); });
    dense(args.clip, 1, [=](int64_t) { return clip; });
    dense(args.skip, 1, [](int64_t) { return 0.0; });
  }

  void define(const call::Update& args) {
    // The rate is large, so that a wrong update shows in the weights.
    const double rate = in_.repeating(args.rate, {0.5})[0];
    const double clip = in_.repeating(args.clip, {0.75})[0];
    const double t = in_.repeating(args.count, {10})[0] + 1;
    in_.repeating(args.skip, {0});
    const Values gradients = in_.normal(args.gradients);
    dense(args.count, 1, [=](int64_t) { return t; });
    for (const call::Parameter& p : args.parameters) {
      const Values weights = in_.normal(p.weight), average = in_.normal(p.average);
      const Values first = in_.normal(p.first_moment), second = in_.positive(p.second_moment);
      struct State {
        double weight, m, v;
      };
      const auto after = [=](int64_t i) -> State {
        if (p.frozen) return {weights[i], first[i], second[i]};
        const double g = clip * gradients[p.offset + i], b1 = args.beta1, b2 = args.beta2;
        if (args.rule == kernel::Update::Rule::kSgd) {
          const double m = g + b1 * first[i];
          return {weights[i] - rate * (args.nesterov && first.exists() ? g + b1 * m : m), m, 0};
        }
        const double m = b1 * first[i] + (1 - b1) * g, v = b2 * second[i] + (1 - b2) * g * g;
        const double ahead =
            b1 * m / (1 - std::pow(b1, t + 1)) + (1 - b1) * g / (1 - std::pow(b1, t));
        const double step = ahead / (std::sqrt(v / (1 - std::pow(b2, t))) + args.epsilon);
        return {weights[i] - rate * (step + p.weight_decay * weights[i]), m, v};
      };
      const auto weight = [=](int64_t i) { return after(i).weight; };
      dense(p.weight, p.weight.size(), weight);
      dense(p.first_moment, p.weight.size(), [=](int64_t i) { return after(i).m; });
      dense(p.second_moment, p.weight.size(), [=](int64_t i) { return after(i).v; });
      dense(p.average, p.weight.size(), [=](int64_t i) {
        return std::lerp(average[i], weight(i), double{args.average_share});
      });
      dense(p.rounded, p.weight.size(), weight);
    }
  }

 private:
  using HeadFormula = std::function<double(const Head&, int64_t, int64_t)>;

  /// The formula takes a head, a token and a place in its depth.
  void tokens(const Array& array, const auto& args, const HeadFormula& value) {
    strided(
        array, args.q.size(),
        [=](int64_t i) {
          const Head head = {args.q.dim(2), args.q.dim(3), i / args.q.dim(3) / Head::kTokens};
          const int64_t token = i / args.q.dim(3) % Head::kTokens, d = i % args.q.dim(3);
          return Element{offset_of(array, head.token(token, d)), value(head, token, d)};
        },
        kAttentionTolerance);
  }
  /// The formula takes a head, a query and a key.
  void scores(const Array& array, const auto& args, const HeadFormula& value) {
    constexpr int64_t kSide = Head::kTokens;
    dense(
        array, args.q.dim(0) * args.q.dim(2) * kSide * kSide,
        [=](int64_t i) {
          return value({args.q.dim(2), args.q.dim(3), i / kSide / kSide}, i / kSide % kSide,
                       i % kSide);
        },
        kAttentionTolerance);
  }
};

}  // namespace

std::vector<ExpectedOutput> expected_outputs(const cuda::Call& call, Inputs& inputs) {
  Definitions definitions(inputs);
  std::visit([&](const auto& args) { definitions.define(args); }, call);
  return definitions.outputs.empty() ? expected_image_outputs(call, inputs)
                                     : std::move(definitions.outputs);
}

}  // namespace tabiya::probe
