#include "tabiya/engine/plan/recording.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "tabiya/engine/backends/cpu_override.h"
#include "tabiya/engine/base/threads.h"

namespace tabiya::plan {
namespace {

Call call_of(const kernel::Fill& k) { return {k, {}, {k.out}}; }
Call call_of(const kernel::Copy& k) { return {k, {k.x}, {k.out.tensor}}; }
Call call_of(const kernel::Binary& k) { return {k, {k.a, k.b}, {k.out.tensor}}; }
Call call_of(const kernel::Gather& k) { return {k, {k.x, k.indices}, {k.out}}; }
Call call_of(const kernel::ExpandBits& k) { return {k, {k.masks, k.values}, {k.out}}; }
Call call_of(const kernel::Activate& k) { return {k, {k.x}, {k.y}}; }
Call call_of(const kernel::Softmax& k) { return {k, {k.x}, {k.y}}; }
Call call_of(const kernel::LayerNorm& k) { return {k, {k.x, k.branch, k.scale, k.bias}, {k.y}}; }
Call call_of(const kernel::Matmul& k) { return {k, {k.a, k.b, k.bias}, {k.out.tensor}}; }
Call call_of(const kernel::Attention& k) { return {k, {k.q, k.k, k.v, k.bias}, {k.out}}; }
Call call_of(const kernel::Convolution& k) { return {k, {k.x, k.weights, k.bias}, {k.y}}; }
Call call_of(const kernel::PixelSums& k) { return {k, {k.x, k.centre}, {k.sums, k.products}}; }
Call call_of(const kernel::ScaleChannels& k) {
  return {k, {k.a, k.a_scale, k.b, k.b_scale, k.offset}, {k.y.tensor}};
}
template <class Other>
Call call_of(const Other& /*kernel*/) {
  throw std::logic_error(std::string("Plan: the kernel cannot be planned: ") + Other::kName);
}

/// Passes each call on to the CPU, and keeps it. Its tensors stay alive, so no storage is reused.
class Recorder final : public Backend {
 public:
  std::vector<Call> calls;

  std::string description() const override { return cpu_.description(); }
  bool multiplies_natively(DType dtype) const override { return cpu_.multiplies_natively(dtype); }
  double measure_peak_flops(DType dtype) override { return cpu_.measure_peak_flops(dtype); }
  Block allocate(int64_t bytes) override { return cpu_.allocate(bytes); }
  void upload(std::span<const std::byte> bytes, const Tensor& to) override {
    cpu_.upload(bytes, to);
  }
  void download(const Tensor& from, std::span<std::byte> bytes) override {
    cpu_.download(from, bytes);
  }

 private:
#define TABIYA_DEFINE(Name)                         \
  void execute(const kernel::Name& args) override { \
    calls.push_back(call_of(args));                 \
    const CpuOverride unrecorded(cpu_);             \
    cpu_.run(args);                                 \
  }
  TABIYA_FOR_EACH_KERNEL(TABIYA_DEFINE)
#undef TABIYA_DEFINE

  Backend& cpu_ = backend_of(Device{});
};

using Storages = std::unordered_set<const Storage*>;

bool holds_any(const Storages& storages, const std::vector<Tensor>& tensors) {
  return std::ranges::any_of(tensors,
                             [&](const Tensor& x) { return storages.contains(x.storage().get()); });
}

void add_all(Storages& storages, const std::vector<Tensor>& tensors) {
  for (const Tensor& x : tensors) {
    if (x.defined()) storages.insert(x.storage().get());
  }
}

}  // namespace

Recording record_calls(std::vector<Tensor> inputs, FunctionRef<std::vector<Tensor>()> function) {
  Recording recording = {.inputs = std::move(inputs)};
  Recorder recorder;
  {
    const SingleThreaded alone;
    const CpuOverride recorded(recorder);
    recording.outputs = function();
  }
  add_all(recording.variables, recording.inputs);
  for (const Call& call : recorder.calls) {
    if (holds_any(recording.variables, call.reads)) add_all(recording.variables, call.writes);
  }
  // This also keeps a call that writes a constant part of a variable, as in a concatenation.
  for (Call& call : recorder.calls) {
    if (holds_any(recording.variables, call.writes)) recording.calls.push_back(std::move(call));
  }
  return recording;
}

std::vector<const Call*> calls_needed_for(const Recording& recording,
                                          const std::vector<Tensor>& results) {
  Storages needed;
  add_all(needed, results);
  std::vector<const Call*> calls;
  for (auto call = recording.calls.rbegin(); call != recording.calls.rend(); ++call) {
    if (!holds_any(needed, call->writes)) continue;
    add_all(needed, call->reads);
    calls.push_back(&*call);
  }
  std::ranges::reverse(calls);
  return calls;
}

std::vector<int32_t> offsets_of(const Tensor& x) {
  std::vector<int32_t> offsets = {0};
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::vector<int32_t> finer;
    finer.reserve(offsets.size() * x.dim(axis));
    for (const int32_t offset : offsets) {
      for (int64_t i = 0; i < x.dim(axis); ++i) {
        finer.push_back(static_cast<int32_t>(offset + i * x.strides()[axis]));
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

}  // namespace tabiya::plan
