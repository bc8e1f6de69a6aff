// Matmuls through cuBLASLt, and a plain kernel for those that it has no algorithm for.
//
// cuBLASLt is column-major, and reads our row-major out [m, n] as its transpose D [n, m]. So it is
// asked for D = b^T a^T: its A is our b, and its B is our a. A bias then has one value for each row
// of D, as its epilogue needs.

#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <compare>
#include <map>
#include <string>

#include "tabiya/engine/backends/cuda/library/elements.cuh"
#include "tabiya/engine/backends/cuda/library/shared_library.cuh"

namespace tabiya::cuda {
namespace {

/// Hopper's kernels want this much workspace. Older GPUs use less of it.
constexpr uint64_t kWorkspaceBytes = 32 << 20;
/// The heuristic's later choices are kept as fallbacks, since a launch may still refuse the first.
constexpr int kChoices = std::size(kMatmulChoices) - 1;

void check_blas(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw DeviceError(
      DeviceError::Kind::kLibrary, "cublaslt",
      std::string("cuBLASLt failed while ") + what + ": " + cublasLtGetStatusString(status));
}

cudaDataType_t type_of(DType dtype) {
  if (dtype == DType::kF64) return CUDA_R_64F;
  if (dtype == DType::kF32) return CUDA_R_32F;
  return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// The greatest power of two, up to 256, that divides the address and the step.
uint32_t alignment_of(const void* data, int64_t step_bytes = 0) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(data) | step_bytes | 256;
  return static_cast<uint32_t>(bits & (~bits + 1));
}

/// One of our matrices as it is stored, in cuBLASLt's terms.
struct Layout {
  DType dtype;
  bool transposed;  ///< Ours is stored by columns, so cuBLASLt must transpose what it reads.
  int64_t rows, columns, leading, batch_stride;
  uint32_t alignment;

  auto operator<=>(const Layout&) const = default;
};

Layout layout_of(const Array& x) {
  const int64_t rows = x.dim(1), columns = x.dim(2);
  const int64_t row_stride = x.strides()[1], column_stride = x.strides()[2];
  // The stride of an axis of length 1 can be anything.
  const bool by_rows = (columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns);
  const int64_t run = by_rows ? columns : rows;
  const int64_t runs = by_rows ? rows : columns;
  const int64_t batch_stride = x.dim(0) > 1 ? x.strides()[0] : 0;
  return {.dtype = x.dtype,
          .transposed = !by_rows,
          .rows = run,
          .columns = runs,
          .leading = runs == 1 ? run
                     : by_rows ? row_stride
                               : column_stride,
          .batch_stride = batch_stride,
          .alignment = alignment_of(x.data, batch_stride * size_of(x.dtype))};
}

/// All that the choice of an algorithm depends on.
struct Problem {
  Layout a, b, d;
  int32_t batch;
  bool tf32;
  bool adds;
  bool has_residual;        ///< Not every algorithm can add to another array than its result.
  uint32_t bias_alignment;  ///< 0 without a bias.

  auto operator<=>(const Problem&) const = default;
};

std::string key_of(const Problem& problem) {
  std::string key;
  for (const Layout& x : {problem.a, problem.b, problem.d}) {
    key += name_of(x.dtype);
    for (const int64_t number : {int64_t{x.transposed}, x.rows, x.columns, x.leading,
                                 x.batch_stride, int64_t{x.alignment}}) {
      key += " " + std::to_string(number);
    }
    key += ", ";
  }
  return key + "batch " + std::to_string(problem.batch) + ", bias " +
         std::to_string(problem.bias_alignment) + (problem.tf32 ? ", tf32" : "") +
         (problem.has_residual ? ", residual"
          : problem.adds       ? ", adds"
                               : "");
}

/// Returns the index of the choice that `run(index)` takes least time for, or 0 if it refuses all.
int time_choices(Stream& stream, int count, const auto& run) {
  constexpr int kRepeats = 4;
  constexpr const char* kWhat = "timing a matmul";
  cudaEvent_t start = nullptr, end = nullptr;
  for (cudaEvent_t* event : {&start, &end})
    check(cudaEventCreateWithFlags(event, cudaEventDefault), kWhat);
  int fastest = 0;
  float best = INFINITY;
  for (int i = 0; i < count; ++i) {
    if (!run(i)) continue;  // This run also loads the kernel.
    check(cudaEventRecord(start, stream.handle()), kWhat);
    for (int repeat = 0; repeat < kRepeats; ++repeat) run(i);
    check(cudaEventRecord(end, stream.handle()), kWhat);
    check(cudaEventSynchronize(end), kWhat);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, end), kWhat);
    if (milliseconds >= best) continue;
    best = milliseconds;
    fastest = i;
  }
  for (cudaEvent_t event : {start, end}) cudaEventDestroy(event);
  return fastest;
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

constexpr const char* kPlanning = "planning a matmul";

Owned<cublasLtMatrixLayout_t> describe_layout(const Layout& layout, int32_t batch) {
  cublasLtMatrixLayout_t handle = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&handle, type_of(layout.dtype), layout.rows, layout.columns,
                                        layout.leading),
             kPlanning);
  Owned<cublasLtMatrixLayout_t> owned(handle, cublasLtMatrixLayoutDestroy);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, const auto& value) {
    check_blas(cublasLtMatrixLayoutSetAttribute(handle, attribute, &value, sizeof value),
               kPlanning);
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.batch_stride);
  return owned;
}

struct Plan {
  Owned<cublasLtMatrixLayout_t> a, b, d;
  Owned<cublasLtMatmulDesc_t> operation{nullptr, cublasLtMatmulDescDestroy};
  cublasLtMatmulHeuristicResult_t choices[kChoices] = {};  ///< The best first.
  int count = 0;
  int fastest = -1;  ///< The choice in the table of timed algorithms, once it has been looked up.

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, const Value& value) const {
    check_blas(cublasLtMatmulDescSetAttribute(operation.get(), attribute, &value, sizeof value),
               kPlanning);
  }
};

/// Algorithm 66 of cuBLASLt 12.8 to 13.2 hands out a split sum in whole steps of 64 terms, and is
/// reported to lose the rest for some numbers of splits, with no error. No fixed version is known.
bool may_drop_terms(const cublasLtMatmulAlgo_t& algorithm, const Problem& problem) {
  const auto setting = [&](cublasLtMatmulAlgoConfigAttributes_t attribute) {
    int32_t value = 0;
    size_t written = 0;
    check_blas(
        cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof value, &written),
        kPlanning);
    return value;
  };
  const int64_t k = problem.a.transposed ? problem.a.rows : problem.a.columns;
  return k % 64 != 0 && setting(CUBLASLT_ALGO_CONFIG_ID) == 66 &&
         setting(CUBLASLT_ALGO_CONFIG_SPLITK_NUM) > 1;
}

/// Keeps the heuristic's order, which is the same in every run.
Plan make_plan(cublasLtHandle_t library, const Problem& problem, const void* bias,
               uint64_t workspace_bytes = kWorkspaceBytes) {
  Plan plan{.a = describe_layout(problem.a, problem.batch),
            .b = describe_layout(problem.b, problem.batch),
            .d = describe_layout(problem.d, problem.batch)};
  const DType wide = widened(problem.a.dtype);
  const cublasComputeType_t arithmetic = wide == DType::kF64 ? CUBLAS_COMPUTE_64F
                                         : problem.tf32      ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                             : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, arithmetic, type_of(wide)), kPlanning);
  plan.operation.reset(operation);
  plan.set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, problem.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  plan.set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, problem.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (bias != nullptr) {
    plan.set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);  // The heuristic reads its alignment.
  }

  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), kPlanning);
  const Owned<cublasLtMatmulPreference_t> owned(preference, cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
               kPlanning);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other split-K schemes round their partial sums to the output's type. A result in the
  // accumulation type loses nothing by that, and they too add the parts in sequence.
  if (problem.d.dtype != wide) {
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.d.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.d.alignment);

  int count = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(library, operation, plan.a.get(), plan.b.get(), plan.d.get(),
                                     plan.d.get(), preference, kChoices, plan.choices, &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH) return plan;
  // Some versions return this status for the epilogue on a side of length 1. A fault of our own
  // shows again in the plan without the bias.
  if (status == CUBLAS_STATUS_INVALID_VALUE && bias != nullptr) return plan;
  check_blas(status, kPlanning);
  const auto is_unsafe = [&](const cublasLtMatmulHeuristicResult_t& choice) {
    return choice.state == CUBLAS_STATUS_SUCCESS && may_drop_terms(choice.algo, problem);
  };
  plan.count = static_cast<int>(std::remove_if(plan.choices, plan.choices + count, is_unsafe) -
                                plan.choices);
  // Without a workspace, that algorithm does not split.
  if (plan.count == 0 && count > 0 && workspace_bytes > 0)
    return make_plan(library, problem, bias, 0);
  for (int i = 0; i < plan.count && problem.has_residual; ++i) {
    int32_t is_supported = 0;
    size_t written = 0;
    check_blas(cublasLtMatmulAlgoCapGetAttribute(&plan.choices[i].algo,
                                                 CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                                                 &is_supported, sizeof is_supported, &written),
               kPlanning);
    if (is_supported == 0) plan.choices[i].state = CUBLAS_STATUS_NOT_SUPPORTED;
  }
  return plan;
}

template <class T>
__global__ void __launch_bounds__(kThreads) plain_matmul(call::Matmul args) {
  using W = Wide<T>;
  for (int64_t at = thread_index(); at < args.out.size(); at += thread_total()) {
    const Quotient column = divide(at, args.out.dim(2));
    const Quotient row = divide(column.whole, args.out.dim(1));
    const T* const a =
        elements<T>(args.a) + row.whole * args.a.strides()[0] + row.rest * args.a.strides()[1];
    const T* const b =
        elements<T>(args.b) + row.whole * args.b.strides()[0] + column.rest * args.b.strides()[2];
    W sum = 0;
    for (int64_t i = 0; i < args.a.dim(2); ++i) {
      sum += convert<W>(a[i * args.a.strides()[2]]) * convert<W>(b[i * args.b.strides()[1]]);
    }
    const int64_t place =
        row.whole * args.out.strides()[0] + row.rest * args.out.strides()[1] + column.rest;
    const W residual = args.residual ? convert<W>(elements<T>(args.residual)[place]) : 0;
    store_any(static_cast<W>(args.scale) * sum + residual, args.out, place);
  }
}

}  // namespace

class MatmulPlans {
 public:
  MatmulPlans() {
    check_blas(cublasLtCreate(&library_), "starting");
    check(cudaMalloc(&workspace_, kWorkspaceBytes), "reserving memory");
  }

  /// Tries the heuristic's choices from the `first` on, and then those before it. Returns false if
  /// cuBLASLt has no algorithm for the call.
  bool multiply(Stream& stream, const call::Matmul& args, int first) {
    const void* const bias = args.bias.data;
    // The heuristic accepts a bias of any alignment, but some epilogues then fault.
    if (args.a.dim(2) == 0 || !is_aligned(bias)) return false;
    Problem problem{.a = layout_of(args.b),
                    .b = layout_of(args.a),
                    .d = layout_of(args.out),
                    .batch = static_cast<int32_t>(args.out.dim(0)),
                    .tf32 = args.a.dtype == DType::kF32 && !stream.strict_f32(),
                    .adds = args.out.add || args.residual,
                    .has_residual = args.residual.defined(),
                    .bias_alignment = bias != nullptr ? alignment_of(bias) : 0};
    problem.d.alignment = std::min(problem.d.alignment, alignment_of(args.residual.data));
    auto known = plans_.find(problem);
    if (known == plans_.end())
      known = plans_.emplace(problem, make_plan(library_, problem, bias)).first;
    Plan& plan = known->second;
    if (bias != nullptr) plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);

    const auto launch = [&](const cublasLtMatmulAlgo_t& algorithm, auto alpha, void* out) {
      const void* const c = args.residual ? args.residual.data : out;
      const decltype(alpha) beta = problem.adds ? 1 : 0;
      return cublasLtMatmul(library_, plan.operation.get(), &alpha, args.b.data, plan.a.get(),
                            args.a.data, plan.b.get(), &beta, c, plan.d.get(), out, plan.d.get(),
                            &algorithm, workspace_, kWorkspaceBytes, stream.handle());
    };
    const auto run = [&](int index, void* out) {
      cublasLtMatmulHeuristicResult_t& choice = plan.choices[index];
      if (choice.state != CUBLAS_STATUS_SUCCESS) return false;
      const cublasStatus_t status = problem.a.dtype == DType::kF64
                                        ? launch(choice.algo, args.scale, out)
                                        : launch(choice.algo, static_cast<float>(args.scale), out);
      // Some demands on alignment are checked only here, before anything is queued.
      if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
        choice.state = status;
        return false;
      }
      check_blas(status, "multiplying");
      stream.last_algorithm() = std::bit_cast<Algorithm>(choice.algo);
      return true;
    };

    // Ranks that timed for themselves could pick differently, and their weights would drift apart.
    if (!stream.variants().is_plain(Switch::kAlgorithms) && stream.ranks() == nullptr &&
        plan.count > 1) {
      if (plan.fastest < 0) {
        const std::string key = stream.gpu_name() + ", cuBLASLt " +
                                dotted_version(cublasLtGetVersion()) + ": " + key_of(problem);
        if (!stream.algorithms().contains(key)) {
          const Layout& d = problem.d;
          const int64_t extent = (problem.batch - 1) * d.batch_stride + d.columns * d.leading;
          const Scratch<std::byte> trial(stream, extent * size_of(d.dtype));
          stream.algorithms()[key] =
              time_choices(stream, plan.count, [&](int i) { return run(i, trial.data()); });
        }
        plan.fastest = std::clamp(stream.algorithms()[key], 0, plan.count - 1);
      }
      first = plan.fastest;
    }
    for (int i = 0; i < plan.count; ++i) {
      if (run((first + i) % plan.count, args.out.data)) return true;
    }
    return false;
  }

 private:
  cublasLtHandle_t library_ = nullptr;
  std::byte* workspace_ = nullptr;
  std::map<Problem, Plan> plans_;
};

std::shared_ptr<MatmulPlans> make_matmul_plans() { return std::make_shared<MatmulPlans>(); }

Dependency describe_cublaslt() {
  return {"cuBLASLt", file_of(reinterpret_cast<const void*>(cublasLtGetVersion)),
          dotted_version(cublasLtGetVersion())};
}

void execute(Stream& stream, const call::Matmul& args) {
  call::Matmul part = args;
  if (args.out.dim(0) > kMaxMatmulBatch) {
    for (int64_t done = 0; done < args.out.dim(0); done += kMaxMatmulBatch) {
      std::vector<Array*> operands = {&part.a, &part.b, &part.out};
      if (part.residual) operands.push_back(&part.residual);
      for (Array* x : operands) x->resize(0, std::min(kMaxMatmulBatch, args.out.dim(0) - done));
      execute(stream, part);
      for (Array* x : operands) x->data += kMaxMatmulBatch * x->strides()[0] * size_of(x->dtype);
    }
    return;
  }
  const int choice = stream.variants()[Switch::kMatmul];
  if (choice != Variants::kPlain && stream.plans().multiply(stream, args, choice - 1)) {
    return;
  }
  // Not every algorithm can add a residual or a bias. Either can be written first, and the matmul
  // added to it. That is two more passes over the result, which matter only if it is large.
  constexpr int64_t kLargeResult = 1 << 20;
  if ((args.residual || args.bias) && choice != Variants::kPlain &&
      args.out.size() >= kLargeResult) {
    ++stream.fallbacks().matmuls;
  }
  if (args.residual && choice != Variants::kPlain) {
    execute(stream, call::Copy{args.residual, args.out});
    part.residual = {};
    part.out.add = true;
    return execute(stream, part);
  }
  if (args.bias) {
    execute(stream, call::Copy{Array(args.bias, {args.out.dim(0), args.out.dim(1), args.out.dim(2)},
                                     {0, 0, 1}),
                               args.out});
    part.out.add = true;
    if (args.residual) execute(stream, call::Copy{args.residual, part.out});
    part.bias = {};
    part.residual = {};
    return execute(stream, part);
  }
  const int64_t multiply_adds = args.out.size() * args.a.dim(2);
  if (choice != Variants::kPlain) {
    stream.fallbacks().matmuls += multiply_adds > 0;
    stream.fallbacks().large_matmuls += multiply_adds > Fallbacks::kLargeMultiplyAdds;
  }
  with_float(args.a.dtype, [&]<class T>(T*) {
    stream.launch(plain_matmul<T>, {stream.blocks_for(args.out.size())}, args);
  });
}

}  // namespace tabiya::cuda
