#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tabiya/app/training/preset_run.h"
#include "tabiya/leela/config/config.h"

namespace tabiya::app {

/// The config of a preset's folder, made or brought in line with the request. The changes stay in
/// memory until store(), so that a command that is refused leaves the file alone.
class PresetConfig {
 public:
  PresetConfig(const Arguments& arguments, PresetRequest request);

  const leela::Config& config() const { return config_; }
  bool is_new() const { return !stored_; }

  /// Writes and tells the changes, if there are any. The caller holds the run's lock.
  void store() const;

 private:
  std::optional<std::string> read() const;
  void parse();
  void check_belongs() const;
  void follow_data();
  void lengthen(int64_t steps);

  std::filesystem::path file_;
  PresetRequest request_;  ///< With its paths resolved.
  std::optional<std::string> stored_;
  std::string text_;
  leela::ConfigOverrides overrides_;
  leela::Config config_;
  std::vector<std::string> changes_;
};

}  // namespace tabiya::app
