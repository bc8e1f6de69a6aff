#include "tabiya/engine/plan/plan.h"

#include <algorithm>
#include <utility>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/base/denormals.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/plan/compiler.h"
#include "tabiya/engine/plan/selection.h"

namespace tabiya {

namespace {

using cpu::simd::WordType;

/// Weights up to this size stay in the last-level cache. A few items then repay reading them, and
/// more would push their own activations out of the second level.
constexpr int64_t kCachedWeightBytes = 8 << 20;
constexpr int kItemsWithCachedWeights = 8;
constexpr int kMaxItems = 16;

}  // namespace

struct Plan::Parts {
  plan::Program program;
  plan::Selection selection;
  std::vector<plan::Ref> inputs;
  std::vector<plan::Ref> outputs;
  std::vector<plan::Ref> operands;  ///< Those of the selection.
  plan::Compiler::Summary summary;
  int max_items = 0;
};

Plan::Plan(std::vector<Tensor> inputs, FunctionRef<std::vector<Tensor>()> function,
           Arithmetic arithmetic)
    : parts_(std::make_unique<Parts>()) {
  const SingleThreaded alone;
  plan::Recording recording = plan::record_calls(std::move(inputs), function);
  Parts& p = *parts_;
  p.selection = plan::Selection::of(recording, std::exchange(recording.outputs.front(), {}));
  const std::vector<Tensor> operands = std::move(p.selection.operands);
  std::vector<Tensor> results = operands;
  results.insert(results.end(), recording.outputs.begin(), recording.outputs.end());
  const std::vector<const plan::Call*> calls = plan::calls_needed_for(recording, results);

  const auto refs_of = [&](const std::vector<Tensor>& tensors) {
    std::vector<plan::Ref> refs;
    refs.reserve(tensors.size());
    for (const Tensor& x : tensors) refs.push_back(p.program.ref(recording, x));
    return refs;
  };
  p.inputs = refs_of(recording.inputs);
  p.program.add(plan::Scope::kAllItems);

  const auto is_norm = [](const plan::Call* call) {
    return std::holds_alternative<kernel::LayerNorm>(call->kernel);
  };
  const int64_t norms = std::ranges::count_if(calls, is_norm);
  plan::Compiler compiler(recording, p.program);
  int64_t norms_before = 0;
  for (const plan::Call* call : calls) {
    const bool is_between_norms = 0 < norms_before && norms_before < norms;
    const bool stays_fine =
        std::holds_alternative<kernel::Matmul>(call->kernel) && !is_between_norms;
    compiler.compile(*call, stays_fine ? std::min(arithmetic, Arithmetic::kFine) : arithmetic);
    if (is_norm(call)) ++norms_before;
  }
  p.summary = compiler.summary();

  p.outputs = refs_of(recording.outputs);
  p.operands = refs_of(operands);
  p.program.add(plan::Scope::kAllItems);
  p.max_items = p.summary.weight_bytes <= kCachedWeightBytes ? kItemsWithCachedWeights : kMaxItems;
  p.program.place_buffers(p.max_items);
}

Plan::Plan(Plan&&) noexcept = default;
Plan& Plan::operator=(Plan&&) noexcept = default;
Plan::~Plan() = default;

bool Plan::is_coarse() const { return parts_->summary.is_coarse; }

std::string_view Plan::type_name() const {
  const WordType type = parts_->summary.narrowest;
  return type == WordType::kF32 ? "f32" : type == WordType::kInt16 ? "int16" : "int8";
}

double Plan::measure_peak_flops() const {
  namespace simd = cpu::simd;
  const WordType type = parts_->summary.narrowest;
  return cpu::peak_flops_of(type == WordType::kF32     ? simd::multiply_add_burst
                            : type == WordType::kInt16 ? simd::int16_multiply_add_burst
                                                       : simd::int8_multiply_add_burst);
}

Plan::Workspace::Workspace(const Plan& plan)
    : parts_(plan.parts_.get()), memory_(allocate_host(parts_->program.workspace_bytes())) {}

int Plan::Workspace::max_items() const { return parts_->max_items; }

std::byte* Plan::Workspace::input(int index, int item) const {
  return parts_->program.frame(memory_.data(), item, 1).at<std::byte>(parts_->inputs[index]);
}

void Plan::Workspace::run(int items) {
  const FlushDenormals flush;
  parts_->program.run(memory_.data(), items);
}

const float* Plan::Workspace::output(int index, int item) const {
  return parts_->program.frame(memory_.data(), item, 1).at(parts_->outputs[index]);
}

void Plan::Workspace::select(int item, std::span<const uint16_t> indices, float* to) const {
  const FlushDenormals flush;
  const plan::Frame frame = parts_->program.frame(memory_.data(), item, 1);
  const plan::Selection& selection = parts_->selection;
  const auto first_of = [&](const plan::Selection::Run& run) {
    return frame.at(parts_->operands[run.operand]) + run.offset;
  };
  for (const uint16_t index : indices) {
    float sum = 0;
    for (int32_t i = selection.starts[index]; i < selection.starts[index + 1]; ++i) {
      const plan::Selection::Dot& dot = selection.dots[i];
      const float* a = first_of(dot.a);
      const float* b = first_of(dot.b);
      sum += dot.scale * (dot.count == 1 ? *a * *b : cpu::simd::dot(a, b, dot.count));
    }
    *to++ = sum;
  }
}

}  // namespace tabiya
