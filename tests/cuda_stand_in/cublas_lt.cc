// cuBLASLt at its most demanding: an algorithm needs all the alignment and workspace that the
// preferences allow it, and some valid problems have none.

#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "tabiya/engine/tensor/dtype.h"
#include "tests/cuda_stand_in/internal.h"

using stand_in::demand;

struct cublasLtContext {};

struct cublasLtMatrixLayoutOpaque_t {
  cudaDataType_t type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  bool operator==(const cublasLtMatrixLayoutOpaque_t&) const = default;
};

struct cublasLtMatmulDescOpaque_t {
  cublasComputeType_t arithmetic;
  cudaDataType_t scale_type;
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct cublasLtMatmulPreferenceOpaque_t {
  uint32_t alignments[4] = {256, 256, 256, 256};
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
};

namespace {

using Layout = cublasLtMatrixLayoutOpaque_t;
using Operation = cublasLtMatmulDescOpaque_t;

/// An algorithm's data starts with the alignments of A, B, C and D.
enum AlgorithmField { kBiasAlignment = 4, kWorkspaceBytes, kRank, kFlags };
enum AlgorithmFlag { kInPlaceOnly = 1, kSplitsSum = 2 };

template <class T>
cublasStatus_t set(T& field, const void* value, size_t bytes) {
  demand(bytes == sizeof field, "an attribute has the size of its documented type");
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

int64_t size_of(cudaDataType_t type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

uint64_t alignment_of(const void* data) {
  return uint64_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(data) | 256);
}

double read(const void* data, cudaDataType_t type, int64_t at) {
  if (type == CUDA_R_64F) return static_cast<const double*>(data)[at];
  if (type == CUDA_R_32F) return static_cast<const float*>(data)[at];
  if (type == CUDA_R_16F) return static_cast<const tabiya::Float16*>(data)[at];
  return static_cast<const tabiya::BFloat16*>(data)[at];
}

void write(double value, void* data, cudaDataType_t type, int64_t at) {
  const auto narrow = static_cast<float>(value);
  if (type == CUDA_R_64F) static_cast<double*>(data)[at] = value;
  if (type == CUDA_R_32F) static_cast<float*>(data)[at] = narrow;
  if (type == CUDA_R_16F) static_cast<tabiya::Float16*>(data)[at] = tabiya::Float16(narrow);
  if (type == CUDA_R_16BF) static_cast<tabiya::BFloat16*>(data)[at] = tabiya::BFloat16(narrow);
}

double to_tf32(double value) {
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000) &
                              ~0x1fffU);
}

void check_problem(const Operation& operation, const Layout& a, const Layout& b, const Layout& c,
                   const Layout& d) {
  const bool f64 = a.type == CUDA_R_64F;
  demand(a.type == b.type && (d.type == a.type || (!f64 && d.type == CUDA_R_32F)) &&
             operation.scale_type == (f64 ? CUDA_R_64F : CUDA_R_32F) &&
             (operation.arithmetic == CUBLAS_COMPUTE_64F) == f64 &&
             (operation.arithmetic != CUBLAS_COMPUTE_32F_FAST_TF32 || a.type == CUDA_R_32F),
         "a product's types are a row of cuBLASLt's table");
  const bool plain_a = operation.transpose_a == CUBLAS_OP_N;
  const bool plain_b = operation.transpose_b == CUBLAS_OP_N;
  demand(c == d && (plain_a ? a.rows : a.columns) == d.rows &&
             (plain_b ? b.columns : b.rows) == d.columns &&
             (plain_a ? a.columns : a.rows) == (plain_b ? b.rows : b.columns),
         "a product's sizes agree");
  demand(a.batch == d.batch && b.batch == d.batch && d.batch > 0 && d.batch <= 65535,
         "a product's matrices have one batch count, of 1 to 65535");
  demand(d.batch == 1 || d.batch_stride >= (d.columns - 1) * d.leading + d.rows,
         "a batch's results lie apart");
  demand((operation.epilogue == CUBLASLT_EPILOGUE_BIAS) == (operation.bias != nullptr),
         "the bias epilogue comes with a bias");
}

void check_matrix(const void* data, const Layout& x, uint64_t alignment) {
  const int64_t size = size_of(x.type);
  demand(
      alignment_of(data) >= alignment && (x.batch == 1 || x.batch_stride * size % alignment == 0),
      "matrices are as aligned as the preferences said");
  const int64_t extent = (x.batch - 1) * x.batch_stride + (x.columns - 1) * x.leading + x.rows;
  demand(stand_in::is_on_device(data, extent * size), "a matrix lies within an allocation");
}

/// One matrix of a batch, with its rows, or else its columns, one after another.
std::vector<double> lines_of(const void* data, const Layout& x, int64_t index, bool rows,
                             bool tf32) {
  std::vector<double> lines(x.rows * x.columns);
  for (int64_t column = 0; column < x.columns; ++column) {
    for (int64_t row = 0; row < x.rows; ++row) {
      const double value = read(data, x.type, index * x.batch_stride + column * x.leading + row);
      lines[rows ? row * x.columns + column : column * x.rows + row] =
          tf32 ? to_tf32(value) : value;
    }
  }
  return lines;
}

struct Product {
  Operation operation;
  double alpha, beta;
  const void *a, *b, *c;
  void* d;
  Layout a_layout, b_layout, d_layout;
  bool is_split;

  void operator()() const {
    const bool tf32 = operation.arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32;
    const bool plain_a = operation.transpose_a == CUBLAS_OP_N;
    const int64_t k = plain_a ? a_layout.columns : a_layout.rows;
    // The real algorithm 66 loses these terms for some numbers of splits.
    const int64_t terms = is_split ? k / 64 * 64 : k;
    for (int64_t index = 0; index < d_layout.batch; ++index) {
      const auto left = lines_of(a, a_layout, index, plain_a, tf32);
      const auto right = lines_of(b, b_layout, index, operation.transpose_b != CUBLAS_OP_N, tf32);
      for (int64_t column = 0; column < d_layout.columns; ++column) {
        for (int64_t row = 0; row < d_layout.rows; ++row) {
          double sum = 0;
          for (int64_t i = 0; i < terms; ++i) sum += left[row * k + i] * right[column * k + i];
          const int64_t at = index * d_layout.batch_stride + column * d_layout.leading + row;
          sum *= alpha;
          if (beta != 0) sum += beta * read(c, d_layout.type, at);
          if (operation.bias != nullptr) sum += read(operation.bias, d_layout.type, row);
          write(sum, d, d_layout.type, at);
        }
      }
    }
  }
};

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "an error of the stand-in";
}

size_t cublasLtGetVersion() { return 130'000; }

// It is made up that the algorithms for f16 work only in place.
cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                 cublasLtMatmulAlgoCapAttributes_t /*which*/,
                                                 void* value, size_t bytes, size_t* written) {
  demand(bytes == sizeof(int32_t), "a capability is an int32_t");
  *static_cast<int32_t*>(value) = (algorithm->data[kFlags] & kInPlaceOnly) == 0 ? 1 : 0;
  *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t which,
                                                    void* value, size_t bytes, size_t* written) {
  demand(bytes == sizeof(int32_t), "an algorithm's id and its splits are int32_t");
  const int32_t splits = (algorithm->data[kFlags] & kSplitsSum) != 0 ? 9 : 1;
  *static_cast<int32_t*>(value) = which == CUBLASLT_ALGO_CONFIG_ID ? 66 : splits;
  *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* library) {
  *library = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType_t type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  *layout = new Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  demand(rows > 0 && columns > 0 && leading >= (*layout)->rows,
         "a matrix is not empty, and its columns do not overlap");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete layout;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t which,
                                                const void* value, size_t bytes) {
  if (which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return set(layout->batch, value, bytes);
  return set(layout->batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t arithmetic, cudaDataType_t scale_type) {
  *operation = new Operation{arithmetic, scale_type};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  delete operation;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void* value, size_t bytes) {
  if (which == CUBLASLT_MATMUL_DESC_TRANSA) return set(operation->transpose_a, value, bytes);
  if (which == CUBLASLT_MATMUL_DESC_TRANSB) return set(operation->transpose_b, value, bytes);
  if (which == CUBLASLT_MATMUL_DESC_EPILOGUE) return set(operation->epilogue, value, bytes);
  return set(operation->bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = new cublasLtMatmulPreferenceOpaque_t;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  delete preference;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void* value, size_t bytes) {
  if (which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return set(preference->workspace_bytes, value, bytes);
  if (which == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return set(preference->reductions, value, bytes);
  return set(preference->alignments[which], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*library*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  check_problem(*operation, *a, *b, *c, *d);
  demand(size_of(d->type) > 2 || preference->reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
         "a split sum is not rounded to a half type");
  ++tabiya_stand_in.plans;
  // These refusals are made up, so that the backend's other routes get tested.
  *count = 0;
  const uint32_t* const alignments = preference->alignments;
  if (operation->bias != nullptr && std::min(d->rows, d->columns) == 1)
    return CUBLAS_STATUS_INVALID_VALUE;
  if (std::max(alignments[0], alignments[1]) < 4 && a->type == CUDA_R_16F)
    return CUBLAS_STATUS_SUCCESS;
  const int64_t k = operation->transpose_a == CUBLAS_OP_N ? a->columns : a->rows;
  for (; *count < wanted; ++*count) {
    // The first choice splits a long sum of a half type, and all choices split a longer one.
    const bool splits = size_of(a->type) == 2 && preference->workspace_bytes > 0 &&
                        k > (*count == 0 ? 8'000 : 10'000);
    const uint64_t flags = (d->type == CUDA_R_16F ? kInPlaceOnly : 0) | (splits ? kSplitsSum : 0);
    results[*count] = {
        {{alignments[0], alignments[1], alignments[2], alignments[3], alignment_of(operation->bias),
          preference->workspace_bytes, static_cast<uint64_t>(*count), flags}},
        CUBLAS_STATUS_SUCCESS};
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  check_problem(*operation, *a_layout, *b_layout, *c_layout, *d_layout);
  const uint64_t* const needs = algorithm->data;
  demand(needs[0] != 0, "the algorithm comes from the heuristic");
  demand(c == d || (needs[kFlags] & kInPlaceOnly) == 0,
         "C and D differ only for an algorithm that can take that");
  for (const Layout* x : {a_layout, b_layout}) {
    demand(stand_in::architecture_of(stream) != 120 || x->batch_stride == 0 ||
               x->batch_stride >= (x->columns - 1) * x->leading + x->rows,
           "on sm_120 a batch's factors lie apart");
  }
  check_matrix(a, *a_layout, needs[0]);
  check_matrix(b, *b_layout, needs[1]);
  check_matrix(c, *c_layout, needs[2]);
  check_matrix(d, *d_layout, needs[3]);
  if (operation->bias != nullptr) {
    demand(alignment_of(operation->bias) >= 16, "an epilogue's bias is aligned to 16 bytes");
    check_matrix(operation->bias, {d_layout->type, d_layout->rows, 1, d_layout->rows},
                 needs[kBiasAlignment]);
  }
  demand(workspace_bytes >= needs[kWorkspaceBytes] && alignment_of(workspace) == 256 &&
             stand_in::is_on_device(workspace, workspace_bytes),
         "the workspace is as large as the preferences said, and aligned to 256 bytes");
  // More refusals that are made up.
  if (static_cast<int64_t>(needs[kRank]) < tabiya_stand_in.refusals)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (d_layout->type == CUDA_R_16F && alignment_of(d) < 4) return CUBLAS_STATUS_NOT_SUPPORTED;
  ++tabiya_stand_in.products;
  const auto choice = static_cast<int64_t>(needs[kRank]) + 1;
  if (choice == tabiya_stand_in.faulting_choice) tabiya_stand_in.faulted = true;
  const double error = choice == tabiya_stand_in.wrong_choice ? 1.05 : 1;
  stand_in::enqueue(stream, Product{*operation, error * read(alpha, operation->scale_type, 0),
                                    read(beta, operation->scale_type, 0), a, b, c, d, *a_layout,
                                    *b_layout, *d_layout, (needs[kFlags] & kSplitsSum) != 0});
  return CUBLAS_STATUS_SUCCESS;
}
