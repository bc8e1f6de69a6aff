#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "tabiya/engine/optim/loss_scale.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/model/board_init.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {
namespace {

RateSchedule read_schedule(const schema::TrainingConfig& config, const Field& at) {
  RateSchedule schedule = {.warmup_steps = config.warmup_steps()};
  std::set<int64_t> starts;
  for (int i = 0; i < config.lr_schedule_size(); ++i) {
    const schema::LrSchedule& given = config.lr_schedule(i);
    RateSchedule::Rule& rule = schedule.rules.emplace_back();
    rule.starting_step = given.starting_step();
    rule.durations.assign(given.duration_steps().begin(), given.duration_steps().end());
    rule.rates.assign(given.lr().begin(), given.lr().end());
    for (const int transition : given.transition()) {
      rule.transitions.push_back(static_cast<RateSchedule::Transition>(transition));
    }
    rule.loop = given.loop();

    for (int j = 0; j < given.lr_size(); ++j) require_not_negative(given.lr(j), (at[i] / "lr")[j]);
    if (rule.rates.empty()) at[i].warn_training("has no lr, so its rate is 0", "add one");
    if (!starts.insert(rule.starting_step).second) {
      at[i].warn_training(
          fmt::format("is never used, as an earlier rule also starts at {}", rule.starting_step),
          "change its starting_step");
    }
  }
  if (schedule.rules.empty()) {
    at.warn_training("is missing, so the learning rate is 0 and nothing is learned",
                     "add lr_schedule { lr: 0.001 }");
  }
  return schedule;
}

SwaSpec read_swa(const schema::SWAConfig& config, const Field& at) {
  if (config.num_averages() == 0) {
    (at / "num_averages")
        .warn_training("is 0 or missing, so the average is only the latest weights",
                       "set it, for example to 10");
  }
  constexpr int64_t kAny = std::numeric_limits<uint32_t>::max();
  return {.period_steps = (at / "period_steps").positive(config.period_steps(), kAny),
          .num_averages = config.num_averages(),
          .counts_from_step_0 = config.tensorflow_timing()};
}

/// Only scaling by a power of two leaves a gradient's mantissa unchanged.
float read_loss_scale(float given, const schema::ModelConfig& model, const Field& at) {
  if (given == 0) return 0;
  if (given < LossScale::kMin || given > LossScale::kMax) {
    at.refuse(fmt::format("{} is out of range", given), "use a power of two from 1 to 16777216");
    return 0;
  }
  if (model.defaults().compute_dtype() != schema::F16)
    at.warn("has no effect without F16", "remove it");
  const auto power = static_cast<float>(std::bit_floor(static_cast<uint32_t>(given)));
  if (power != given) at.warn_training(fmt::format("is taken as {}", power), "use a power of two");
  return power;
}

TeacherSpec read_teacher(const schema::TeacherConfig& config, const Field& at) {
  TeacherSpec teacher = {config.net()};
  if (teacher.net.empty()) (at / "net").refuse("is missing", "name the teacher's net");
  (at / "net").check_path(teacher.net);
  if (config.has_policy_share())
    teacher.policy_share = read_share(config.policy_share(), at / "policy_share");
  if (config.has_value_share())
    teacher.value_share = read_share(config.value_share(), at / "value_share");
  if (config.has_opening_policy_share()) {
    teacher.opening_policy_share =
        read_share(config.opening_policy_share(), at / "opening_policy_share");
  }
  return teacher;
}

}  // namespace

TrainingSpec read_training(const schema::TrainingConfig& config, const schema::ModelConfig& heads,
                           const ModelSpec* model, const Field& at) {
  Paths parameters;
  Paths uses;
  if (model != nullptr) {
    parameters.emplace();
    uses.emplace();
    for (const ParameterUse& use : parameter_uses(*model)) {
      if (use.seen_as == use.path) parameters->push_back(use.path);
      uses->push_back(use.seen_as);
    }
  }

  TrainingSpec training;
  training.steps_per_epoch = config.schedule().steps_per_network();
  if (training.steps_per_epoch <= 0) {
    (at / "schedule.steps_per_network")
        .refuse("is missing or not positive", "set it to the steps between nets, such as 1000");
  }
  training.games_per_epoch = config.schedule().chunks_per_network();
  require_not_negative(training.games_per_epoch, at / "schedule.chunks_per_network");
  training.aligns_epochs = config.schedule().use_global_steps();
  training.max_uses_per_position = config.schedule().max_uses_per_position();
  require_not_negative(training.max_uses_per_position, at / "schedule.max_uses_per_position");
  training.schedule = read_schedule(config, at / "lr_schedule");

  training.checkpoint_path = config.checkpoint().path();
  training.keeping = {config.checkpoint().max_to_keep(), config.checkpoint().period_steps(),
                      config.checkpoint().keep_one_a_day()};
  (at / "checkpoint.path").check_path(training.checkpoint_path);
  require_not_negative(training.keeping.count, at / "checkpoint.max_to_keep");

  training.optimizer = read_optimizer(config.optimizer(), parameters, at / "optimizer");
  training.optimizer.max_grad_norm = std::max(config.max_grad_norm(), 0.0F);
  training.losses = read_losses(config.losses(), heads, uses, at / "losses");
  training.loss_scale = read_loss_scale(config.loss_scale(), heads, at / "loss_scale");
  if (config.has_teacher()) training.teacher = read_teacher(config.teacher(), at / "teacher");
  training.initial_weights = config.initial_weights();
  (at / "initial_weights").check_path(training.initial_weights);
  training.board_aware_init = config.board_aware_init();
  if (training.board_aware_init && model != nullptr && !has_board_aware_init(*model)) {
    (at / "board_aware_init")
        .refuse("does not work with the TensorFlow trainer's transformer", "remove it");
  }
  if (config.all_reduce_in_bf16()) training.all_reduce_dtype = DType::kBF16;
  if (config.has_swa()) training.swa = read_swa(config.swa(), at / "swa");
  return training;
}

}  // namespace tabiya::leela
