#pragma once

#include <cstdint>

namespace tabiya::testing {

/// The emulator's state that a test can see and set. The counts of events only grow.
struct StandInState {
  /// It starts at $TABIYA_STAND_IN_BYTES, or else 8 GiB. Tensors cannot take more.
  int64_t total_bytes = 0;
  int64_t stranded_bytes = 0;  ///< The pool holds them, and cannot use them until it is trimmed.
  int64_t gpus = 1;            ///< $TABIYA_STAND_IN_GPUS. A process may use any one of them.
  /// A GPU reads this when it is opened. One keeps grids small, so that the kernels' strided loops
  /// take several turns.
  int multiprocessors = 1;
  int architecture = 90;  ///< 75, 86, 90 or 120. A GPU reads this when it is opened.
  /// cuBLASLt refuses to launch this many of a heuristic's first choices. It starts at
  /// $TABIYA_STAND_IN_REFUSALS, or else 0.
  int64_t refusals = 0;
  /// The matmuls of the heuristic's choice with this number, from 1, cause a sticky fault. It
  /// starts at $TABIYA_STAND_IN_FAULTING_CHOICE.
  int64_t faulting_choice = 0;
  /// The results of the choice with this number are 5% too large. It starts at
  /// $TABIYA_STAND_IN_WRONG_CHOICE.
  int64_t wrong_choice = 0;
  bool has_cutlass = true;      ///< A GPU reads this when it is opened.
  bool faulted = false;         ///< Every wait reports a sticky fault, until the GPU is reset.
  bool refuses_to_pin = false;  ///< cudaHostRegister fails.
  /// What cuDNN's ops return. They run only if it is 0. It starts at $TABIYA_STAND_IN_CUDNN_STATUS.
  int cudnn_status = 0;
  int cudnn_version = 90'000;
  int tensor_core_engine = 0;  ///< The global index of cuDNN's engine that uses the tensor cores.
  bool used_tensor_cores = false;  ///< The last convolution's engine was noted as using them.
  int64_t cudnn_calls = 0;
  int64_t stream_waits = 0;  ///< Waits for all queued work: downloads, and wait_for().
  int64_t event_waits = 0;   ///< Waits for part of it: download_later(), and a full upload ring.
  int64_t trims = 0;
  int64_t downloads = 0;
  int64_t uploads = 0;
  int64_t uploaded_bytes = 0;
  const void* last_upload = nullptr;  ///< The host memory that the bus read last.
  int64_t registered_bytes = 0;       ///< Host memory that is pinned for tensors now.
  int64_t launches = 0;               ///< Launches of our kernels.
  int64_t last_waves = 0;  ///< The turns that the last one's blocks take for want of shared memory.
  int64_t products = 0;    ///< Matmuls that cuBLASLt ran.
  int64_t mish_matmuls = 0;  ///< Those of the launches that stand for kernels of CUTLASS.
  int64_t graph_launches = 0;
  int64_t plans = 0;  ///< Times that cuBLASLt was asked for an algorithm.
};

}  // namespace tabiya::testing
