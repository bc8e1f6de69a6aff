#pragma once

// Gradients of functions of trees. `f` runs exactly once, on a copy of the tree whose leaves are
// traced. The tensors that it captures are constants, which is where labels and indices belong.
// Calls on different threads are independent.

#include <type_traits>
#include <utility>
#include <vector>

#include "tabiya/engine/autodiff/gradient_buffer.h"
#include "tabiya/engine/autodiff/tape.h"
#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/tree/tree.h"

namespace tabiya {
namespace detail {

[[noreturn]] void refuse_leaf(const Path& path, const Tensor& leaf);
/// The cotangent of a loss. Throws unless `value` is a float with one element.
Tensor unit_cotangent(const Tensor& value);

}  // namespace detail

/// Takes cotangents of a recorded function's outputs back to gradients of its inputs. It may be
/// called many times; a last call on an rvalue frees what was kept as it goes.
template <class Inputs, class Outputs>
class Pullback {
 public:
  /// Chooses the leaves whose gradients are needed. Work for the others is skipped.
  using Wanted = FunctionRef<bool(const Path&)>;

  Pullback(Tape tape, Inputs inputs) : tape_(std::move(tape)), inputs_(std::move(inputs)) {}

  /// A tree like the inputs, in their dtypes. Leaves that are not wanted are undefined.
  Inputs operator()(const Outputs& cotangents, Wanted wanted = {}) const& {
    return gradients(tape_, inputs_, cotangents, wanted);
  }
  Inputs operator()(const Outputs& cotangents, Wanted wanted = {}) && {
    return gradients(std::move(tape_), std::move(inputs_), cotangents, wanted);
  }

  /// Adds the gradients, in place, to a buffer that was made for a tree like the inputs.
  void accumulate(const Outputs& cotangents, GradientBuffer& sum) const& {
    auto targets = sum.targets();
    tape_.pull(flatten(cotangents), targets);
    sum.mark_written();
  }
  void accumulate(const Outputs& cotangents, GradientBuffer& sum) && {
    auto targets = sum.targets();
    std::move(tape_).pull(flatten(cotangents), targets);
    sum.mark_written();
  }

 private:
  template <class TapeReference>
  static Inputs gradients(TapeReference&& tape, Inputs tree, const Outputs& cotangents,
                          Wanted wanted) {
    std::vector<Tape::Target> targets(count_tensors(tree));
    auto next = targets.begin();
    if (wanted) {
      for_each_with_path(tree, [&](const Path& path, Tensor&) { (next++)->wanted = wanted(path); });
    }
    std::forward<TapeReference>(tape).pull(flatten(cotangents), targets);
    next = targets.begin();
    for_each_leaf(tree, [&](Tensor& leaf) { leaf = std::move((next++)->destination.tensor); });
    return tree;
  }

  Tape tape_;
  Inputs inputs_;
};

template <class Inputs, class Outputs>
struct Recorded {
  Outputs outputs;
  Pullback<Inputs, Outputs> pullback;
};

/// Runs `f(inputs)`, which returns a tree, and keeps what its gradients need. The leaves of
/// `inputs` must be floats; one tensor at two leaves is two variables.
template <class F, class Inputs>
auto record(F&& f, const Inputs& inputs) {
  using Outputs = std::remove_cvref_t<std::invoke_result_t<F&, const Inputs&>>;
  Tape tape;
  Inputs traced = inputs;
  for_each_leaf(traced, [&](Tensor& leaf) {
    if (!is_float(leaf.dtype())) {
      for_each_with_path(inputs, [](const Path& path, const Tensor& candidate) {
        if (!is_float(candidate.dtype())) detail::refuse_leaf(path, candidate);
      });
    }
    leaf = tape.add_input(std::move(leaf));
  });
  Outputs outputs = [&] {
    const Recording recording(tape);
    return f(std::as_const(traced));
  }();
  for_each_leaf(outputs, [&](const Tensor& output) { tape.add_output(output); });
  return Recorded<Inputs, Outputs>{std::move(outputs), {std::move(tape), std::move(traced)}};
}

template <class Value, class Params>
struct ValueAndGrad {
  Value value;
  Params grads;
};

/// `f(params)`, and the cotangent times its Jacobian.
template <class F, class Params, class Value>
ValueAndGrad<Value, Params> vjp(F&& f, const Params& params, const Value& cotangent) {
  auto recorded = record(f, params);
  return {std::move(recorded.outputs), std::move(recorded.pullback)(cotangent)};
}

/// For an `f` that returns a float tensor with one element.
template <class F, class Params>
ValueAndGrad<Tensor, Params> value_and_grad(F&& f, const Params& params) {
  auto recorded = record(f, params);
  Params grads = std::move(recorded.pullback)(detail::unit_cotangent(recorded.outputs));
  return {std::move(recorded.outputs), std::move(grads)};
}

template <class F, class Params>
Params grad(F&& f, const Params& params) {
  return value_and_grad(f, params).grads;
}

template <class Params, class Aux>
struct ValueAndGradAux {
  Tensor value;
  Params grads;
  Aux aux;
};

/// For an `f` that returns a std::pair of the value and anything else, which is passed through.
template <class F, class Params>
auto value_and_grad_aux(F&& f, const Params& params) {
  using Aux = typename std::invoke_result_t<F&, const Params&>::second_type;
  std::optional<Aux> aux;
  auto result = value_and_grad(
      [&](const Params& traced) {
        auto both = f(traced);
        aux.emplace(std::move(both.second));
        return Tensor(std::move(both.first));
      },
      params);
  return ValueAndGradAux<Params, Aux>{std::move(result.value), std::move(result.grads),
                                      std::move(*aux)};
}

/// Adds the gradient of a scalar `f` to `sum`, and returns the value.
template <class F, class Params>
Tensor accumulate_grad(F&& f, const Params& params, GradientBuffer& sum) {
  auto recorded = record(f, params);
  std::move(recorded.pullback).accumulate(detail::unit_cotangent(recorded.outputs), sum);
  return std::move(recorded.outputs);
}

}  // namespace tabiya
