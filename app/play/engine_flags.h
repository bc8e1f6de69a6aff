#pragma once

// The flags that the commands which play or search share.

#include "tabiya/app/play/precision_flag.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/leela/play/contestant.h"

namespace tabiya::app {

/// A repeatable flag that sets UCI options.
struct OptionFlag : Flag {
  explicit OptionFlag(Command& command, std::string flag_name = "--option",
                      std::string help_text = "Set a UCI option, as in Hash=256; repeatable");
  /// Sets them on our engine. A wrong one is a UsageError.
  void apply(leela::EngineOptions& options) const;

  std::vector<leela::OptionSetting> settings;

 private:
  void read(const std::string& word) override {
    settings.push_back(leela::OptionSetting::parse(word));
  }
};

/// The flags of a command whose players may be nets or outside engines.
struct PlayerFlags {
  Command& command;
  Integer nodes{command, "--nodes", integer(1, leela::kMaxSearchNodes),
                "Search this many nodes for each move (default: 1, the policy alone)"};
  Number move_timeout{command, "--move-timeout", duration(),
                      "An outside engine's time to start, or to move with no clock (default: 60s)"};
  PrecisionFlag precision{command, leela::Precision::kAuto};
  MachineFlags machine{command};

  /// Sizes the thread pool, and opens the device.
  leela::ContestantDefaults apply() const;
};

/// Estimates the time that the rest of some work takes, as in "3m05s left". `done` is positive.
std::string time_left(const ProgressLine& line, int64_t done, int64_t total);

}  // namespace tabiya::app
