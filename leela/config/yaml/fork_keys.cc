// Forks of the TensorFlow trainer have keys of their own. A config may keep those that change
// nothing.

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/config/yaml/translation.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {
namespace {

/// These change nothing, whatever their values.
const std::set<std::string> kHarmless = {
    // They tune TensorFlow's speed, or help to debug it.
    "dataset.experimental_v4_only_dataset", "dataset.experimental_v5_only_dataset",
    "dataset.fast_chunk_loading", "training.check_numerics", "training.checkpoint_activations",
    "training.return_activations", "training.return_attn_wts", "model.return_activations",
    "model.return_attn_wts",
    // They are settings of a feature that another key turns on.
    "training.beta_1", "training.beta_2", "training.epsilon", "model.embedding_dense_sz",
    "model.policy_d_aux", "model.quantize_activation_bits", "model.quantize_weight_bits",
    "model.soft_policy_temperature"};

/// The values that ask for what tabiya does anyway, where those are not false or 0.
const std::map<std::string, std::string> kDefaults = {{"training.optimizer", "sgd"},
                                                      {"training.value_focus_min", "1"},
                                                      {"model.embedding_style", "old"}};

/// The keys that do the job of a fork's.
const std::map<std::string, std::string> kCounterparts = {
    {"training.value_focus_min", "diff_focus_min"},
    {"training.value_focus_slope", "diff_focus_slope"},
    {"model.policy_embedding_size", "pol_embedding_size"}};

std::string path_of(const UnknownKey& key) { return (key.block / key.name).path(); }

/// Equal numbers may be spelt differently, as are 0 and 0.0.
bool is_same_value(const std::string& given, const std::string& wanted) {
  double number = 0;
  const char* end = given.data() + given.size();
  const auto [stop, error] = std::from_chars(given.data(), end, number);
  return (error == std::errc() && stop == end ? fmt::format("{}", number) : lowered(given)) ==
         wanted;
}

bool is_off(const std::string& value) {
  return std::ranges::any_of(std::array{"", "0", "false", "no", "off", "none"},
                             [&](const char* off) { return is_same_value(value, off); });
}

/// Whether the key may be a misspelling of one of ours that this value would turn off.
bool may_turn_off_ours(const UnknownKey& key) {
  const auto* field =
      key.block_type->FindFieldByName(nearest(key.name, field_names(*key.block_type)));
  if (field == nullptr || !field->has_default_value()) return false;
  return field->cpp_type() != field->CPPTYPE_STRING || is_same_value(*key.value, "none");
}

bool changes_nothing(const UnknownKey& key, const schema::YamlModel& model) {
  const std::string path = path_of(key);
  if (kHarmless.contains(path)) return true;
  if (!key.value) return false;
  if (kDefaults.contains(path)) return is_same_value(*key.value, kDefaults.at(path));
  if (path == "model.policy_embedding_size") {
    const uint32_t width = model.encoder_layers() > 0 ? model.embedding_size() : model.filters();
    return is_same_value(
        *key.value,
        std::to_string(model.has_pol_embedding_size() ? model.pol_embedding_size() : width));
  }
  return is_off(*key.value) && !may_turn_off_ours(key);
}

/// Such a config names a net and a player, and its folders hold games that were converted for it.
void refuse_maia_individual(const std::vector<UnknownKey>& keys,
                            const schema::YamlTraining& training, const std::string& source) {
  std::map<std::string, std::string> values;
  for (const UnknownKey& key : keys) values[path_of(key)] = key.value.value_or("");
  if (!values.contains("model.keep_weights") && !values.contains("model.back_prop_blocks") &&
      !(values.contains("dataset.path") && values.contains("model.path"))) {
    return;
  }
  std::string net = values["model.path"].empty() ? "NET" : values["model.path"];
  if (!net.ends_with(".pb.gz")) net += ".pb.gz";
  std::string command = fmt::format(
      "tabiya train --from {} --pgn GAMES.pgn --player {} --out {}", shell_word(net),
      shell_word(values["dataset.name"].empty() ? "NAME" : values["dataset.name"]),
      shell_word(std::filesystem::path("models") / std::filesystem::path(source).stem()));
  if (training.total_steps() > 0) command += fmt::format(" --steps {}", training.total_steps());
  if (training.batch_size() > 0) command += fmt::format(" --batch-size {}", training.batch_size());
  throw Error(
      source + ": is a config of maia-individual, which fine-tunes a net on one player's games",
      "that needs no config here; give the net's file and the player's games to `" + command + "`");
}

}  // namespace

void check_unknown_keys(const std::vector<UnknownKey>& keys, const schema::YamlConfig& yaml,
                        const std::string& source) {
  refuse_maia_individual(keys, yaml.training(), source);
  for (const UnknownKey& key : keys) {
    const std::string cause = "unknown key " + in_quotes(key.name);
    const std::string path = path_of(key);
    const std::string meant = kCounterparts.contains(path)
                                  ? kCounterparts.at(path)
                                  : nearest(key.name, field_names(*key.block_type));
    if (changes_nothing(key, yaml.model())) {
      key.block.warn_at(key.place, cause + " is ignored, since it changes nothing", "remove it");
    } else if (path == "training.warmup_offset") {
      // LeelaQueenOdds' config has it, and was made for lczero-training itself.
      key.block.warn_at(
          key.place,
          cause + " is ignored, as in lczero-training, so the warm-up counts from step 0",
          "to warm up from a net, start with `tabiya init --weights NET --override-training-steps "
          "0`");
    } else if (meant.empty()) {
      key.block.refuse_at(
          key.place, cause,
          "remove it, since tabiya has no such feature; docs/config-reference.md lists the keys");
    } else {
      key.block.refuse_at(key.place, cause, "did you mean " + meant + "?");
    }
  }
}

}  // namespace tabiya::leela
