#include "tests/engine/backends/conformance.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/tensor/check.h"
#include "tests/support/gpu.h"

namespace tabiya::conformance {

INSTANTIATE_TEST_SUITE_P(Cpu, Conformance, ::testing::Values(Subject{Subject::Kind::kCpu}));
INSTANTIATE_TEST_SUITE_P(StandIn, Conformance,
                         ::testing::Values(Subject{Subject::Kind::kStandIn},
                                           Subject{Subject::Kind::kStandIn, true}));
INSTANTIATE_TEST_SUITE_P(Cuda, Conformance,
                         ::testing::Values(Subject{Subject::Kind::kGpu},
                                           Subject{Subject::Kind::kGpu, true}));

Subject::operator Device() const {
  if (kind == Kind::kStandIn) return tabiya::testing::stand_in_gpu();
  if (kind == Kind::kWideStandIn) return tabiya::testing::wide_stand_in_gpu();
  return {kind == Kind::kGpu ? Device::Kind::kCuda : Device::Kind::kCpu};
}

namespace {

constexpr int kThreadCounts[] = {1, 3};
/// Every float type reads these bytes as NaN.
constexpr std::byte kInputGuard{0xff};
/// Float types read these bytes as a tiny number, which a stray addition changes.
constexpr std::byte kOutputGuard{0x11};

int64_t truncated(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return value <= -0x1p63 ? std::numeric_limits<int64_t>::min() : static_cast<int64_t>(value);
}

template <class T>
void put(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T>
double get(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return static_cast<double>(value);
}

void encode(double value, DType dtype, std::byte* to) {
  switch (dtype) {
    case DType::kF64:
      return put(to, value);
    case DType::kF32:
      return put(to, static_cast<float>(value));
    case DType::kF16:
      return put(to, Float16(static_cast<float>(value)));
    case DType::kBF16:
      return put(to, BFloat16(static_cast<float>(value)));
    case DType::kI8:
    case DType::kU8:
      return put(to, static_cast<uint8_t>(truncated(value)));
    case DType::kI32:
      return put(to, static_cast<int32_t>(truncated(value)));
    case DType::kI64:
      return put(to, truncated(value));
    case DType::kBool:
      return put(to, value != 0);
  }
}

double decode(const std::byte* from, DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return get<double>(from);
    case DType::kF32:
      return get<float>(from);
    case DType::kF16:
      return get<Float16>(from);
    case DType::kBF16:
      return get<BFloat16>(from);
    case DType::kI8:
      return get<int8_t>(from);
    case DType::kI32:
      return get<int32_t>(from);
    case DType::kI64:
      return get<int64_t>(from);
    default:
      return get<uint8_t>(from);
  }
}

double last_place(double value, DType half) {
  const int exponent = std::max(std::ilogb(value), half == DType::kF16 ? -14 : -126);
  return std::ldexp(1.0, exponent - (half == DType::kF16 ? 10 : 7));
}

Shape strides_of(Shape shape, Layout layout) {
  const bool transposed =
      shape.rank() >= 2 && (layout == Layout::kTransposed || layout == Layout::kTransposedPadded);
  if (shape.rank() == 0) return shape;
  if (transposed) std::swap(shape[-1], shape[-2]);
  if (layout == Layout::kPadded || layout == Layout::kTransposedPadded) shape[-1] += 3;
  if (layout == Layout::kStepped) shape[-1] *= 2;
  Shape strides = row_major_strides(shape);
  if (transposed) std::swap(strides[-1], strides[-2]);
  if (layout == Layout::kStepped) strides[-1] = 2;
  if (layout == Layout::kRepeatFirst) strides[0] = 0;
  if (layout == Layout::kRepeatLast) strides[-1] = 0;
  return strides;
}

std::vector<int64_t> places_of(const Shape& shape, const Shape& strides, int64_t first) {
  std::vector<int64_t> places{first};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t size = shape[axis];
    const int64_t stride = strides[axis];
    std::vector<int64_t> finer(places.size() * size);
    int64_t* next = finer.data();
    for (const int64_t place : places) {
      for (int64_t i = 0; i < size; ++i) *next++ = place + i * stride;
    }
    places = std::move(finer);
  }
  return places;
}

std::vector<std::byte> bytes_of(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.size() * size_of(tensor.dtype()));
  tensor.read(bytes, tensor.dtype());
  return bytes;
}

Sums sums_of(const Values& values) {
  Sums sums(values.size());
  for (size_t i = 0; i < values.size(); ++i) sums[i].value = values[i];
  return sums;
}

}  // namespace

double stored(double value, DType dtype) {
  std::byte bytes[8];
  encode(value, dtype, bytes);
  return decode(bytes, dtype);
}

Values Trial::uniform(int64_t count, double low, double high) {
  Values values(count);
  double* const data = values.data();
  for (int64_t i = 0; i < count; ++i) data[i] = low + (high - low) * draws_.uniform();
  return values;
}

Values Trial::whole(int64_t count, int64_t low, int64_t high) {
  Values values(count);
  for (double& value : values) value = low + static_cast<int64_t>(draws_.below(high - low + 1));
  return values;
}

const Operand& Trial::input(const Shape& shape, DType dtype, Layout layout) {
  return input(shape, dtype, uniform(shape.size(), -2, 2), layout);
}

const Operand& Trial::input(const Shape& shape, DType dtype, const Values& values, Layout layout) {
  return place(shape, dtype, values, layout, kInputGuard);
}

const Operand& Trial::output(const Shape& shape, DType dtype, Write mode, Layout layout) {
  const Values values = mode == Write::kAdd ? uniform(shape.size(), -2, 2)
                                            : Values(shape.size(), is_float(dtype) ? kNan : 77);
  Operand& operand = place(shape, dtype, values, layout, kOutputGuard);
  operand.mode = mode;
  operand.written = true;
  return operand;
}

const Operand& Trial::state(const Shape& shape, DType dtype, const Values& values) {
  Operand& operand = place(shape, dtype, values, Layout::kDense, kOutputGuard);
  operand.written = true;
  return operand;
}

Operand& Trial::place(const Shape& shape, DType dtype, const Values& values, Layout layout,
                      std::byte guard) {
  const int64_t count = shape.size();
  require(std::ssize(values) == count, "Trial: {} values for the shape {}", values.size(), shape);
  const int64_t margin = aligned_ || draws_.below(2) == 0 ? 64 : 67;
  const Shape strides = strides_of(shape, layout);
  Operand& operand = operands_.emplace_back();
  operand.places = places_of(shape, strides, margin);
  const int64_t length = (count == 0 ? margin : operand.places.back() + 1) + margin;
  const int64_t width = size_of(dtype);
  operand.before.assign(length * width, guard);
  operand.values = values;

  std::byte* const bytes = operand.before.data();
  const int64_t* const places = operand.places.data();
  double* const held = operand.values.data();
  for (int64_t i = 0; i < count; ++i) encode(held[i], dtype, bytes + places[i] * width);
  // A second pass, because the elements along an axis of stride 0 share a place.
  for (int64_t i = 0; i < count; ++i) held[i] = decode(bytes + places[i] * width, dtype);

  operand.buffer = Tensor::from_bytes(operand.before, {length}, dtype, device_);
  operand.tensor = operand.buffer.view(shape, strides, margin);
  return operand;
}

void Trial::run_all(FunctionRef<void(Backend&)> kernels, Where where) {
  for (const int threads : kThreadCounts) {
    if (on_gpu() && threads > 1) break;
    set_thread_count(threads);
    for (const bool again : {false, true}) {
      kernels(backend_of(device_));
      for (Operand& operand : operands_) {
        std::vector<std::byte> after = bytes_of(operand.buffer);
        if (!operand.written) {
          if (after != operand.before) fail(operand, "an input has changed", where);
          continue;
        }
        if (!again) {
          operand.results.push_back(std::move(after));
        } else if (after != operand.results.back()) {
          fail(operand, fmt::format("two runs on {} threads differ", threads), where);
        }
        backend_of(device_).upload(operand.before, operand.buffer);
      }
    }
  }
}

void Trial::expect(const Operand& out, const Sums& want, Where where) const {
  compare(out, want, Match::kClose, where);
}

void Trial::expect(const Operand& out, const Values& want, Where where) const {
  compare(out, sums_of(want), Match::kClose, where);
}

void Trial::expect_exactly(const Operand& out, const Values& want, Where where) const {
  compare(out, sums_of(want), Match::kExact, where);
}

void Trial::compare(const Operand& out, const Sums& want, Match match, Where where) const {
  if (!out.present()) return;
  ASSERT_EQ(want.size(), out.values.size());
  ASSERT_EQ(out.results.size(), on_gpu() ? 1 : std::size(kThreadCounts));
  const DType dtype = out.tensor.dtype();
  const int64_t width = size_of(dtype);
  const int64_t count = out.tensor.size();
  const bool exact = match == Match::kExact || !is_float(dtype);
  const double precision = dtype == DType::kF64 && dtype_ == DType::kF64 ? 1e-12 : 1e-5;

  for (size_t run = 0; run < out.results.size(); ++run) {
    if (run > 0 && out.results[run] == out.results[0]) continue;
    std::vector<std::byte> bytes = out.results[run];
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = out.places[i] * width;
      const double got = decode(&bytes[place], dtype);
      // With every element put back, only a changed guard makes the buffer differ.
      std::memcpy(&bytes[place], &out.before[place], width);

      Sum sum = want[i];
      if (out.mode == Write::kAdd) sum.add(out[i]);
      double tolerance = 0;
      if (!exact && std::isfinite(sum.value)) {
        tolerance = precision * (1 + std::fmax(std::fabs(sum.value), sum.magnitude));
        if (is_half(dtype)) tolerance += last_place(sum.value, dtype);
        if (std::fabs(got - sum.value) <= tolerance) continue;
      }
      const double rounded = stored(sum.value, dtype);
      if (got == rounded || (std::isnan(got) && std::isnan(rounded))) continue;
      return fail(out,
                  fmt::format("on {} threads, element {} is {}, not {} within {}",
                              kThreadCounts[run], i, got, sum.value, tolerance),
                  where);
    }
    if (bytes != out.before) return fail(out, "bytes outside the output have changed", where);
  }
}

void Trial::fail(const Operand& culprit, const std::string& problem, Where where) const {
  std::string message = problem;
  for (const Operand& operand : operands_) {
    const char* written = operand.mode == Write::kAdd ? "added to" : "written";
    message +=
        fmt::format("\n {} {}, strides {}, {}", &operand == &culprit ? '>' : ' ', operand.tensor,
                    operand.tensor.strides(), operand.written ? written : "read");
  }
  ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << message;
}

Conformance::Conformance() : threads_before_(thread_count()) {}

Conformance::~Conformance() { set_thread_count(threads_before_); }

void Conformance::SetUp() {
  if (GetParam().kind == Subject::Kind::kGpu) {
    SKIP_WITHOUT_GPU();
  }
  set_strict_f32(GetParam(), true);
}

void Conformance::TearDown() {
  if (GetParam().kind != Subject::Kind::kGpu || find_gpus().count > 0)
    set_strict_f32(GetParam(), false);
}

}  // namespace tabiya::conformance
