#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "tabiya/app/training/progress.h"
#include "tabiya/leela/run/cycle.h"

namespace tabiya::app {

/// Follows a run, and keeps what a status says. It also logs the daemon's.
class Monitor final : public SaveLog, public leela::CycleListener {
 public:
  /// The payload of a training_status. Any thread may ask for it.
  Json status() const;

  void begin_setup();
  /// Until this is called, the status is empty. The arguments must live as long as events arrive.
  void follow(const leela::Config& config, const leela::Run& run, leela::Loader& loader,
              leela::NewGames& new_games);
  /// For `train`, which logs its steps itself and waits for no games. Its training begins here.
  void follow(const leela::Config& config, const leela::Run& run, std::optional<int64_t> last_step);
  /// These two are for self-play, between the runs of its rounds.
  void playing(const leela::Config& config, int64_t games, int64_t planned);
  void round_ended(int64_t round, int64_t step, const leela::Scalars& values);
  void sampled(const leela::MetricsHistory& metrics);
  void failed(const std::string& message);

  void step(const leela::StepEvent& event) override;
  void measured(const std::string& metric, int64_t step, const leela::Scalars& values) override;
  void waiting(int64_t games) override;
  void epoch_began() override;
  void epoch_ended() override;

 private:
  /// Sums over the last few seconds' steps.
  struct Pace {
    double steps = 0;
    double positions = 0;
    double seconds = 0;
    double data_wait_seconds = 0;

    void add(const leela::StepEvent& event);
  };

  /// The caller must hold the lock.
  void read_run(int64_t games);
  Json schedule_json() const;
  Json training_json() const;
  const char* stage() const;
  std::string limiting_stage() const;

  const leela::Run* run_ = nullptr;
  leela::NewGames* new_games_ = nullptr;
  double logged_at_ = -1;
  bool told_of_waiting_ = false;

  mutable std::mutex mutex_;  ///< Guards what follows.
  bool is_set_up_ = false;
  std::string name_;
  int64_t epoch_steps_ = 0;
  leela::LoaderMetrics last_second_;
  leela::LoaderMetrics total_;

  int64_t step_ = 0;
  int64_t step_in_epoch_ = 0;
  int64_t skipped_steps_ = 0;
  std::optional<leela::StepResult> result_;
  std::map<std::string, std::pair<int64_t, double>>
      streams_;  ///< Each metric's last step and loss.
  Pace pace_;
  bool is_saving_ = false;
  std::string error_;

  std::optional<int64_t> last_step_;
  bool is_playing_ = false;
  Json selfplay_;  ///< The last round's metrics, or null.

  int64_t epochs_ = 0;
  int64_t games_ = 0;
  int64_t games_wanted_ = 0;
  std::optional<double> epoch_began_at_;
  double cycle_began_at_ = 0;
  double last_epoch_seconds_ = 0;
  double last_cycle_seconds_ = 0;
};

}  // namespace tabiya::app
