#pragma once

// The interface between the engine and the CUDA library, which it loads on demand. The library
// links nothing of the engine's: it sees addresses and shapes. kernels.h says what the calls
// compute. As there, "wide" is the accumulation type: f64 for f64 data, and else f32.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tabiya/engine/backends/cuda/array.h"
#include "tabiya/engine/backends/cuda/variants.h"
#include "tabiya/engine/backends/fallbacks.h"
#include "tabiya/engine/backends/kernels.h"

namespace tabiya::cuda {

using Bytes = std::span<const std::byte>;

/// The library takes every kernel as kernels.h defines it, but for these, which CudaBackend first
/// brings into a simpler form:
///
/// - Matmul: a, b and out have three axes. a and b have one type, and out has that or the wide one,
///   and a column stride of 1. A bias has out's type, and needs Write::kOverwrite. There is no
///   activation. A residual has the strides of out.
/// - Attention, each way: kFusedTokens queries and keys, one depth of 16, 32 or 64, a half type
/// that
///   the GPU multiplies or f32 as TF32, and tokens that are aligned to 16 bytes.
/// - HiddenGradient: as MishMatmul demands of its activation and its arrays.
/// - Copies: at most kMaxSteps, with strides that fit 32 bits.
/// - Convolution, each way: one type other than f64, and weights that are stored as
///   [out, k, k, in]. There is one result, which is overwritten, and no bias or activation.
///
/// Softmax's x and its gradient's dy may also have the wide type.
namespace call {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define TABIYA_DECLARE(Name) using Name = arguments::Name<Arrays>;
TABIYA_FOR_EACH_KERNEL(TABIYA_DECLARE)
TABIYA_FOR_EACH_FUSED_KERNEL(TABIYA_DECLARE)
TABIYA_DECLARE(Parameter)
TABIYA_DECLARE(MuonMatrix)
#undef TABIYA_DECLARE

inline constexpr int kFusedTokens = 64;

/// The last step of a matmul or a convolution. With z = x + bias: out = f(z), and
/// derivative = f'(z).
struct BiasActivate {
  Activation activation;
  Array x;     ///< Of out's type or the wide one. It may be out itself.
  Array bias;  ///< Optional, wide, along the last axis.
  Arrays::Into out;
  Arrays::Out derivative;  ///< Optional.
  TABIYA_KERNEL("bias and activation", activation, x, bias, out, derivative)
};

/// argument = scale * x weights + bias, and y = mish(argument) of the rounded argument. The arrays
/// are bf16, contiguous, aligned to 16 bytes and not empty, and k and n are multiples of 8. It
/// needs Gpu::Properties::has_epilogues.
struct MishMatmul {
  Array x;        ///< [rows, k]
  Array weights;  ///< [k, n]
  double scale;
  Array bias;  ///< Optional.
  Arrays::Out y;
  Arrays::Out argument;  ///< Optional, and not y.
  TABIYA_KERNEL("matmul with mish", x, weights, scale, bias, y, argument)
};

using Step = std::variant<Fill, Copy, Unary, Binary, Select, Reduce>;

/// A launch has this many steps, or copies, in its parameters.
inline constexpr int kMaxSteps = 24;
inline constexpr int kMaxStepRank = 4;

/// At most kMaxSteps small kernels, which one block runs in order. They compute in f32, their
/// strides fit 32 bits, and a Reduce is a sum.
struct Sequence {
  std::span<const Step> steps;
  TABIYA_KERNEL("sequence", steps)
};

/// Makes the id by which the ranks of a job find each other.
struct NameRanks {
  std::string* id;
};

/// Waits until all ranks have joined.
struct JoinRanks {
  const std::string* id;
  int rank, size;
};

/// An in-place all-reduce of f32 or bf16.
struct SumOverRanks {
  Array x;
};

}  // namespace call

/// Applies X to every call. The ones named here are not kernels of the engine.
#define TABIYA_FOR_EACH_CALL(X)   \
  TABIYA_FOR_EACH_KERNEL(X)       \
  TABIYA_FOR_EACH_FUSED_KERNEL(X) \
  X(BiasActivate) X(MishMatmul) X(Sequence) X(NameRanks) X(JoinRanks) X(SumOverRanks)

/// The first argument is ignored. It stands before the leading comma of a macro's expansion.
template <class Ignored, class... Types>
using VariantOfRest = std::variant<Types...>;

#define TABIYA_ALTERNATIVE(Name) , call::Name
using Call = VariantOfRest<void TABIYA_FOR_EACH_CALL(TABIYA_ALTERNATIVE)>;
#undef TABIYA_ALTERNATIVE

/// cuBLASLt's own record of an algorithm, or the index of a cuDNN engine in its heuristics' list.
using Algorithm = std::array<uint64_t, 8>;

/// For each matmul that was timed, the index of the fastest of cuBLASLt's choices. A key names the
/// GPU, the library's version and the problem.
using AlgorithmTable = std::map<std::string, int>;

/// An upload of this size crosses the bus on a stream of its own. A smaller one takes less time
/// than handing it over between two streams.
inline constexpr int64_t kLargeUploadBytes = 64 << 10;

/// The library's OutOfDeviceMemory.
struct NoRoom {
  int64_t bytes;
};

/// One GPU and its one stream of work. Any thread may call. Failures are Errors, or NoRoom.
class Gpu {
 public:
  struct Properties {
    std::string name;
    int architecture = 0;  ///< As in sm_90.
    int multiprocessors = 0;
    int64_t cache_bytes = 0;  ///< The size of the second-level cache.
    bool multiplies_bf16 = false;
    bool has_epilogues = false;  ///< The build has the kernels of CUTLASS, and they run on it.
  };

  virtual ~Gpu() = default;

  virtual const Properties& properties() const = 0;
  virtual DeviceMemory memory() = 0;
  virtual Fallbacks fallbacks() = 0;
  /// Identifies the algorithm of the last matmul or convolution that a library took.
  virtual Algorithm last_algorithm() = 0;
  /// Adds these entries to the GPU's table, and returns all of it.
  virtual AlgorithmTable merge_algorithms(const AlgorithmTable& stored) = 0;
  virtual void set_variants(const Variants& variants) = 0;
  virtual void set_strict_f32(bool strict) = 0;
  /// Memory is taken and returned in the stream's order, so it can be released while work that
  /// uses it is still queued.
  virtual std::byte* allocate(int64_t bytes) = 0;
  virtual void release(std::byte* data) noexcept = 0;
  /// Host memory that a large upload reads where it lies, after upload() has returned. It may be
  /// released before that, but not changed.
  virtual std::byte* allocate_pinned(int64_t bytes) = 0;
  virtual void release_pinned(std::byte* data) noexcept = 0;

  virtual void upload(Bytes from, std::byte* to) = 0;
  virtual void download(const std::byte* from, std::span<std::byte> to) = 0;
  /// Copies the pieces, end to end, into pinned memory. The returned function waits for that copy
  /// alone, and returns the memory, which lasts as long as the function does.
  virtual std::function<const std::byte*()> download_later(std::span<const Bytes> pieces) = 0;
  /// The driver's own copy, which kernels are measured against.
  virtual void copy(Bytes from, std::byte* to) = 0;
  virtual void wait() = 0;

  /// Returns false if it declines the call, as it does a convolution that cuDNN does not take.
  virtual bool run(const Call& call) = 0;

  /// Queues a mark, which notes the time at which the GPU reaches it.
  virtual void mark_time() = 0;
  /// Waits for the oldest mark that has not been read. Returns its seconds since the first mark.
  virtual double read_mark() = 0;

  /// Destroys all that the device holds. After it, only reset() itself may be called.
  virtual void reset() = 0;
};

/// One of NVIDIA's libraries, as it was found on this machine.
struct Dependency {
  std::string name;
  std::string path;
  std::string version;
  std::string error;  ///< Why it cannot be used, or else empty.
};

/// What the library exports, under the name kLibrarySymbol.
struct Library {
  Gpus (*find_gpus)();
  /// The Gpu lives until the program ends.
  Gpu* (*open)(int index);
  std::vector<Dependency> (*find_dependencies)();
};

/// The number changes with this file and with the list of kernels, so that a library of another
/// version is refused.
inline constexpr const char* kLibrarySymbol = "tabiya_cuda_9";

}  // namespace tabiya::cuda
