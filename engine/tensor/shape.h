#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace tabiya {

/// The sizes, or the strides, of a tensor's axes. A negative axis counts from the end.
class Shape {
 public:
  static constexpr int kMaxRank = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes) {
    for (const int64_t size : sizes) push_back(size);
  }

  int rank() const { return rank_; }
  /// The product of the sizes.
  int64_t size() const {
    int64_t product = 1;
    for (const int64_t size : *this) product *= size;
    return product;
  }

  int64_t operator[](int axis) const { return sizes_[index(axis)]; }
  int64_t& operator[](int axis) { return sizes_[index(axis)]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }

  /// `axis` as a number in [0, rank). Throws if there is no such axis.
  int index(int axis) const {
    if (axis < -rank_ || axis >= rank_) refuse_axis(axis);
    return axis < 0 ? axis + rank_ : axis;
  }

  void push_back(int64_t size);
  /// A copy with one size replaced, or with one axis left out.
  Shape with(int axis, int64_t size) const;
  Shape without(int axis) const;

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  [[noreturn]] void refuse_axis(int axis) const;

  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// As in "[2, 3]".
std::string to_string(const Shape& shape);

/// The strides, in elements, of a dense row-major tensor.
Shape row_major_strides(const Shape& shape);

}  // namespace tabiya
