#include "tabiya/engine/tensor/shape.h"

#include <stdexcept>

namespace tabiya {

void Shape::push_back(int64_t size) {
  if (rank_ == kMaxRank) {
    throw std::invalid_argument("a tensor has at most " + std::to_string(kMaxRank) + " axes");
  }
  sizes_[rank_++] = size;
}

Shape Shape::with(int axis, int64_t size) const {
  Shape result = *this;
  result[axis] = size;
  return result;
}

Shape Shape::without(int axis) const {
  const int dropped = index(axis);
  Shape result;
  for (int i = 0; i < rank_; ++i) {
    if (i != dropped) result.push_back(sizes_[i]);
  }
  return result;
}

void Shape::refuse_axis(int axis) const {
  throw std::invalid_argument("the shape " + to_string(*this) + " has no axis " +
                              std::to_string(axis));
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(size);
  }
  return text + "]";
}

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

}  // namespace tabiya
