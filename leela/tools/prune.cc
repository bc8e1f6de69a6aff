#include "tabiya/leela/tools/prune.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tabiya/leela/loader/file_age.h"
#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/loader/selection.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

/// The files that hold the newest games, and what they say about the older ones.
class Kept {
 public:
  void add(const InputFile& file) {
    newest_.add(file.path);
    std::error_code broken;
    if (fs::is_symlink(file.path, broken)) linked_.insert(fs::canonical(file.path, broken));
  }

  /// Returns null if there is no reason to keep the file.
  const char* reason_to_keep(const InputFile& file) const {
    std::error_code broken;
    if (!linked_.empty() && linked_.contains(fs::canonical(file.path, broken))) {
      return "a newer link points to it";
    }
    if (file.path != file.argument && !lies_in(file.path.parent_path(), file.argument)) {
      return "a link leads to its folder";
    }
    return newest_.evidence_of_newer(file.path);
  }

 private:
  NewestFiles newest_;
  std::set<fs::path> linked_;
};

}  // namespace

std::vector<std::string> files_to_prune(std::vector<InputFile> files, int64_t window,
                                        const WalkOptions& options, RunListener& listener) {
  files = oldest_first(std::move(files));
  std::ranges::reverse(files);
  GameWalk walk(std::move(files), options);
  Kept kept;
  std::vector<std::string> paths;
  int64_t games = 0;
  size_t faults = 0;
  const auto judge = [&](const InputFile& file) {
    const bool is_all_games = walk.games() > games && walk.faults().size() == faults;
    if (games < window) {
      kept.add(file);
    } else if (const char* reason =
                   is_all_games ? kept.reason_to_keep(file) : "it is not all games") {
      listener.notice(fmt::format("{}: is kept, since {}", file.path.string(), reason));
    } else {
      paths.push_back(file.path);
    }
    games = walk.games();
    faults = walk.faults().size();
  };
  walk.run({.work = [](StoredGame&) { return GameWalk::Finish(); }, .after_file = judge});
  std::ranges::reverse(paths);
  return paths;
}

}  // namespace tabiya::leela
