#pragma once

// The random inputs of a replayed call. Each repeats a table of numbers, so the host knows every
// element of an array of gigabytes without holding it, and the GPU fills the array from the table.

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "tabiya/engine/backends/cuda/gpu.h"

namespace tabiya::probe {

/// Numbers that a dtype holds exactly.
struct Table {
  std::vector<double> numbers;
  DType dtype;
  mutable Tensor on_device;  ///< The numbers twice over, once they have been needed there.
};

/// The elements of one array.
class Values {
 public:
  /// An absent array, all of whose elements read as `constant`.
  explicit Values(double constant = 0) : constant_(constant) {}
  Values(std::shared_ptr<const Table> table, int64_t shift)
      : table_(std::move(table)), shift_(shift) {}

  bool exists() const { return table_ != nullptr; }
  double operator[](int64_t i) const {
    return exists() ? table_->numbers[(i + shift_) % table_->numbers.size()] : constant_;
  }
  /// Writes the first elements into a vector on a GPU.
  void fill(const Tensor& to) const;

 private:
  std::shared_ptr<const Table> table_;
  int64_t shift_ = 0;
  double constant_ = 0;
};

/// The inputs of one call. An operand is known by the field that holds its address, and keeps the
/// values that it is first given.
class Inputs {
 public:
  /// Normal numbers for a float type, and small whole numbers for the others.
  Values normal(const cuda::Array& array, double if_absent = 0);
  Values normal(const void* field, DType dtype);
  /// Numbers from 0.5 to 1.5.
  Values positive(const cuda::Array& array);
  /// These numbers over and over.
  Values repeating(const cuda::Array& array, const std::vector<double>& numbers,
                   double if_absent = 0);

 private:
  Values draw(const void* field, DType dtype, bool is_positive);

  std::map<const void*, Values> by_field_;
};

}  // namespace tabiya::probe
