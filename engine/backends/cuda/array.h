#pragma once

// The arrays of a kernel, as the CUDA library and the GPU see them.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "tabiya/engine/tensor/dtype.h"
#include "tabiya/engine/tensor/shape.h"

namespace tabiya::cuda {

/// Elements on the device. They are absent if `data` is null.
struct Elements {
  std::byte* data = nullptr;
  DType dtype = DType::kF32;
  bool add = false;  ///< Write::kAdd, for an output.
};

/// Elements with a shape and strides. It has a tensor's accessors, but owns nothing. Device code
/// should give dim() a constant axis that is not negative, so that the array stays in the kernel's
/// parameters and is not copied to local memory.
class Array : public Elements {
 public:
  using Sizes = std::initializer_list<int64_t>;

  Array() = default;
  template <class Range = Sizes>
  Array(const Elements& elements, const Range& sizes, const Range& strides) : Elements(elements) {
    for (const int64_t size : sizes) size_ *= sizes_[rank_++] = size;
    std::copy(strides.begin(), strides.end(), strides_);
  }

  constexpr bool defined() const { return data != nullptr; }
  constexpr explicit operator bool() const { return defined(); }
  constexpr int rank() const { return rank_; }
  constexpr int64_t size() const { return size_; }
  constexpr int64_t dim(int axis) const { return sizes_[axis < 0 ? axis + rank_ : axis]; }
  constexpr const int64_t* strides() const { return strides_; }
  /// Changes the size of an axis that is not empty.
  void resize(int axis, int64_t size) {
    size_ = size_ / sizes_[axis] * size;
    sizes_[axis] = size;
  }

 private:
  int rank_ = 0;
  int64_t size_ = 1;
  int64_t sizes_[Shape::kMaxRank] = {};
  int64_t strides_[Shape::kMaxRank] = {};
};

/// An array that a call writes. If `kReadsFirst` is set, it is changed in place.
template <bool kReadsFirst>
struct Written : Array {
  Written() = default;
  Written(const Array& array) : Array(array) {}
};

/// The kinds of array in arguments.h.
struct Arrays {
  using In = Array;
  using Out = Written<false>;
  using Into = Written<false>;
  using InOut = Written<true>;
};

}  // namespace tabiya::cuda
