#include "tabiya/engine/extras/rl_tools/step_plan.h"

#include <utility>

#include "tabiya/engine/backends/matmul_argument.h"
#include "tabiya/engine/base/denormals.h"
#include "tabiya/engine/extras/rl_tools/model_access.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::branch {

StepPlan::StepPlan(const Model& model, int64_t batch)
    : revision_(ModelAccess::revision(model)),
      batch_(batch),
      dtype_(model.options().dtype),
      device_(model.options().device),
      output_width_(model.module().output_width()),
      arguments_(model.options().inputs.size() + 1) {
  std::vector<Value> inputs(model.options().inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].argument = i;
  const Value* next = inputs.data();
  add(model.module(), next, {.argument = inputs.size()});
}

StepPlan::Value StepPlan::scratch(int64_t width, DType dtype) const {
  return {Tensor::empty({batch_, width}, dtype, device_)};
}

void StepPlan::use(Tensor& field, const Value& value) {
  field = value.tensor;
  if (!field.defined()) arguments_[value.argument].push_back(&field);
}

void StepPlan::add_matmul(const Value& x, const Tensor& weights, const Tensor& biases, DType dtype,
                          Activation activation, const Value& out) {
  auto& call = std::get<kernel::Matmul>(
      calls_.emplace_back(kernel::Matmul{.b = views::copy(views::transpose(weights), dtype),
                                         .bias = views::copy(biases, widened(dtype)),
                                         .activation = activation}));
  use(call.a, x);
  use(call.out.tensor, out);
  // A step must round where linear() does.
  if (takes_argument(backend_of(device_), call)) use(call.argument, out);
}

void StepPlan::add_copy(const Value& from, const Value& to) {
  auto& call = std::get<kernel::Copy>(calls_.emplace_back(kernel::Copy{}));
  use(call.x, from);
  use(call.out.tensor, to);
}

void StepPlan::add_gru(const Module& gru, Value x, const Value& out) {
  const DType wide = widened(dtype_);
  if (wide != dtype_) {
    const Value narrow = std::exchange(x, scratch(gru.input_widths()[0], wide));
    add_copy(narrow, x);
  }
  const Dict<Tensor>& of = gru.parameters();
  initial_states_.push_back(views::copy(of.at("initial_hidden_state"), wide));
  const Value hidden{.argument = arguments_.size()};
  arguments_.emplace_back();
  const Value a = scratch(3 * gru.output_width(), wide);
  const Value g = scratch(3 * gru.output_width(), wide);
  add_matmul(x, of.at("weights_input"), of.at("biases_input"), wide, Activation::kIdentity, a);
  add_matmul(hidden, of.at("weights_hidden"), of.at("biases_hidden"), wide, Activation::kIdentity,
             g);
  auto& call = std::get<kernel::GruGates>(
      calls_.emplace_back(kernel::GruGates{gru.fast_tanh(), a.tensor, g.tensor}));
  use(call.h, hidden);
  use(call.out, hidden);
  add_copy(hidden, out);
}

void StepPlan::add(const Module& module, const Value*& next_input, const Value& out) {
  if (module.kind() == Module::Kind::kGru) return add_gru(module, *next_input++, out);
  if (module.kind() == Module::Kind::kDense) {
    // Some columns of a concatenation are contiguous only at a batch of 1.
    const bool direct = !out.tensor.defined() || out.tensor.is_contiguous();
    const Value y = direct ? out : scratch(module.output_width(), dtype_);
    add_matmul(*next_input++, module.parameters().at("weights"), module.parameters().at("biases"),
               dtype_, module.activation(), y);
    if (!direct) add_copy(y, out);
    return;
  }

  const std::vector<Module>& members = module.members();
  if (members.size() == 1) return add(members[0], next_input, out);
  const size_t fed = module.kind() == Module::Kind::kParallel ? module.branch_count() : 1;
  int64_t width = 0;
  for (size_t i = 0; i < fed; ++i) width += members[i].output_width();
  Value x = scratch(width, dtype_);
  for (int64_t i = 0, column = 0; std::cmp_less(i, fed); ++i) {
    const int64_t begin = std::exchange(column, column + members[i].output_width());
    add(members[i], next_input, {views::slice(x.tensor, 1, begin, column)});
  }
  if (fed == members.size()) add_copy(x, out);
  for (size_t i = fed; i < members.size(); ++i) {
    const Value y = i + 1 == members.size() ? out : scratch(members[i].output_width(), dtype_);
    const Value* input = &x;
    add(members[i], input, y);
    x = y;
  }
}

Tensor StepPlan::run(const Inputs& inputs, const std::vector<State::Memory>& memories) {
  // A handle left behind would make its owner copy the tensor before the next write.
  struct Release {
    const std::vector<std::vector<Tensor*>>& arguments;
    ~Release() {
      for (const auto& fields : arguments) {
        for (Tensor* field : fields) *field = {};
      }
    }
  } const release{arguments_};

  auto argument = arguments_.begin();
  const auto give = [&](const Tensor& tensor) {
    for (Tensor* field : *argument++) *field = tensor;
  };
  for (const Tensor& input : inputs)
    input.is_contiguous() ? give(input) : give(views::dense(input));
  Tensor output = Tensor::empty({batch_, output_width_}, dtype_, device_);
  give(output);
  for (const State::Memory& memory : memories) {
    const Tensor& all = memory.hidden;
    all.dim(0) == batch_ ? give(all) : give(views::slice(all, 0, 0, batch_));
  }

  const FlushDenormals once_for_all;
  Backend& backend = backend_of(device_);
  for (const Call& call : calls_) std::visit([&](const auto& args) { backend.run(args); }, call);
  return output;
}

}  // namespace tabiya::branch
