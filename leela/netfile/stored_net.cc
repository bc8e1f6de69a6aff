#include "tabiya/leela/netfile/stored_net.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "proto/net.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/net_reading.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/gzip.h"
#include "tabiya/leela/util/listing.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Layer = pblczero::Weights::Layer;

constexpr size_t kMaxListed = 12;
constexpr std::string_view kWeights = "weights.";
/// Earlier versions read every layer as LINEAR16.
constexpr Lc0Version kFirstVersionWithEncodings = {0, 33, 0};

struct Contents {
  std::vector<std::string> layers;
  Settings settings;
};

Contents contents_of(const pblczero::Net& net) {
  Contents found;
  for_each_value(net, [&](const FieldValue& value) {
    if (value.field->message_type() == nullptr) {
      found.settings[value.path] = value.text();
      return false;
    }
    const auto* layer = dynamic_cast<const Layer*>(&value.message());
    if (layer != nullptr && !layer->params().empty())
      found.layers.push_back(value.path.substr(kWeights.size()));
    return layer == nullptr;
  });
  return found;
}

void store(const std::vector<float>& values, Layer::Encoding encoding, Layer& layer) {
  layer.clear_encoding();
  if (encoding == Layer::LINEAR16) return encode_layer(values, {std::ssize(values)}, layer);
  const DType type = encoding == Layer::FLOAT32   ? DType::kF32
                     : encoding == Layer::FLOAT16 ? DType::kF16
                                                  : DType::kBF16;
  std::string& bytes = *layer.mutable_params();
  bytes.resize(values.size() * size_of(type));
  Tensor::from(values, {std::ssize(values)}).read(std::as_writable_bytes(std::span(bytes)), type);
  layer.clear_min_val();
  layer.clear_max_val();
  layer.set_encoding(encoding);
  if (layer.dims().empty()) layer.add_dims(values.size());
}

std::vector<float> decoded(const Layer& layer, const std::string& place) {
  return decode_layer(layer, {layer_size(layer, place)}, place).to_vector<float>();
}

/// Returns each layer's size, and each setting that changes what the layers mean.
Settings shape_of(pblczero::Net net, const std::string& name) {
  upgrade_header(net);
  auto [layers, settings] = contents_of(net);
  std::erase_if(settings, [](const auto& setting) {
    const auto& [field, text] = setting;
    // These values mean the same as an absent field.
    const bool is_default = text == "0" || text == "ACTIVATION_DEFAULT" ||
                            text == "DEFAULT_ACTIVATION_RELU" || text == "MOVES_LEFT_NONE" ||
                            text == "INPUT_EMBEDDING_NONE";
    return is_default ||
           !(field.starts_with("format.network_format.") || field.starts_with(kWeights));
  });
  for (const std::string& layer : layers)
    settings[layer] = fmt::format(
        "{} values", layer_size(layer_at(net.weights(), layer), name + ": layer " + layer));
  return settings;
}

/// Returns nothing unless the net is a complete model of a known kind.
std::optional<ModelSpec> known_model(const pblczero::Net& net) {
  try {
    return import_net(net, "").net.model;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Returns the min_version that a net should have after its layers have been re-encoded.
Lc0Version version_for(const pblczero::Net& net, bool had_encodings, bool has_encodings) {
  const pblczero::EngineVersion& stored = net.min_version();
  const Lc0Version asked = {stored.major(), stored.minor(), stored.patch()};
  if (has_encodings) {
    return is_fat_fritz(stored) ? kFirstVersionWithEncodings
                                : std::max(asked, kFirstVersionWithEncodings);
  }
  if (!had_encodings || asked != kFirstVersionWithEncodings) return asked;
  const std::optional<ModelSpec> model = known_model(net);
  return model ? min_lc0_version(*model) : asked;
}

/// One step of a dotted field.
struct Step {
  const FieldDescriptor* field = nullptr;
  std::optional<int> index;
};

Step step_named(const std::string& text, const google::protobuf::Descriptor& type) {
  const auto [name, index] = parse_path_part(text);
  const Step step = {type.FindFieldByName(name), index};
  if (step.field == nullptr)
    throw Error(fmt::format("a net has no field \"{}\" there", text), field_suggestion(name, type));
  if (index && (!step.field->is_repeated() || *index < 0)) {
    throw Error(fmt::format("\"{}\" is not an item of a list", text), "write it as in encoder[3]");
  }
  return step;
}

}  // namespace

StoredNet::StoredNet(const std::filesystem::path& path)
    : name_(path), message_(std::make_unique<pblczero::Net>(read_net_message(path))) {
  if (message_->has_onnx_model()) {
    throw Error(name_ + ": ONNX nets have no layers to work on",
                "use the net that it was converted from");
  }
  if (layers().empty())
    throw Error(name_ + ": the net has no weights, and may be cut short", "download it again");
}
StoredNet::StoredNet(std::string name, std::string_view message)
    : name_(std::move(name)), message_(std::make_unique<pblczero::Net>()) {
  if (message.size() > kMaxNetBytes ||
      !message_->ParsePartialFromArray(message.data(), static_cast<int>(message.size()))) {
    throw Error(name_ + ": the net passes the format's limit of 2 GiB");
  }
}
StoredNet::StoredNet(StoredNet&&) noexcept = default;
StoredNet::~StoredNet() = default;

std::string StoredNet::message() const { return message_->SerializePartialAsString(); }

std::vector<std::string> StoredNet::layers() const { return contents_of(*message_).layers; }

std::vector<float> StoredNet::values(const std::string& layer) const {
  return decoded(layer_at(message_->weights(), layer), name_ + ": layer " + layer);
}

std::map<std::string, std::string> StoredNet::settings() const {
  return contents_of(*message_).settings;
}

std::vector<std::string> StoredNet::mismatches(const StoredNet& other) const {
  return differing_settings(shape_of(*message_, name_), name_,
                            shape_of(*other.message_, other.name_), other.name_);
}

void StoredNet::mix(float own, const StoredNet& other, float factor) {
  if (const std::vector<std::string> lines = mismatches(other); !lines.empty()) {
    throw Error(fmt::format("{} and {} differ in shape, in {} places:\n    {}", name_, other.name_,
                            lines.size(), first_of(lines, kMaxListed, "\n    ")),
                "use nets of one model");
  }
  for (const std::string& layer : layers()) {
    std::vector<float> sums = values(layer);
    std::ranges::transform(sums, other.values(layer), sums.begin(),
                           [&](float a, float b) { return own * a + factor * b; });
    store(sums, Layer::FLOAT32, mutable_layer_at(*message_->mutable_weights(), layer));
  }
}

void StoredNet::graft(const StoredNet& donor, std::string_view field) {
  const std::string whole(field);
  if (field.starts_with(kWeights)) field.remove_prefix(kWeights.size());
  // Swapping with a copy moves a field of any type.
  pblczero::Weights copy = donor.message_->weights();
  Message* from = &copy;
  Message* to = message_->mutable_weights();
  while (true) {
    const size_t dot = field.find('.');
    const auto [part, index] = step_named(std::string(field.substr(0, dot)), *to->GetDescriptor());
    const auto& reflection = *to->GetReflection();
    const auto has = [&](const Message* message) {
      return part->is_repeated() ? reflection.FieldSize(*message, part) > index.value_or(0)
                                 : reflection.HasField(*message, part);
    };
    if (!has(from) || (index && !has(to))) {
      throw Error(fmt::format("{}: has no {}", has(from) ? name_ : donor.name_, whole),
                  "`tabiya weights diff NET` lists a net's layers");
    }
    if (dot == std::string_view::npos && !index) return reflection.SwapFields(to, from, {part});
    if (part->message_type() == nullptr || part->message_type() == Layer::descriptor() ||
        (part->is_repeated() && !index)) {
      throw Error(fmt::format("{}: {} is copied only as a whole", whole, part->name()),
                  "end the field there, or give an index");
    }
    for (Message** side : {&from, &to}) {
      *side = index ? reflection.MutableRepeatedMessage(*side, part, *index)
                    : reflection.MutableMessage(*side, part);
    }
    if (dot == std::string_view::npos) return to->CopyFrom(*from);
    field.remove_prefix(dot + 1);
  }
}

std::optional<ModelSpec> StoredNet::model() const { return known_model(*message_); }

StoredNet::Saved StoredNet::save(const std::filesystem::path& path, std::string_view encoding,
                                 Saving how) const {
  Layer::Encoding wanted = Layer::LINEAR16;
  if (!Layer::Encoding_Parse(std::string(encoding), &wanted))
    throw std::invalid_argument("StoredNet: unknown encoding");
  pblczero::Net net = *message_;
  Saved saved;
  bool had_encodings = false;
  bool has_encodings = false;
  for (const std::string& name : layers()) {
    Layer& layer = mutable_layer_at(*net.mutable_weights(), name);
    const Layer::Encoding stored = layer.has_encoding() ? layer.encoding() : Layer::LINEAR16;
    if (stored != wanted && (stored == Layer::FLOAT32 || !how.only_wide_layers)) {
      store(values(name), wanted, layer);
    }
    had_encodings |= stored != Layer::LINEAR16;
    has_encodings |= layer.has_encoding() && layer.encoding() != Layer::LINEAR16;
    const std::vector<float> written = decoded(layer, name);
    if (!all_finite(written)) {
      throw Error(fmt::format("{}: layer {} would hold NaN or infinite values in {}", path.string(),
                              name, encoding),
                  "check the nets and factors, or use FLOAT32");
    }
    if (!saved.warning) saved.warning = fp16_warning(path, name, written);
  }
  if (!has_encodings) net.mutable_format()->set_weights_encoding(pblczero::Format::LINEAR16);
  saved.min_version = version_for(net, had_encodings, has_encodings);
  net.mutable_min_version()->set_major(saved.min_version[0]);
  net.mutable_min_version()->set_minor(saved.min_version[1]);
  net.mutable_min_version()->set_patch(saved.min_version[2]);
  if (net.ByteSizeLong() > kMaxNetBytes) {
    throw Error(path.string() + ": the net would pass the format's limit of 2 GiB",
                "use an encoding of 16 bits");
  }
  const std::string bytes = net.SerializePartialAsString();
  write_file(path, has_ending(path.native(), ".gz") ? gzip(bytes) : bytes);
  return saved;
}

std::vector<std::string> check_graft(const StoredNet& base, const StoredNet& grafted,
                                     bool allows_unplayable) {
  const std::vector<std::string> changes = base.mismatches(grafted);
  if (changes.empty()) return {};
  const std::optional<ModelSpec> before = base.model();
  if (!before) {
    return {fmt::format(
        "the graft changes the net's shape in {} places, and its model is not one whose parts "
        "tabiya can check\n  fix: see those places with `tabiya weights diff`",
        changes.size())};
  }
  const std::optional<ModelSpec> after = grafted.model();
  if (!after) {
    throw Error("the grafted parts do not fit the rest of the net; before and after:\n    " +
                    first_of(changes, kMaxListed, "\n    "),
                "graft whole heads or all blocks, from a net of the same width");
  }
  const std::vector<NetProblem> known = exceeded_lc0_limits(*before);
  std::vector<std::string> warnings;
  for (const NetProblem& problem : exceeded_lc0_limits(*after)) {
    if (std::ranges::count(known, problem.cause, &NetProblem::cause) > 0) continue;
    const std::string cause = fmt::format("the graft's {}: {}", problem.field, problem.cause);
    if (problem.severity == NetProblem::Severity::kUnplayable && !allows_unplayable)
      throw Error(cause, "graft other parts, or pass --allow-unplayable to play on other backends");
    warnings.push_back(cause);
  }
  return warnings;
}

std::vector<LayerStatistics> layer_statistics(const StoredNet& net, const StoredNet* other) {
  std::vector<LayerStatistics> layers;
  for (const std::string& layer : net.layers()) {
    const std::vector<float> values = net.values(layer);
    const std::vector<float> others =
        other != nullptr ? other->values(layer) : std::vector<float>(values.size());
    if (others.size() != values.size()) continue;
    double sum = 0;
    double squares = 0;
    double largest = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const double value = double{values[i]} - others[i];
      sum += value;
      squares += value * value;
      largest = std::max(largest, std::abs(value));
    }
    const auto count = static_cast<double>(values.size());
    layers.push_back({layer, std::ssize(values), sum / count, std::sqrt(squares / count), largest});
  }
  return layers;
}

}  // namespace tabiya::leela
