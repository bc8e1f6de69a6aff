#include "tabiya/leela/model/network.h"

#include <string>

#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/tree/statistics.h"
#include "tabiya/leela/model/compute_type.h"

namespace tabiya::leela {
namespace {

template <class Head, class Spec>
Dict<Head> create_heads(const ModelSpec& model, const std::vector<Spec>& specs,
                        const Initializer& init) {
  Dict<Head> heads;
  for (const Spec& spec : specs) {
    heads.insert(spec.name, Head::create(model, spec, init.child(spec.name)));
  }
  return heads;
}

Network create_network(const TransformerSpec& spec, const ModelSpec& model,
                       const Initializer& init) {
  Transformer body = {.embedding =
                          Embedding::create(spec.embedding, model, init.child("embedding"))};
  for (int64_t i = 0; i < spec.encoder.num_blocks; ++i) {
    body.blocks.push_back(EncoderBlock::create(EncoderBlock::Options::of(model), i,
                                               init.child("block" + std::to_string(i))));
  }
  NamedHeads heads = {
      .policy = create_heads<PolicyHead>(model, model.policy_heads, init.child("policy")),
      .value = create_heads<ValueHead>(model, model.value_heads, init.child("value")),
      .movesleft =
          create_heads<MovesLeftHead>(model, model.movesleft_heads, init.child("movesleft"))};
  if (const int64_t width = model.shared_policy_embedding_size; width != 0)
    heads.shared_policy_tokens = init.dense("shared_policy", model.width(), width);
  return {std::move(body), std::move(heads), model};
}

Network create_network(const EarlyTransformerSpec& body, const ModelSpec& model,
                       const Initializer& init) {
  return {EarlyTransformer::create(body, model, init), SingleHeads::create(model, init), model};
}

Network create_network(const TowerSpec& body, const ModelSpec& model, const Initializer& init) {
  return {Tower::create(body, init), SingleHeads::create(model, init), model};
}

// Each body is a first stage, `embed`, followed by its blocks.

Tensor embed(const Transformer& body, const Tensor& planes, Nonlinearity, TrainingPass*) {
  return body.embedding(planes);
}

Tensor embed(const EarlyTransformer& body, const Tensor& planes, Nonlinearity f, TrainingPass*) {
  return body.embed(planes, f);
}

Tensor embed(const Tower& body, const Tensor& planes, Nonlinearity f, TrainingPass* pass) {
  return body.input(planes, f, pass);
}

Tensor run_block(const Transformer& body, size_t i, const Tensor& x, Nonlinearity,
                 TrainingPass* pass) {
  const std::optional<Smolgen>& first = body.blocks.front().mha.smolgen;
  return body.blocks[i](x, first ? &*first->generator : nullptr, pass);
}

Tensor run_block(const EarlyTransformer& body, size_t i, const Tensor& x, Nonlinearity,
                 TrainingPass* pass) {
  return body.blocks[i](x, body.generator ? &*body.generator : nullptr, pass);
}

Tensor run_block(const Tower& body, size_t i, const Tensor& x, Nonlinearity f, TrainingPass* pass) {
  return body.blocks[i](x, f, pass);
}

/// If `kept` is not null, each stage's output is stored there too.
Tensor run_body(const auto& body, const Tensor& planes, Nonlinearity f, TrainingPass* pass,
                Dict<Tensor>* kept) {
  Tensor x = embed(body, planes, f, pass);
  if (kept != nullptr) kept->insert("embedding", x);
  for (size_t i = 0; i < body.blocks.size(); ++i) {
    x = run_block(body, i, x, f, pass);
    if (kept != nullptr) kept->insert("block" + std::to_string(i), x);
  }
  return x;
}

void run_heads(const NamedHeads& heads, const ModelSpec& model, const Tensor& x, TrainingPass*,
               Outputs& outputs) {
  const Tensor for_policy =
      heads.shared_policy_tokens ? activated(*heads.shared_policy_tokens, x, model.activation) : x;
  for (const auto& [name, head] : heads.policy) outputs.policy.insert(name, head(for_policy));
  for (const auto& [name, head] : heads.value) outputs.value.insert(name, head(x));
  for (const auto& [name, head] : heads.movesleft) outputs.movesleft.insert(name, head(x));
}

void run_heads(const SingleHeads& heads, const ModelSpec& model, const Tensor& x,
               TrainingPass* pass, Outputs& outputs) {
  // A Predictor's spec lists only the heads that are wanted.
  for (const PolicyHeadSpec& spec : model.policy_heads) {
    outputs.policy.insert(spec.name, heads.policy(x, pass));
  }
  for (const ValueHeadSpec& spec : model.value_heads) {
    const Tensor value = heads.value(x, pass);
    outputs.value.insert(spec.name,
                         spec.is_scalar ? ValueOutput{.score = value} : ValueOutput{.wdl = value});
  }
  for (const MovesLeftHeadSpec& spec : model.movesleft_heads) {
    outputs.movesleft.insert(spec.name, (*heads.moves_left)(x, pass));
  }
}

}  // namespace

Network Network::create(const ModelSpec& model, std::optional<RandomKey> key) {
  const Initializer init(model, key);
  return std::visit([&](const auto& body) { return create_network(body, model, init); },
                    model.body);
}

Network Network::from(const ModelSpec& model, const NamedTensors& parameters, Device device) {
  Network network = to_device(rebuild_named(create(model, std::nullopt), parameters), device);
  if (auto* early = std::get_if<EarlyTransformer>(&network.body)) {
    early->move_map = to_device(early->move_map, device);
  }
  if (auto* single = std::get_if<SingleHeads>(&network.heads)) {
    single->policy.move_constants(device);
    return network;
  }
  for (const PolicyHeadSpec& head : model.policy_heads) {
    std::get<NamedHeads>(network.heads).policy.at(head.name).map = PolicyMap::on(device);
  }
  return network;
}

Device Network::device() const {
  const auto* single = std::get_if<SingleHeads>(&heads);
  const Linear& layer =
      single != nullptr ? single->value.dense1 : std::get<Transformer>(body).embedding.embedding;
  return layer.kernel.device();
}

std::set<std::string> Network::statistics() const { return statistic_paths(*this); }

void Network::fold_batch_norms() {
  auto* tower = std::get_if<Tower>(&body);
  if (tower == nullptr) return;
  tower->input = tower->input.folded();
  for (Residual& block : tower->blocks) {
    block.conv1 = block.conv1.folded();
    block.conv2 = block.conv2.folded();
  }
  const auto fold = [](std::optional<ConvBlock>& block) {
    if (block) block = block->folded();
  };
  auto& single = std::get<SingleHeads>(heads);
  fold(single.policy.squeeze);
  fold(single.policy.hidden);
  fold(single.value.squeeze);
  if (single.moves_left) fold(single.moves_left->squeeze);
}

Outputs Network::operator()(const Batch& batch, Keep keep, TrainingPass* pass) const {
  const IntegerMatmuls integers(uses_integer_matmuls(spec.compute_dtype, device()));
  const DType activations = activation_dtype(spec.compute_dtype, device());
  Outputs outputs;
  Dict<Tensor>* kept = keep == Keep::kBodyToo ? &outputs.body : nullptr;
  const Tensor x = std::visit(
      [&](const auto& held) {
        return run_body(held, batch.tokens(activations), spec.activation, pass, kept);
      },
      body);
  std::visit([&](const auto& held) { run_heads(held, spec, x, pass, outputs); }, heads);
  return outputs;
}

}  // namespace tabiya::leela
