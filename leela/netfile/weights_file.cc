#include "tabiya/leela/netfile/weights_file.h"

#include <fmt/core.h>

#include <array>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/net_reading.h"
#include "tabiya/leela/spec/model_fields.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/listing.h"

namespace tabiya::leela {
namespace {

constexpr size_t kMaxDifferences = 12;

std::string setting_text(auto value) { return fmt::format("{}", value); }

std::string setting_text(DType type) { return std::string(name_of(type)); }

std::string setting_text(Nonlinearity activation) {
  constexpr std::array kNames = {"MISH", "RELU",  "NONE",   "TANH",   "SIGMOID",
                                 "SELU", "SWISH", "RELU_2", "SOFTMAX"};
  return kNames.at(static_cast<size_t>(activation) - 1);
}

std::string setting_text(PolicyKind kind) {
  constexpr std::array kNames = {"ATTENTION", "CONVOLUTION", "CLASSICAL"};
  return kNames.at(static_cast<size_t>(kind));
}

/// Collects the text of each field that is compared and not absent.
struct SettingCollector {
  Settings& settings;
  Nonlinearity default_activation;
  std::string prefix;

  template <class T>
  void value(const std::string& name, const T& member, const FieldRules& rules) const {
    if (rules.use != FieldRules::Use::kCompared) return;
    if constexpr (std::same_as<T, std::optional<Nonlinearity>>) {
      value(name, member.value_or(default_activation), rules);
    } else if constexpr (std::same_as<T, std::string>) {
      settings[prefix + name] = member;
    } else if (member != static_cast<T>(rules.absent)) {
      settings[prefix + name] = setting_text(member);
    }
  }

  void section(const std::string& name, const auto& spec) const {
    visit_fields(spec, SettingCollector{settings, default_activation, prefix + name + "."});
  }

  void heads(const std::string& name, const auto& specs) const {
    for (const auto& head : specs) {
      visit_fields(head, SettingCollector{settings, default_activation,
                                          fmt::format("{} \"{}\" ", name, head.name)});
    }
  }
};

/// Returns every setting that affects what a model computes, keyed by config field. Heads are
/// identified by name, not by position.
Settings settings_of(const ModelSpec& model) {
  Settings settings;
  visit_fields(model, SettingCollector{settings, model.activation, ""});
  return settings;
}

void require_none(const std::vector<std::string>& lines, const std::string& name) {
  if (lines.empty()) return;
  throw Error(name + ": holds another model than the config's\n  " +
                  first_of(lines, kMaxDifferences, "\n  "),
              "use the config that these weights were made with");
}

/// A net has no statistics for renorm, so they start from the moving ones. Those in a .safetensors
/// file are dropped if the model has no renorm.
void fit_renorm(const ModelSpec& model, NamedTensors& parameters) {
  if (model.tower() == nullptr) return;
  for (const std::string& path : Network::create(model, std::nullopt).statistics()) {
    const std::string norm = path.substr(0, path.rfind('/') + 1);
    const auto mean = parameters.find(norm + "moving_mean");
    const auto variance = parameters.find(norm + "moving_variance");
    if (!model.tower()->renorm) {
      parameters.erase(norm + "renorm_mean");
      parameters.erase(norm + "renorm_stddev");
    } else if (mean != parameters.end() && variance != parameters.end()) {
      parameters.emplace(norm + "renorm_mean", tree_copy(mean->second));
      parameters.emplace(norm + "renorm_stddev",
                         sqrt(cast(variance->second, DType::kF32) + BatchNorm::kEpsilon));
    }
  }
}

NamedTensors load_parameters(const std::filesystem::path& path, const ModelSpec& model) {
  const std::string& name = path.native();
  NamedTensors parameters = load_safetensors(path);
  fit_renorm(model, parameters);
  require_none(differences(parameter_outline(model), parameters), name);
  for (auto& [key, parameter] : parameters) {
    if (!is_float(parameter.dtype())) {
      throw Error(fmt::format("{}: {} is {}", name, key, describe(parameter)),
                  "save the weights as floating-point numbers");
    }
    if (parameter.dtype() != DType::kF32) {
      parameter = Tensor::from(parameter.to_vector<float>(), parameter.shape());
    }
    if (!all_finite(parameter.values<float>())) {
      throw Error(fmt::format("{}: {} holds NaN or infinite values", name, key),
                  "use weights from before the training diverged");
    }
  }
  return parameters;
}

}  // namespace

std::vector<std::string> model_differences(const ModelSpec& expected, const ModelSpec& found,
                                           const std::string& holder) {
  return differing_settings(settings_of(expected), "the config", settings_of(found), holder);
}

std::vector<std::string> differing_settings(Settings first, const std::string& first_holder,
                                            Settings second, const std::string& second_holder) {
  for (const auto& [field, value] : first) second.emplace(field, "absent");
  std::vector<std::string> lines;
  for (const auto& [field, value] : second) {
    const std::string& other = first.emplace(field, "absent").first->second;
    if (other == value) continue;
    lines.push_back(
        fmt::format("{}: {} in {}, {} in {}", field, other, first_holder, value, second_holder));
  }
  return lines;
}

WeightsKind weights_kind(const std::filesystem::path& path) {
  const std::string& name = path.native();
  if (has_ending(name, ".safetensors")) return WeightsKind::kSafetensors;
  if (has_ending(name, ".txt") || has_ending(name, ".txt.gz")) return WeightsKind::kText;
  return has_ending(name, ".pb") ? WeightsKind::kNet : WeightsKind::kGzippedNet;
}

void require_weights_name(const std::filesystem::path& path) {
  if (weights_kind(path) != WeightsKind::kGzippedNet || has_ending(path.native(), ".pb.gz")) return;
  throw Error(path.string() + ": not the name of a weights file",
              "end the name in .pb.gz or .pb for an lc0 net, or in .safetensors");
}

void save_weights(const std::filesystem::path& path, const Net& net) {
  require_weights_name(path);
  is_safetensors(path) ? save_safetensors(path, net.parameters) : save_net(path, net);
}

void complete_for(const ModelSpec& model, Net& net) {
  if (model.has_signed_gate()) net.model.set_signed_gate(true);
  if (net.model.tower() == nullptr || model.tower() == nullptr) return;
  fit_renorm(model, net.parameters);
  if (!model.tower()->all_gammas) return;
  net.model.tower()->all_gammas = true;
  for (const auto& [path, leaf] : parameter_outline(net.model)) {
    if (!net.parameters.contains(path)) net.parameters[path] = Tensor::full(leaf.shape(), 1);
  }
}

LoadedNet load_weights(const std::filesystem::path& path, const ModelSpec& model) {
  if (is_safetensors(path))
    return {.net = {.model = model, .parameters = load_parameters(path, model)}};
  LoadedNet loaded = load_net(path);
  complete_for(model, loaded.net);
  ModelSpec fitted = model;
  fitted.set_signed_gate(loaded.net.model.has_signed_gate());
  require_none(model_differences(fitted, loaded.net.model, "the net"), path.native());
  loaded.net.model = std::move(fitted);
  return loaded;
}

std::vector<std::string> training_warnings(const LoadedNet& loaded, const ModelSpec& model,
                                           const std::string& name) {
  std::vector<std::string> warnings = loaded.warnings;
  if (loaded.net.model.has_signed_gate() && !model.has_signed_gate()) {
    warnings.push_back(
        name +
        ": ip_mult_gate has negative entries. The config's model takes them as 0, as "
        "lczero-training does, and lc0 does not\n  fix: to train the net as lc0 plays it, set "
        "model.embedding.signed_gate: true");
  }
  return warnings;
}

}  // namespace tabiya::leela
