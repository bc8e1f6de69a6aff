#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/recipes/report/stored_run.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::app {

std::string report_page(const std::vector<leela::StoredRun>& runs, bool is_live = false);

/// Brings a run's own report up to date. A file of that name that is not a report is an Error.
void write_own_report(const leela::StoredRun& run, bool is_live = false);

/// Keeps the report of a preset's folder up to date while it trains. What fails is a warning.
class ReportUpdater {
 public:
  explicit ReportUpdater(std::filesystem::path folder) : folder_(std::move(folder)) {}
  /// If the run has trained and then failed, this brings the report up to that failure.
  ~ReportUpdater() {
    if (is_training_) write(/*is_live=*/false);
  }

  /// Call it as often as you like. It writes at most twice a minute, and for 1% of the time.
  void update_if_due();
  /// Call it once the run has ended or stopped. Returns the file's name, if it is written.
  Report finish();

 private:
  bool write(bool is_live);

  std::filesystem::path folder_;
  leela::Stopwatch clock_;
  double next_seconds_ = 10;
  bool is_training_ = false;
  bool has_warned_ = false;
};

/// Returns the command that plays a run's net in the browser.
Report play_report(const std::filesystem::path& folder);

}  // namespace tabiya::app
