#include "tabiya/engine/tensor/views.h"

#include <utility>

#include "tabiya/engine/backends/backend.h"

namespace tabiya::views {

Tensor copy(const Tensor& x, DType dtype) {
  Tensor out = Tensor::empty(x.shape(), dtype, x.device());
  backend_of(x.device()).run(kernel::Copy{.x = x, .out = {out}});
  return out;
}

Tensor dense(const Tensor& x, DType dtype) {
  if (x.defined() && (x.dtype() != dtype || !x.is_contiguous())) return copy(x, dtype);
  Tensor same = x;
  same.set_trace({});
  return same;
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return x.defined() ? dense(x).view(shape, row_major_strides(shape)) : x;
}

Tensor rows(const Tensor& x) {
  return x.defined() ? reshape(x, {x.shape().without(-1).size(), x.dim(-1)}) : x;
}

Tensor around(const Tensor& x, int axis) {
  const int64_t* middle = x.shape().begin() + x.shape().index(axis);
  return reshape(x, {Shape(std::span(x.shape().begin(), middle)).size(), *middle,
                     Shape(std::span(middle + 1, x.shape().end())).size()});
}

Tensor matrices(const Tensor& x) {
  const bool fit = x.strides()[-1] == 1 || x.strides()[-2] == 1;
  return fit ? x.view(x.shape(), x.strides()) : copy(x, x.dtype());
}

Tensor transpose(const Tensor& x, int axis_a, int axis_b) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  std::swap(shape[axis_a], shape[axis_b]);
  std::swap(strides[axis_a], strides[axis_b]);
  return x.view(shape, strides);
}

Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end) {
  return x.view(x.shape().with(axis, end - begin), x.strides(), begin * x.strides()[axis]);
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  Shape strides = shape;
  for (int axis = -shape.rank(); axis < 0; ++axis) {
    const bool kept = axis >= -x.rank() && x.dim(axis) == shape[axis];
    strides[axis] = kept ? x.strides()[axis] : 0;
  }
  return x.view(shape, strides);
}

std::optional<Shape> common_shape(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return common_shape(b, a);
  Shape shape = a;
  for (int axis = -b.rank(); axis < 0; ++axis) {
    if (a[axis] == 1) {
      shape[axis] = b[axis];
    } else if (b[axis] != 1 && b[axis] != a[axis]) {
      return std::nullopt;
    }
  }
  return shape;
}

}  // namespace tabiya::views
