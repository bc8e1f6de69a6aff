#include "tests/gpu_probe/expected.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tabiya/engine/tensor/random.h"
#include "tests/support/reference.h"

namespace tabiya::probe {
namespace {

namespace call = cuda::call;
using conformance::reference_activation;
using conformance::reference_log_softmax;
using cuda::Array;
using Row = std::vector<double>;

/// The tensor cores truncate their sums, and TF32 keeps 11 bits of each factor.
constexpr double kLongSumTolerance = 2e-3;

/// The result's own rounding is a quarter of this or less.
double tolerance_of(DType dtype) {
  if (dtype == DType::kBF16) return 0x1p-6;
  if (dtype == DType::kF16) return 0x1p-9;
  return is_float(dtype) ? 1e-4 : 0;
}

double sum(int64_t count, const auto& term) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += term(i);
  return total;
}

Row row_of(int64_t count, const auto& element) {
  Row row(count);
  for (int64_t i = 0; i < count; ++i) row[i] = element(i);
  return row;
}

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

/// Returns where an array's element with this row-major index lies.
int64_t offset_of(const Array& array, int64_t index) {
  int64_t offset = 0;
  for (int axis = array.rank() - 1; axis >= 0; index /= array.dim(axis--)) {
    offset += index % array.dim(axis) * array.strides()[axis];
  }
  return offset;
}

/// The addresses of one attention head's tokens and scores.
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
class Definitions {
 public:
  explicit Definitions(Inputs& inputs) : in_(inputs) {}

  std::vector<ExpectedOutput> outputs;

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
    const Values x = in_.normal(args.x), branch = in_.normal(args.branch);
    const Values scale = in_.normal(args.scale), bias = in_.normal(args.bias);
    const auto input = [=](int64_t i) { return x[i] + args.branch_scale * branch[i]; };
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
  }

  void define(const call::LayerNormBackward& args) {
    const int64_t rows = args.dy.dim(0), n = args.dy.dim(1);
    const Values normalized = in_.normal(args.normalized), dy = in_.normal(args.dy);
    const Values inverse = in_.positive(args.inverse_deviation), scale = in_.normal(args.scale);
    const auto dx = [=](int64_t i) {
      const int64_t start = i - i % n;
      const double projection = sum(n, [&](int64_t j) {
        return dy[start + j] * scale[j] * (1 + normalized[start + j] * normalized[i]);
      });
      return inverse[i / n] * (dy[i] * scale[i % n] - projection / n);
    };
    dense(args.dx, rows * n, dx);
    dense(args.dbranch, rows * n, [=](int64_t i) { return args.branch_scale * dx(i); });
    column_sums(args.dscale, rows, n, dy, normalized);
    column_sums(args.dbias, rows, n, dy, Values(1));
  }

  void define(const call::BiasBackward& args) {
    const int64_t rows = args.dy.dim(0), n = args.dy.dim(1);
    const Values x = in_.normal(args.dy), factor = in_.normal(args.derivative, /*if_absent=*/1);
    dense(args.dz, rows * n, [=](int64_t i) { return x[i] * factor[i]; });
    column_sums(args.dbias, rows, n, x, factor);
  }

  void define(const call::Matmul& args) {
    const int64_t m = args.a.dim(1), k = args.a.dim(2), n = args.b.dim(2);
    const Formula a = by_index(args.a), b = by_index(args.b);
    const Values bias = in_.normal(args.bias);
    const auto element = [=](int64_t i) {
      const double total =
          sum(k, [&](int64_t j) { return a(i / n * k + j) * b((i / n / m * k + j) * n + i % n); });
      return args.scale * total + bias[i % n];
    };
    elementwise(args.out, element, kLongSumTolerance);
  }

  void define(const call::Attention& args) {
    const int64_t depth = args.q.dim(3);
    const Values q = in_.normal(args.q), k = in_.normal(args.k), v = in_.normal(args.v);
    const Values bias = in_.normal(args.bias);
    const auto logs_of = [=](const Head& head, int64_t query) {
      return reference_log_softmax(row_of(Head::kTokens, [&](int64_t key) {
        const double score =
            sum(depth, [&](int64_t d) { return q[head.token(query, d)] * k[head.token(key, d)]; });
        return args.scale * score + bias[head.score(query, key)];
      }));
    };
    tokens(args.out, args, [=](const Head& head, int64_t query, int64_t d) {
      const Row logs = logs_of(head, query);
      return sum(Head::kTokens,
                 [&](int64_t key) { return std::exp(logs[key]) * v[head.token(key, d)]; });
    });
    scores(args.weights, args, [=](const Head& head, int64_t query, int64_t key) {
      return std::exp(logs_of(head, query)[key]);
    });
  }

  void define(const call::AttentionBackward& args) {
    const int64_t depth = args.q.dim(3);
    const Values q = in_.normal(args.q), k = in_.normal(args.k), v = in_.normal(args.v);
    const Values weights = in_.normal(args.weights), dout = in_.normal(args.dout);
    const auto dscores_of = [=](const Head& head, int64_t query) {
      const Row dweights = row_of(Head::kTokens, [&](int64_t key) {
        return sum(depth,
                   [&](int64_t d) { return dout[head.token(query, d)] * v[head.token(key, d)]; });
      });
      const auto weight = [&](int64_t key) { return weights[head.score(query, key)]; };
      const double mean =
          sum(Head::kTokens, [&](int64_t key) { return weight(key) * dweights[key]; });
      return row_of(Head::kTokens,
                    [&](int64_t key) { return weight(key) * (dweights[key] - mean); });
    };
    tokens(args.dq, args, [=](const Head& head, int64_t query, int64_t d) {
      const Row dscores = dscores_of(head, query);
      return args.scale *
             sum(Head::kTokens, [&](int64_t key) { return dscores[key] * k[head.token(key, d)]; });
    });
    tokens(args.dk, args, [=](const Head& head, int64_t key, int64_t d) {
      return args.scale * sum(Head::kTokens, [&](int64_t query) {
               return dscores_of(head, query)[key] * q[head.token(query, d)];
             });
    });
    tokens(args.dv, args, [=](const Head& head, int64_t key, int64_t d) {
      return sum(Head::kTokens, [&](int64_t query) {
        return weights[head.score(query, key)] * dout[head.token(query, d)];
      });
    });
    scores(args.dbias, args, [=](const Head& head, int64_t query, int64_t key) {
      return dscores_of(head, query)[key];
    });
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

  void define(const call::Convolution& args) { convolution(args.x, args.weights, args.y, args.y); }

  void define(const call::ConvolutionBackward& args) {
    if (args.dx) return convolution(args.dx, args.weights, args.dz, args.dx);
    convolution(args.x, args.dweights, args.dz, args.dweights);
  }

  /// `result` is one of the three other arrays.
  void convolution(const Array& images, const Array& filter, const Array& sums,
                   const Array& result) {
    const int64_t k = filter.dim(0), taps = k * k, in = filter.dim(2), out = filter.dim(3);
    const int64_t height = images.dim(1), width = images.dim(2), pixels = images.size() / in;
    // Returns the pixel at `direction` times a tap's offset, or -1 past the edge.
    const auto neighbour = [=](int64_t pixel, int64_t tap, int direction) -> int64_t {
      const int64_t down = direction * (tap / k - k / 2), right = direction * (tap % k - k / 2);
      const int64_t row = pixel / width % height + down;
      const int64_t column = pixel % width + right;
      if (row < 0 || row >= height || column < 0 || column >= width) return -1;
      return pixel + down * width + right;
    };
    const Values x = in_.normal(images), weights = in_.normal(filter), y = in_.normal(sums);
    const auto forward = [=](int64_t i) {
      return sum(taps * in, [&](int64_t j) {
        const int64_t from = neighbour(i / out, j / in, 1);
        return from < 0 ? 0 : x[from * in + j % in] * weights[i % out * taps * in + j];
      });
    };
    const auto input_gradient = [=](int64_t i) {
      return sum(out * taps, [&](int64_t j) {
        const int64_t to = neighbour(i / in, j % taps, -1);
        return to < 0 ? 0 : y[to * out + j / taps] * weights[j * in + i % in];
      });
    };
    const auto weight_gradient = [=](int64_t i) {
      return sum(pixels, [&](int64_t to) {
        const int64_t from = neighbour(to, i / in % taps, 1);
        return from < 0 ? 0 : x[from * in + i % in] * y[to * out + i / in / taps];
      });
    };
    if (&result == &sums) {
      dense(sums, pixels * out, forward, kLongSumTolerance);
    } else if (&result == &images) {
      dense(images, pixels * in, input_gradient, kLongSumTolerance);
    } else {
      dense(filter, out * taps * in, weight_gradient, kLongSumTolerance);
    }
  }

  void define(const call::PixelSums& args) {
    const int64_t n = args.x.dim(0), pixels = args.x.dim(1), channels = args.x.dim(2);
    const Values x = in_.normal(args.x), centre = in_.normal(args.centre);
    const Values dy = in_.normal(args.dy),
                 derivative = in_.normal(args.derivative, /*if_absent=*/1);
    const auto total = [=](int64_t i, bool times_v) {
      const int64_t image = i / channels, channel = i % channels;
      return sum(pixels, [&](int64_t pixel) {
        const int64_t at = (image * pixels + pixel) * channels + channel;
        const double v =
            x[at] - centre[image % (args.centre ? args.centre.dim(0) : 1) * channels + channel];
        return (dy.exists() ? dy[at] : v) * derivative[at] * (times_v ? v : 1);
      });
    };
    dense(args.sums, n * channels, [=](int64_t i) { return total(i, false); });
    dense(args.products, n * channels, [=](int64_t i) { return total(i, true); });
  }

  void define(const call::ScaleChannels& args) {
    const int64_t n = args.a.dim(0), pixels = args.a.dim(1), channels = args.a.dim(2);
    const auto coefficients = [&](const Array& all, double if_absent) {
      return [=, values = in_.normal(all, if_absent)](int64_t i) {
        return values[i / channels / pixels % (all ? all.dim(0) : 1) * channels + i % channels];
      };
    };
    const Values a = in_.normal(args.a),
                 a_derivative = in_.normal(args.a_derivative, /*if_absent=*/1);
    const Values b = in_.normal(args.b);
    const auto a_scale = coefficients(args.a_scale, 1), b_scale = coefficients(args.b_scale, 1);
    const auto offset = coefficients(args.offset, 0);
    const auto at = [=](int64_t i) {
      return reference_activation(
          args.activation, a[i] * a_derivative[i] * a_scale(i) + b[i] * b_scale(i) + offset(i));
    };
    const int64_t count = n * pixels * channels;
    dense(args.y, count, [=](int64_t i) { return at(i).value; });
    dense(args.derivative, count, [=](int64_t i) { return at(i).derivative; });
  }

 private:
  using Formula = std::function<double(int64_t)>;
  using HeadFormula = std::function<double(const Head&, int64_t, int64_t)>;

  /// Reads a strided input by row-major index.
  Formula by_index(const Array& x, bool is_positive = false) {
    return [x, values = is_positive ? in_.positive(x) : in_.normal(x)](int64_t i) {
      return values[offset_of(x, i)];
    };
  }
  void elementwise(const Array& out, const Formula& value, double min_tolerance = 0) {
    strided(
        out, out.size(), [=](int64_t i) { return Element{offset_of(out, i), value(i)}; },
        min_tolerance);
  }
  /// Adds what the array held before if the call adds to it, and converts as a store does.
  void strided(const Array& array, int64_t count, const std::function<Element(int64_t)>& element,
               double min_tolerance = 0) {
    if (array.data == nullptr) return;
    const Values before = array.add ? in_.normal(array) : Values();
    const auto stored = [=](int64_t i) {
      auto [offset, value] = element(i);
      value += before[offset];
      if (array.dtype == DType::kBool) value = value != 0 ? 1 : 0;
      return Element{offset, is_float(array.dtype) ? value : std::trunc(value)};
    };
    const double tolerance = tolerance_of(array.dtype);
    outputs.push_back(
        {&array.data, count, stored, tolerance > 0 ? std::max(tolerance, min_tolerance) : 0});
  }
  void dense(const Array& array, int64_t count, const Formula& value, double min_tolerance = 0) {
    strided(array, count, [=](int64_t i) { return Element{i, value(i)}; }, min_tolerance);
  }
  void column_sums(const Array& sums, int64_t rows, int64_t n, const Values& a, const Values& b) {
    const auto column = [=](int64_t j) {
      return sum(rows, [&](int64_t row) { return a[row * n + j] * b[row * n + j]; });
    };
    dense(sums, n, column, kLongSumTolerance);
  }
  /// The formula takes a head, a token and a place in its depth.
  void tokens(const Array& array, const auto& args, const HeadFormula& value) {
    strided(array, args.q.size(), [=](int64_t i) {
      const Head head = {args.q.dim(2), args.q.dim(3), i / args.q.dim(3) / Head::kTokens};
      const int64_t token = i / args.q.dim(3) % Head::kTokens, d = i % args.q.dim(3);
      return Element{head.token(token, d), value(head, token, d)};
    });
  }
  /// The formula takes a head, a query and a key.
  void scores(const Array& array, const auto& args, const HeadFormula& value) {
    constexpr int64_t kSide = Head::kTokens;
    dense(array, args.q.dim(0) * args.q.dim(2) * kSide * kSide, [=](int64_t i) {
      return value({args.q.dim(2), args.q.dim(3), i / kSide / kSide}, i / kSide % kSide, i % kSide);
    });
  }

  Inputs& in_;
};

}  // namespace

std::vector<ExpectedOutput> expected_outputs(const cuda::Call& call, Inputs& inputs) {
  Definitions definitions(inputs);
  std::visit([&](const auto& args) { definitions.define(args); }, call);
  return std::move(definitions.outputs);
}

}  // namespace tabiya::probe
