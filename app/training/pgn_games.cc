#include "tabiya/app/training/pgn_games.h"

#include <fmt/core.h>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/data/pgn_flags.h"
#include "tabiya/app/data/pgn_packing.h"
#include "tabiya/app/training/preset_plan.h"
#include "tabiya/engine/io/file.h"

namespace tabiya::app {
namespace {

namespace fs = std::filesystem;

/// The loader passes over a hidden file.
constexpr const char* kOriginName = ".origin";
constexpr int64_t kMostOriginBytes = 1 << 26;

/// What decides the games. A file's size stands for its contents, so a copy of it will do.
std::string origin_of(const Arguments& arguments, const leela::ImportSpec& spec) {
  std::string text = "tabiya pgn origin 1\n";
  for (const std::string& file : spec.files) {
    std::error_code is_pipe;
    const auto size = fs::file_size(file, is_pipe);
    text += is_pipe ? "a pipe\n" : fmt::format("{} bytes\n", size);
  }
  for (const Flag& flag : pgn_flags()) {
    for (const std::string& value : arguments.texts(flag.name))
      text += fmt::format("{} {}\n", flag.name, value);
  }
  return text;
}

}  // namespace

bool is_converted_pgn(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / kOriginName, ignored);
}

Json::Object convert_pgn_once(const Arguments& arguments, const fs::path& folder) {
  const leela::ImportSpec spec = import_spec_of(arguments, arguments.texts("--pgn"));
  const std::string origin = origin_of(arguments, spec);
  std::error_code ignored;
  if (is_converted_pgn(folder) && !fs::exists(folder.parent_path() / kPresetConfigName, ignored))
    fs::remove_all(folder, ignored);  // No run has begun with them.
  if (fs::exists(folder, ignored)) {
    const bool is_pipe = origin.find("\na pipe\n") != std::string::npos;
    if (is_pipe || !is_converted_pgn(folder) ||
        leela::folded_name(read_file(folder / kOriginName, kMostOriginBytes)) !=
            leela::folded_name(origin)) {
      throw Error(folder.string() +
                      (is_pipe ? ": holds games already, which cannot be compared with a pipe's"
                               : ": holds games from other files or with other filters"),
                  "use another --out, or go on with those games: --data " + folder.string());
    }
    log("using the games that were converted into " + folder.string());
    return {};
  }
  remove_stale_temporaries(folder.parent_path());
  Report report;
  write_folder(folder, [&](const fs::path& unfinished) {
    Packs packs(arguments, unfinished, OutputGuard(arguments, {}));
    report = pack_pgn(spec, packs);
    write_file(unfinished / kOriginName, origin);
  });
  log(report.text + "wrote      " + folder.string());
  return report.json;
}

}  // namespace tabiya::app
