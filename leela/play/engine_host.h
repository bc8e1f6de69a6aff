#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/play/engine.h"

namespace tabiya::leela {

/// What a GUI asks for with `go`.
struct GoRequest {
  SearchLimits limits;
  bool is_infinite = false;  ///< The answer waits for stop().
  bool ponders = false;      ///< The answer waits for ponder_hit() or stop().
};

/// Runs an Engine for a GUI: it loads the files that the options name once they are needed, and
/// searches in the background. One thread calls it. Only set_option() throws.
class EngineHost {
 public:
  /// If the options name no net, the newest one in the first of `net_folders` that has any is used.
  /// `on_message` gets notices, warnings and errors, on the caller's thread or the search's.
  EngineHost(EngineOptions options, std::vector<std::filesystem::path> net_folders,
             std::function<void(const std::string&)> on_message);
  /// Stops the search, and waits for its result.
  ~EngineHost();

  const EngineOptions& options() const { return options_; }
  /// As leela::set_option(). A running search keeps the options with which it began.
  void set_option(std::string_view name, std::string_view value);

  /// Loads what the options name, unless a search is running.
  void prepare();
  /// This and go() first stop a running search.
  void new_game();
  /// The search's thread calls `on_result` exactly once. The result has no moves if the game is
  /// over or absent, or after an error.
  void go(const std::optional<chess::History>& game, const GoRequest& request,
          Engine::OnProgress on_progress, std::function<void(const SearchResult&)> on_result);

  /// Returns once the result has been delivered.
  void stop();
  void ponder_hit();

 private:
  void load_net();
  void load_tablebases();

  EngineOptions options_;
  std::vector<std::filesystem::path> net_folders_;
  std::function<void(const std::string&)> on_message_;
  bool needs_net_ = true;
  bool needs_tablebases_ = true;
  std::shared_ptr<const Predictor> predictor_;
  std::optional<Engine> engine_;

  std::optional<SearchControl> control_;
  std::atomic<bool> is_searching_ = false;
  std::optional<Job<void>> job_;
  Workers thread_{1};
};

}  // namespace tabiya::leela
