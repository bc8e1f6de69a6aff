#include "tabiya/leela/netfile/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "proto/net.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/leela/netfile/head_slots.h"

namespace tabiya::leela {
namespace {

using google::protobuf::Message;
using Layer = pblczero::Weights::Layer;

constexpr float kLinearSteps = 65535;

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

 private:
  std::vector<LayerField>* table_;
  std::string path_;
  std::string field_;
};

void add_feed_forward(const Part& ffn) {
  ffn.dense("linear1", "dense1");
  ffn.dense("linear2", "dense2");
}

void add_embedding(const Part& net) {
  net.dense("embedding/preprocess", "ip_emb_preproc");
  net.dense("embedding/embedding", "ip_emb");
  net.norm("embedding/norm", "ip_emb_ln");
  net.leaf("embedding/ma_gating/mult_gate/gate", "ip_mult_gate");
  net.leaf("embedding/ma_gating/add_gate/gate", "ip_add_gate");
  add_feed_forward(net.within("embedding/ffn", "ip_emb_ffn"));
  net.norm("embedding/out_norm", "ip_emb_ffn_ln");
}

void add_encoder(const Part& net, const EncoderSpec& encoder) {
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

struct FieldStep {
  const google::protobuf::FieldDescriptor* field;
  int index;  ///< Of a repeated field.
};

/// Takes the first "name" or "name[index]" off a dotted field.
FieldStep take_step(const Message& message, std::string_view& field) {
  const std::string step(field.substr(0, field.find('.')));
  field.remove_prefix(std::min(field.size(), step.size() + 1));
  const size_t bracket = step.find('[');
  return {message.GetDescriptor()->FindFieldByName(step.substr(0, bracket)),
          bracket == std::string::npos ? 0 : std::stoi(step.substr(bracket + 1))};
}

Layer::Encoding encoding_of(const Layer& layer) {
  return layer.has_encoding() ? layer.encoding() : Layer::LINEAR16;
}

Tensor decode_flat(const Layer& layer, int64_t size) {
  Tensor decoded = Tensor::empty({size});
  const std::span<float> values = decoded.mutable_values<float>();
  const Layer::Encoding encoding = encoding_of(layer);
  if (encoding == Layer::LINEAR16) {
    const char* codes = layer.params().data();
    const float low = layer.min_val();
    const float high = layer.max_val();
    for (int64_t i = 0; i < size; ++i) {
      uint16_t code = 0;
      std::memcpy(&code, codes + i * sizeof code, sizeof code);
      const float share = static_cast<float>(code) / kLinearSteps;
      values[i] = low * (1 - share) + high * share;
    }
  } else {
    const DType stored = encoding == Layer::FLOAT32   ? DType::kF32
                         : encoding == Layer::FLOAT16 ? DType::kF16
                                                      : DType::kBF16;
    Tensor::from_bytes(std::as_bytes(std::span(layer.params())), {size}, stored)
        .read(std::as_writable_bytes(values), DType::kF32);
  }
  return decoded;
}

}  // namespace

std::vector<LayerField> layer_fields(const ModelSpec& model) {
  std::vector<LayerField> table;
  const Part net(table);
  add_embedding(net);
  add_encoder(net, model.encoder);
  add_heads(net, model);
  return table;
}

const Layer& layer_at(const pblczero::Weights& weights, std::string_view field) {
  const Message* message = &weights;
  while (!field.empty()) {
    const FieldStep step = take_step(*message, field);
    const auto& reflection = *message->GetReflection();
    if (!step.field->is_repeated()) {
      message = &reflection.GetMessage(*message, step.field);
    } else if (step.index < reflection.FieldSize(*message, step.field)) {
      message = &reflection.GetRepeatedMessage(*message, step.field, step.index);
    } else {
      return Layer::default_instance();
    }
  }
  return dynamic_cast<const Layer&>(*message);
}

Layer& mutable_layer_at(pblczero::Weights& weights, std::string_view field) {
  Message* message = &weights;
  while (!field.empty()) {
    const FieldStep step = take_step(*message, field);
    const auto& reflection = *message->GetReflection();
    if (!step.field->is_repeated()) {
      message = reflection.MutableMessage(message, step.field);
      continue;
    }
    while (reflection.FieldSize(*message, step.field) <= step.index) {
      reflection.AddMessage(message, step.field);
    }
    message = reflection.MutableRepeatedMessage(message, step.field, step.index);
  }
  return dynamic_cast<Layer&>(*message);
}

void encode_layer(std::span<const float> values, const Shape& shape, Layer& layer) {
  const auto [low, high] = std::ranges::minmax(values);
  const float range = high - low;
  const int64_t rows = shape[0];
  const int64_t columns = std::ssize(values) / rows;
  std::vector<uint16_t> codes(values.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const float share = range <= 1e-8F ? 0.5F : (values[row * columns + column] - low) / range;
      codes[column * rows + row] = static_cast<uint16_t>(std::rint(share * kLinearSteps));
    }
  }
  layer.set_min_val(low);
  layer.set_max_val(high);
  layer.set_params(codes.data(), codes.size() * sizeof(uint16_t));
}

int64_t layer_size(const Layer& layer, const std::string& place) {
  // Protocol Buffers keeps an enum value that it does not know among the unknown fields.
  if (encoding_of(layer) == Layer::UNKNOWN_ENCODING || !layer.unknown_fields().empty()) {
    throw Error(place + " has an unknown encoding",
                "save the net as LINEAR16, FLOAT16, BFLOAT16 or FLOAT32");
  }
  const int64_t width = encoding_of(layer) == Layer::FLOAT32 ? 4 : 2;
  if (std::ssize(layer.params()) % width != 0) {
    throw Error(place + " ends in the middle of a value", "export the net again");
  }
  return std::ssize(layer.params()) / width;
}

Tensor decode_layer(const Layer& layer, const Shape& shape, const std::string& place) {
  const int64_t size = layer_size(layer, place);
  if (size != shape.size()) {
    throw Error(fmt::format("{} has {} values, but the rest of the net calls for {}", place, size,
                            shape.size()),
                "export the net again");
  }
  const Tensor flat = decode_flat(layer, size);
  return shape.rank() == 1 ? flat : contiguous(transpose(reshape(flat, {shape[1], shape[0]})));
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace tabiya::leela
