#include "tabiya/leela/netfile/layer_fields.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/leela/netfile/net_problems.h"

namespace tabiya::leela {
namespace {

/// Adds rows to the table, for a part of the model and the message that holds it.
class Part {
 public:
  explicit Part(std::vector<LayerField>& table) : table_(&table) {}

  Part within(const std::string& path, const std::string& field) const {
    Part inner = *this;
    inner.path_ += path + '/';
    inner.field_ += field + '.';
    return inner;
  }
  void leaf(const std::string& path, const std::string& field) const {
    table_->push_back({path_ + path, field_ + field});
  }
  void dense(const std::string& path, const std::string& field) const {
    leaf(path + "/kernel", field + "_w");
    leaf(path + "/bias", field + "_b");
  }
  void norm(const std::string& path, const std::string& field) const {
    leaf(path + "/scale", field + "_gammas");
    leaf(path + "/bias", field + "_betas");
  }
  void early_norm(const std::string& path, const std::string& field) const {
    leaf(path + "/gamma", field + "_gammas");
    leaf(path + "/beta", field + "_betas");
  }
  void conv_block(const std::string& path, const std::string& field) const {
    const Part block = within(path, field);
    block.leaf("conv2d/kernel", "weights");
    block.early_norm("bn", "bn");
    block.leaf("bn/moving_mean", "bn_means");
    // Despite its name, the field holds the variance.
    block.leaf("bn/moving_variance", "bn_stddivs");
  }

 private:
  std::vector<LayerField>* table_;
  std::string path_;
  std::string field_;
};

void add_feed_forward(const Part& ffn) {
  ffn.dense("linear1", "dense1");
  ffn.dense("linear2", "dense2");
}

void add_body(const Part& net, const TransformerSpec& body) {
  net.dense("embedding/preprocess", "ip_emb_preproc");
  net.dense("embedding/embedding", "ip_emb");
  net.norm("embedding/norm", "ip_emb_ln");
  net.leaf("embedding/ma_gating/mult_gate/gate", "ip_mult_gate");
  net.leaf("embedding/ma_gating/add_gate/gate", "ip_add_gate");
  add_feed_forward(net.within("embedding/ffn", "ip_emb_ffn"));
  net.norm("embedding/out_norm", "ip_emb_ffn_ln");
  const EncoderSpec& encoder = body.encoder;
  for (int64_t i = 0; i < encoder.num_blocks; ++i) {
    const Part block =
        net.within(fmt::format("encoders/encoders/layers/{}", i), fmt::format("encoder[{}]", i));
    const Part attention = block.within("mha", "mha");
    for (const char* name : {"q", "k", "v"}) attention.dense(name, name);
    attention.dense("output_dense", "dense");
    if (encoder.smolgen) {
      const Part smolgen = attention.within("smolgen", "smolgen");
      smolgen.leaf("compress/kernel", "compress");
      for (const char* name : {"dense1", "dense2"}) smolgen.dense(name, name);
      for (const char* name : {"ln1", "ln2"}) smolgen.norm(name, name);
    }
    for (const char* name : {"ln1", "ln2"}) block.norm(name, name);
    add_feed_forward(block.within("ffn", "ffn"));
  }
  if (encoder.smolgen) {
    net.leaf("encoders/encoders/layers/0/mha/smolgen/weight_gen_dense/kernel", "smolgen_w");
  }
}

void add_heads(const Part& net, const ModelSpec& model) {
  const bool shared = model.shared_policy_embedding_size > 0;
  if (shared) net.dense("policy_embedding_shared", "policy_heads.ip_pol");
  for (const PolicyHeadSpec& spec : model.policy_heads) {
    if (std::ranges::count(kPolicySlots, spec.name) == 0) continue;
    const Part head = net.within("policy_heads/" + spec.name, "policy_heads." + spec.name);
    if (!shared) head.dense("tokens", "ip_pol");
    head.dense("q", "ip2_pol");
    head.dense("k", "ip3_pol");
    head.leaf("promotion_dense/kernel", "ip4_pol_w");
  }
  for (const ValueHeadSpec& spec : model.value_heads) {
    if (std::ranges::count(kValueSlots, spec.name) == 0) continue;
    const Part head = net.within("value_heads/" + spec.name, "value_heads." + spec.name);
    head.dense("embed", "ip_val");
    head.dense("dense1", "ip1_val");
    head.dense("wdl", "ip2_val");
    if (spec.has_error_output) head.dense("error", "ip_val_err");
    if (spec.num_categorical_buckets > 0) head.dense("categorical", "ip_val_cat");
  }
  for (const MovesLeftHeadSpec& spec : model.movesleft_heads) {
    if (std::ranges::count(kMovesLeftSlots, spec.name) == 0) continue;
    const std::string head = "movesleft_heads/" + spec.name;
    net.dense(head + "/embed", "ip_mov");
    net.dense(head + "/dense1", "ip1_mov");
    net.dense(head + "/out", "ip2_mov");
  }
}

void add_body(const Part& net, const TowerSpec& tower) {
  net.conv_block("input", "input");
  for (int64_t i = 0; i < tower.num_blocks; ++i) {
    const Part block =
        net.within(fmt::format("residual_{}", i + 1), fmt::format("residual[{}]", i));
    for (const std::string number : {"1", "2"}) {
      block.conv_block(number, "conv" + number);
      if (tower.se_channels == 0) continue;
      block.leaf("se/se/dense" + number + "/kernel", "se.w" + number);
      block.leaf("se/se/dense" + number + "/bias", "se.b" + number);
    }
  }
}

void add_early_blocks(const Part& net, const char* path, const char* field,
                      const EncoderSpec& encoder) {
  for (int64_t i = 0; i < encoder.num_blocks; ++i) {
    const Part block =
        net.within(fmt::format("{}_{}", path, i + 1), fmt::format("{}[{}]", field, i));
    for (const std::string name : {"q", "k", "v"}) block.dense("mha/w" + name, "mha." + name);
    block.dense("mha/dense", "mha.dense");
    for (const std::string number : {"1", "2"}) {
      block.early_norm("ln" + number, "ln" + number);
      block.dense("ffn/dense" + number, "ffn.dense" + number);
    }
    if (!encoder.smolgen) continue;
    const Part smolgen = block.within("mha/smolgen", "mha.smolgen");
    smolgen.leaf("compress/kernel", "compress");
    smolgen.dense("hidden1_dense", "dense1");
    smolgen.early_norm("hidden1_ln", "ln1");
    smolgen.dense("gen_from", "dense2");
    smolgen.early_norm("gen_from_ln", "ln2");
  }
}

void add_body(const Part& net, const EarlyTransformerSpec& body) {
  net.dense("embedding", "ip_emb");
  if (body.has_gates) {
    net.leaf("embedding/mult_gate/gate", "ip_mult_gate");
    net.leaf("embedding/add_gate/gate", "ip_add_gate");
  }
  add_early_blocks(net, "encoder", "encoder", body.encoder);
  if (body.encoder.smolgen) net.leaf("smol_weight_gen/kernel", "smolgen_w");
}

void add_single_heads(const Part& net, const ModelSpec& model) {
  const PolicyHeadSpec& policy = model.policy_heads.front();
  if (policy.kind == PolicyKind::kClassical) {
    net.conv_block("policy", "policy");
    net.dense("policy/dense", "ip_pol");
  } else if (policy.kind == PolicyKind::kConvolution) {
    net.conv_block("policy1", "policy1");
    net.leaf("policy/kernel", "policy.weights");
    net.leaf("policy/bias", "policy.biases");
  } else {
    net.dense("policy/embedding", "ip_pol");
    add_early_blocks(net, "policy/enc_layer", "pol_encoder", policy.encoder);
    net.dense("policy/attention/wq", "ip2_pol");
    net.dense("policy/attention/wk", "ip3_pol");
    net.leaf("policy/attention/ppo/kernel", "ip4_pol_w");
  }
  const auto add_summary = [&](const std::string& head, const std::string& ending) {
    if (model.tower() != nullptr) {
      net.conv_block(head, head);
    } else {
      net.dense(head + "/embedding", "ip_" + ending);
    }
    net.dense(head + "/dense1", "ip1_" + ending);
    net.dense(head + "/dense2", "ip2_" + ending);
  };
  add_summary("value", "val");
  if (!model.movesleft_heads.empty()) add_summary("moves_left", "mov");
}

const char* input_kernel(const TransformerSpec& /*body*/) { return "embedding/embedding/kernel"; }
const char* input_kernel(const EarlyTransformerSpec& /*body*/) { return "embedding/kernel"; }
const char* input_kernel(const TowerSpec& /*body*/) { return "input/conv2d/kernel"; }

}  // namespace

std::vector<LayerField> layer_fields(const ModelSpec& model) {
  std::vector<LayerField> table;
  const Part net(table);
  std::visit([&](const auto& body) { add_body(net, body); }, model.body);
  model.has_single_heads() ? add_single_heads(net, model) : add_heads(net, model);
  return table;
}

std::string input_kernel_of(const ModelSpec& model) {
  return std::visit([](const auto& body) { return input_kernel(body); }, model.body);
}

}  // namespace tabiya::leela
