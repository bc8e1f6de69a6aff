// Several general kernels in one launch: small ones in order on one block, or independent copies
// side by side. The steps travel in the launch's parameters, so nothing is uploaded.

#include "tabiya/engine/backends/cuda/library/arithmetic.cuh"
#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {
namespace {

constexpr int kRank = call::kMaxStepRank;
constexpr int kSequenceThreads = 1024;

enum class Kind : uint8_t { kFill, kCopy, kUnary, kBinary, kSelect, kSum };

struct Operand {
  Elements array;
  int32_t strides[kRank];  ///< The innermost axis comes first.
};

struct Step {
  Kind kind;
  UnaryOp unary;
  BinaryOp binary;
  uint8_t rank;
  float value;
  int32_t count;         ///< The number of results.
  int32_t sizes[kRank];  ///< Those of `out`, or for a sum those of `a`. The innermost comes first.
  Operand out, a, b, condition;
};

struct Steps {
  int count;
  Step steps[call::kMaxSteps];
};
static_assert(sizeof(Steps) <= 4096, "a launch has no room for more parameters");

Step make_step(Step step, const Array& out, const Array& a = {}, const Array& b = {},
               const Array& condition = {}) {
  const auto operand = [](const Array& x) {
    Operand result = {x, {}};
    for (int axis = 0; axis < x.rank(); ++axis) {
      result.strides[axis] = static_cast<int32_t>(x.strides()[x.rank() - 1 - axis]);
    }
    return result;
  };
  const Array& shaped = step.kind == Kind::kSum ? a : out;
  step.rank = static_cast<uint8_t>(shaped.rank());
  for (int axis = 0; axis < shaped.rank(); ++axis)
    step.sizes[axis] = static_cast<int32_t>(shaped.dim(-1 - axis));
  step.count = static_cast<int32_t>(out.size());
  step.out = operand(out);
  step.a = operand(a);
  step.b = operand(b);
  step.condition = operand(condition);
  return step;
}

Step step_of(const call::Fill& args) {
  return make_step({.kind = Kind::kFill, .value = static_cast<float>(args.value)}, args.out);
}
Step step_of(const call::Copy& args) {
  return make_step({.kind = args.x ? Kind::kCopy : Kind::kFill}, args.out, args.x);
}
Step step_of(const call::Unary& args) {
  return make_step({.kind = Kind::kUnary, .unary = args.op}, args.out, args.x);
}
Step step_of(const call::Binary& args) {
  return make_step({.kind = Kind::kBinary, .binary = args.op}, args.out, args.a, args.b);
}
Step step_of(const call::Select& args) {
  return make_step({.kind = Kind::kSelect}, args.out, args.a, args.b, args.condition);
}
Step step_of(const call::Reduce& args) { return make_step({.kind = Kind::kSum}, args.out, args.x); }

/// Computes the results from `first` on, `spacing` apart.
template <class C>
TABIYA_DEVICE void run_elementwise(const Step& step, uint32_t first, uint32_t spacing) {
  for (uint32_t index = first; index < static_cast<uint32_t>(step.count); index += spacing) {
    int64_t at_out = 0, at_a = 0, at_b = 0, at_condition = 0;
    uint32_t outer = index;
    for (int axis = 0; axis < step.rank; ++axis) {
      const uint32_t whole =
          axis + 1 < step.rank ? outer / static_cast<uint32_t>(step.sizes[axis]) : 0;
      const int64_t place = outer - whole * step.sizes[axis];
      outer = whole;
      at_out += place * step.out.strides[axis];
      at_a += place * step.a.strides[axis];
      at_b += place * step.b.strides[axis];
      at_condition += place * step.condition.strides[axis];
    }
    C result = step.kind == Kind::kFill ? step.value : load_any<C>(step.a.array, at_a);
    if constexpr (std::is_same_v<C, double>) {
      // Only copies take f64.
    } else if (step.kind == Kind::kUnary) {
      result = apply(step.unary, result);
    } else if (step.kind == Kind::kBinary) {
      result = apply(step.binary, result, load_any<C>(step.b.array, at_b));
    } else if (step.kind == Kind::kSelect && !elements<bool>(step.condition.array)[at_condition]) {
      result = load_any<C>(step.b.array, at_b);
    }
    store_any(result, step.out.array, at_out);
  }
}

/// Sums the middle axis of a [outer, n, inner]. A warp shares each long sum.
TABIYA_DEVICE void run_sum(const Step& step) {
  const int inner = step.sizes[0];
  const int n = step.sizes[1];
  const int lanes = n >= kWarp ? kWarp : 1;
  const int lane = threadIdx.x % lanes;
  // The bound is the same for all threads, since a warp must shuffle together.
  for (int first = 0; first < step.count; first += blockDim.x / lanes) {
    const int result = first + threadIdx.x / lanes;
    float sum = 0;
    if (result < step.count) {
      const int start = result / inner * n * inner + result % inner;
      with_elements(step.a.array, [&](const auto* x) {
#pragma unroll 8
        for (int j = lane; j < n; j += lanes) sum += convert<float>(x[start + j * inner]);
      });
    }
    sum = fold_in_warp(sum, lanes, Plus());
    if (result < step.count && lane == 0) store_any(sum, step.out.array, result);
  }
}

__global__ void __launch_bounds__(kSequenceThreads) sequence(const __grid_constant__ Steps all) {
  for (int i = 0; i < all.count; ++i) {
    const Step& step = all.steps[i];
    if (step.kind == Kind::kSum) {
      run_sum(step);
    } else {
      run_elementwise<float>(step, threadIdx.x, blockDim.x);
    }
    __syncthreads();
  }
}

/// blockIdx.y picks the copy.
template <class C>
__global__ void __launch_bounds__(kThreads) copies(const __grid_constant__ Steps all) {
  run_elementwise<C>(all.steps[blockIdx.y], static_cast<uint32_t>(thread_index()),
                     static_cast<uint32_t>(thread_total()));
}

int64_t max_results(const Steps& all) {
  int64_t count = 0;
  for (int i = 0; i < all.count; ++i) count = std::max<int64_t>(count, all.steps[i].count);
  return count;
}

}  // namespace

void execute(Stream& stream, const call::Sequence& args) {
  Steps all = {};
  for (const call::Step& step : args.steps) {
    all.steps[all.count++] = std::visit([](const auto& held) { return step_of(held); }, step);
  }
  const int threads = std::max(lanes_for(max_results(all), kSequenceThreads), kWarp);
  stream.launch(sequence, {.blocks = 1, .threads = threads}, all);
}

void execute(Stream& stream, const call::Copies& args) {
  // A thread takes several elements, so that the small copies leave fewer blocks idle.
  constexpr int kPerThread = 4;
  Steps all = {};
  for (const call::Copy& copy : args.copies) all.steps[all.count++] = step_of(copy);
  const bool has_f64 =
      std::any_of(args.copies.begin(), args.copies.end(), [](const call::Copy& copy) {
        return copy.x.dtype == DType::kF64 || copy.out.dtype == DType::kF64;
      });
  stream.launch(
      has_f64 ? copies<double> : copies<float>,
      {.blocks = stream.blocks_for(ceil_div(max_results(all), kPerThread)), .blocks_y = all.count},
      all);
}

}  // namespace tabiya::cuda
