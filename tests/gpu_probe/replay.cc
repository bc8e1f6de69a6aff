#include "tests/gpu_probe/replay.h"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tabiya/engine/backends/cuda/grid.h"
#include "tabiya/engine/tensor/random.h"

namespace tabiya::probe {
namespace {

/// The guard on each side of an array. It keeps the recorded address's alignment, up to this.
constexpr int64_t kGuardBytes = 256;
/// A call's outputs share this many samples, within the limits for each.
constexpr int64_t kSamples = 8192;
constexpr int64_t kMinSamples = 16;
constexpr int64_t kMaxSamples = 128;
constexpr int64_t kMaxCopies = 32;
/// A round of timing lasts about this long.
constexpr double kRoundSeconds = 2e-3;
/// A call that takes longer than this is timed only once.
constexpr double kSlowSeconds = 20e-3;

/// Calls cuProfilerStart or cuProfilerStop, which mark what `ncu --profile-from-start off`
/// measures. The emulator has no driver.
void tell_profiler(const char* function) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (driver != nullptr) reinterpret_cast<int (*)()>(dlsym(driver, function))();
}

/// Returns where the operand starts in its buffer.
int64_t start_of(const cuda::Operand& operand) {
  const auto misalignment = static_cast<int64_t>(operand.address % kGuardBytes);
  return (kGuardBytes + misalignment) / size_of(operand.dtype);
}

/// A NaN equals nothing, so this also counts what has been written.
int64_t count_equal(const Tensor& a, const Tensor& b) {
  const Tensor equal = Tensor::empty(a.shape(), DType::kBool, a.device());
  const Tensor count = Tensor::empty({1, 1}, DType::kI64, a.device());
  backend_of(a).run(kernel::Binary{kernel::Binary::Op::kEqual, a, b, {equal}});
  backend_of(a).run(kernel::Reduce{
      kernel::Reduce::Op::kSum, equal.view({1, a.size(), 1}, {a.size(), 1, 1}, 0), {count}});
  return count.item<int64_t>();
}

std::vector<double> gather(const Tensor& buffer, const std::vector<int32_t>& places) {
  const Tensor indices = Tensor::from(places, {std::ssize(places)}, buffer.device());
  const Tensor found = Tensor::empty({1, indices.size(), 1}, buffer.dtype(), buffer.device());
  backend_of(buffer).run(
      kernel::Gather{buffer.view({1, buffer.size(), 1}, {buffer.size(), 1, 1}, 0), indices, found});
  return found.to_vector<double>();
}

double relative_error(const std::vector<double>& got, const std::vector<double>& want) {
  double errors = 0, squares = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] != want[i]) errors += std::pow(got[i] - want[i], 2);
    if (std::isfinite(want[i])) squares += want[i] * want[i];
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

}  // namespace

Replay::Replay(Machine& machine, const cuda::Call& call)
    : machine_(machine),
      cost_(cuda::cost_of(call, machine.backend.gpu().properties().multiprocessors)) {
  choose_samples(call);
  const int64_t cache = machine.backend.gpu().properties().cache_bytes;
  const int64_t copies = cuda::ceil_div(2 * cache, std::max<int64_t>(cost_.bytes(), 1));
  while (std::ssize(copies_) < std::clamp<int64_t>(copies, 2, kMaxCopies)) add_copy(call);
}

void Replay::choose_samples(const cuda::Call& call) {
  const std::vector<ExpectedOutput> outputs = expected_outputs(call, inputs_);
  if (outputs.empty()) throw Error("the probe has no reference for this call");
  const int64_t wanted = std::clamp(kSamples / std::ssize(outputs), kMinSamples, kMaxSamples);
  RandomStream draws{RandomKey(1)};
  for (const ExpectedOutput& output : outputs) {
    if (output.count == 0) continue;
    const auto operand = std::ranges::find(cost_.operands, output.field, &cuda::Operand::field);
    Samples samples = {.operand = static_cast<size_t>(operand - cost_.operands.begin()),
                       .tolerance = output.tolerance,
                       .summed = output.summed};
    for (int64_t i = 0; i < std::min(wanted, output.count); ++i) {
      // Faults of indexing show at the ends, so those are always taken.
      const int64_t index = output.count <= wanted || i == 0 ? i
                            : i == 1                         ? output.count - 1
                                     : static_cast<int64_t>(draws.below(output.count));
      const auto [offset, value] = output.element(index);
      samples.places.push_back(static_cast<int32_t>(start_of(*operand) + offset));
      samples.values.push_back(value);
    }
    samples_.push_back(std::move(samples));
  }
}

void Replay::add_copy(const cuda::Call& call) {
  Copy& copy = copies_.emplace_back(call);
  std::vector<std::byte*> addresses;
  for (size_t i = 0; i < cost_.operands.size(); ++i) {
    const cuda::Operand& operand = cost_.operands[i];
    const int64_t size = start_of(operand) + operand.extent + kGuardBytes / size_of(operand.dtype);
    if (size > INT32_MAX) throw Error("the probe takes arrays of fewer than 2^31 elements");
    const Tensor& buffer =
        copy.buffers.emplace_back(Tensor::empty({size}, operand.dtype, Machine::kDevice));
    reset(i, buffer);
    addresses.push_back(buffer.data() + start_of(operand) * size_of(operand.dtype));
  }
  copy.call.bind(addresses);
}

void Replay::reset(size_t index, const Tensor& buffer) {
  const cuda::Operand& operand = cost_.operands[index];
  constexpr double kIntegerPoison = 77;
  machine_.backend.run(kernel::Fill{is_float(operand.dtype) ? NAN : kIntegerPoison, buffer});
  if (operand.read == 0 && operand.written > 0) return;
  inputs_.normal(operand.field, operand.dtype)
      .fill(buffer.view({operand.extent}, {1}, start_of(operand)));
}

double Replay::run(size_t first, size_t count, const cuda::Variants& variants) {
  machine_.backend.set_variants(variants);
  const double seconds = machine_.time([&] {
    for (size_t i = first; i < first + count; ++i) {
      machine_.backend.send(copies_[i % copies_.size()].call.call());
    }
  });
  // The probe's own kernels take the usual route.
  machine_.backend.set_variants({});
  return seconds / static_cast<double>(count);
}

double Replay::error_of(const Samples& samples) const {
  const std::vector<double> got = gather(copies_[0].buffers[samples.operand], samples.places);
  const Summed& summed = samples.summed;
  if (summed.field == nullptr) return relative_error(got, samples.values);
  // The true sum may be 0, so the error is taken relative to its terms.
  const auto source = std::ranges::find(cost_.operands, summed.field, &cuda::Operand::field);
  double errors = 0, squares = 0;
  for (size_t i = 0; i < std::min<size_t>(got.size(), kMinSamples); ++i) {
    const int64_t first =
        start_of(*source) + samples.places[i] - start_of(cost_.operands[samples.operand]);
    std::vector<int32_t> places(summed.rows);
    for (int64_t row = 0; row < summed.rows; ++row)
      places[row] = static_cast<int32_t>(first + row * summed.stride);
    double want = samples.values[i];
    for (const double term : gather(copies_[0].buffers[source - cost_.operands.begin()], places)) {
      want += summed.scale * term;
      squares += std::pow(summed.scale * term, 2);
    }
    errors += std::pow(got[i] - want, 2);
  }
  return std::sqrt(errors / squares);
}

void Replay::check(Measurement& result) const {
  const auto fail = [&](size_t operand, const char* fault) {
    if (result.status != kPassed) return;
    result.status = fmt::format("{} {}", cost_.operands[operand].name, fault);
  };
  for (size_t i = 0; i < cost_.operands.size(); ++i) {
    const cuda::Operand& operand = cost_.operands[i];
    if (operand.written == 0) continue;
    const Tensor &first = copies_[0].buffers[i], &second = copies_[1].buffers[i];
    const int64_t numbers = !is_float(operand.dtype) ? first.size()
                            : operand.read > 0       ? operand.extent
                                                     : operand.written;
    const int64_t found = count_equal(first, first);
    if (found < numbers) fail(i, "has elements that are unwritten or NaN");
    if (found > numbers) fail(i, "was written out of bounds");
    if (count_equal(first, second) != found) fail(i, "differs between two runs");
  }
  for (const Samples& samples : samples_) {
    const double error = error_of(samples);
    if (!(error <= samples.tolerance)) fail(samples.operand, "is wrong");
    result.error = std::fmax(result.error, error);
  }
}

Measurement Replay::measure(const Route& route) {
  const cuda::Variants& variants = route.variants;
  for (size_t i = 0; i < cost_.operands.size(); ++i) {
    if (cost_.operands[i].written == 0) continue;
    reset(i, copies_[0].buffers[i]);
    reset(i, copies_[1].buffers[i]);
  }
  const Fallbacks before = fallbacks_of(Machine::kDevice);
  run(0, 1, variants);  // This one also loads the kernel and makes its plan.
  tell_profiler("cuProfilerStart");
  Measurement result{.seconds = run(1, 1, variants)};
  tell_profiler("cuProfilerStop");
  if (route.uses_library) {
    result.algorithm = fmt::format("{:x}", fmt::join(machine_.backend.gpu().last_algorithm(), "-"));
  }
  if (const Fallbacks after = fallbacks_of(Machine::kDevice); after.total() > before.total()) {
    result.status = "fell back: " + (after.matmuls > before.matmuls ? "cuBLASLt refused it"
                                                                    : after.convolution_cause);
  }
  check(result);
  if (result.status != kPassed || result.seconds > kSlowSeconds) return result;

  const auto count =
      static_cast<size_t>(std::clamp<double>(kRoundSeconds / result.seconds, 1, kMaxCopies));
  std::array<double, 3> rounds = {};
  for (double& seconds : rounds) {
    machine_.queue_copy();
    seconds = run(0, count, variants);
  }
  std::ranges::sort(rounds);
  result.seconds = rounds[1];
  return result;
}

}  // namespace tabiya::probe
