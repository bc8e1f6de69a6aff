#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tabiya/leela/play/engine.h"

namespace tabiya::leela {

/// What both sides of a match start from, before their own settings.
struct ContestantDefaults {
  /// The limit for each move, or 0 for none. A net with no limit and no clock searches one node,
  /// and so plays its policy's first move.
  int64_t nodes = 0;
  bool has_clock = false;
  /// A net plays the move that leads to the best evaluation, with no search.
  bool by_value = false;
  Device device;
  Precision precision = Precision::kAuto;
  std::function<void(const std::string&)> on_warning;
};

/// One side of a match, or a solver of puzzles: a net with its options, or an outside engine.
struct Contestant {
  std::string name;
  std::shared_ptr<const Predictor> predictor;  ///< Null for an outside engine.
  /// An outside engine takes only `nodes`, `threads` and `is_chess960`.
  EngineOptions options;
  bool by_value = false;
  std::vector<std::string> command;     ///< What starts an outside engine.
  std::vector<OptionSetting> settings;  ///< The options that are sent to it.

  /// `player` is a net's path, or "uci:COMMAND". The settings are UCI options, and Nodes. Throws an
  /// Error if the net cannot play, or a setting is wrong. No outside engine is started yet.
  static Contestant load(const std::string& player, const std::vector<OptionSetting>& settings,
                         const ContestantDefaults& defaults);
  static Contestant from_net(const std::string& name, const Net& net,
                             const std::vector<OptionSetting>& settings,
                             const ContestantDefaults& defaults);

  bool is_net() const { return predictor != nullptr; }
  /// How many of its searches one thread should batch, within Hash. It is 0 for an outside engine,
  /// and for a net whose options set the threads, batches or cache of a single search.
  int max_batched_games() const;
};

}  // namespace tabiya::leela
