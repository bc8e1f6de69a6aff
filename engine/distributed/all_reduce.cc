#include "tabiya/engine/distributed/all_reduce.h"

#include "tabiya/engine/backends/cpu/elements.h"
#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/base/profile.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/tensor/check.h"

namespace tabiya::distributed {
namespace {

class MpiAllReduce final : public AllReduce {
 public:
  explicit MpiAllReduce(Group& group) : group_(group) {}

 private:
  void add_up(const Tensor& x) override {
    const Span span({"summing over ranks"});
    group_.sum(cpu::run_of(x).data, x.size(), x.dtype());
  }

  Group& group_;
};

class NcclAllReduce final : public AllReduce {
 public:
  NcclAllReduce(Device device, Group& group)
      : gpu_(dynamic_cast<cuda::CudaBackend&>(backend_of(device))) {
    std::string id;
    if (group.rank() == 0) gpu_.send(cuda::call::NameRanks{&id});
    group.broadcast(id);
    gpu_.send(cuda::call::JoinRanks{&id, group.rank(), group.size()});
  }

 private:
  void add_up(const Tensor& x) override { gpu_.send(cuda::call::SumOverRanks{cuda::array_of(x)}); }

  cuda::CudaBackend& gpu_;
};

}  // namespace

std::unique_ptr<AllReduce> AllReduce::on(Device device, Group& group) {
  if (device.kind == Device::Kind::kCpu) return std::make_unique<MpiAllReduce>(group);
  return std::make_unique<NcclAllReduce>(device, group);
}

void AllReduce::sum(const Tensor& x) {
  require(x.is_contiguous() && (x.dtype() == DType::kF32 || x.dtype() == DType::kBF16),
          "all-reduce: x must be contiguous f32 or bf16, found {}", x);
  add_up(x);
}

void AllReduce::sum_into(const Tensor& x, std::span<const Tensor> others, DType dtype) {
  Backend& backend = backend_of(x);
  for (const Tensor& other : others) backend.run(kernel::Copy{other, {x, Write::kAdd}});
  const Tensor sent = cast(x, dtype);
  sum(sent);
  if (dtype != x.dtype()) backend.run(kernel::Copy{sent, {x}});
}

}  // namespace tabiya::distributed
