// The kernels that map strided elements one to one.

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "tabiya/engine/backends/axes.h"
#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/elements.h"
#include "tabiya/engine/backends/cpu/simd/simd.h"
#include "tabiya/engine/base/threads.h"

namespace tabiya::cpu {
namespace {

constexpr size_t kMaxOperands = 4;
using Runs = std::array<Run, kMaxOperands>;

/// Calls `work` with matching runs of tensors that have one shape. Dense tensors are one long row.
void for_each_run(std::initializer_list<const Tensor*> tensors,
                  FunctionRef<void(const Runs&, int64_t count)> work) {
  std::array<const Tensor*, kMaxOperands> operands{};
  std::ranges::copy(tensors, operands.begin());
  const Shape& shape = operands[0]->shape();
  const Axes<kMaxOperands> merged(operands, shape.rank());
  const auto& axes = merged.axes;

  Runs starts{};
  for (size_t i = 0; i < tensors.size(); ++i) {
    starts[i] = {operands[i]->data(), operands[i]->dtype(),
                 axes[0].size > 1 ? axes[0].strides[i] : 1};
  }
  parallel_for(shape.size(), kElementGrain, [&](int64_t at, int64_t end) {
    Runs runs = starts;
    std::array<int64_t, Shape::kMaxRank> index{};
    const auto move = [&](int axis, int64_t steps) {
      index[axis] += steps;
      for (size_t i = 0; i < tensors.size(); ++i) {
        runs[i].data += steps * axes[axis].strides[i] * size_of(runs[i].dtype);
      }
    };
    for (int64_t axis = 0, rest = at; rest > 0; rest /= axes[axis++].size) {
      move(static_cast<int>(axis), rest % axes[axis].size);
    }
    while (true) {
      const int64_t count = std::min({kRunLength, end - at, axes[0].size - index[0]});
      work(runs, count);
      at += count;
      if (at == end) return;
      // As on an odometer: axes that have reached their end go back, and the next moves on.
      int axis = 0;
      int64_t steps = count;
      for (; index[axis] + steps == axes[axis].size; ++axis, steps = 1) {
        if (index[axis] != 0) move(axis, -index[axis]);
      }
      move(axis, steps);
    }
  });
}

/// Copies or adds a matrix of f32 or bf16 whose rows are too short to repay a call each, such as a
/// few columns of a wider one. Without an x, it writes `value`. Returns false for any other
/// tensors.
bool write_short_rows(const Tensor& x, float value, const Tensor& out, Write mode) {
  constexpr int64_t kMaxColumns = 128;
  const Tensor& source = x.defined() ? x : out;
  const DType dtype = out.dtype();
  if ((dtype != DType::kF32 && dtype != DType::kBF16) || source.dtype() != dtype || out.size() == 0)
    return false;
  const Axes<2> merged({&source, &out}, out.rank());
  const auto columns = merged.axes[0], rows = merged.axes[1];
  if (columns.size > kMaxColumns || columns.size * rows.size != out.size() ||
      columns.strides[0] != 1 || columns.strides[1] != 1) {
    return false;
  }
  const Tile from =
      x.defined() ? Tile{x.data(), dtype, rows.size, columns.size, rows.strides[0]} : Tile();
  const Tile to = {out.data(), dtype, rows.size, columns.size, rows.strides[1]};
  parallel_for(rows.size, kElementGrain / columns.size, [=](int64_t begin, int64_t end) {
    simd::run(simd::WriteRows{from.row_range(begin, end), value, to.row_range(begin, end), mode});
  });
  return true;
}

/// Whether the vector routines can take these runs as they are.
bool are_plain(std::initializer_list<Run> runs) {
  return std::ranges::all_of(runs, [](const Run& run) {
    return run.step == 1 && (run.dtype == DType::kF32 || run.dtype == DType::kBF16);
  });
}

/// Lets `compute(T* out)` fill a run, in place where it can.
template <class T, class Compute>
void produce(Run to, int64_t count, Write mode, const Compute& compute) {
  T buffer[kRunLength];
  T* const array = mode == Write::kOverwrite ? as_array<T>(to) : nullptr;
  compute(array != nullptr ? array : buffer);
  if (array == nullptr) store(buffer, count, to, mode);
}

template <class T>
void apply(kernel::Unary::Op op, const T* x, int64_t count, T* out) {
  const auto each = [=](auto function) {
    for (int64_t i = 0; i < count; ++i) out[i] = function(x[i]);
  };
  using enum kernel::Unary::Op;
  switch (op) {
    case kNegate:
      return each([](T v) { return -v; });
    case kAbs:
      return each([](T v) { return std::abs(v); });
    case kSign:
      return each([](T v) { return v > 0 ? T{1} : v < 0 ? T{-1} : v; });
    case kSqrt:
      return each([](T v) { return std::sqrt(v); });
    case kExp:
      return each([](T v) { return std::exp(v); });
    case kLog:
      return each([](T v) { return std::log(v); });
    case kFloor:
      return each([](T v) { return std::floor(v); });
  }
}

template <class T>
void apply(kernel::Binary::Op op, const T* a, const T* b, int64_t count, T* out) {
  const auto each = [=](auto function) {
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(function(a[i], b[i]));
  };
  // Unsigned arithmetic wraps round, where signed overflow would be undefined.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  using Real = std::conditional_t<std::is_integral_v<T>, double, T>;
  using enum kernel::Binary::Op;
  switch (op) {
    case kAdd:
      return each([](Wrapping x, Wrapping y) { return x + y; });
    case kSubtract:
      return each([](Wrapping x, Wrapping y) { return x - y; });
    case kMultiply:
      return each([](Wrapping x, Wrapping y) { return x * y; });
    case kDivide:
      return each([](Real x, Real y) { return x / y; });
    case kPower:
      return each([](Real x, Real y) { return std::pow(x, y); });
    case kMinimum:
      return each([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    case kMaximum:
      return each([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    case kLess:
      return each([](T x, T y) { return x < y ? T{1} : T{0}; });
    case kLessEqual:
      return each([](T x, T y) { return x <= y ? T{1} : T{0}; });
    case kEqual:
      return each([](T x, T y) { return x == y ? T{1} : T{0}; });
  }
}

}  // namespace

void CpuBackend::execute(const kernel::Fill& args) {
  if (write_short_rows({}, static_cast<float>(args.value), args.out, Write::kOverwrite)) return;
  double value = args.value;
  const Run source{reinterpret_cast<std::byte*>(&value), DType::kF64, 0};
  with_common_type(
      {args.out.dtype() == DType::kBool ? DType::kF64 : args.out.dtype()}, [&]<class T>(T) {
        for_each_run({&args.out}, [&](const Runs& runs, int64_t count) {
          produce<T>(runs[0], count, Write::kOverwrite, [&](T* out) { load(source, count, out); });
        });
      });
}

void CpuBackend::execute(const kernel::Copy& args) {
  if (write_short_rows(args.x, 0, args.out.tensor, args.out.mode)) return;
  with_common_type({args.x.dtype(), args.out.tensor.dtype()}, [&]<class T>(T) {
    for_each_run({&args.x, &args.out.tensor}, [&](const Runs& runs, int64_t count) {
      const Run& from = runs[0];
      const Run& to = runs[1];
      if (args.out.mode == Write::kOverwrite && from.dtype == to.dtype && from.step == 1 &&
          to.step == 1) {
        std::memcpy(to.data, from.data, count * size_of(to.dtype));
      } else if (args.out.mode == Write::kAdd && are_plain({from, to})) {
        simd::run(simd::Combine{.multiply = false,
                                .a = from,
                                .b = to,
                                .out = to,
                                .mode = Write::kOverwrite,
                                .count = count});
      } else {
        T buffer[kRunLength];
        store(borrow(from, count, buffer), count, to, args.out.mode);
      }
    });
  });
}

void CpuBackend::execute(const kernel::Unary& args) {
  with_wide_type(std::min(args.x.dtype(), args.out.dtype()), [&]<class T>(T) {
    for_each_run({&args.x, &args.out}, [&](const Runs& runs, int64_t count) {
      T buffer[kRunLength];
      const T* x = borrow(runs[0], count, buffer);
      produce<T>(runs[1], count, Write::kOverwrite, [&](T* out) { apply(args.op, x, count, out); });
    });
  });
}

void CpuBackend::execute(const kernel::Binary& args) {
  with_common_type({args.a.dtype(), args.b.dtype(), args.out.tensor.dtype()}, [&]<class T>(T) {
    for_each_run({&args.a, &args.b, &args.out.tensor}, [&](const Runs& runs, int64_t count) {
      const bool multiply = args.op == kernel::Binary::Op::kMultiply;
      if ((multiply || args.op == kernel::Binary::Op::kAdd) &&
          are_plain({runs[0], runs[1], runs[2]})) {
        return simd::run(simd::Combine{.multiply = multiply,
                                       .a = runs[0],
                                       .b = runs[1],
                                       .out = runs[2],
                                       .mode = args.out.mode,
                                       .count = count});
      }
      T buffers[2][kRunLength];
      const T* a = borrow(runs[0], count, buffers[0]);
      const T* b = borrow(runs[1], count, buffers[1]);
      produce<T>(runs[2], count, args.out.mode, [&](T* out) { apply(args.op, a, b, count, out); });
    });
  });
}

void CpuBackend::execute(const kernel::Select& args) {
  with_common_type({args.a.dtype(), args.b.dtype(), args.out.dtype()}, [&]<class T>(T) {
    const auto choose = [](const Runs& runs, int64_t count) {
      T buffers[3][kRunLength];
      const T* condition = borrow(runs[0], count, buffers[0]);
      const T* a = borrow(runs[1], count, buffers[1]);
      const T* b = borrow(runs[2], count, buffers[2]);
      produce<T>(runs[3], count, Write::kOverwrite, [=](T* out) {
        for (int64_t i = 0; i < count; ++i) {
          // Both are loaded first, so that the loop has no branch and vectorizes.
          const T yes = a[i];
          const T no = b[i];
          out[i] = condition[i] != 0 ? yes : no;
        }
      });
    };
    for_each_run({&args.condition, &args.a, &args.b, &args.out}, choose);
  });
}

}  // namespace tabiya::cpu
