#include <utility>

#include "tabiya/engine/backends/cuda/library/graphs.cuh"

namespace tabiya::cuda {
namespace {

/// Fewer calls than this are launched as they are.
constexpr size_t kMinCalls = 8;
/// These limits are reached only if addresses or shapes keep changing.
constexpr size_t kMaxGraphs = 256;
constexpr size_t kMaxConvolutions = 1 << 14;
/// The GPU is given work after this many calls, even if nothing waits for it.
constexpr size_t kMaxCalls = 4096;

template <class... Calls>
bool is_one_of(const Call& call) {
  return (std::holds_alternative<Calls>(call) || ...);
}

/// These calls upload a table, talk to other ranks, or differ in each step.
bool runs_alone(const Call& work) {
  using namespace call;
  return is_one_of<SumGradients, Update, MuonDirections, MuonUpdate, NameRanks, JoinRanks,
                   SumOverRanks, DropoutMask, ExpandSparse>(work);
}

/// Appends everything that a value holds, and none of its padding.
template <class T>
void describe(const T& value, std::string& key) {
  if constexpr (std::is_base_of_v<Array, T>) {
    describe(value.data, key);
    if (!value) return;
    key += {static_cast<char>(value.dtype), static_cast<char>(value.add),
            static_cast<char>(value.rank())};
    for (int axis = 0; axis < value.rank(); ++axis) {
      describe(value.dim(axis), key);
      describe(value.strides()[axis], key);
    }
  } else if constexpr (requires { value.index(); }) {
    describe(value.index(), key);
    std::visit([&](const auto& held) { describe(held, key); }, value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](const auto&... field) { (describe(field, key), ...); }, value.fields());
  } else if constexpr (requires { value.size_bytes(); }) {
    describe(value.size(), key);
    for (const auto& entry : value) describe(entry, key);
  } else {
    // Padding in a struct of options can only make equal calls look different.
    key.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

}  // namespace

bool Graphs::run(const Call& call) {
  if (runs_alone(call)) {
    flush();
    return stream_.run(call);
  }
  std::string key;
  describe(call, key);
  // The caller must know at once whether cuDNN takes a convolution.
  if (is_one_of<call::Convolution, call::ConvolutionBackward>(call) &&
      !accepted_convolutions_.contains(key)) {
    flush();
    if (!stream_.run(call)) return false;
    if (accepted_convolutions_.size() == kMaxConvolutions) accepted_convolutions_.clear();
    accepted_convolutions_.insert(key);
    return true;
  }
  held_.key += key;
  Call& kept = held_.calls.emplace_back(call);
  if (auto* args = std::get_if<call::Sequence>(&kept)) {
    args->steps = held_.steps.emplace_back(args->steps.begin(), args->steps.end());
  }
  if (auto* args = std::get_if<call::Copies>(&kept)) {
    args->copies = held_.copies.emplace_back(args->copies.begin(), args->copies.end());
  }
  if (held_.calls.size() == kMaxCalls) flush();
  return true;
}

void Graphs::flush() {
  if (held_.calls.empty()) return;
  try {
    launch(std::exchange(held_, {}));
  } catch (const NoRoom&) {
    // Calls have been lost, so the caller must not free some memory and go on.
    throw DeviceError(DeviceError::Kind::kLibrary, "cuda",
                      "the GPU ran out of memory in calls that were held back for a graph",
                      "use a smaller batch, or graphs=plain");
  }
  for (std::byte* data : std::exchange(held_releases_, {})) stream_.release(data);
}

void Graphs::launch(const Held& held) {
  if (const auto known = graphs_.find(held.key); known != graphs_.end()) {
    if (known->second == nullptr) known->second = capture(held.calls);
    return check(cudaGraphLaunch(known->second, stream_.handle()), "launching a graph");
  }
  // The first run makes the plans and reserves the scratch memory, which a capture could not.
  for (const Call& call : held.calls) stream_.run(call);
  if (held.calls.size() < kMinCalls) return;
  if (graphs_.size() == kMaxGraphs) clear();
  graphs_[held.key] = nullptr;
}

cudaGraphExec_t Graphs::capture(const std::vector<Call>& calls) {
  constexpr const char* kWhat = "capturing a graph";
  check(cudaStreamBeginCapture(stream_.handle(), cudaStreamCaptureModeRelaxed), kWhat);
  cudaGraph_t graph = nullptr;
  try {
    for (const Call& call : calls) stream_.run(call);
  } catch (...) {
    if (cudaStreamEndCapture(stream_.handle(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(stream_.handle(), &graph), kWhat);
  cudaGraphExec_t executable = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphDestroy(graph);
  check(status, kWhat);
  return executable;
}

void Graphs::clear() {
  flush();
  // A graph that is still running is freed when it ends.
  for (const auto& [key, graph] : std::exchange(graphs_, {})) {
    if (graph != nullptr) cudaGraphExecDestroy(graph);
  }
  accepted_convolutions_.clear();
}

std::byte* Graphs::allocate(int64_t bytes) {
  const auto reserve = [this](int64_t size) { return stream_.allocate(size); };
  try {
    return tensors_.take(bytes, reserve);
  } catch (const NoRoom&) {
    trim();
    return tensors_.take(bytes, reserve);
  }
}

void Graphs::release(std::byte* data) {
  if (tensors_.give_back(data)) return;
  if (held_.calls.empty()) return stream_.release(data);
  held_releases_.push_back(data);
}

void Graphs::trim() {
  clear();
  for (Arena* arena : {&tensors_, &stream_.scratch()}) {
    arena->trim([this](std::byte* data) { stream_.release(data); });
  }
}

}  // namespace tabiya::cuda
