#include "tabiya/engine/ops/transfer.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

std::span<std::byte> bytes_of(const Tensor& dense) {
  return {dense.data(), static_cast<size_t>(dense.size() * size_of(dense.dtype()))};
}

Tensor dense_on_host(const Tensor& x) {
  if (x.device() == Device{}) return views::dense(x);
  Tensor copy = Tensor::empty(x.shape(), x.dtype());
  x.read(bytes_of(copy), x.dtype());
  return copy;
}

/// Returns `copy`, whose gradient goes back to where `x` is.
Tensor moved_from(const Tensor& x, Tensor copy) {
  return with_gradient(std::move(copy), {x},
                       [from = x.device()](const Tensor& dy, GradientSink& sink) {
                         sink.add(0, to_device(dy, from));
                       });
}

/// Views of `flat`, end to end, in the shapes of `leaves`.
std::vector<Tensor> cut_like(const std::vector<Tensor>& leaves, const Tensor& flat) {
  std::vector<Tensor> parts;
  parts.reserve(leaves.size());
  int64_t offset = 0;
  for (const Tensor& leaf : leaves) {
    parts.push_back(flat.view(leaf.shape(), row_major_strides(leaf.shape()), offset));
    offset += leaf.size();
  }
  return parts;
}

}  // namespace

Tensor to_device(const Tensor& x, Device device) {
  if (!x.defined() || x.device() == device) return x;
  Tensor y = dense_on_host(x);
  if (device != Device{}) y = Tensor::from_bytes(bytes_of(y), y.shape(), y.dtype(), device);
  return moved_from(x, std::move(y));
}

std::vector<Tensor> detail::leaves_to_device(std::vector<Tensor> leaves, Device device) {
  std::vector<Tensor*> places;
  std::vector<Tensor> sources;
  for (Tensor& leaf : leaves) {
    const bool joins = device == Device{} && leaf.device() != device && leaf.is_contiguous() &&
                       (sources.empty() || leaf.device() == sources[0].device());
    if (joins) {
      places.push_back(&leaf);
      sources.push_back(leaf);
    } else {
      leaf = to_device(leaf, device);
    }
  }
  if (sources.empty()) return leaves;
  std::vector<Tensor> copies = backend_of(sources[0]).download_all(sources);
  for (size_t i = 0; i < copies.size(); ++i) {
    *places[i] = moved_from(sources[i], std::move(copies[i]));
  }
  return leaves;
}

std::function<std::vector<Tensor>()> detail::read_leaves_later(std::vector<Tensor> leaves) {
  const Device device = leaves.empty() ? Device{} : leaves[0].device();
  for (const Tensor& leaf : leaves) require_on("read_later", device, leaf);
  if (device == Device{}) return [leaves = std::move(leaves)] { return leaves; };

  Backend& backend = backend_of(device);
  const Tensor flat = Tensor::empty({count_parameters(leaves)}, DType::kF64, device);
  const std::vector<Tensor> places = cut_like(leaves, flat);
  std::vector<kernel::Copy> copies;
  copies.reserve(leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i) copies.push_back({leaves[i], {places[i]}});
  if (backend.fuses()) {
    backend.run(kernel::Copies{copies});
  } else {
    for (const kernel::Copy& copy : copies) backend.run(copy);
  }
  return [leaves = std::move(leaves), download = backend.download_later(flat)] {
    return cut_like(leaves, download());
  };
}

}  // namespace tabiya
