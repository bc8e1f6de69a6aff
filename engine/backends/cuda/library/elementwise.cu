// The general kernels. Dtypes and ops are run-time values, which keeps the code small; the branches
// on them are the same for all threads, and cost less than the memory traffic.

#include "tabiya/engine/backends/axes.h"
#include "tabiya/engine/backends/cuda/library/arithmetic.cuh"
#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {
namespace {

using ReduceOp = kernel::Reduce::Op;

enum class Kind : uint8_t { kFill, kCopy, kUnary, kBinary, kSelect };

struct Operand {
  Elements array;
  int64_t strides[Shape::kMaxRank] = {};
};

/// Any of the elementwise kernels, over the fewest axes. The innermost axis comes first.
struct Elementwise {
  Kind kind;
  UnaryOp unary = {};
  BinaryOp binary = {};
  double value = 0;
  int rank = 1;
  int64_t sizes[Shape::kMaxRank] = {};
  Operand out, a, b, condition;
};

/// f64 if an operand is f64, else f32 if one is a float, else i64.
DType arithmetic_of(std::initializer_list<Elements> arrays) {
  DType result = DType::kI64;
  for (const Elements& array : arrays) {
    if (array.data == nullptr || !is_float(array.dtype)) continue;
    if (result != DType::kF64) result = widened(array.dtype);
  }
  return result;
}

/// N elements along the innermost axis, whose stride is 0 or 1 if N > 1.
template <class C, int N>
TABIYA_DEVICE Pack<C, N> load_operand(const Operand& operand, int64_t at) {
  Pack<C, N> result = {};
  if (operand.array.data == nullptr) return result;
  with_elements(operand.array, [&](const auto* from) {
    if (N > 1 && operand.strides[0] != 0) {
      result = convert_all<C>(load_raw<N>(from + at));
    } else {
      const C value = convert<C>(from[at]);
#pragma unroll
      for (int i = 0; i < N; ++i) result[i] = value;
    }
  });
  return result;
}

template <class C, int N>
__global__ void __launch_bounds__(kThreads, 4)
    elementwise(const __grid_constant__ Elementwise args, int64_t count) {
  for (int64_t index = thread_index() * N; index < count; index += thread_total() * N) {
    int64_t at_out = 0, at_a = 0, at_b = 0, at_condition = 0;
    int64_t outer = index;
    for (int axis = 0; axis < args.rank; ++axis) {
      const Quotient place =
          axis + 1 < args.rank ? divide(outer, args.sizes[axis]) : Quotient{0, outer};
      outer = place.whole;
      at_out += place.rest * args.out.strides[axis];
      at_a += place.rest * args.a.strides[axis];
      at_b += place.rest * args.b.strides[axis];
      at_condition += place.rest * args.condition.strides[axis];
    }

    Pack<C, N> result = load_operand<C, N>(args.a, at_a);
    const Pack<C, N> b = load_operand<C, N>(args.b, at_b);
    if (args.kind == Kind::kFill) {
#pragma unroll
      for (int i = 0; i < N; ++i) result[i] = convert<C>(args.value);
    } else if (args.kind == Kind::kBinary) {
#pragma unroll
      for (int i = 0; i < N; ++i) result[i] = apply(args.binary, result[i], b[i]);
    } else if (args.kind == Kind::kSelect) {
      const bool* const condition = elements<bool>(args.condition.array) + at_condition;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (!condition[i * args.condition.strides[0]]) result[i] = b[i];
      }
    } else if (args.kind == Kind::kUnary) {
      if constexpr (std::is_floating_point_v<C>) {
#pragma unroll
        for (int i = 0; i < N; ++i) result[i] = apply(args.unary, result[i]);
      }
    }
    with_elements(args.out.array,
                  [&](auto* to) { store(result, to + at_out, args.out.array.add); });
  }
}

bool has_whole_packs(const Operand& operand, int rank) {
  if (operand.strides[0] == 0) return true;
  return operand.strides[0] == 1 && is_aligned(operand.array.data) &&
         std::all_of(operand.strides + 1, operand.strides + rank,
                     [](int64_t stride) { return stride % kPack == 0; });
}

template <class C>
struct Candidate {
  C value;
  int64_t index;  ///< Negative if there is none yet.
};

template <class C>
TABIYA_DEVICE Candidate<C> combine(ReduceOp op, Candidate<C> a, Candidate<C> b) {
  if (op == ReduceOp::kSum) return {apply(BinaryOp::kAdd, a.value, b.value), 0};
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  if (op == ReduceOp::kProduct) return {apply(BinaryOp::kMultiply, a.value, b.value), 0};
  const Candidate<C> first = a.index < b.index ? a : b;
  const Candidate<C> second = a.index < b.index ? b : a;
  return first.value != first.value || second.value <= first.value ? first : second;
}

/// `slices` threads share each result, and lie `spacing` apart. Each blockIdx.y folds one part of
/// the axis, into out [outer, parts, inner].
template <class C>
__global__ void __launch_bounds__(kThreads) reduce(call::Reduce args, int slices, int spacing) {
  const int thread = threadIdx.x;
  const int slice = thread / spacing % slices;
  const int64_t result = int64_t{blockIdx.x} * (kThreads / slices) +
                         thread / (spacing * slices) * spacing + thread % spacing;
  const bool exists = result < args.x.dim(0) * args.x.dim(2);
  const Quotient place = divide(result, args.x.dim(2));

  Candidate<C> own = {static_cast<C>(args.op == ReduceOp::kProduct), -1};
  for (int64_t j = int64_t{blockIdx.y} * slices + slice; exists && j < args.x.dim(1);
       j += int64_t{gridDim.y} * slices) {
    const C value =
        load_any<C>(args.x, (place.whole * args.x.dim(1) + j) * args.x.dim(2) + place.rest);
    own = combine(args.op, own, {value, j});
  }
  Candidate<C>* const all = shared<Candidate<C>>();
  for (int half = slices / 2; half > 0; half /= 2) {
    if (slice >= half && slice < 2 * half) all[thread] = own;
    __syncthreads();
    if (slice < half) own = combine(args.op, own, all[thread + half * spacing]);
  }
  if (!exists || slice != 0) return;
  const int64_t at = (place.whole * gridDim.y + blockIdx.y) * args.x.dim(2) + place.rest;
  if (args.op == ReduceOp::kArgMax) {
    store_any(own.index, args.out, at);
  } else {
    store_any(own.value, args.out, at);
  }
}

template <class C>
void reduce_in(Stream& stream, const call::Reduce& args) {
  const auto [spacing, slices, blocks, parts] = reduce_grid(args, stream.multiprocessors());
  const Launch grid{
      .blocks = blocks, .shared_bytes = kThreads * sizeof(Candidate<C>), .blocks_y = parts};
  if (parts == 1) return stream.launch(reduce<C>, grid, args, slices, spacing);
  const Scratch<C> partial(stream, args.x.dim(0) * parts * args.x.dim(2));
  const int64_t inner = args.x.dim(2);
  const Array sums({reinterpret_cast<std::byte*>(partial.data()), dtype_of<C>()},
                   {args.x.dim(0), parts, inner}, {parts * inner, inner, 1});
  stream.launch(reduce<C>, grid, call::Reduce{args.op, args.x, sums}, slices, spacing);
  reduce_in<C>(stream, {args.op, sums, args.out});
}

void launch(Stream& stream, Elementwise args, const Array& out, const Array& a = {},
            const Array& b = {}, const Array& condition = {}) {
  const std::array arrays = {&out, &a, &b, &condition};
  const std::array operands = {&args.out, &args.a, &args.b, &args.condition};
  const Axes<4, Array> merged(arrays, out.rank());
  args.rank = merged.rank;
  for (size_t i = 0; i < arrays.size(); ++i) {
    operands[i]->array = *arrays[i];
    for (int axis = 0; axis < args.rank; ++axis) {
      args.sizes[axis] = merged.axes[axis].size;
      operands[i]->strides[axis] = merged.axes[axis].strides[i];
    }
  }
  const int64_t count = out.size();
  DType arithmetic = arithmetic_of({args.out.array, args.a.array, args.b.array});
  // Fill's value is an f64, and 0.1 must become true.
  if (args.kind == Kind::kFill && arithmetic == DType::kI64) arithmetic = DType::kF64;
  const Launch one_each{stream.blocks_for(count)};
  if (arithmetic == DType::kF64)
    return stream.launch(elementwise<double, 1>, one_each, args, count);
  if (arithmetic == DType::kI64)
    return stream.launch(elementwise<int64_t, 1>, one_each, args, count);
  if (can_pack(stream, args.sizes[0], {}) && has_whole_packs(args.out, args.rank) &&
      has_whole_packs(args.a, args.rank) && has_whole_packs(args.b, args.rank)) {
    return stream.launch(elementwise<float, kPack>, {stream.blocks_for(count / kPack)}, args,
                         count);
  }
  stream.launch(elementwise<float, 1>, one_each, args, count);
}

}  // namespace

void execute(Stream& stream, const call::Fill& args) {
  launch(stream, {.kind = Kind::kFill, .value = args.value}, args.out);
}

void execute(Stream& stream, const call::Copy& args) {
  launch(stream, {.kind = Kind::kCopy}, args.out, args.x);
}

void execute(Stream& stream, const call::Unary& args) {
  launch(stream, {.kind = Kind::kUnary, .unary = args.op}, args.out, args.x);
}

void execute(Stream& stream, const call::Binary& args) {
  launch(stream, {.kind = Kind::kBinary, .binary = args.op}, args.out, args.a, args.b);
}

void execute(Stream& stream, const call::Select& args) {
  launch(stream, {.kind = Kind::kSelect}, args.out, args.a, args.b, args.condition);
}

void execute(Stream& stream, const call::Reduce& args) {
  const DType arithmetic = arithmetic_of({args.x, args.out});
  if (arithmetic == DType::kF64) return reduce_in<double>(stream, args);
  if (arithmetic == DType::kF32) return reduce_in<float>(stream, args);
  reduce_in<int64_t>(stream, args);
}

}  // namespace tabiya::cuda
