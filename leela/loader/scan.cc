#include "tabiya/leela/loader/scan.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <compare>
#include <set>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/loader/stop.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Removes the digits that `text` starts with, and returns them without leading zeros.
std::string_view take_number(std::string_view& text) {
  while (text.starts_with('0')) text.remove_prefix(1);
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

std::strong_ordering compare_naturally(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty()) {
    if (is_digit(a.front()) && is_digit(b.front())) {
      const std::string_view x = take_number(a);
      const std::string_view y = take_number(b);
      if (x != y) return x.size() == y.size() ? x <=> y : x.size() <=> y.size();
    } else if (a.front() == b.front()) {
      a.remove_prefix(1);
      b.remove_prefix(1);
    } else {
      break;
    }
  }
  return a <=> b;
}

std::vector<std::string>& list_for(std::string_view name, FolderScan& scan) {
  if (name.ends_with(".tar.gz") || name.ends_with(".tgz")) return scan.zipped_tars;
  if (name.ends_with(".pgn.gz") || name.ends_with(".pb.gz")) return scan.others;
  return name.ends_with(".gz") || name.ends_with(".tar") ? scan.sources : scan.others;
}

}  // namespace

FolderScan scan_folder(const fs::path& folder, const LoaderOptions& options) {
  FolderScan scan;
  std::set<std::pair<dev_t, ino_t>> entered;
  // Whether it is a link, and its name. Links come last, so that a folder keeps its own name.
  std::set<std::pair<bool, std::string>> waiting = {{false, ""}};
  while (!waiting.empty()) {
    const std::string prefix = waiting.extract(waiting.begin()).value().second;
    const fs::path path = prefix.empty() ? folder : folder / prefix;
    struct stat status{};
    if (::stat(path.c_str(), &status) == 0 &&
        !entered.emplace(status.st_dev, status.st_ino).second) {
      continue;
    }
    std::error_code error;
    for (fs::directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
      throw_if_stopped(options);
      const std::string name = entry->path().filename();
      if (name.starts_with('.')) continue;
      // A broken link counts as a file, so that it is reported when it is read.
      std::error_code broken;
      if (entry->is_directory(broken)) {
        waiting.emplace(entry->is_symlink(broken), prefix + name + "/");
      } else if (!entry->is_other(broken)) {
        list_for(name, scan).push_back(prefix + name);
      }
    }
    if (!error) continue;
    const std::string problem =
        fmt::format("{}: cannot list the folder of games: {}", path.string(), error.message());
    if (prefix.empty()) throw Error(problem, "name a folder that holds .gz or .tar files of games");
    options.warning(problem);
  }
  for (auto* names : {&scan.sources, &scan.zipped_tars, &scan.others}) {
    std::ranges::sort(*names, is_older);
  }
  return scan;
}

std::string_view sort_key(std::string_view name) { return name.substr(name.rfind('/') + 1); }

bool is_older(std::string_view name, std::string_view other) {
  const std::string_view a = sort_key(name);
  const std::string_view b = sort_key(other);
  if (a == b) return name < other;
  const std::strong_ordering order = compare_naturally(a, b);
  return std::is_eq(order) ? a < b : std::is_lt(order);
}

}  // namespace tabiya::leela
