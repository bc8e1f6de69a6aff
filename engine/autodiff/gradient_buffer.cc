#include "tabiya/engine/autodiff/gradient_buffer.h"

#include <utility>

#include "tabiya/engine/backends/backend.h"

namespace tabiya {

void GradientBuffer::lay_out(const std::vector<Tensor>& leaves) {
  constexpr int64_t kAlignment = 64;  // 256 bytes, which suits every device's vector loads.
  int64_t size = 0;
  for (const Tensor& tensor : leaves) {
    shapes_.push_back(tensor.shape());
    offsets_.push_back(size);
    size += (tensor.size() + kAlignment - 1) / kAlignment * kAlignment;
  }
  flat_ = Tensor::zeros({size}, DType::kF32, leaves.empty() ? Device{} : leaves[0].device());
}

Tensor GradientBuffer::leaf(size_t index) const {
  return flat_.view(shapes_[index], row_major_strides(shapes_[index]), offsets_[index]);
}

std::vector<Tape::Target> GradientBuffer::targets() {
  flat_.make_writable();
  const Write mode = empty_ ? Write::kOverwrite : Write::kAdd;
  std::vector<Tape::Target> result(shapes_.size());
  for (size_t i = 0; i < result.size(); ++i) result[i].destination = {leaf(i), mode};
  return result;
}

const Tensor& GradientBuffer::writable_flat() {
  flat_.make_writable();
  if (std::exchange(empty_, false)) backend_of(flat_).run(kernel::Fill{.value = 0, .out = flat_});
  return flat_;
}

std::vector<Tensor> GradientBuffer::leaves() {
  if (empty_) writable_flat();
  std::vector<Tensor> result;
  result.reserve(shapes_.size());
  for (size_t i = 0; i < shapes_.size(); ++i) result.push_back(leaf(i));
  return result;
}

}  // namespace tabiya
