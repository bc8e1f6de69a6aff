#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tabiya/leela/config/config.h"

namespace tabiya::leela {

/// The name of a run's own report, in its folder.
inline constexpr const char* kReportName = "report.html";

/// Finds a run's files. It takes no lock and changes nothing, so the run may be live.
struct StoredRun {
  /// `path` is a preset's folder, a config file or a folder of checkpoints. Anything else is an
  /// Error. If a preset's folder has been moved or copied, its own files count.
  static StoredRun open(const std::filesystem::path& path);
  /// Whether the path is a folder or has a config's ending, and so is not that of a net.
  static bool may_name_a_run(const std::filesystem::path& path);

  /// The folder's name for a preset, and otherwise the config's.
  std::string name() const;
  /// The best net of a fine-tune, or else the latest net, if there is one.
  std::optional<std::filesystem::path> net() const;
  std::filesystem::path report_file() const { return folder / kReportName; }

  std::filesystem::path path;    ///< The argument of open(), resolved.
  std::filesystem::path folder;  ///< A preset's folder, or else that of the checkpoints.
  bool is_preset = false;
  Config config;
  /// The folder that the config's text names, which differs from `folder` after a move.
  std::filesystem::path original_folder;
};

}  // namespace tabiya::leela
