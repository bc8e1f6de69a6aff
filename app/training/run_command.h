#pragma once

#include <functional>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/run/run_setup.h"

namespace tabiya::app {

/// A command that creates a run, alone or as one rank of a job that mpirun or srun has started.
struct RunCommand : ConfigCommand {
  Integer from_step{*this, "--from-step", integer(0, kMaxStep),
                    "Go back to the checkpoint of step N first"};
  Number save_every{*this, "--save-every", duration(),
                    "The time between checkpoints (default: 10m)"};
  Integer save_every_steps{*this, "--save-every-steps", integer(1, kMaxStep),
                           "Also checkpoint at each multiple of N steps"};
  Switch no_upload{*this, "--no-upload", "Run as if the config had no upload_training_run"};
  Number rank_timeout{
      *this, "--rank-timeout", duration(),
      "End a job of several processes if one is silent for this long (default: 60s)"};
  Switch single_process{*this, "--single-process",
                        "Train alone, though a launcher has started other processes"};

  RunCommand() {
    config_flags.learning_rate.emplace(
        *this, "--lr", number("RATE", 1e-9, 10),
        "Scale the schedule so that this is its highest learning rate");
  }

  std::optional<std::string> batch_file;  ///< Set it before on_all_ranks().
  leela::RankJob job;                     ///< It is valid within on_all_ranks().

  /// Runs `lead` on rank 0, or in a process that is alone, with --threads and --device settled. The
  /// other ranks obey it, and then throw Exit. They must agree on the flags `shared`. If several
  /// GPUs are asked for and there is no launcher, it starts a job of this same command.
  Report on_all_ranks(std::vector<const Flag*> shared, const std::function<Report()>& lead);
  /// Without --device, a config's `gpu: all` stands for --device cuda, if there is a GPU.
  void follow_all_gpus();

  leela::Config read_config() const;
  leela::RunOptions run_options() const;
  void open_log(const leela::Config& config);
  /// Refuses a run that may not start, opens its log and its data, and completes `options`. From
  /// then on the stop signals are caught.
  std::unique_ptr<leela::RunData> open_data(const leela::Config& config, leela::RunOptions& options,
                                            leela::LoaderOptions loading = {});

 private:
  void join(const std::vector<const Flag*>& shared);
  void follow(const std::vector<const Flag*>& shared);
};

}  // namespace tabiya::app
