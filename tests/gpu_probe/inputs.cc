#include "tests/gpu_probe/inputs.h"

#include <utility>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::probe {
namespace {

/// A prime, so that no row length or stride of a model lines up with it.
constexpr int64_t kPeriod = 100'003;

std::shared_ptr<const Table> make_table(const Tensor& numbers, DType dtype) {
  return std::make_shared<Table>(Table{views::copy(numbers, dtype).to_vector<double>(), dtype});
}

Tensor draw_numbers(DType dtype, bool is_positive) {
  const RandomKey key = RandomKey(1).split(name_of(dtype));
  if (is_positive) return random_uniform(key, {kPeriod}, 0.5, 1.5);
  if (is_float(dtype)) return random_normal(key, {kPeriod});
  return views::copy(random_uniform(key, {kPeriod}, 0, dtype == DType::kBool ? 2 : 8), DType::kI32);
}

}  // namespace

void Values::fill(const Tensor& to) const {
  const auto period = std::ssize(table_->numbers);
  if (!table_->on_device.defined()) {
    const Tensor once = views::copy(Tensor::from(table_->numbers, {period}), table_->dtype);
    table_->on_device = to_device(once.view({2, period}, {0, 1}, 0), to.device());
  }
  const auto copy = [&](int64_t first, int64_t rows, int64_t length) {
    if (rows * length == 0) return;
    backend_of(to).run(kernel::Copy{table_->on_device.view({rows, length}, {0, 1}, shift_),
                                    {to.view({rows, length}, {length, 1}, first)}});
  };
  const int64_t rest = to.size() % period;
  copy(0, to.size() / period, period);
  copy(to.size() - rest, 1, rest);
}

Values Inputs::draw(const void* field, DType dtype, bool is_positive) {
  if (const auto known = by_field_.find(field); known != by_field_.end()) return known->second;
  // The tables' copies on the GPU must not be released while the program ends.
  static auto& tables = *new std::map<std::pair<DType, bool>, std::shared_ptr<const Table>>;
  std::shared_ptr<const Table>& table = tables[{dtype, is_positive}];
  if (!table) table = make_table(draw_numbers(dtype, is_positive), dtype);
  const auto shift = static_cast<int64_t>(RandomKey(by_field_.size()).bits() % kPeriod);
  return by_field_[field] = Values(table, shift);
}

Values Inputs::normal(const void* field, DType dtype) { return draw(field, dtype, false); }

Values Inputs::normal(const cuda::Array& array, double if_absent) {
  return array.data != nullptr ? normal(&array.data, array.dtype) : Values(if_absent);
}

Values Inputs::positive(const cuda::Array& array) {
  return array.data != nullptr ? draw(&array.data, array.dtype, true) : Values();
}

Values Inputs::repeating(const cuda::Array& array, const std::vector<double>& numbers,
                         double if_absent) {
  if (array.data == nullptr) return Values(if_absent);
  const Tensor given = Tensor::from(numbers, {std::ssize(numbers)});
  return by_field_[&array.data] = Values(make_table(given, array.dtype), 0);
}

}  // namespace tabiya::probe
