// Mish and its derivative in the epilogues of CUTLASS's warp-specialized matmul for sm_90a.
//
// CUTLASS is asked for the transposed result, D [n, rows] by columns, so its A is our weights and
// its B is our x. A thread then holds long runs of two of our columns, so it needs two biases, and
// adds up most of a column's sum in its own registers.

#include <cutlass/cutlass.h>
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "tabiya/engine/backends/cuda/library/activation_math.cuh"
#include "tabiya/engine/backends/cuda/library/mish_matmul.cuh"

namespace tabiya::cuda {
namespace mish {

namespace fusion = cutlass::epilogue::fusion;
using cute::Int;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using Element = cutlass::bfloat16_t;

constexpr int kAlignment = 8;  // In elements.
constexpr auto kRound = cutlass::FloatRoundStyle::round_to_nearest;
using Tile = cute::Shape<Int<kMishTileColumns>, Int<kMishTileRows>, Int<64>>;
/// The two blocks of a cluster share each tile of x, which is four times that of the weights.
using Cluster = cute::Shape<Int<2>, Int<1>, Int<1>>;

/// CUTLASS calls these with arrays of f32.
template <class Values>
struct Value {
  TABIYA_DEVICE Values operator()(Values z) const {
#pragma unroll
    for (int i = 0; i < Values::kElements; ++i) {
      const float rounded = __bfloat162float(__float2bfloat16_rn(z[i]));
      z[i] = evaluate<Activation::kMish>(rounded).value;
    }
    return z;
  }
};

template <class Values>
struct Gradient {
  TABIYA_DEVICE Values operator()(Values dy, const Values& z) const {
#pragma unroll
    for (int i = 0; i < Values::kElements; ++i)
      dy[i] *= evaluate<Activation::kMish, float>(z[i]).derivative;
    return dy;
  }
};

/// The argument is CUTLASS's auxiliary output, and there is no C.
using Forward = fusion::LinCombPerRowBiasEltActAux<ColumnMajor, Value, Element, float>;

// The argument is CUTLASS's C. CUTLASS would finish the sums in one thread for each column, one
// tile after the other, so it leaves the tiles' sums to the caller instead.
template <template <class> class Function, class Out>
using Compute = fusion::Sm90Compute<Function, Out, float, kRound>;
using Scaled = fusion::Sm90EVT<Compute<cutlass::multiplies, float>,
                               fusion::Sm90ScalarBroadcast<float>, fusion::Sm90AccFetch>;
using Derived = fusion::Sm90EVT<Compute<Gradient, float>, Scaled, fusion::Sm90SrcFetch<Element>>;
using TileSums =
    fusion::Sm90ColReduction<cutlass::plus, cutlass::plus, cutlass::plus, /*Stages=*/0, Tile, float,
                             float, kRound, cute::Stride<Int<1>, Int<0>, Int<0>>, /*Alignment=*/4,
                             /*EnableNullptr=*/true, /*FinalReduction=*/false,
                             // TMA reads zeros past the edges, whose terms are 0.
                             /*VisitCheckOOB=*/false>;
using Backward = fusion::Sm90EVT<Compute<cutlass::epilogue::thread::Identity, Element>,
                                 fusion::Sm90EVT<TileSums, Derived>>;

/// In the ping-pong schedule, one group of warps multiplies while the other runs its epilogue.
template <class WeightLayout, class Source, class Fusion>
struct Matmul {
  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
      cutlass::epilogue::collective::EpilogueTileAuto, float, float, Source, ColumnMajor,
      kAlignment, Element, ColumnMajor, kAlignment, cutlass::epilogue::TmaWarpSpecialized,
      Fusion>::CollectiveOp;
  using Stages = cutlass::gemm::collective::StageCountAutoCarveout<static_cast<int>(
      sizeof(typename Epilogue::SharedStorage))>;
  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Element, WeightLayout, kAlignment,
      Element, ColumnMajor, kAlignment, float, Tile, Cluster, Stages,
      cutlass::gemm::KernelTmaWarpSpecializedPingpong>::CollectiveOp;
  using Kernel =
      cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;
  using Device = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

  /// Fills in all but the epilogue's own arguments.
  static typename Device::Arguments arguments_for(const MishProblem& problem) {
    typename Device::Arguments args{};
    args.mode = cutlass::gemm::GemmUniversalMode::kGemm;
    args.problem_shape = {problem.n, problem.rows, problem.k, 1};
    // Each stride has one axis of stride 1, which its type fixes, and no batch.
    args.mainloop.ptr_A = reinterpret_cast<const Element*>(problem.weights);
    if constexpr (std::is_same_v<WeightLayout, RowMajor>) {
      args.mainloop.dA = {problem.k, Int<1>(), 0};
    } else {
      args.mainloop.dA = {Int<1>(), problem.n, 0};
    }
    args.mainloop.ptr_B = reinterpret_cast<const Element*>(problem.x);
    args.mainloop.dB = {problem.k, Int<1>(), 0};
    args.epilogue.ptr_D = reinterpret_cast<Element*>(problem.out);
    args.epilogue.dC = args.epilogue.dD = {Int<1>(), problem.n, 0};
    cudaGetDevice(&args.hw_info.device_id);
    args.hw_info.sm_count = problem.multiprocessors;
    return args;
  }

  static const char* launch(const typename Device::Arguments& args, cudaStream_t stream) {
    if (Device::get_workspace_size(args) != 0) return "it asks for a workspace";
    // CUTLASS reads the thread's last error after its launch, which must not be an older one.
    cudaGetLastError();
    cutlass::Status status = Device::can_implement(args);
    if (status == cutlass::Status::kSuccess) status = Device().run(args, nullptr, stream);
    return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
  }
};

}  // namespace mish

bool has_mish_matmuls() { return true; }

const char* launch_mish_forward(const MishProblem& problem, const __nv_bfloat16* bias,
                                __nv_bfloat16* argument) {
  using Matmul = mish::Matmul<mish::ColumnMajor, void, mish::Forward>;
  auto args = Matmul::arguments_for(problem);
  args.epilogue.thread.alpha = problem.scale;
  args.epilogue.thread.bias_ptr = reinterpret_cast<const mish::Element*>(bias);
  args.epilogue.thread.aux_ptr = reinterpret_cast<mish::Element*>(argument);
  args.epilogue.thread.dAux = args.epilogue.dD;
  return Matmul::launch(args, problem.stream);
}

const char* launch_mish_backward(const MishProblem& problem, const __nv_bfloat16* argument,
                                 float* sums) {
  using Matmul = mish::Matmul<mish::RowMajor, mish::Element, mish::Backward>;
  auto args = Matmul::arguments_for(problem);
  args.epilogue.ptr_C = reinterpret_cast<const mish::Element*>(argument);
  // A node's arguments follow those of its children.
  const mish::Scaled::Arguments scaled = {{{problem.scale}}, {}, {}};
  const mish::Derived::Arguments derived = {scaled, {}, {}};
  args.epilogue.thread = {{derived, {sums}}, {}};
  return Matmul::launch(args, problem.stream);
}

}  // namespace tabiya::cuda
