#pragma once

// The only writer to stdout and stderr. It escapes control characters other than the line feed, and
// bytes that are not UTF-8, so a file's name or contents cannot drive the terminal. Any thread may
// call it.

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabiya/engine/base/error.h"

namespace tabiya::app {

/// Monotonic seconds since the process started.
double seconds_since_start();

/// Returns the local time, as in "2026-01-31 23:59:59".
std::string local_time();

/// A log file. It is opened for each line, so the file may be rotated, and a full disk loses only
/// lines.
class LogFile {
 public:
  /// Throws an Error if it cannot be written.
  explicit LogFile(std::filesystem::path path) : path_(std::move(path)) {
    std::error_code shown_below;
    std::filesystem::create_directories(path_.parent_path(), shown_below);
    if (std::ofstream(path_, std::ios::app)) return;
    throw Error(path_.string() + ": cannot write the log", "check the path and its permissions");
  }

  void append(std::string_view text) const { std::ofstream(path_, std::ios::app) << text; }

 private:
  std::filesystem::path path_;
};

/// Call it first. Afterwards a closed stream or a limit on file sizes cannot kill the program, and
/// no file takes a closed stream's descriptor.
void prepare_streams();

/// The text as it would be shown.
std::string printable(std::string_view text);

/// Writes to stdout. Returns false, with errno set, if that fails while someone is still reading.
bool print_result(std::string_view text);

/// Writes a line to stderr.
void log(std::string_view line);
void log_error(std::string_view message);
void warn(std::string_view line);
void warn(const std::vector<std::string>& lines);

/// For a rank other than 0: from now on only warnings and errors are shown, with that name.
void mark_lines_as_from(const std::string& rank);

/// From now on a reader of stderr that has stalled loses lines, and is told how many.
void never_wait_for_stderr();

/// From now on logged lines are also appended to this file, with timestamps, as are the first lines
/// logged before. Throws an Error if it cannot be written. Does nothing if the name is empty.
void log_also_to(const std::string& file);

/// Shows how far some work has come. A terminal redraws one line, which any other output erases.
/// Elsewhere there is a plain line now and then.
class ProgressLine {
 public:
  ProgressLine();

  double elapsed() const;
  /// Whether it is time for a new line. Lines thin out, so that a week's log stays readable.
  bool is_due() const;
  void show(const std::string& line);
  /// Makes the last line permanent.
  void keep();

 private:
  double started_at_;
  double shown_at_;
  std::string erasable_;
};

/// Whether stdout or stderr has lost its reader.
bool output_closed();

}  // namespace tabiya::app
