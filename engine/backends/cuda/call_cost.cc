#include "tabiya/engine/backends/cuda/call_cost.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>

#include "tabiya/engine/backends/activity.h"
#include "tabiya/engine/backends/cuda/grid.h"

namespace tabiya::cuda {
namespace {

/// The estimate assumes a split sum if K is at least kMinSplitTerms, and the result has fewer tiles
/// of side kTileSide than the GPU has multiprocessors.
constexpr int64_t kMinSplitTerms = 4096;
constexpr int64_t kTileSide = 128;

/// The generic count() takes a call's arrays from its list of fields. The overloads of adjust()
/// correct that for the calls that are not one launch which touches each element once.
class Counter {
 public:
  explicit Counter(int multiprocessors) : multiprocessors_(multiprocessors) {}

  CallCost cost;

  template <class Args>
  void count(const Args& args) {
    if constexpr (requires { args.fields(); }) {
      cost.activity = activity_of(args);
      note_fields(args);
      cost.launches = std::ranges::any_of(cost.operands, &Operand::written) ? 1 : 0;
      adjust(args);
    } else {
      cost.activity = {"other"};
    }
  }

 private:
  void note_fields(const auto& args) {
    arguments::for_each_field(
        args, [this](std::string_view name, const auto& field) { note(name, field); });
  }

  template <class Field>
  void note(std::string_view name, const Field& field) {
    if constexpr (std::is_same_v<Field, Arrays::In>) {
      note_array(name, field, true, false);
    } else if constexpr (std::is_base_of_v<Array, Field>) {
      note_array(name, field, field.add || std::is_same_v<Field, Arrays::InOut>, true);
    } else if constexpr (std::is_enum_v<Field> || std::is_same_v<Field, bool>) {
      cost.options += fmt::format(" {} {}", name, static_cast<int>(field));
    }
  }

  void note_array(std::string_view name, const Array& array, bool is_read, bool is_written) {
    if (!array) return;
    int64_t count = 1;
    int64_t extent = 1;
    std::vector<int64_t> sizes;
    for (int axis = 0; axis < array.rank(); ++axis) {
      if (array.strides()[axis] != 0 || array.dim(axis) == 0) count *= array.dim(axis);
      extent += (array.dim(axis) - 1) * array.strides()[axis];
      sizes.push_back(array.dim(axis));
    }
    // The first array tells the cases of a call apart, unless its activity does.
    if (cost.operands.empty() && cost.activity.sizes[0] == 0) {
      if (sizes.size() > cost.activity.sizes.size()) cost.activity.sizes = {array.size()};
      if (sizes.size() <= cost.activity.sizes.size())
        std::ranges::copy(sizes, cost.activity.sizes.begin());
    }
    cost.options += fmt::format(" [{}]({})", fmt::join(sizes, ","),
                                fmt::join(std::span(array.strides(), sizes.size()), ","));
    cost.operands.push_back({name, &array.data, reinterpret_cast<uintptr_t>(array.data),
                             array.dtype, count == 0 ? 0 : extent, is_read ? count : 0,
                             is_written ? count : 0});
  }

  /// Corrects the traffic of an array that the call does not touch whole.
  void touches(const Array& array, int64_t read, int64_t written) {
    for (Operand& operand : cost.operands | std::views::reverse) {
      if (operand.field != &array.data) continue;
      operand.read = read;
      operand.written = written;
      return;
    }
  }

  void reads_again(std::initializer_list<const Array*> arrays) {
    for (const Array* array : arrays)
      cost.bytes_read_again += array->size() * size_of(array->dtype);
  }

  /// Describes one launch over a list, whose arrays have been noted.
  void describe_list(int64_t entries) {
    int64_t written = 0;
    for (const Operand& operand : cost.operands) written += operand.written;
    cost.activity.sizes = {entries, written};
    cost.launches = written > 0 ? 1 : 0;
  }

  void adjust(const auto& /*args*/) {}

  void adjust(call::Reduce stage) {
    for (int64_t parts = 0; (parts = reduce_grid(stage, multiprocessors_).parts) > 1;
         ++cost.launches) {
      stage.x.resize(1, parts);
    }
  }

  void adjust(const call::ScatterAdd& args) {
    cost.launches += scatter_needs_links(args.indices.size()) ? 1 : 0;
  }

  void adjust(const call::LayerNormBackward& args) {
    const int64_t n = args.dy.dim(1);
    if (!norm_sums_in_one_pass(n, n % kPack == 0 ? kPack : 1) &&
        (args.dscale || args.dbias || args.dshift)) {
      ++cost.launches;
      reads_again({&args.normalized, &args.dy});
    }
  }

  void adjust(const call::BatchNormBackward& args) {
    if (!args.dx) return;
    ++cost.launches;
    reads_again({&args.x, &args.dy});
  }

  void adjust(const call::Copies& args) {
    for (const call::Copy& copy : args.copies) note_fields(copy);
    describe_list(std::ssize(args.copies));
  }

  void adjust(const call::Sequence& args) {
    for (const call::Step& step : args.steps) {
      std::visit([this](const auto& held) { note_fields(held); }, step);
    }
    describe_list(std::ssize(args.steps));
  }

  void adjust(const call::MuonDirections& args) {
    for (const call::MuonMatrix& matrix : args.matrices) {
      note_array("gradient", matrix.gradient, true, false);
      note_array("momentum", matrix.momentum, true, true);
      note_array("direction", matrix.direction, false, true);
      reads_again({&matrix.gradient, &matrix.momentum});
    }
    describe_list(std::ssize(args.matrices));
    cost.launches = 2;
  }

  void adjust(const call::MuonUpdate& args) {
    for (const call::MuonMatrix& matrix : args.matrices) {
      note_array("weight", matrix.weight, true, true);
      note_array("direction", matrix.direction, true, false);
    }
    describe_list(std::ssize(args.matrices));
  }

  void adjust(const call::Matmul& args) {
    cost.launches = ceil_div(args.a.dim(0), kMaxMatmulBatch);
    estimate_split_sum(args.a.dim(0));
  }

  void adjust(const call::MishMatmul& args) { describe_epilogue(args.kName, args.x, args.y); }

  void adjust(const call::HiddenGradient& args) {
    describe_epilogue("matmul with mish, backward", args.dy, args.dz);
    cost.launches += args.dbias ? 1 : 0;
  }

  void describe_epilogue(const char* name, const Array& x, const Array& out) {
    cost.activity = {name, {x.dim(0), x.dim(1), out.dim(1)}, 2 * x.size() * out.dim(1)};
  }

  void adjust(const call::Convolution& /*args*/) { estimate_split_sum(1); }

  void adjust(const call::ConvolutionBackward& args) {
    cost.activity.name = args.dx ? "convolution, input gradient" : "convolution, weight gradient";
    touches(args.dx ? args.x : args.weights, 0, 0);
    if (args.dweights) std::swap(cost.activity.sizes[0], cost.activity.sizes[1]);
    estimate_split_sum(1);
  }

  void adjust(const call::SumGradients& args) {
    const bool rewrites_all = args.buffers.size() > 1 || args.loss_scale;
    int64_t size = 0;
    int64_t rewritten = 0;
    for (const call::Parameter& p : args.parameters) {
      size += p.weight.size();
      if (rewrites_all || p.l2 != 0) rewritten += p.weight.size();
      note_array("weight", p.weight, true, false);
    }
    for (const Array& buffer : args.buffers) {
      note_array("gradients", buffer, true, true);
      touches(buffer, size, std::exchange(rewritten, 0));
    }
    describe_table(args.parameters, size);
  }

  void adjust(const call::Update& args) {
    int64_t size = 0;
    for (const call::Parameter& p : args.parameters) {
      note_fields(p);
      if (!p.frozen) size += p.weight.size();
      if (p.frozen) touches(p.weight, p.weight.size(), 0);
    }
    touches(args.gradients, size, 0);
    describe_table(args.parameters, size);
  }

  void describe_table(std::span<const call::Parameter> parameters, int64_t size) {
    cost.activity.sizes = {std::ssize(parameters), size};
    cost.options.clear();
  }

  /// The activity's sizes must be a matmul's m, k and n.
  void estimate_split_sum(int64_t batch) {
    const auto [m, k, n] = cost.activity.sizes;
    const int64_t tiles = batch * ceil_div(m, kTileSide) * ceil_div(n, kTileSide);
    cost.split_sum_launches = k >= kMinSplitTerms && tiles < multiprocessors_ ? 1 : 0;
  }

  int multiprocessors_;
};

}  // namespace

int64_t CallCost::bytes() const {
  int64_t total = bytes_read_again;
  for (const Operand& x : operands) total += (x.read + x.written) * size_of(x.dtype);
  return total;
}

std::string CallCost::label() const {
  std::string text = activity.label();
  // An update has the same few operands for each parameter.
  std::vector<std::string_view> listed;
  for (const Operand& x : operands) {
    if (std::ranges::count(listed, x.name) > 0) continue;
    listed.emplace_back(x.name);
    const char* const access = x.written == 0 ? ":" : x.read == 0 ? "=" : "+=";
    text += fmt::format(" {}{}{}", x.name, access, name_of(x.dtype));
  }
  return text;
}

CallCost cost_of(const Call& call, int multiprocessors) {
  Counter counter(multiprocessors);
  std::visit([&](const auto& args) { counter.count(args); }, call);
  return std::move(counter.cost);
}

}  // namespace tabiya::cuda
