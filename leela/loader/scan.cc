#include "tabiya/leela/loader/scan.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <compare>
#include <map>
#include <span>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/games/stored_game.h"
#include "tabiya/leela/loader/stop.h"
#include "tabiya/leela/util/folder_walk.h"
#include "tabiya/leela/util/listing.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUnzip =
    "turn them into tars with `tabiya data pack FILE --output DIR`, or gunzip a .tar.gz";
constexpr size_t kMaxNamedFiles = 20;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Removes the digits that `text` starts with, and returns them without leading zeros.
std::string_view take_number(std::string_view& text) {
  while (text.starts_with('0')) text.remove_prefix(1);
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

/// Returns a text whose bytes compare like those of the name, but with runs of digits as numbers.
std::string natural_key(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    if (is_digit(name.front())) {
      const std::string_view digits = take_number(name);
      key.append({'0', static_cast<char>(std::min<size_t>(digits.size(), 255))}).append(digits);
    } else {
      key += name.front();
      name.remove_prefix(1);
    }
  }
  return key;
}

void sort_by_name(std::vector<std::string>& names) {
  std::vector<std::pair<std::string, size_t>> keys;
  keys.reserve(names.size());
  for (const std::string& name : names) keys.emplace_back(natural_key(sort_key(name)), keys.size());
  std::ranges::sort(keys, [&](const auto& a, const auto& b) {
    const int order = a.first.compare(b.first);
    return order != 0 ? order < 0 : is_older(names[a.second], names[b.second]);
  });
  std::vector<std::string> sorted;
  sorted.reserve(names.size());
  for (const auto& [key, index] : keys) sorted.push_back(std::move(names[index]));
  names = std::move(sorted);
}

thread_local int scan_reusers = 0;
/// They are keyed by the folder's absolute path. A scan that gave a warning is not among them.
thread_local std::map<fs::path, FolderScan> reused_scans;

std::string_view folder_part(std::string_view name) { return name.substr(0, name.rfind('/') + 1); }

}  // namespace

uint64_t hash_of_name(std::string_view name) { return RandomKey(0).split(name).bits(); }

bool is_from_self_play(std::string_view name) {
  std::string_view rest = sort_key(name);
  if (!rest.starts_with("game_")) return false;
  rest.remove_prefix(5);
  take_number(rest);
  return rest == ".gz";
}

FileKind kind_of_file(std::string_view name) {
  if (has_packed_ending(name)) return FileKind::kPackedArchive;
  if (has_ending(name, ".pgn.gz") || has_ending(name, ".pb.gz")) return FileKind::kOther;
  return has_ending(name, ".gz") || is_tar(name) ? FileKind::kSource : FileKind::kOther;
}

void FolderScan::add(std::string name) {
  const FileKind kind = kind_of_file(name);
  (kind == FileKind::kSource          ? sources
   : kind == FileKind::kPackedArchive ? packed_archives
                                      : others)
      .push_back(std::move(name));
}

FolderScan scan_folder(const fs::path& folder, const LoaderOptions& options,
                       const std::function<void(const std::string&)>& before_listing) {
  std::error_code unknown;
  const fs::path key = fs::absolute(folder, unknown) / "";
  bool is_reusable = scan_reusers > 0 && !before_listing;
  if (is_reusable && reused_scans.contains(key)) return reused_scans.at(key);
  const auto warn = [&](const std::string& line) {
    is_reusable = false;
    if (options.warning) options.warning(line);
  };
  FolderContents contents = walk_folder(folder, {.warning = warn,
                                                 .poll = [&] { throw_if_stopped(options); },
                                                 .before_listing = before_listing});
  FolderScan scan = {.others = std::move(contents.special_files),
                     .hidden = std::move(contents.hidden)};
  std::ranges::sort(scan.hidden);
  for (std::string& name : contents.files) scan.add(std::move(name));
  for (auto* names : {&scan.sources, &scan.packed_archives, &scan.others}) {
    sort_by_age(*names, folder);
  }
  if (is_reusable) reused_scans[key] = scan;
  return scan;
}

ReusedScans::ReusedScans() { ++scan_reusers; }
ReusedScans::~ReusedScans() {
  if (--scan_reusers == 0) reused_scans.clear();
}

void sort_by_age(std::vector<std::string>& names, const fs::path& folder) {
  sort_by_name(names);
  std::vector<size_t> places;
  std::map<std::string_view, int64_t> latest;  // The latest time in each folder.
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_from_self_play(names[i])) continue;
    places.push_back(i);
    latest.emplace(folder_part(names[i]), 0);
  }
  if (latest.size() < 2) return;
  // Within a folder the numbers decide, whatever a copy has done to the times.
  std::vector<std::pair<int64_t, std::string>> dated;
  for (const size_t place : places) {
    int64_t& time = latest.at(folder_part(names[place]));
    time = std::max(time, FileStamp::of(folder / names[place]).modified);
    dated.emplace_back(time, names[place]);
  }
  std::ranges::stable_sort(
      dated, {}, [](const auto& file) { return std::pair(file.first, folder_part(file.second)); });
  for (size_t i = 0; i < places.size(); ++i) names[places[i]] = std::move(dated[i].second);
}

void refuse_folder_without_games(const std::string& folder, const FolderScan& scan) {
  const std::string cause = folder + ": the folder has no games";
  if (!scan.packed_archives.empty()) {
    throw Error(
        cause + ", but it has compressed archives: " + first_of(scan.packed_archives, 1, ", "),
        kUnzip);
  }
  constexpr const char* kAddGames =
      "put lc0's training data there: .gz files of one game each, or .tar files of those";
  const auto pgn = std::ranges::find_if(scan.others, [](const std::string& name) {
    return ::strcasestr(name.c_str(), ".pgn") != nullptr;
  });
  if (pgn != scan.others.end()) {
    throw Error(fmt::format("{}: PGN files such as {} are not training data", cause, *pgn),
                kAddGames);
  }
  if (!scan.hidden.empty() && scan.others.empty()) {
    throw Error(cause + ", only hidden files or folders: " + first_of(scan.hidden, 1, ", "),
                "take the dot from their names, or name a hidden folder itself");
  }
  if (scan.others.empty()) throw Error(cause, kAddGames);
  throw Error(cause + ", only other files: " + first_of(scan.others, 1, ", "), kAddGames);
}

void tell_of_skipped_files(const std::string& folder, const FolderScan& scan,
                           const LoaderOptions& options) {
  if (!scan.packed_archives.empty()) {
    options.warning(fmt::format("{}: training does not read compressed archives: {}\n  fix: {}",
                                folder, first_of(scan.packed_archives, kMaxNamedFiles, ", "),
                                kUnzip));
  }
  if (!scan.others.empty()) {
    options.notice(fmt::format("{}: files that are not games are skipped: {}", folder,
                               first_of(scan.others, kMaxNamedFiles, ", ")));
  }
  if (!scan.hidden.empty()) {
    options.notice(fmt::format("{}: hidden files and folders are skipped: {}", folder,
                               first_of(scan.hidden, kMaxNamedFiles, ", ")));
  }
}

std::string_view sort_key(std::string_view name) { return name.substr(name.rfind('/') + 1); }

bool is_older(std::string_view name, std::string_view other) {
  const std::string_view a = sort_key(name);
  const std::string_view b = sort_key(other);
  if (a == b) return name < other;
  const std::strong_ordering order = natural_key(a) <=> natural_key(b);
  return std::is_eq(order) ? a < b : std::is_lt(order);
}

}  // namespace tabiya::leela
