#include "tabiya/leela/util/folder_walk.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <set>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/endings.h"

namespace tabiya::leela {

namespace fs = std::filesystem;

FolderContents walk_folder(const fs::path& folder, const FolderWalkListener& listener) {
  FolderContents contents;
  std::set<std::pair<dev_t, ino_t>> entered;
  // Each entry says whether the folder is a link, and gives its name. Links come last, so that a
  // folder keeps its own name.
  std::set<std::pair<bool, std::string>> waiting = {{false, ""}};
  while (!waiting.empty()) {
    const std::string prefix = waiting.extract(waiting.begin()).value().second;
    const fs::path path = prefix.empty() ? folder : folder / prefix;
    struct stat status{};
    if (::stat(path.c_str(), &status) == 0 &&
        !entered.emplace(status.st_dev, status.st_ino).second) {
      continue;
    }
    if (listener.before_listing) listener.before_listing(prefix);
    std::error_code error;
    for (fs::directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
      if (listener.poll) listener.poll();
      const std::string name = entry->path().filename();
      std::error_code broken;
      const bool is_folder = entry->is_directory(broken);
      if (name.starts_with('.')) {
        const std::string hidden = prefix + name + (is_folder ? "/" : "");
        if (may_hide_games(hidden)) contents.hidden.push_back(hidden);
      } else if (is_folder) {
        waiting.emplace(entry->is_symlink(broken), prefix + name + "/");
      } else {
        (entry->is_other(broken) ? contents.special_files : contents.files)
            .push_back(prefix + name);
      }
    }
    if (!error) continue;
    const std::string problem =
        fmt::format("{}: cannot list the folder of games: {}", path.string(), error.message());
    if (prefix.empty()) throw Error(problem, "name a folder that holds games, and can be read");
    if (listener.warning) listener.warning(problem);
  }
  return contents;
}

}  // namespace tabiya::leela
