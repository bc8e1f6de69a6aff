#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "tabiya/leela/recipes/preset_folder.h"
#include "tabiya/leela/recipes/selfplay_state.h"
#include "tabiya/leela/tools/played_games.h"

namespace tabiya::leela {

/// The folder of a self-play run: its config, state, nets and games.
class SelfPlayFolder {
 public:
  /// Locks the request's folder, and reads its run or plans one. It writes nothing, and throws an
  /// Error if the folder holds another run. Of the request it reads only the net or preset, the
  /// folder, the overrides and the machine. `change` applies the user's wishes to the run's
  /// settings.
  SelfPlayFolder(const PresetRequest& request, uint64_t seed,
                 const std::function<SelfPlaySettings(SelfPlaySettings)>& change,
                 OutputOwner& outputs);

  /// Writes what a new run lacks, and the state. If the
  /// checkpoints have gone back, it forgets the later rounds and sets their games aside.
  void begin(RunListener& listener);

  const Config& config() const { return config_; }
  const std::filesystem::path& path() const { return path_; }
  /// Step 0 has the first net.
  std::filesystem::path net_of(int64_t step) const;
  /// Returns an order for no games yet, of that round.
  GameOrder order_for(int64_t round) const;

  /// Removes the games of the rounds before this one, or moves them to old-games/ if all are kept.
  void retire_games_before(int64_t round) const;
  /// Adds a finished round, and stores the state.
  void add(const SelfPlayRound& round);

  SelfPlayState state;

 private:
  void plan(const PresetRequest& request);
  void check_config() const;
  std::vector<int64_t> stored_rounds() const;
  void thin_out_nets() const;

  OutputOwner& outputs_;
  std::filesystem::path path_;
  Config config_;
  // These are what begin() has to write.
  std::string new_config_;
  std::string first_net_;
};

/// Whether the folder holds a self-play run.
bool has_selfplay_run(const std::filesystem::path& out);

}  // namespace tabiya::leela
