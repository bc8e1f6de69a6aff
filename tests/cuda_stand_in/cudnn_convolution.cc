// cuDNN's graph API for a graph of one convolution, which is computed from its definition in f64.

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <vector>

#include "tabiya/engine/tensor/dtype.h"
#include "tests/cuda_stand_in/cudnn_tensor.h"
#include "tests/cuda_stand_in/internal.h"

using stand_in::demand;

namespace {

/// Attributes of every type are kept as 64-bit words.
using Words = std::vector<int64_t>;

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<cudnnBackendAttributeName_t, Words> attributes;
  int engine = -1;  ///< For an engine and its configuration: the index in kEngines.

  const Words& words(cudnnBackendAttributeName_t name) const {
    demand(attributes.contains(name), "a descriptor has all the attributes that it needs");
    return attributes.at(name);
  }
  int64_t word(cudnnBackendAttributeName_t name) const {
    demand(words(name).size() == 1, "this attribute has one element");
    return words(name)[0];
  }
  template <class T>
  T value(cudnnBackendAttributeName_t name) const {
    const int64_t bits = word(name);
    T result;
    std::memcpy(&result, &bits, sizeof result);
    return result;
  }
  const Descriptor& part(cudnnBackendAttributeName_t name) const {
    const auto* const found = static_cast<const Descriptor*>(value<void*>(name));
    demand(found->is_final, "a descriptor is finalized before another one uses it");
    return *found;
  }
};

Descriptor& descriptor_at(cudnnBackendDescriptor_t handle) {
  return *static_cast<Descriptor*>(handle);
}

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  bool plans = true;     ///< Its plan can be finalized.
  bool launches = true;  ///< Its plan can be executed.
};

/// What the first heuristic proposes. These are made up, so that each way of passing over an engine
/// is tested. The second heuristic proposes the last one alone.
const Engine kEngines[] = {
    {.notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
    {.notes = {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}},
    {.plans = false},
    {.launches = false},
    {.notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
    {}};
constexpr int kFirstAcceptableEngine = 2;
constexpr int64_t kWorkspaceBytes = 64;

cudnnBackendAttributeType_t type_of(cudnnBackendAttributeName_t name) {
  switch (name) {
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
    case CUDNN_ATTR_TENSOR_DATA_TYPE:
      return CUDNN_TYPE_DATA_TYPE;
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
      return CUDNN_TYPE_CONVOLUTION_MODE;
    case CUDNN_ATTR_ENGINEHEUR_MODE:
      return CUDNN_TYPE_HEUR_MODE;
    case CUDNN_ATTR_EXECUTION_PLAN_HANDLE:
    case CUDNN_ATTR_OPERATIONGRAPH_HANDLE:
      return CUDNN_TYPE_HANDLE;
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE:
      return CUDNN_TYPE_VOID_PTR;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return CUDNN_TYPE_NUMERICAL_NOTE;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA:
      return CUDNN_TYPE_FLOAT;
    default:
      break;
  }
  // An attribute's hundreds say which descriptor it belongs to.
  const int family = name / 100;
  const bool is_number =
      family == CUDNN_ATTR_CONVOLUTION_DILATIONS / 100 ||
      family == CUDNN_ATTR_TENSOR_STRIDES / 100 || name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS ||
      name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX || name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE;
  return is_number ? CUDNN_TYPE_INT64 : CUDNN_TYPE_BACKEND_DESCRIPTOR;
}

size_t size_of(cudnnBackendAttributeType_t type) {
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE ||
                       type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return is_wide ? 8 : 4;
}

enum Role : uint8_t { kX, kWeights, kY };

/// Each term joins one element of each of the three arrays, and those of `result` get the sums.
struct Convolution {
  Role result;
  std::array<cudnnTensorStruct, 3> forms;
  std::array<void*, 3> data;

  void with_elements(Role role, const auto& use) const {
    if (forms[role].type == CUDNN_DATA_HALF) return use(static_cast<tabiya::Float16*>(data[role]));
    if (forms[role].type == CUDNN_DATA_FLOAT) return use(static_cast<float*>(data[role]));
    use(static_cast<tabiya::BFloat16*>(data[role]));
  }

  void operator()() const {
    const int64_t pixels = forms[kX].positions, width = forms[kX].width;
    const int64_t in = forms[kX].channels, out = forms[kY].channels, k = forms[kWeights].width;
    std::array<std::vector<double>, 3> values;
    for (const Role role : {kX, kWeights, kY}) {
      values[role].resize(forms[role].size());
      if (role == result) continue;
      with_elements(role, [&](const auto* from) {
        for (double& value : values[role]) value = static_cast<float>(*from++);
      });
    }
    const auto add_tap = [&](int64_t from, int64_t tap, int64_t to) {
      for (int64_t o = 0; o < out; ++o) {
        double* const x = &values[kX][from * in];
        double* const weights = &values[kWeights][(o * k * k + tap) * in];
        double& y = values[kY][to * out + o];
        for (int64_t i = 0; i < in; ++i) {
          if (result == kX) x[i] += weights[i] * y;
          if (result == kWeights) weights[i] += x[i] * y;
          if (result == kY) y += x[i] * weights[i];
        }
      }
    };
    for (int64_t to = 0; to < forms[kX].n * pixels; ++to) {
      for (int64_t tap = 0; tap < k * k; ++tap) {
        const int64_t row = to % pixels / width + tap / k - k / 2;
        const int64_t column = to % width + tap % k - k / 2;
        if (row < 0 || row >= pixels / width || column < 0 || column >= width) continue;
        add_tap(to / pixels * pixels + row * width + column, tap, to);
      }
    }
    with_elements(result, [&]<class T>(T* to) {
      for (const double value : values[result]) *to++ = T(static_cast<float>(value));
    });
  }
};

cudnnTensorStruct form_of(const Descriptor& tensor) {
  const Words& sizes = tensor.words(CUDNN_ATTR_TENSOR_DIMENSIONS);
  demand(sizes.size() == 4 && std::ranges::min(sizes) > 0, "a tensor has four axes, none empty");
  const int64_t n = sizes[0], channels = sizes[1], height = sizes[2], width = sizes[3];
  demand(tensor.words(CUDNN_ATTR_TENSOR_STRIDES) ==
             Words{height * width * channels, 1, width * channels, channels},
         "a convolution's tensors are dense, with their channels last");
  return {tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE), n, channels, height * width,
          width};
}

void* address_of(const Descriptor& tensor, const Descriptor& pack) {
  const Words& ids = pack.words(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const int64_t id = tensor.word(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  demand(std::ranges::count(ids, id) == 1, "a variant pack names each tensor once");
  const int64_t address = pack.words(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)
                              .at(std::ranges::find(ids, id) - ids.begin());
  demand(address % tensor.word(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
         "a tensor is as aligned as its descriptor says");
  return std::bit_cast<void*>(address);
}

Convolution read_operation(const Descriptor& operation, const Descriptor& pack) {
  // Each pass has six attributes in a row: alpha, beta, the window, the weights, x and y.
  Convolution work = {.result = kY};
  int first = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    work.result = kX;
    first = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA;
  } else if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
    work.result = kWeights;
    first = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA;
  }
  const auto name = [&](int i) { return static_cast<cudnnBackendAttributeName_t>(first + i); };
  demand(operation.value<float>(name(0)) == 1 && operation.value<float>(name(1)) == 0,
         "the sums replace the result, since not every engine can add to it");
  for (const auto& [role, place] : {std::pair{kWeights, 3}, {kX, 4}, {kY, 5}}) {
    const Descriptor& tensor = operation.part(name(place));
    const cudnnTensorStruct& form = work.forms[role] = form_of(tensor);
    work.data[role] = address_of(tensor, pack);
    demand(form.type == work.forms[kWeights].type, "a convolution's tensors have one type");
    demand(stand_in::is_on_device(work.data[role],
                                  form.size() * (form.type == CUDNN_DATA_FLOAT ? 4 : 2)),
           "a tensor lies within its allocation");
  }

  const auto& [x, weights, y] = work.forms;
  demand(weights.n == y.channels && weights.channels == x.channels && y.n == x.n &&
             y.positions == x.positions,
         "a convolution's sizes agree");
  const Descriptor& window = operation.part(name(2));
  const Words padding(2, weights.width / 2), ones(2, 1);
  demand(window.word(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2 &&
             window.word(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
             window.word(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
             window.words(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) == padding &&
             window.words(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == padding &&
             window.words(CUDNN_ATTR_CONVOLUTION_DILATIONS) == ones &&
             window.words(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES) == ones,
         "the convolution is a plain one, with f32 sums");
  return work;
}

int64_t propose(const Descriptor& heuristic, int64_t wanted, cudnnBackendDescriptor_t* configs) {
  const int end = std::size(kEngines);
  const int first = heuristic.word(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_A ? 0 : end - 1;
  for (int i = 0; i < std::min<int64_t>(wanted, end - first); ++i) {
    Descriptor& config = descriptor_at(configs[i]);
    demand(config.type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "a heuristic fills configurations");
    // A configuration belongs to its heuristic's graph.
    config.attributes = heuristic.attributes;
    config.engine = first + i;
    config.is_final = true;
  }
  return end - first;
}

}  // namespace

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &descriptor_at(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  demand(!descriptor_at(descriptor).is_final, "a finalized descriptor does not change");
  demand(type == type_of(name), "an attribute has its documented type");
  Words& words = descriptor_at(descriptor).attributes[name] = Words(count);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&words[i], static_cast<const char*>(values) + i * size_of(type), size_of(type));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& own = descriptor_at(descriptor);
  if (own.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    demand(own.word(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) != 0, "a plan has a handle");
    own.engine = own.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine;
    if (!kEngines[own.engine].plans) return CUDNN_STATUS_NOT_SUPPORTED;
  }
  own.is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t* count, void* values) {
  const Descriptor& own = descriptor_at(descriptor);
  demand(own.is_final, "only a finalized descriptor is read");
  demand(type == type_of(name), "an attribute has its documented type");
  auto* const descriptors = static_cast<cudnnBackendDescriptor_t*>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = propose(own, wanted, descriptors);
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    descriptor_at(descriptors[0]).engine = own.engine;
    descriptor_at(descriptors[0]).is_final = true;
  } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) {
    *static_cast<int64_t*>(values) =
        kEngines[own.engine].notes.empty() ? 1 : tabiya_stand_in.tensor_core_engine;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const auto& notes = kEngines[own.engine].notes;
    *count = std::ssize(notes);
    std::copy_n(notes.begin(), std::min(wanted, *count),
                static_cast<cudnnBackendNumericalNote_t*>(values));
  } else {
    demand(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "the attribute can be read");
    *static_cast<int64_t*>(values) = kWorkspaceBytes;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  const Descriptor &own = descriptor_at(plan), &pack = descriptor_at(variant_pack);
  demand(own.is_final && pack.is_final, "a plan and its variant pack are finalized");
  demand(own.engine >= kFirstAcceptableEngine, "an engine repeats its bits, and sums in f32");
  demand(
      stand_in::is_on_device(pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), kWorkspaceBytes),
      "the workspace is as large as the plan asks");
  if (!kEngines[own.engine].launches) return CUDNN_STATUS_NOT_SUPPORTED;
  ++tabiya_stand_in.cudnn_calls;
  if (const int status = tabiya_stand_in.cudnn_status) return static_cast<cudnnStatus_t>(status);
  tabiya_stand_in.used_tensor_cores = !kEngines[own.engine].notes.empty();
  const Descriptor& graph =
      own.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  demand(graph.value<void*>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE) == handle, "a graph has the handle");
  stand_in::enqueue(handle->stream,
                    read_operation(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS), pack));
  return CUDNN_STATUS_SUCCESS;
}
