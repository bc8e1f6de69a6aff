#include "tabiya/leela/loader/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/loader/stop.h"

namespace tabiya::leela {
namespace {

constexpr const char* kUnzip = "unzip each with gunzip, which leaves a .tar";

std::string first_and_rest(const std::vector<std::string>& names) {
  if (names.size() == 1) return names.front();
  return fmt::format("{} and {} more", names.front(), names.size() - 1);
}

[[noreturn]] void refuse_empty(const std::string& folder, const FolderScan& scan) {
  const std::string cause = folder + ": the folder has no games";
  if (!scan.zipped_tars.empty()) {
    throw Error(cause + ", but it has zipped tars: " + first_and_rest(scan.zipped_tars), kUnzip);
  }
  constexpr const char* kAddGames =
      "put lc0's training data there: .gz files of one game each, or .tar files of those";
  const auto pgn = std::ranges::find_if(
      scan.others, [](const std::string& name) { return name.find(".pgn") != std::string::npos; });
  if (pgn != scan.others.end()) {
    throw Error(fmt::format("{}: PGN files such as {} are not training data", cause, *pgn),
                kAddGames);
  }
  if (scan.others.empty()) throw Error(cause, kAddGames);
  throw Error(cause + ", only other files: " + first_and_rest(scan.others), kAddGames);
}

}  // namespace

Catalog::Catalog(std::filesystem::path folder, const LoaderOptions& options)
    : folder_(std::move(folder)), options_(options) {
  FolderScan scan = scan_folder(folder_, options);
  sources_.reserve(scan.sources.size());
  for (std::string& name : scan.sources) {
    const uint64_t name_hash = RandomKey(0).split(name).bits();
    sources_.push_back({.name = std::move(name), .name_hash = name_hash});
  }
  uint32_t unseen = size();
  while (unseen > 0 && count_games(unseen - 1) == 0) --unseen;
  if (unseen == 0) refuse_empty(folder_, scan);
  if (!scan.zipped_tars.empty()) {
    options.warning(fmt::format("{}: zipped tars are not read: {}\n  fix: {}", folder_.string(),
                                first_and_rest(scan.zipped_tars), kUnzip));
  }
}

std::optional<uint32_t> Catalog::find(const std::string& name) const {
  const auto found = std::ranges::lower_bound(sources_, name, is_older, &Source::name);
  if (found == sources_.end() || found->name != name) return std::nullopt;
  return static_cast<uint32_t>(found - sources_.begin());
}

uint32_t Catalog::count_games(uint32_t source) {
  Source& file = sources_[source];
  if (!file.is_tar()) return 1;
  if (!file.members) {
    throw_if_stopped(options_);
    const std::filesystem::path path = folder_ / file.name;
    std::vector<Extent> members;
    const std::string problem =
        list_tar_games(path, [&](std::string_view, Extent extent) { members.push_back(extent); });
    members.shrink_to_fit();
    if (!problem.empty()) {
      options_.warning(fmt::format("{}: {}; whole games found in it: {}", path.string(), problem,
                                   members.size()));
    }
    file.members = std::move(members);
  }
  return static_cast<uint32_t>(file.members->size());
}

GameLocation Catalog::locate(GameId game) const {
  const Source& source = sources_[game.source];
  GameLocation location = {.file = folder_ / source.name};
  if (source.is_tar()) location.extent = source.members.value().at(game.member);
  return location;
}

RandomKey Catalog::split(RandomKey key, GameId game) const {
  return key.split(sources_[game.source].name_hash).split(game.member);
}

std::string Catalog::describe(GameId game) const {
  const GameLocation location = locate(game);
  if (!location.extent) return location.file;
  std::string member = fmt::format("game {}", game.member + 1);
  list_tar_games(location.file, [&](std::string_view name, Extent extent) {
    if (extent.offset == location.extent->offset) member = name;
  });
  return location.file + ": " + member;
}

}  // namespace tabiya::leela
