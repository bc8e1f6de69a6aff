#include "tabiya/leela/recipes/report/stored_run.h"

#include <cstring>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/run/destinations.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/run/personal_report.h"
#include "tabiya/leela/util/endings.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

void replace_folder(std::string& path, const std::string& from, const std::string& to) {
  if (!from.empty() && path.starts_with(from + '/')) path.replace(0, from.size(), to);
}

StoredRun open_preset(const fs::path& path) {
  StoredRun run = {path, path, true, load_config(path / kPresetConfigName), path};
  Config& config = run.config;
  const fs::path checkpoints = config.training.checkpoint_path;
  const auto is_here = [&](const fs::path& part) {
    std::error_code missing;
    return part.has_filename() && part.parent_path() == checkpoints.parent_path() &&
           fs::is_directory(path / part.filename(), missing);
  };
  // A copy may have left out the checkpoints, which are large.
  if (!is_here(checkpoints) && !is_here(config.metrics.folder)) return run;
  run.original_folder = checkpoints.parent_path();
  config.training.checkpoint_path = path / checkpoints.filename();
  replace_folder(config.metrics.folder, run.original_folder, path);
  for (std::string& pattern : config.exports.destinations)
    replace_folder(pattern, as_template(run.original_folder), as_template(path));
  return run;
}

}  // namespace

StoredRun StoredRun::open(const fs::path& given) {
  std::error_code missing;
  const fs::path path = resolved_path(given);
  if (fs::is_regular_file(path / kPresetConfigName, missing)) return open_preset(path);
  StoredRun run = {.path = path};
  const bool is_net = has_ending(path.native(), ".pb.gz") || is_safetensors(path);
  if (fs::is_regular_file(path, missing) && !is_net) {
    if (path.filename() == kPresetConfigName &&
        fs::is_directory(path.parent_path() / "checkpoints", missing))
      return open_preset(path.parent_path());
    run.config = load_config(given);
  } else if (const auto checkpoint = is_net ? std::nullopt : peek_latest_checkpoint(path)) {
    run.config = parse_config(checkpoint->config_text, given.string());
    run.config.training.checkpoint_path = path;
  } else {
    throw Error(
        given.string() + (fs::exists(path, missing) ? ": holds no run" : ": does not exist"),
        "name the --out folder of a run, its config file, or its folder of checkpoints");
  }
  run.original_folder = run.folder = resolved_path(run.config.training.checkpoint_path);
  return run;
}

bool StoredRun::may_name_a_run(const fs::path& path) {
  std::error_code missing;
  return fs::is_directory(path, missing) || has_ending(path.native(), ".textproto") ||
         has_ending(path.native(), ".yaml") || has_ending(path.native(), ".yml");
}

std::string StoredRun::name() const {
  return is_preset             ? folder.filename().string()
         : config.name.empty() ? path.stem().string()
                               : config.name;
}

std::optional<fs::path> StoredRun::net() const {
  if (std::error_code missing; is_preset && fs::exists(folder / kBestNetName, missing))
    return folder / kBestNetName;
  if (config.exports.destinations.empty()) return std::nullopt;
  std::optional<fs::path> latest;
  const Config first_series = {.model = config.model,
                               .exports = {.destinations = {config.exports.destinations[0]}}};
  // Steps and dates in the names both sort by their numbers.
  for (const ExistingNet& net : existing_nets(first_series, 0)) {
    if (!latest || strverscmp(net.file.c_str(), latest->c_str()) > 0) latest = net.file;
  }
  return latest;
}

}  // namespace tabiya::leela
