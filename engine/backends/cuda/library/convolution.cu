// Convolutions through cuDNN's graph API, with a graph of one operation for each pass. Engines are
// taken in the order of its heuristic and never by timing, so runs repeat.

#include <array>
#include <compare>
#include <map>
#include <string>
#include <vector>

#include "tabiya/engine/backends/cuda/library/cudnn.cuh"

namespace tabiya::cuda {
namespace {

/// Leaves the call undone, so that the engine takes its slow fallback.
void fall_back(Stream& stream, const std::string& cause) {
  ++stream.fallbacks().convolutions;
  stream.fallbacks().convolution_cause = cause;
}

}  // namespace

#ifndef TABIYA_CUDNN_FILE

Dependency describe_cudnn() {
  return {.name = "cuDNN", .error = "this build found no headers of cuDNN"};
}

void execute(Stream& stream, const call::Convolution& /*args*/) {
  fall_back(stream, describe_cudnn().error);
}

void execute(Stream& stream, const call::ConvolutionBackward& /*args*/) {
  fall_back(stream, describe_cudnn().error);
}

#else

namespace {

/// The passes write y, x and the weights, respectively.
enum class Pass : uint8_t { kForward, kInputGradient, kWeightGradient };

struct Operands {
  Pass pass;
  Array x, weights, y;
};

/// cuDNN's kernels for the tensor cores load vectors of this many bytes.
constexpr int64_t kAlignment = 16;
/// The memory budget of a run leaves this much for libraries.
constexpr int64_t kMaxWorkspaceBytes = 512 << 20;
/// The ids by which a graph knows x, the weights and y.
constexpr std::array<int64_t, 3> kTensorIds = {'x', 'w', 'y'};

/// All that the choice of an engine depends on.
struct Problem {
  int architecture;
  Pass pass;
  DType dtype;
  int64_t n, height, width, in, out, k;
  bool tf32;
  int choice;  ///< The variant: 1 for the best engine that is acceptable, 2 for the next, and so
               ///< on.

  auto operator<=>(const Problem&) const = default;
};

/// One of cuDNN's descriptors. Copies share it.
class Descriptor {
 public:
  Descriptor(const Cudnn& cudnn, cudnnBackendDescriptorType_t type) : cudnn_(&cudnn) {
    cudnnBackendDescriptor_t handle = nullptr;
    cudnn.check(TABIYA_CUDNN(cudnnBackendCreateDescriptor)(type, &handle), kWhat);
    handle_.reset(handle, TABIYA_CUDNN(cudnnBackendDestroyDescriptor));
  }

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <class T, size_t N>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const std::array<T, N>& values) {
    cudnn_->check(TABIYA_CUDNN(cudnnBackendSetAttribute)(handle(), name, type, N, values.data()),
                  kWhat);
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, std::array{value});
  }
  /// Keeps `part` alive, since cuDNN may refer to it later.
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    parts_.push_back(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.handle());
  }

  /// Fills `values` as far as there are any, and returns how many there are.
  template <class T>
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
              std::span<T> values) const {
    int64_t count = 0;
    cudnn_->check(TABIYA_CUDNN(cudnnBackendGetAttribute)(handle(), name, type, std::ssize(values),
                                                         &count, values.data()),
                  kWhat);
    return count;
  }

  cudnnStatus_t try_finalize() const { return TABIYA_CUDNN(cudnnBackendFinalize)(handle()); }
  Descriptor finalize() const {
    cudnn_->check(try_finalize(), kWhat);
    return *this;
  }

 private:
  static constexpr const char* kWhat = "planning a convolution";

  const Cudnn* cudnn_;
  std::vector<Descriptor> parts_;
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t> > handle_;
};

/// Describes an array [n, height, width, channels]. cuDNN lists the channels second in any layout.
Descriptor describe_tensor(const Cudnn& cudnn, int64_t id, DType dtype, int64_t n, int64_t height,
                           int64_t width, int64_t channels) {
  const cudnnDataType_t type = dtype == DType::kF32   ? CUDNN_DATA_FLOAT
                               : dtype == DType::kF16 ? CUDNN_DATA_HALF
                                                      : CUDNN_DATA_BFLOAT16;
  return Descriptor(cudnn, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, std::array{n, channels, height, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
           std::array{height * width * channels, int64_t{1}, width * channels, channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kAlignment)
      .finalize();
}

Descriptor describe_window(const Cudnn& cudnn, int64_t k) {
  const std::array<int64_t, 2> ones = {1, 1};
  const std::array<int64_t, 2> padding = {k / 2, k / 2};
  return Descriptor(cudnn, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, padding)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, ones)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, ones)
      .finalize();
}

/// The three passes have the same attributes under different names.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t x, weights, y, window, alpha, beta;
};
constexpr PassNames kPassNames[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};

Descriptor describe_operation(const Cudnn& cudnn, const Problem& p) {
  const PassNames& names = kPassNames[static_cast<int>(p.pass)];
  const auto [x, weights, y] = kTensorIds;
  return Descriptor(cudnn, names.operation)
      .set(names.x, describe_tensor(cudnn, x, p.dtype, p.n, p.height, p.width, p.in))
      .set(names.weights, describe_tensor(cudnn, weights, p.dtype, p.out, p.k, p.k, p.in))
      .set(names.y, describe_tensor(cudnn, y, p.dtype, p.n, p.height, p.width, p.out))
      .set(names.window, describe_window(cudnn, p.k))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// Returns the engine configurations that a heuristic proposes, the best first.
std::vector<Descriptor> propose(const Cudnn& cudnn, const Descriptor& heuristic) {
  std::vector<cudnnBackendDescriptor_t> handles;
  const auto query = [&] {
    return heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                         std::span(handles));
  };
  std::vector<Descriptor> configs;
  for (int64_t left = query(); left > 0; --left) {
    handles.push_back(configs.emplace_back(cudnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle());
  }
  if (configs.empty()) return configs;
  configs.erase(configs.begin() + std::min<int64_t>(query(), std::ssize(configs)), configs.end());
  return configs;
}

/// These engines are reported to have faults that their numerical notes do not show.
bool is_known_faulty(const Descriptor& engine, const Problem& problem) {
  int64_t index = -1;
  engine.get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, std::span(&index, 1));
  // Some versions of cuBLASLt, which these two call, make illegal accesses there.
  if (problem.architecture == 120) return index == 58 || index == 63;
  // This one is not deterministic in cuDNN 9.23.1.
  return problem.architecture == 86 && problem.pass == Pass::kForward && index == 5 &&
         TABIYA_CUDNN(cudnnGetVersion)() == 92301;
}

/// An acceptable engine is deterministic, and sums directly in f32, without FFT or Winograd.
bool is_acceptable(const Cudnn& cudnn, const Descriptor& config, const Problem& problem) {
  const Descriptor engine(cudnn, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.handle();
  config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(&handle, 1));
  if (is_known_faulty(engine, problem)) return false;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(std::min<size_t>(
      notes.size(),
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::span(notes))));
  const bool is_strict = problem.dtype == DType::kF32 && !problem.tf32;
  return std::none_of(notes.begin(), notes.end(), [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_WINOGRAD ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && is_strict);
  });
}

/// The acceptable engines for one problem. Each is prepared only when those before it are refused.
class Engines {
 public:
  struct Plan {
    Descriptor descriptor;
    size_t place;  ///< Its index among the acceptable engines.
    int64_t workspace_bytes = 0;
  };

  Engines(const Cudnn& cudnn, const Problem& problem) : cudnn_(cudnn) {
    Descriptor graph(cudnn, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operation(cudnn, problem))
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn.handle);
    if (!succeeded(graph.try_finalize())) return;
    // The second heuristic has slower engines, which take any shape.
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      Descriptor& heuristic = heuristics_.emplace_back(cudnn, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
      if (!succeeded(heuristic.try_finalize())) continue;
      for (const Descriptor& config : propose(cudnn, heuristic)) {
        if (is_acceptable(cudnn, config, problem)) configs_.push_back(config);
      }
    }
    for (int i = 0; i < problem.choice; ++i) prepare_next();
  }

  /// Null if no engine is left.
  const Plan* plan() const { return plans_.empty() ? nullptr : &plans_.back(); }
  const std::string& refusal() const { return refusal_; }

  /// Drops the current plan, which cuDNN refused to launch.
  void reject(cudnnStatus_t status) {
    succeeded(status);
    plans_.pop_back();
    prepare_next();
  }

 private:
  bool succeeded(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) refusal_ = "cuDNN answered " + Cudnn::explain(status);
    return status == CUDNN_STATUS_SUCCESS;
  }

  /// A heuristic may propose an engine that cannot take the problem, and only this shows it.
  void prepare_next() {
    while (next_ < configs_.size()) {
      Plan plan{Descriptor(cudnn_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR), next_};
      plan.descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configs_[next_++])
          .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn_.handle);
      if (!succeeded(plan.descriptor.try_finalize())) continue;
      plan.descriptor.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                          std::span(&plan.workspace_bytes, 1));
      if (plan.workspace_bytes <= kMaxWorkspaceBytes) return plans_.push_back(plan);
    }
  }

  const Cudnn& cudnn_;
  std::vector<Descriptor> heuristics_;
  std::vector<Descriptor> configs_;
  size_t next_ = 0;
  std::vector<Plan> plans_;
  std::string refusal_ = "cuDNN has no deterministic engine with f32 sums for this shape";
};

cudnnStatus_t run(Stream& stream, const Cudnn& cudnn, const Engines::Plan& plan,
                  const Operands& args) {
  const Scratch<std::byte> workspace(stream, plan.workspace_bytes);
  const Descriptor operands =
      Descriptor(cudnn, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
               std::array<void*, 3>{args.x.data, args.weights.data, args.y.data})
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds)
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
               static_cast<void*>(workspace.data()))
          .finalize();
  return TABIYA_CUDNN(cudnnBackendExecute)(cudnn.handle, plan.descriptor.handle(),
                                           operands.handle());
}

}  // namespace

class ConvolutionPlans {
 public:
  std::map<Problem, Engines> by_problem;
};

Dependency describe_cudnn() {
  const std::string& failure = Cudnn::library().failure();
  if (!failure.empty()) return {.name = "cuDNN", .error = failure};
  const auto version = TABIYA_CUDNN(cudnnGetVersion);
  return {"cuDNN", file_of(reinterpret_cast<const void*>(version)), dotted_version(version())};
}

static void convolve(Stream& stream, const Operands& args) {
  const std::string& failure = Cudnn::library().failure();
  if (!failure.empty()) return fall_back(stream, "cuDNN cannot be loaded: " + failure);
  for (const Array& array : {args.x, args.weights, args.y}) {
    if (reinterpret_cast<uintptr_t>(array.data) % kAlignment == 0) continue;
    return fall_back(stream, "an array is not aligned to 16 bytes");
  }

  Cudnn& cudnn = Cudnn::of(stream);
  if (!cudnn.convolution_plans) cudnn.convolution_plans = std::make_shared<ConvolutionPlans>();
  const Problem problem{.architecture = stream.architecture(),
                        .pass = args.pass,
                        .dtype = args.y.dtype,
                        .n = args.y.dim(0),
                        .height = args.y.dim(1),
                        .width = args.y.dim(2),
                        .in = args.weights.dim(2),
                        .out = args.weights.dim(3),
                        .k = args.weights.dim(0),
                        .tf32 = !stream.strict_f32(),
                        .choice = stream.variants()[Switch::kConvolution]};
  Engines& engines =
      cudnn.convolution_plans->by_problem.try_emplace(problem, cudnn, problem).first->second;
  while (engines.plan() != nullptr) {
    const cudnnStatus_t status = run(stream, cudnn, *engines.plan(), args);
    if (!Cudnn::is_unsupported(status)) {
      cudnn.check(status, "taking a convolution");
      stream.last_algorithm() = {engines.plan()->place};
      return;
    }
    engines.reject(status);
  }
  fall_back(stream, engines.refusal());
}

void execute(Stream& stream, const call::Convolution& args) {
  convolve(stream, {Pass::kForward, args.x, args.weights, args.y});
}

void execute(Stream& stream, const call::ConvolutionBackward& args) {
  if (args.dx) return convolve(stream, {Pass::kInputGradient, args.dx, args.weights, args.dz});
  convolve(stream, {Pass::kWeightGradient, args.x, args.dweights, args.dz});
}

#endif

}  // namespace tabiya::cuda
