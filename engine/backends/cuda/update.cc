// The kernels that change weights.

#include <vector>

#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/tensor/storage.h"

namespace tabiya::cuda {

void CudaBackend::submit(const kernel::SumGradients& args) {
  std::vector<Arrays::InOut> buffers;
  for (const Tensor& buffer : args.buffers) buffers.emplace_back(array_of(buffer));
  const std::vector<call::Parameter> table = table_of(args.parameters);
  call::SumGradients call = call_of(args);
  call.buffers = buffers;
  call.parameters = table;
  send(call);
}

void CudaBackend::submit(const kernel::Update& args) {
  std::unordered_map<const Storage*, DType> wanted;
  {
    const std::lock_guard lock(rounded_mutex_);
    wanted.swap(rounded_weights_);
  }
  std::vector<call::Parameter> table = table_of(args.parameters);
  for (size_t i = 0; i < table.size(); ++i) {
    Storage& storage = *args.parameters[i].weight.storage();
    const int64_t size = table[i].weight.size();
    const auto found = wanted.find(&storage);
    if (found == wanted.end() || storage.bytes() != size * size_of(DType::kF32)) continue;
    // The update below fills the rounded copy, which saves the next step a launch and a read for
    // each weight.
    const DType dtype = found->second;
    storage.derived(static_cast<int>(dtype), size * size_of(dtype), [&](Storage& to) {
      table[i].rounded = Array({to.data(), dtype}, {size}, {1});
    });
  }
  call::Update call = call_of(args);
  call.parameters = table;
  send(call);
}

void CudaBackend::submit(const kernel::MuonDirections& args) {
  const std::vector<call::MuonMatrix> table = table_of(args.matrices);
  send(call::MuonDirections{table, args.beta, args.epsilon, array_of(args.clip),
                            array_of(args.skip)});
}

void CudaBackend::submit(const kernel::MuonUpdate& args) {
  const std::vector<call::MuonMatrix> table = table_of(args.matrices);
  send(call::MuonUpdate{table, array_of(args.skip)});
}

}  // namespace tabiya::cuda
