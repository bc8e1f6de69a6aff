#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "tabiya/leela/run/metrics/record_formats.h"
#include "tabiya/leela/util/folder_lock.h"

namespace tabiya::leela {

/// One metric's folder: `metrics.jsonl`, and an event file for each start of the program. Both hold
/// each step once, in rising order. Other programs' files there are left alone. Failures are
/// Errors.
class MetricLog {
 public:
  /// Locks the folder. It is an Error if a run or a backfill has it.
  explicit MetricLog(std::filesystem::path folder);

  /// If it throws, the files are as they were, and the record goes out with the next one.
  void append(int64_t step, const Scalars& values, const Histograms& histograms = {});
  /// Retries the records that could not be written.
  void flush();
  /// Moves the records after `step`, and a last one that is cut short, into `aside`. False if
  /// there are none.
  bool cut_after(int64_t step, const std::filesystem::path& aside);
  /// Adds records at any steps, in place of those that are there, by writing all files anew.
  void merge(const std::map<int64_t, Scalars>& records);

  /// Returns the files that append() writes to.
  std::vector<std::filesystem::path> files() const { return {lines_.file, events_.file}; }

 private:
  struct Sink {
    std::filesystem::path file;
    std::string unwritten;

    void flush();
  };

  /// Returns the event files that we wrote, oldest first.
  std::vector<std::filesystem::path> event_files() const;
  std::filesystem::path new_event_file() const;
  void begin_event_file();

  std::filesystem::path folder_;
  std::unique_ptr<FolderLock> lock_;
  bool is_behind_ = false;
  Sink lines_;
  Sink events_;
};

}  // namespace tabiya::leela
