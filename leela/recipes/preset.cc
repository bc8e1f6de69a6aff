#include "tabiya/leela/recipes/preset.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/model/compute_type.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {
namespace {

struct Preset {
  std::string_view name;
  std::string_view text;
};
constexpr std::array kPresets = {
#include "preset_texts.inc"
};

/// Each epoch exports a net, and a short trial may be lengthened.
constexpr int64_t kMinEpoch = 1000;
/// The batch size for which the configs' learning rates are tuned.
constexpr double kUsualBatch = 64;
/// The fine-tuning learning rate at that batch size. A much higher one makes a net forget what it
/// knew.
constexpr double kFineTuningRate = 1e-4;
constexpr int64_t kMinFineTuningEpoch = 20;

Config base_config(const std::string& name) {
  const auto preset = std::ranges::find(kPresets, name, &Preset::name);
  if (preset == kPresets.end()) throw std::invalid_argument("no preset is named " + name);
  return parse_config(preset->text, name);
}

/// Rounds to three significant digits, so that the config is easy to read.
float rounded(double value) {
  if (value <= 0) return 0;
  const double scale = std::pow(10, 2 - std::floor(std::log10(value)));
  return static_cast<float>(std::nearbyint(value * scale) / scale);
}

int64_t warm_up_of(int64_t steps) { return std::min<int64_t>(steps / 10, 1000); }

/// Adds a rule that warms up to `peak` from step `from`, and decays to 0 at `to`.
void add_decay(double peak, int64_t from, int64_t to, schema::TrainingConfig& training) {
  const int64_t warm_up = warm_up_of(to - from);
  schema::LrSchedule& rule = *training.add_lr_schedule();
  rule.set_starting_step(static_cast<int32_t>(from));
  for (const float rate : {0.0F, rounded(peak), 0.0F}) rule.add_lr(rate);
  for (const int64_t steps : {warm_up, to - from - warm_up}) {
    rule.add_duration_steps(steps);
    rule.add_transition(schema::LrSchedule::LINEAR);
  }
}

/// Returns `text` with the only rule of `training` after its last one, if it has any.
std::optional<std::string> with_rule_of(const schema::TrainingConfig& training,
                                        const std::string& text) {
  const FieldValue rule = {training, training.GetDescriptor()->FindFieldByName("lr_schedule"), 0};
  return with_last_rule(text, "lr_schedule " + rule.text());
}

void include(const std::vector<std::string>& patterns, schema::WeightsSelector& selector) {
  for (const std::string& pattern : patterns) {
    schema::WeightsSelectorRule& rule = *selector.add_rule();
    rule.set_match(pattern);
    rule.set_include(true);
  }
}

/// The settings that keep a run from overfitting. The numbers are fitted to the held-out loss of
/// `tiny` on 200 and 800 games.
struct Regularization {
  double peak = 0;
  double weight_decay = 0.01;
  std::vector<std::string> decayed = {"**/kernel"};
  std::vector<std::string> frozen;
};

Regularization regularization_of(const PresetPlan& plan, double peak) {
  const double steps_per_pass =
      static_cast<double>(plan.positions()) / static_cast<double>(plan.batch_size);
  const double passes = static_cast<double>(plan.steps) / steps_per_pass;
  if (passes <= 1) return {peak};
  // The decay is set so that the weights forget a position before it comes again.
  if (passes <= 3) return {peak, std::clamp(1.25 / (peak * steps_per_pass), 0.01, 4.0)};
  // Only the layers that see the whole board at once can tell one game from another, so only they
  // decay, and much faster. That would erase the first one's counts of attacks, so it is frozen.
  const double lower = plan.learning_rate ? peak : peak * std::clamp(4 / passes, 0.25, 1.0);
  return {lower,
          std::max(0.01, std::min(20 / steps_per_pass, 0.06) / lower),
          {"**/dense1/kernel"},
          {"**/preprocess/kernel"}};
}

/// The more moves of a player there are, the further a personal net may move from its base. The
/// numbers are fitted to the figures in docs/performance.md.
struct PersonalRecipe {
  double rate = 0;
  double teacher_share = 0;

  explicit PersonalRecipe(const PresetPlan& plan) {
    constexpr double kPositionsOf100Games = 3300;
    const double size = static_cast<double>(plan.positions()) / kPositionsOf100Games;
    rate = std::clamp(7e-5 * std::pow(size, 0.25), 5e-5, 2e-4);
    teacher_share = std::clamp(0.6 - 0.175 * std::log10(size), 0.1, 0.8);
  }
};

/// The base net is the teacher, except in the opening, where the player's positions recur and
/// cannot be overfitted. Its value counts for more, since all positions of a game share one result.
void add_base_as_teacher(const PresetPlan& plan, schema::TeacherConfig& teacher) {
  const double share = PersonalRecipe(plan).teacher_share;
  teacher.set_net(plan.start->net.string());
  teacher.set_policy_share(plan.start->model.policy_heads.empty() ? 0 : rounded(share));
  teacher.set_opening_policy_share(0);
  teacher.set_value_share(
      plan.start->model.value_heads.empty() ? 0 : rounded(std::min(2 * share, 0.9)));
}

Regularization regularization_of(const PresetPlan& plan) {
  const double batch = std::sqrt(std::min(static_cast<double>(plan.batch_size) / kUsualBatch, 1.0));
  if (const std::optional<float> rate = plan.learning_rate)
    return plan.start ? Regularization{*rate} : regularization_of(plan, *rate);
  if (plan.dated) return {PersonalRecipe(plan).rate * batch};
  if (plan.start) return {kFineTuningRate * batch};
  return regularization_of(plan, peak_of(base_config(plan.name).training.schedule) * batch);
}

/// Returns the patterns of the weights that Muon trains. There are none where the Newton-Schulz
/// iterations, whose cost does not depend on the batch size, would cost more than they gain.
/// Fine-tuning keeps the gentler optimizer.
std::vector<std::string> muon_patterns(const PresetPlan& plan, const ModelSpec& model) {
  constexpr double kMaxShareOfAStep = 0.25;
  std::vector<std::string> patterns = {"embedding/embedding/kernel", "**/ffn/*/kernel",
                                       "**/mha/*/kernel", "policy_heads/*/[qkt]*/kernel"};
  Selector selector;
  for (const std::string& pattern : patterns) selector.rules.push_back({pattern, true});
  if (plan.start) return {};
  int64_t flops = 0;
  for (const auto& [path, weight] : parameter_outline(model)) {
    if (!selector.selects(path)) continue;
    const int64_t shorter = std::min(weight.dim(0), weight.dim(1));
    // Five iterations of three matmuls each, in f32, which is half as fast as a CPU's own bf16.
    const int64_t slowdown =
        is_half(plan.dtype) && !uses_integer_matmuls(plan.dtype, Device{}) ? 2 : 1;
    flops += 10 * shorter * (2 * weight.size() + shorter * shorter) * slowdown;
  }
  const int64_t step = training_flops_per_position(model) * plan.batch_size;
  if (static_cast<double>(flops) > kMaxShareOfAStep * static_cast<double>(step)) return {};
  return patterns;
}

/// Adds a loss for the head that lc0 plays with, or else for the first.
auto& add_loss(auto* losses, const auto& heads, const char* usual, float weight) {
  const bool has_usual =
      std::ranges::any_of(heads, [&](const auto& head) { return head.name == usual; });
  auto& loss = *losses->Add();
  loss.set_head_name(has_usual ? std::string(usual) : heads[0].name);
  loss.set_weight(weight);
  return loss;
}

/// All positions of a game share its outcome and its length, so a net that sees them again overfits
/// to those. The search's value differs from position to position.
void add_losses(const PresetPlan& plan, const ModelSpec& model, schema::LossConfig& losses) {
  const bool may_overfit = plan.start || plan.steps * plan.batch_size > plan.positions();
  if (!model.policy_heads.empty()) {
    auto& policy = add_loss(losses.mutable_policy(), model.policy_heads, "vanilla", 1);
    policy.set_illegal_moves(schema::PolicyLossConfig::MASK);
    policy.set_type(schema::PolicyLossConfig::CROSS_ENTROPY);
  }
  if (!model.value_heads.empty()) {
    add_loss(losses.mutable_value(), model.value_heads, "winner", plan.start ? 0.1F : 1)
        .set_value_type(plan.has_teachers_games || (may_overfit && plan.has_search_values)
                            ? schema::BEST
                            : schema::RESULT);
  }
  if (!model.movesleft_heads.empty())
    add_loss(losses.mutable_movesleft(), model.movesleft_heads, "main", may_overfit ? 0.1F : 1);
}

void add_training(const PresetPlan& plan, const ModelSpec& model,
                  schema::TrainingConfig& training) {
  const Regularization regularization = regularization_of(plan);
  const int64_t epochs = plan.dated ? 4 : 10;
  const int64_t epoch =
      std::max((plan.steps + epochs - 1) / epochs, plan.start ? kMinFineTuningEpoch : kMinEpoch);
  training.mutable_schedule()->set_steps_per_network(static_cast<int32_t>(epoch));
  if (plan.start) training.set_initial_weights(plan.start->net.string());
  training.set_board_aware_init(!plan.start);
  if (plan.teacher) training.mutable_teacher()->set_net(plan.teacher->string());
  if (plan.dated && !plan.teacher) add_base_as_teacher(plan, *training.mutable_teacher());
  add_decay(regularization.peak, 0, plan.steps, training);
  training.mutable_checkpoint()->set_path((plan.out / "checkpoints").string());
  training.mutable_checkpoint()->set_max_to_keep(5);
  training.set_max_grad_norm(10);
  add_losses(plan, model, *training.mutable_losses());

  schema::NadamwOptimizerConfig& nadamw = *training.mutable_optimizer()->mutable_nadamw();
  nadamw.set_beta_1(0.9F);
  nadamw.set_beta_2(0.98F);
  nadamw.set_epsilon(1e-7F);
  nadamw.set_weight_decay(rounded(regularization.weight_decay));
  include(regularization.decayed, *nadamw.mutable_decay_selector());
  if (!regularization.frozen.empty())
    include(regularization.frozen, *training.mutable_optimizer()->mutable_freeze_selector());
  if (const std::vector<std::string> patterns = muon_patterns(plan, model); !patterns.empty()) {
    training.mutable_optimizer()->mutable_muon()->set_lr_factor(1.5);
    include(patterns, *training.mutable_optimizer()->mutable_muon()->mutable_selector());
  }
}

void add_stages(const PresetPlan& plan, schema::DataLoaderConfig& loader) {
  std::string last;
  const auto add = [&](const std::string& name) -> schema::StageConfig& {
    schema::StageConfig& stage = *loader.add_stage();
    if (!last.empty()) stage.add_input(last);
    stage.set_name(last = name);
    return stage;
  };
  const auto add_chain = [&](const std::string& alias) {
    constexpr int64_t kAllGames = 1'000'000'000;
    const std::string prefix = alias.empty() ? "" : alias + "_";
    add(prefix + "pool").mutable_shuffling_chunk_pool()->set_chunk_pool_size(kAllGames);
    if (plan.rescores) add(prefix + "rescorer").mutable_chunk_rescorer();
    // With many games, a batch can afford to take fewer positions of each.
    add(prefix + "unpacker")
        .mutable_chunk_unpacker()
        ->set_position_sampling_rate(plan.games < 10'000 ? 0.25 : 0.125);
    add(prefix + "sampler")
        .mutable_shuffling_frame_sampler()
        ->set_reservoir_size_per_thread(
            std::clamp<int64_t>(plan.positions() / 4, 1, 256 * plan.batch_size));
    auto& batches = *add(prefix + "batches").mutable_tensor_generator();
    batches.set_batch_size(plan.batch_size);
    if (plan.dated && alias.empty()) batches.set_mirror_files(true);
    loader.add_output(alias.empty() ? last : alias + ":" + last);
  };
  const auto add_tars = [&](const std::string& alias, const std::string& glob) {
    const std::string prefix = alias.empty() ? "" : alias + "_";
    last.clear();
    auto& files = *add(prefix + "files").mutable_file_path_provider();
    files.set_directory(plan.data.string());
    files.add_glob(glob);
    add(prefix + "sources").mutable_chunk_source_loader();
    add_chain(alias);
  };
  if (plan.dated) {
    add_tars("", DatedGames::kTrainingPrefix);
    if (plan.dated->has_selection) add_tars(kSelectionAlias, plan.dated->selection_name());
    return add_tars(kHeldOutAlias, plan.dated->held_out_name());
  }
  add("files").mutable_file_path_provider()->set_directory(plan.data.string());
  add("sources").mutable_chunk_source_loader();
  if (!plan.holds_out) return add_chain("");

  // The held-out share is in thousandths. About 200 games give stable metrics. They are found by
  // reading games, so a share below 2% would slow the start.
  const int64_t held = plan.games < (plan.start ? 4000 : 500)
                           ? 100
                           : std::clamp<int64_t>(200'000 / plan.games, 20, 50);
  const int64_t selection = plan.has_selection_set ? std::min<int64_t>(held, 50) : 0;
  schema::ChunkSourceSplitterConfig& splitter = *add("split").mutable_chunk_source_splitter();
  splitter.set_by_content(true);
  const auto add_share = [&](const std::string& name, const std::string& alias, int64_t weight) {
    splitter.add_output()->set_name(name);
    splitter.add_weight(weight);
    last = "split." + name;
    add_chain(alias);
  };
  add_share("train", "", 1000 - held - selection);
  if (selection > 0) add_share(kSelectionAlias, kSelectionAlias, selection);
  add_share(kHeldOutAlias, kHeldOutAlias, held);
}

/// Prints a message for people to edit: a block that fits on a line gets just one.
std::string compact_text(const google::protobuf::Message& message, const std::string& indent = "") {
  constexpr size_t kColumns = 100;
  std::string text;
  for_each_value(message, [&](const FieldValue& value) {
    const std::string start = indent + std::string(value.field->name());
    if (value.field->message_type() != nullptr) {
      const std::string line = start + " " + value.text();
      text += line.size() <= kColumns
                  ? line + "\n"
                  : start + " {\n" + compact_text(value.message(), indent + "  ") + indent + "}\n";
    } else if (!value.field->is_packable()) {
      text += start + ": " + value.text() + "\n";
    } else if (value.index == 0) {
      text += start + ": [" + value.text() + "]\n";
    } else {
      text.insert(text.rfind(']'), ", " + value.text());
    }
    return false;
  });
  return text;
}

/// What a preset fits to the games and to the length of the run.
struct Recipe {
  double held_out_share = 0;
  int64_t reservoir = 0;
  std::optional<ValueType> value_type;
  float weight_decay = 0;
};

Recipe recipe_of(const Config& config) {
  Recipe recipe = {.weight_decay = config.training.optimizer.weight_decay};
  for (Port port = config.loader.outputs.at("");;) {
    const StageSpec& stage = config.loader.stages[port.stage];
    if (const auto* sampler = std::get_if<SamplerSpec>(&stage.kind)) {
      recipe.reservoir += sampler->reservoir;
    } else if (const auto* splitter = std::get_if<SplitterSpec>(&stage.kind)) {
      const std::vector<uint64_t>& weights = splitter->weights;
      const auto all = static_cast<double>(std::reduce(weights.begin(), weights.end()));
      recipe.held_out_share = 1 - static_cast<double>(weights[port.output]) / all;
    }
    if (stage.inputs.empty()) break;
    port = stage.inputs.front();
  }
  const std::vector<HeadLossSpec>& losses = config.training.losses.heads;
  const auto value = std::ranges::find(losses, HeadLossSpec::Kind::kValue, &HeadLossSpec::kind);
  if (value != losses.end()) recipe.value_type = value->value_type;
  return recipe;
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

int64_t preset_batch_size(const PresetPlan& plan, int threads) {
  if (plan.start) return static_cast<int64_t>(kUsualBatch);
  const int64_t least = base_config(plan.name).loader.batch_size();
  return std::clamp(std::min<int64_t>(least, 16) * threads, least, 16 * least);
}

int64_t preset_gpu_batch_size(const PresetPlan& plan) {
  constexpr int64_t kMax = 1024;
  constexpr int64_t kMinStepsPerPass = 256;
  const auto per_step = static_cast<uint64_t>(plan.positions() / kMinStepsPerPass);
  return std::clamp(static_cast<int64_t>(std::bit_floor(per_step)),
                    static_cast<int64_t>(kUsualBatch), kMax);
}

int64_t preset_default_steps(const PresetPlan& plan) {
  const int64_t passes = plan.dated ? 3 : plan.start ? 2 : 4;
  const int64_t games = plan.dated ? plan.dated->training_count() : plan.games;
  return std::clamp<int64_t>(passes * games * plan.positions_per_game / plan.batch_size,
                             plan.start ? kMinFineTuningEpoch : 100, 100'000);
}

Config preset_config(const PresetPlan& plan, const ConfigOverrides& overrides) {
  ModelSpec model = plan.start ? plan.start->model : base_config(plan.name).model;
  model.compute_dtype = plan.dtype;
  schema::RootConfig root;
  root.set_name(plan.name);
  add_stages(plan, *root.mutable_data_loader());
  write_model(model, *root.mutable_model());
  add_training(plan, model, *root.mutable_training());
  root.mutable_metrics()->set_tensorboard_path((plan.out / "metrics").string());
  schema::MetricConfig& metric = *root.mutable_metrics()->add_metric();
  metric.set_name("train");
  metric.set_period(static_cast<int32_t>(std::clamp<int64_t>(plan.steps / 1000, 1, 100)));
  metric.set_after_epoch(true);
  metric.mutable_training_batch();
  root.mutable_export_()->add_destination_filename(as_template(plan.out / "nets" / plan.name) +
                                                   "-{step:08d}.pb.gz");
  ConfigOverrides all = overrides;
  all.learning_rate = plan.learning_rate;  // It is not rounded, and wins over a --set.
  return config_from_message(root, plan.out / kPresetConfigName, all);
}

std::string preset_config_text(const PresetPlan& plan, const ConfigOverrides& overrides) {
  // The run may be resumed from another working folder, and an override may be a relative path.
  const std::string text = overrides.assignments.empty()
                               ? preset_config(plan).text
                               : with_absolute_paths(preset_config(plan, overrides).text);
  return fmt::format(
      "# The {} preset, for {} games. Edit it as you like: a repeated command reads this file.\n{}",
      plan.name, plan.games, editable_text(text));
}

std::string editable_text(const std::string& text) { return compact_text(stored_config(text)); }

std::vector<std::string> large_differences(const Config& config, const PresetPlan& plan) {
  constexpr int kLargeFactor = 3;
  const Recipe has = recipe_of(config);
  const Recipe fresh = recipe_of(preset_config(plan));
  std::vector<std::string> lines;
  const auto compare = [&](const char* field, auto now, auto wanted) {
    if (std::max(now, wanted) <= kLargeFactor * std::min(now, wanted)) return;
    lines.push_back(fmt::format("{}: {:.7g}, where this run has {:.7g}", field,
                                static_cast<double>(wanted), static_cast<double>(now)));
  };
  compare("share of games held out", has.held_out_share, fresh.held_out_share);
  compare("reservoir_size_per_thread", has.reservoir, fresh.reservoir);
  if (has.value_type != fresh.value_type) {
    lines.emplace_back(fresh.value_type == ValueType::kBest
                           ? "value_type: BEST, unlike this run's"
                           : "value_type: RESULT, unlike this run's");
  }
  compare("weight_decay", has.weight_decay, fresh.weight_decay);
  return lines;
}

float peak_of(const RateSchedule& schedule) {
  float peak = 0;
  for (const RateSchedule::Rule& rule : schedule.rules) {
    for (const float rate : rule.rates) peak = std::max(peak, rate);
  }
  return peak;
}

RateSchedule decay_schedule(double peak, int64_t steps) {
  constexpr auto kLinear = RateSchedule::Transition::kLinear;
  const int64_t warm_up = std::max<int64_t>(warm_up_of(steps), 1);
  return {{{.durations = {warm_up, steps - warm_up},
            .rates = {0, rounded(peak), 0},
            .transitions = {kLinear, kLinear}}}};
}

std::optional<std::string> with_further_decay(const std::string& text, const RateSchedule& schedule,
                                              int64_t from, int64_t to) {
  schema::TrainingConfig training;
  add_decay(peak_of(schedule), from, to, training);
  return with_rule_of(training, text);
}

bool is_piecewise_linear(const RateSchedule& schedule) {
  return schedule.warmup_steps == 0 &&
         std::ranges::all_of(schedule.rules, [](const RateSchedule::Rule& rule) {
           return std::ranges::count(rule.transitions, RateSchedule::Transition::kLinear) ==
                  std::ssize(rule.durations);
         });
}

std::string with_moved_end(const std::string& text, const RateSchedule& schedule, int64_t from,
                           int64_t to) {
  const double stretch =
      static_cast<double>(to - from) / static_cast<double>(*end_of(schedule) - from);
  schema::TrainingConfig training;
  schema::LrSchedule& rest = *training.add_lr_schedule();
  rest.set_starting_step(static_cast<int32_t>(from));
  rest.add_lr(schedule.at(from));
  int64_t old_corner = schedule.rules.back().starting_step;
  int64_t corner = from;
  for (const int64_t duration : schedule.rules.back().durations) {
    old_corner += duration;
    if (old_corner <= from) continue;
    const int64_t next = from + std::llround(stretch * static_cast<double>(old_corner - from));
    rest.add_duration_steps(next - std::exchange(corner, next));
    rest.add_lr(schedule.at(old_corner));
    rest.add_transition(schema::LrSchedule::LINEAR);
  }
  return with_rule_of(training, text).value();
}

}  // namespace tabiya::leela
