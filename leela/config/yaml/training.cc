// Translates the YAML `training` section into the training, metrics and export sections.

#include <algorithm>
#include <filesystem>

#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/config/yaml/translation.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::leela {
namespace {

/// The learning rate schedule restarts at each multiple of total_steps.
void translate_rates(const Translation& to, int64_t total_steps) {
  const schema::YamlTraining& training = to.yaml().training();
  to.require({"training.lr_values"});
  std::vector<int64_t> ends(training.lr_boundaries().begin(), training.lr_boundaries().end());
  std::ranges::sort(ends);
  const int64_t reached = std::ranges::lower_bound(ends, total_steps) - ends.begin();
  const int rates = std::min(training.lr_values_size(), training.lr_boundaries_size() + 1);
  if (rates <= reached) {
    return to.key("training.lr_values")
        .refuse(fmt::format("the boundaries need {}, not {}", count_of(reached + 1, "rate"), rates),
                "give one more rate than there are lr_boundaries below total_steps");
  }
  if (training.lr_values_size() > rates) {
    to.key("training.lr_values")
        .warn(fmt::format("only the first {} of the {} rates are used", reached + 1,
                          training.lr_values_size()),
              "remove the others, or add lr_boundaries");
  } else if (rates <= training.lr_boundaries_size()) {
    to.key("training.lr_boundaries")
        .warn("those from total_steps on are never reached, since the schedule starts again there",
              "remove them");
  }
  ends.resize(rates - 1);
  ends.push_back(total_steps);
  auto& rule = to.add<schema::LrSchedule>("training.lr_schedule[0]", "training.lr_values");
  int64_t start = 0;
  for (const int64_t end : ends) {
    rule.add_duration_steps(std::min(end, total_steps) - start);
    start = std::min(end, total_steps);
  }
  rule.mutable_lr()->Add(training.lr_values().begin(), training.lr_values().begin() + rates);
  rule.set_loop(true);
  to.put("training.warmup_steps", training.warmup_steps(), "training.warmup_steps");
}

/// Selects the weights that the TensorFlow trainer penalizes.
void select_penalized(const schema::YamlModel& model, schema::WeightsSelector& selector) {
  const auto add = [&](bool applies, const char* match, bool include) {
    if (!applies) return;
    schema::WeightsSelectorRule& rule = *selector.add_rule();
    rule.set_match(match);
    rule.set_include(include);
  };
  const bool is_tower = model.encoder_layers() == 0;
  const bool attends = model.policy() == "attention";
  add(!is_tower, "encoder_*/**", false);
  add(!is_tower && model.use_smolgen(), "smol_weight_gen/*", false);
  add(is_tower && attends && model.pol_encoder_layers() > 0, "policy/enc_layer_*/**", false);
  add(attends, "policy/attention/**", false);
  add(true, "**/kernel", true);
  add(model.policy() == "convolution", "policy/bias", true);
  add(model.policy() == "classical", "policy/dense/bias", true);
  add(model.value() == "wdl", "value/dense2/bias", true);
}

void translate_losses(const Translation& to) {
  const schema::YamlTraining& training = to.yaml().training();
  const schema::YamlModel& model = to.yaml().model();
  to.require({"training.policy_loss_weight", "training.value_loss_weight"});
  if (training.q_ratio() < 0 || training.q_ratio() > 1)
    to.key("training.q_ratio").refuse("is out of range", "use 0 to 1");
  using Policy = schema::PolicyLossConfig;
  auto& policy = to.add<Policy>("training.losses.policy[0]", "training.policy_loss_weight");
  policy.set_head_name("vanilla");
  policy.set_type(Policy::CROSS_ENTROPY);
  policy.set_weight(training.policy_loss_weight());
  policy.set_illegal_moves(training.mask_legal_moves() ? Policy::MASK : Policy::TRAIN_TO_ZERO);
  auto& value =
      to.add<schema::ValueLossConfig>("training.losses.value[0]", "training.value_loss_weight");
  value.set_head_name("winner");
  value.set_q_ratio(training.q_ratio());
  if (model.value() == "wdl") {
    auto& squared = to.add<schema::ValueLossConfig>("training.losses.value[1]", "model.value") =
        value;
    squared.set_metric_name("squared_error");
    squared.set_squared_error(true);
  }
  value.set_weight(training.value_loss_weight());
  // YAML configs often keep the loss weight of a head that is turned off.
  if (model.moves_left() != "none") {
    to.require({"training.moves_left_loss_weight"});
    auto& moves_left = to.add<schema::MovesLeftLossConfig>("training.losses.movesleft[0]",
                                                           "training.moves_left_loss_weight");
    moves_left.set_head_name("main");
    moves_left.set_weight(training.moves_left_loss_weight());
  } else if (training.moves_left_loss_weight() != 0) {
    to.leave_unused({"training.moves_left_loss_weight"}, "a moves-left head");
  }
  auto& l2 = to.add<schema::RegularizationLossConfig>("training.losses.regularization[0]",
                                                      "training.reg_term_weight");
  l2.set_weight(static_cast<float>(kRegTermFactor * training.reg_term_weight()));
  select_penalized(model, *l2.mutable_selector());
}

void translate_optimizer(const Translation& to) {
  const schema::YamlTraining& training = to.yaml().training();
  auto& sgd =
      to.add<schema::SgdOptimizerConfig>("training.optimizer.sgd", "training.lookahead_optimizer");
  sgd.set_momentum(0.9F);
  sgd.set_nesterov(true);
  sgd.set_rate_in_momentum(true);
  sgd.set_lookahead(training.lookahead_optimizer());
  if (training.max_grad_norm() <= 0)
    to.key("training.max_grad_norm").refuse("is not positive", "use a limit such as 10000");
  to.put("training.max_grad_norm", training.max_grad_norm(), "training.max_grad_norm");
  if (training.precision() == "half") {
    to.put("training.loss_scale", training.loss_scale(), "training.loss_scale");
  } else {
    to.leave_unused({"training.loss_scale"}, "precision: half");
  }
  if (!training.swa()) {
    return to.leave_unused({"training.swa_steps", "training.swa_max_n", "training.swa_output"},
                           "swa");
  }
  to.require({"training.swa_steps"});
  to.put("training.swa.period_steps", training.swa_steps(), "training.swa_steps");
  to.put("training.swa.num_averages", training.swa_max_n(), "training.swa_max_n");
  to.put("training.swa.tensorflow_timing", true, "training.swa");
}

void translate_outputs(const Translation& to, const std::string& source) {
  namespace fs = std::filesystem;
  constexpr int kCheckpointsKept = 50;
  const schema::YamlTraining& training = to.yaml().training();
  const std::string& name = to.yaml().name();
  // Maia's script, whose configs have no path, files a run under the name of its config's folder.
  const fs::path collection = fs::absolute(source).lexically_normal().parent_path().filename();
  const fs::path folder =
      (training.has_path() ? fs::path(training.path()) : "models" / collection) / name;
  to.require({"training.train_avg_report_steps", "training.test_steps"});
  auto& checkpoint = to.add<schema::CheckpointConfig>("training.checkpoint", "training.path");
  checkpoint.set_path(folder);
  checkpoint.set_max_to_keep(kCheckpointsKept);
  checkpoint.set_keep_one_a_day(true);
  checkpoint.set_period_steps(training.checkpoint_steps());
  const auto nets = [&](const char* infix) {
    return as_template(folder / name) + infix + "-{step}.pb.gz";
  };
  to.put("export.destination_filename[0]", nets(""), "training.path");
  if (training.swa()) {
    to.put("export.swa_destination_filename[0]", nets("-swa"), "training.path");
    to.put("export.swa_for_output_flag", training.swa_output(), "training.swa_output");
  }

  to.put("metrics.tensorboard_path",
         training.has_path() ? "leelalogs" : ("leelalogs" / collection).string(), "name");
  to.put("metrics.reports.train_steps", training.train_avg_report_steps(),
         "training.train_avg_report_steps");
  to.put("metrics.reports.test_steps", training.test_steps(), "training.test_steps");
  if (training.has_num_test_positions()) {
    to.put("metrics.reports.test_positions", training.num_test_positions(),
           "training.num_test_positions");
  }
  if (to.yaml().dataset().input_validation().empty())
    return to.leave_unused({"training.validation_steps"}, "input_validation");
  to.require({"training.validation_steps"});
  to.put("metrics.reports.validation_steps", training.validation_steps(),
         "training.validation_steps");
}

}  // namespace

void translate_training(const Translation& to, const std::string& source) {
  const schema::YamlTraining& training = to.yaml().training();
  const int64_t total = to.key("training.total_steps").positive(training.total_steps(), INT32_MAX);
  const Field splits = to.key("training.num_batch_splits");
  if (training.batch_size() % splits.positive(training.num_batch_splits(), INT32_MAX) != 0) {
    splits.refuse(fmt::format("does not divide the batch of {}", training.batch_size()),
                  "use a divisor");
  }
  to.put("training.schedule.steps_per_network", total, "training.total_steps");
  to.put("training.schedule.use_global_steps", true, "training.total_steps");
  translate_rates(to, total);
  translate_losses(to);
  translate_optimizer(to);
  translate_outputs(to, source);
}

}  // namespace tabiya::leela
