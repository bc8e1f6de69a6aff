#include "tabiya/leela/model/parameters.h"

#include "tabiya/engine/autodiff/grad.h"
#include "tabiya/engine/autodiff/gradient_buffer.h"
#include "tabiya/engine/backends/shape_only.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/leela/model/losses.h"

namespace tabiya::leela {
namespace {

Tensor shape_only(const Shape& shape, DType dtype = DType::kF32) {
  return Tensor::empty(shape, dtype, kShapeOnlyDevice);
}

Network shape_only_network(const ModelSpec& model) {
  const auto move = [](const Tensor& leaf) { return shape_only(leaf.shape()); };
  return Network::from(model, tree_map(move, parameter_outline(model)), kShapeOnlyDevice);
}

/// It is dense, which is the larger of a batch's two forms.
Batch shape_only_batch(int64_t size) {
  return {DensePositions{shape_only({size, kPlanes, 8, 8}), shape_only({size, kMoves})},
          shape_only({size, kValueRows, 3})};
}

}  // namespace

NamedTensors parameter_outline(const ModelSpec& model) {
  return named_leaves(Network::create(model, std::nullopt));
}

NamedTensors initial_parameters(const ModelSpec& model, uint64_t seed) {
  return named_leaves(Network::create(model, RandomKey(seed).split("parameters")));
}

std::vector<ParameterUse> parameter_uses(const ModelSpec& model) {
  const Network network = Network::create(model, std::nullopt);
  const std::set<std::string> statistics = network.statistics();
  std::vector<ParameterUse> uses;
  for (const auto& [path, tensor] : named_leaves(network)) {
    if (!statistics.contains(path)) uses.push_back({path, path});
  }
  if (model.has_single_heads()) return uses;
  const auto generator_of = [](int64_t block) {
    return "encoders/encoders/layers/" + std::to_string(block) +
           "/mha/smolgen/weight_gen_dense/kernel";
  };
  for (int64_t block = 1; model.encoder()->smolgen && block < model.depth(); ++block) {
    uses.push_back({generator_of(block), generator_of(0)});
  }
  if (model.shared_policy_embedding_size == 0) return uses;
  for (const PolicyHeadSpec& head : model.policy_heads) {
    for (const std::string leaf : {"/kernel", "/bias"}) {
      uses.push_back(
          {"policy_heads/" + head.name + "/tokens" + leaf, "policy_embedding_shared" + leaf});
    }
  }
  return uses;
}

int64_t training_flops_per_position(const ModelSpec& model) {
  const Network network = shape_only_network(model);
  return 3 * count_shape_only([&] { network(shape_only_batch(1)); }).flops;
}

int64_t training_bytes_per_position(const ModelSpec& model) {
  // In a batch this large, what does not grow with the batch hardly counts.
  const int64_t positions = 256 * model.batch_multiple();
  // A kernel may also keep two f32 copies of a half tensor as its scratch.
  constexpr int64_t kScratchFactor = 4;
  const Network network = shape_only_network(model);
  GradientBuffer gradient(network);
  const ShapeOnlyCounts counts = count_shape_only([&] {
    const Batch batch = shape_only_batch(positions);
    const auto loss = [&](const Network& traced) {
      TrainingPass pass(model.dropout_rate, /*dropout_seed=*/0, /*first_position=*/0);
      const Outputs outputs = traced(batch, Network::Keep::kHeads, &pass);
      return sum(position_losses(default_losses(model).heads, outputs, batch).total);
    };
    accumulate_grad(loss, network, gradient);
  });
  return (counts.peak_bytes + kScratchFactor * counts.largest_bytes) / positions;
}

}  // namespace tabiya::leela
