#include "tabiya/leela/run/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <limits>
#include <thread>
#include <utility>

#include "tabiya/engine/backends/cuda/algorithm_file.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/gate.h"
#include "tabiya/leela/run/health.h"
#include "tabiya/leela/run/pacer.h"
#include "tabiya/leela/run/ranks/share.h"
#include "tabiya/leela/run/recorder.h"
#include "tabiya/leela/run/resume.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/run/save_policy.h"
#include "tabiya/leela/run/saver.h"
#include "tabiya/leela/run/step_pipeline.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {
namespace {

constexpr std::chrono::milliseconds kStopPollInterval(20);

/// Checks the config before the run starts. A run that uploads needs an existing checkpoint, or an
/// unmounted disk would make it publish a random net.
Config checked(Config config, const RunOptions& options) {
  if (!options.may_start || config.exports.upload) require_checkpoint(config);
  require_playable(config);
  return config;
}

/// While it lives, the source waits for games no longer than until that time has passed.
class WaitLimit {
 public:
  WaitLimit(BatchSource& source, std::chrono::duration<double> time) : source_(source) {
    source_.set_deadline(std::chrono::steady_clock::now() + time);
  }
  ~WaitLimit() { source_.set_deadline(BatchSource::Deadline::max()); }

 private:
  BatchSource& source_;
};

}  // namespace

class Run::Driver {
 public:
  Driver(Config config, RunOptions options, BatchSource& source, RunListener& listener)
      : config_(checked(std::move(config), options)),
        options_(std::move(options)),
        source_(source),
        listener_(listener),
        writer_(config_.training.checkpoint_path),
        metrics_(config_, options_, outputs_, listener_) {
    ResumeState beginning = begin_run(config_, options_, writer_, outputs_, listener_);
    Checkpoint& saved = beginning.checkpoint;
    resumed_ = beginning.is_resumed;
    if (options_.game_ledger != nullptr && !saved.game_ledger.empty())
      options_.game_ledger->restore(saved.game_ledger, config_.training.checkpoint_path);
    if (!saved.source_state.empty()) restore_source(saved.source_state);
    metrics_.set_aside_after(saved.state.step);
    options_.seed = saved.seed;
    skipped_steps_ = saved.skipped_steps;
    resumed_health_ = saved.health;
    // After going back, a destination may hold the weights of a later step. Diverged weights must
    // meet the gate again, even if no step is taken.
    saves_.resume(saved, beginning.has_gone_back || saved.health == Health::kDiverged);
    if (saved.export_pending && !beginning.has_gone_back) inherited_export_ = saved.state.step;
    extra_games_wanted_ = saved.extra_games_wanted;
    config_.model.compute_dtype = effective_dtype(config_.model.compute_dtype, options_.device);
    distributed::AllReduce* const all_reduce = ranks_.begin(saved.state, options_.device);
    sync_algorithms();
    trainer_.emplace(config_.model, config_.training, std::move(saved.state), options_.device);
    trainer_->seed_dropout(options_.seed);
    trainer_->sum_with(all_reduce);
    steps_.emplace(*trainer_, source_, ranks_, config_.model, options_.device);
    outputs_.begin(listener_);
    saver_.emplace(config_, writer_, outputs_, options_.publishes, listener_);
    if (options_.publishes && !saves_.at_epoch_end()) take_up_export();
  }

  TrainSummary train(const Goal& goal) {
    const int64_t first_step = step();
    const int64_t skipped_before = skipped_steps_;
    validate();
    const bool is_met = advance(goal);
    save_at_stop();
    validate();
    return {.steps = step() - first_step,
            .skipped_steps = skipped_steps_ - skipped_before,
            .stopped = !is_met};
  }

  void validate() { metrics_.validate(state()); }
  const Validation& validation() const { return metrics_.validation(); }

  bool may_export() { return gate_.judge(state(), resumed_health_).allows_export(); }

  bool train_epoch() {
    const bool is_met = advance(FinishEpoch{});
    if (is_met) save_or_warn();
    return is_met;
  }

  void poll() {
    look_at_save();
    if (!saves_.is_waiting_to_retry()) save_if_due();
  }

  void save_at_stop() {
    metrics_.flush();
    collect_save();
    saves_.stop();
    if (saves_.export_is_due() && !saves_.export_is_pending()) {
      listener_.warning("no net is exported, since the weights gave a gradient that is not finite");
    }
    start_save();
    collect_save();
    while (saves_.is_unsaved() && options_.stop != nullptr && !stop_requested()) {
      listener_.warning(fmt::format(
          "step {} is not saved yet; trying again every {:g}s until that works, or Ctrl-C gives it "
          "up: {}",
          step(), options_.retry_interval.count(), saves_.failure()));
      for (const Stopwatch wait; wait.elapsed() < options_.retry_interval && !stop_requested();) {
        std::this_thread::sleep_for(kStopPollInterval);
      }
      start_save();
      collect_save();
    }
    if (!saves_.failure().empty()) throw Error(saves_.failure());
  }

  std::optional<int64_t> last_step(const Goal& goal) const {
    if (std::holds_alternative<ForDuration>(goal)) return std::nullopt;
    if (const auto* until = std::get_if<UntilStep>(&goal)) return std::max(until->step, step());
    // The config may have shortened the epoch to less than what is done of it.
    int64_t count =
        std::max<int64_t>(config_.training.steps_per_epoch - trainer_->step_in_epoch(), 1);
    if (const auto* more = std::get_if<MoreSteps>(&goal)) count = more->count;
    return step() + std::clamp<int64_t>(count, 0, std::numeric_limits<int64_t>::max() - step());
  }

  void write_net(const std::filesystem::path& file) {
    const Net net = {config_.model, state().parameters, step()};
    outputs_.write_net(file, [&](const std::filesystem::path& path) { save_weights(path, net); });
  }

  bool resumed() const { return resumed_; }
  int64_t step() const { return trainer_->step_count(); }
  int64_t step_in_epoch() const { return trainer_->step_in_epoch(); }
  int64_t skipped_steps() const { return skipped_steps_; }
  bool is_saving() const { return saver_->is_working(); }
  const std::string& save_failure() const { return saves_.failure(); }
  int64_t games_wanted() const { return config_.training.games_per_epoch + extra_games_wanted_; }
  void set_games_wanted(int64_t games) {
    extra_games_wanted_ = games - config_.training.games_per_epoch;
  }
  const ModelSpec& model() const { return config_.model; }
  Device device() const { return options_.device; }
  TrainingState state() const { return trainer_->state(); }

 private:
  bool stop_requested() const { return options_.stop != nullptr && *options_.stop; }

  /// Without the table a run still goes on, with other last bits, so a failure only warns.
  void sync_algorithms() {
    const std::filesystem::path folder = config_.training.checkpoint_path;
    try {
      cuda::sync_algorithm_file(options_.device, folder / "matmul-algorithms.json");
    } catch (const Error& error) {
      listener_.warning(error.what());
    }
  }

  /// Whether the goal was met.
  bool advance(const Goal& goal) {
    const Stopwatch watch;
    std::optional<int64_t> last = last_step(goal);
    const auto met_at = [&](int64_t count) {
      return last ? count >= *last : watch.elapsed() >= std::get<ForDuration>(goal).time;
    };
    auto time = options_.time_limit.value_or(std::chrono::duration<double>::max());
    if (!last) time = std::min(time, std::get<ForDuration>(goal).time);
    const auto ends_at = [&](int64_t count) {
      return met_at(count) || stop_requested() || watch.elapsed() >= time;
    };
    const WaitLimit limit(source_, time);
    health_.forget_skips();
    saves_.restart_interval();
    steps_->restart_clock();
    try {
      while (!ends_at(step())) {
        look_at_save();
        save_if_due();
        const bool begins_epoch = step_in_epoch() == 0 && !saves_.last_was_skipped();
        if (!std::exchange(has_begun_, true) || begins_epoch) metrics_.begin(state());
        take_steps([&](int64_t count) { return ends_at(count) || pacer_is_due(); });
        if (pacer_is_due() && !ends_at(step())) last = keep_pace(*last);
      }
    } catch (const Interrupted&) {
      listener_.notice("stopped while waiting for data");
    } catch (...) {
      save_after_failure();
      throw;
    }
    return met_at(step());
  }

  bool pacer_is_due() const { return options_.pacer != nullptr && options_.pacer->is_due(); }

  /// Returns the step at which the run now ends.
  int64_t keep_pace(int64_t last) {
    const Config* revised = options_.pacer->revise(step(), last);
    if (revised == nullptr) return last;
    config_.text = revised->text;
    config_.training.schedule = revised->training.schedule;
    ranks_.reschedule(config_.text);
    trainer_->set_schedule(config_.training.schedule);
    return *end_of(config_.training.schedule);
  }

  void restore_source(const std::string& state) {
    try {
      if (source_.restore(state)) return;
      const int64_t before = std::ssize(split_states(state));
      const int64_t now = ranks_.size();
      listener_.notice((before == now
                            ? "the saved loader state no longer matches the data"
                            : fmt::format("the number of ranks was {} and is {}", before, now)) +
                       std::string(", so the data starts afresh") +
                       (now > 1 && before == now ? " on some ranks" : ""));
    } catch (const Interrupted&) {
      listener_.notice("stopped while waiting for data");  // train() sees the same flag.
    }
  }

  /// Takes one step, or more. A batch is drawn before the outcome of the steps before it is known,
  /// for as long as no outcome could call for a save, an end, or games for validation.
  void take_steps(FunctionRef<bool(int64_t step)> ends_at) {
    const auto wants_accuracies = [&](int64_t count, int64_t count_in_epoch) {
      return metrics_.wants_accuracies(count, count_in_epoch);
    };
    const auto goes_on_after = [&](int64_t steps) {
      // Any of the steps may be skipped, so the count may end at any of these.
      for (int64_t more = 1; more <= steps; ++more) {
        if (saves_.save_may_follow(step() + more, step_in_epoch() + more) ||
            validation().reads_games_after(step() + more, step_in_epoch() + more)) {
          return false;
        }
      }
      return !ends_at(step() + steps) && !saver_->has_news() && !health_.may_give_up(steps);
    };
    steps_->take_steps({.wants_accuracies = wants_accuracies,
                        .on_start = [&](const Batch& batch) { gate_.step_started(batch); },
                        .on_finish = [&](const StepEvent& event) { record_step(event); },
                        .goes_on_after = goes_on_after});
  }

  void record_step(const StepEvent& event) {
    const StepResult& result = event.result;
    saves_.step_finished(event);
    health_.count(result);
    gate_.step_finished(result.skipped);
    if (result.skipped) {
      ++skipped_steps_;
    } else {
      metrics_.record(event, [&] { return state(); });
    }
    listener_.step(event);
    health_.report(event, skipped_steps_);
  }

  void save_if_due() {
    if (saves_.save_is_due(step())) return save_or_warn();
    if (saves_.export_retry_is_due()) {
      hand_over({.is_new = false});
      wait_unless_in_background();
    }
  }

  void save_or_warn() {
    if (collect_save()) warn_of_failure();
    start_save();
    saves_.restart_interval();
    wait_unless_in_background();
  }

  void wait_unless_in_background() {
    if (!options_.saves_in_background && collect_save()) warn_of_failure();
  }

  /// The net of the last epoch may have failed, while later checkpoints were written.
  void take_up_export() {
    const std::optional<int64_t> epoch = writer_.unexported_epoch();
    if (!epoch) return;
    try {
      Checkpoint saved = writer_.load(*epoch);
      if (!model_changes(config_, saved).empty()) return;
      DivergenceGate on_host(config_, Device{}, options_.config_flags);
      const DivergenceGate::Verdict verdict = on_host.judge(saved.state, saved.health);
      if (!verdict.allows_export()) throw on_host.refusal(*epoch, verdict);
      hand_over({.checkpoint = std::move(saved), .is_new = false, .is_inherited = true});
    } catch (const Error& error) {
      listener_.warning(std::string("the last epoch's net is not exported: ") + error.what());
    }
  }

  void look_at_save() {
    saver_->report();
    if (!saver_->is_working() && collect_save()) warn_of_failure();
  }

  void warn_of_failure() {
    listener_.warning("training goes on, and will try to save again: " + saves_.failure());
  }

  /// Tries to save, without replacing the exception that the caller is about to see.
  void save_after_failure() {
    if (steps_->is_inside_step()) return;
    try {
      save_at_stop();
    } catch (const std::exception& error) {
      listener_.warning(error.what());
    }
  }

  /// Hands the pending checkpoint and export to the saver. They count as written until
  /// collect_save() finds otherwise. If the gate holds the export back, it throws an Error once the
  /// checkpoint is written.
  void start_save() {
    if (!saves_.has_work()) return;
    if (saves_.is_unsaved()) ranks_.keep_alike(state(), listener_);
    sync_algorithms();
    const DivergenceGate::Verdict verdict = gate_.judge(state(), resumed_health_);
    const bool holds_back = saves_.export_is_due() && verdict.health == Health::kDiverged;
    if (!verdict.allows_export()) saves_.drop_export();
    if (!holds_back && verdict.health != Health::kGood)
      listener_.warning(gate_.warning(step(), verdict));
    Saver::Task task = {
        .checkpoint = {.state = state(),
                       .source_state = saves_.is_unsaved() ? source_.state() : "",
                       .game_ledger = saves_.is_unsaved() && options_.game_ledger != nullptr
                                          ? options_.game_ledger->serialize()
                                          : "",
                       .config_text = config_.text,
                       .seed = options_.seed,
                       .optimizer = config_.training.optimizer.kind(),
                       .skipped_steps = skipped_steps_,
                       .ends_epoch = saves_.at_epoch_end(),
                       .export_pending = saves_.export_is_pending(),
                       .extra_games_wanted = extra_games_wanted_,
                       .health = verdict.health},
        .is_new = saves_.is_unsaved(),
        .is_inherited = inherited_export_ == step(),
        .metric_files = metrics_.files(),
        .figures = metrics_.figures()};
    saves_.mark_written();
    hand_over(std::move(task));
    if (!holds_back) return;
    if (collect_save()) listener_.warning(saves_.failure());
    throw gate_.refusal(step(), verdict);
  }

  void hand_over(Saver::Task task) {
    saves_.attempt_started();
    saver_->start(std::move(task));
  }

  /// Waits for the saver. True if it had a task, and that has failed.
  bool collect_save() {
    const std::optional<Saver::Outcome> outcome = saver_->finish();
    if (!outcome) return false;
    saves_.attempt_ended(*outcome);
    return !saves_.failure().empty();
  }

  Config config_;
  RunOptions options_;
  Ranks& ranks_ = options_.ranks;
  BatchSource& source_;
  RunListener& listener_;
  CheckpointWriter writer_;
  RunOutputs outputs_{config_, options_.other_nets};
  MetricsRecorder metrics_;
  DivergenceGate gate_{config_, options_.device, options_.config_flags};
  HealthWatch health_{config_.model, gate_, listener_};
  SavePolicy saves_{config_.training, options_, health_};
  std::optional<Trainer> trainer_;  ///< These three are present after construction.
  std::optional<StepPipeline> steps_;
  std::optional<Saver> saver_;
  bool resumed_ = false;
  Health resumed_health_ = Health::kGood;
  std::optional<int64_t> inherited_export_;  ///< The step, if an earlier start left its export.
  bool has_begun_ = false;
  int64_t skipped_steps_ = 0;
  int64_t extra_games_wanted_ = 0;
};

Run::Run(const Config& config, const RunOptions& options, BatchSource& source,
         RunListener& listener)
    : driver_(std::make_unique<Driver>(config, options, source, listener)) {}
Run::~Run() = default;

TrainSummary Run::train(const Goal& goal) { return driver_->train(goal); }
void Run::validate() { driver_->validate(); }
const Validation& Run::validation() const { return driver_->validation(); }
bool Run::may_export() const { return driver_->may_export(); }
bool Run::train_epoch() { return driver_->train_epoch(); }
void Run::poll() { driver_->poll(); }
void Run::close() { driver_->save_at_stop(); }
bool Run::is_saving() const { return driver_->is_saving(); }
const std::string& Run::save_failure() const { return driver_->save_failure(); }
int64_t Run::games_wanted() const { return driver_->games_wanted(); }
void Run::set_games_wanted(int64_t games) { driver_->set_games_wanted(games); }
int64_t Run::step_in_epoch() const { return driver_->step_in_epoch(); }
void Run::write_net(const std::filesystem::path& file) const { driver_->write_net(file); }
bool Run::resumed() const { return driver_->resumed(); }
int64_t Run::step() const { return driver_->step(); }
int64_t Run::skipped_steps() const { return driver_->skipped_steps(); }
std::optional<int64_t> Run::last_step(const Goal& goal) const { return driver_->last_step(goal); }
const ModelSpec& Run::model() const { return driver_->model(); }
Device Run::device() const { return driver_->device(); }
TrainingState Run::state() const { return driver_->state(); }

}  // namespace tabiya::leela
