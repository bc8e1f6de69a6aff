#include "tabiya/leela/recipes/dated_games.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>
#include <regex>

#include "tabiya/leela/games/pgn/chronology.h"
#include "tabiya/leela/tools/packs.h"
#include "tabiya/leela/util/checksum.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

int64_t held_out_count(int64_t games) {
  return games < 2 ? 0 : std::clamp<int64_t>(games / 10, 1, 500);
}
int64_t selection_count(int64_t games) { return std::min<int64_t>(games / 20, 250); }

std::optional<int64_t> count_in(const std::string& held_out_name) {
  static const std::regex kName(R"(newest-(\d{1,15})\.tar)");
  std::smatch parts;
  if (!std::regex_match(held_out_name, parts, kName)) return std::nullopt;
  return std::stoll(parts[1]);
}

/// Holds the converted games on disk until their order is known.
class Spool {
 public:
  explicit Spool(const fs::path& beside) : temporary_(beside, Temporary::Kind::kFile) {}

  void add(const std::string& bytes) {
    temporary_.append(bytes);
    offsets_.push_back(offsets_.back() + std::ssize(bytes));
  }
  std::string read(size_t index) {
    if (!file_.is_open()) file_.open(temporary_.path(), std::ios::binary);
    std::string bytes(offsets_[index + 1] - offsets_[index], '\0');
    if (!file_.seekg(offsets_[index]).read(bytes.data(), std::ssize(bytes)))
      fail_on_file(temporary_.path(), "read", EIO);
    return bytes;
  }

 private:
  Temporary temporary_;
  std::ifstream file_;
  std::vector<int64_t> offsets_ = {0};
};

/// Finds a name that is on one side of nearly every game.
class UsualName {
 public:
  void add(const chess::PgnTags& tags) {
    constexpr int64_t kGamesWithCandidates = 100;
    ++games_;
    if (tags["White"] == tags["Black"]) return;
    for (const std::string_view name : {tags["White"], tags["Black"]}) {
      if (name.empty() || name == "?") continue;
      if (games_ <= kGamesWithCandidates) counts_.try_emplace(std::string(name));
      if (const auto count = counts_.find(name); count != counts_.end()) ++count->second;
    }
  }
  /// The games of a match have two such names, and neither is meant more than the other.
  std::optional<std::string> warning() const {
    constexpr int64_t kMinGames = 10;
    const auto is_usual = [&](const auto& entry) { return 10 * entry.second >= 9 * games_; };
    if (games_ < kMinGames || std::ranges::count_if(counts_, is_usual) != 1) return std::nullopt;
    const auto& [name, count] = *std::ranges::find_if(counts_, is_usual);
    return fmt::format(
        "{} plays in {} of the {} games, but without --player the net learns the opponents' moves "
        "too\n  fix: for a net that plays like that player, add --player {} and use another --out",
        name, count, games_, shell_word(name));
  }

 private:
  int64_t games_ = 0;
  std::map<std::string, int64_t, std::less<>> counts_;
};

std::string checksum_of(const Game& game) { return text_checksum(serialize_game(game)); }

/// Returns the games' checksums, each with the game's place in the files.
std::map<std::string, int64_t> checksums_in(std::vector<InputFile> files, int threads) {
  std::map<std::string, int64_t> places;
  GameWalk(std::move(files), {.threads = threads})
      .run({.work = [&](StoredGame& game) -> GameWalk::Finish {
        return [&, checksum = checksum_of(game.records)] {
          places.try_emplace(checksum, std::ssize(places));
        };
      }});
  return places;
}

/// The games in the order in which they are stored.
struct Arrangement {
  std::vector<size_t> order;
  int64_t trained = 0;   ///< The run may have trained on this many of the first games.
  int64_t held_out = 0;  ///< The report may have up to this many of the last ones.
};

/// An extended run trains on the last games of its folder. So those that it has had for training
/// keep their places, and all others follow them by date, however old they are. Returns nothing if
/// one of the games of `earlier` is missing.
std::optional<Arrangement> extend(const DatedGames& earlier, const std::vector<size_t>& by_date,
                                  Spool& spool, int threads, const std::function<void()>& on_game) {
  const auto trained = checksums_in(earlier.training_files(), threads);
  auto others = checksums_in(earlier.held_out_files(), threads);
  const int64_t held_out_before = std::ssize(others);
  others.merge(checksums_in(earlier.selection_files(), threads));
  auto missing = trained;
  missing.insert(others.begin(), others.end());
  std::multimap<int64_t, size_t> by_place;
  std::vector<size_t> untrained;
  int64_t newer_than_trained = 0;
  InflateBuffer buffer;
  for (const size_t index : by_date) {
    on_game();
    const std::string checksum = checksum_of(parse_game(spool.read(index), buffer));
    missing.erase(checksum);
    // A short game may have been played twice, with one copy on each side.
    if (trained.contains(checksum) && !others.contains(checksum)) {
      by_place.emplace(trained.at(checksum), index);
      newer_than_trained = 0;
    } else {
      untrained.push_back(index);
      ++newer_than_trained;
    }
  }
  if (!missing.empty()) return std::nullopt;
  Arrangement games = {.trained = std::ssize(by_place),
                       .held_out = std::max(newer_than_trained, held_out_before)};
  for (const auto& [place, index] : by_place) games.order.push_back(index);
  games.order.insert(games.order.end(), untrained.begin(), untrained.end());
  return games;
}

enum class Use : uint8_t { kTraining, kSelection, kHeldOut };

/// Returns the use of each game, in their order. The newest are held out. The selection takes every
/// fourth game before them, so that it resembles the games to come, and yet training gets most of
/// the recent ones.
std::vector<Use> uses_of(const Arrangement& games) {
  const int64_t count = std::ssize(games.order);
  const int64_t untrained = count - games.trained;
  const int64_t for_selection = selection_count(count) > 0 && untrained > 1 ? 1 : 0;
  const int64_t held_out =
      std::min({held_out_count(count), games.held_out, untrained - for_selection});
  std::vector<Use> uses(count - held_out, Use::kTraining);
  const int64_t older = untrained - held_out;
  const int64_t selection = std::min(selection_count(count), older);
  for (int64_t i = 1; i <= selection; ++i)
    uses[count - held_out - i * std::min<int64_t>(older / selection, 4)] = Use::kSelection;
  uses.resize(count, Use::kHeldOut);
  return uses;
}

void write_packs(const DatedGames& games, const std::vector<size_t>& order,
                 const std::vector<Use>& uses, Spool& spool) {
  OutputOwner outputs(OutputOwner::Existing::kRefuseAll);
  Packs training(outputs, games.folder,
                 {.prefix = DatedGames::kTrainingPrefix + std::to_string(games.count)});
  std::map<Use, TarWriter> others;
  int64_t number = 0;
  for (const size_t index : order) {
    const Use use = uses[number];
    const std::string name = fmt::format("training.{}.gz", ++number);
    if (use == Use::kTraining) {
      training.add(name, spool.read(index));
      continue;
    }
    const std::string tar = use == Use::kHeldOut ? games.held_out_name() : games.selection_name();
    others.try_emplace(use, games.folder / tar).first->second.add(name, spool.read(index));
  }
  training.finish();
  for (auto& [use, tar] : others) tar.commit();
  outputs.commit();
}

}  // namespace

std::optional<DatedGames> DatedGames::in(const fs::path& folder) {
  if (std::error_code missing; !fs::is_directory(folder, missing)) return std::nullopt;
  const std::vector<std::string> names = entry_names(folder);
  for (const std::string& name : names) {
    const std::optional<int64_t> count = name.starts_with('n') ? count_in(name) : std::nullopt;
    if (!count) continue;
    DatedGames games = {folder, *count};
    games.has_selection = std::ranges::binary_search(names, games.selection_name());
    return games;
  }
  return std::nullopt;
}

std::optional<DatedGames> DatedGames::of(const LoaderSpec& loader) {
  if (!loader.outputs.contains(kHeldOutAlias)) return std::nullopt;
  const auto& files =
      std::get<ProviderSpec>(loader.stage_before<ProviderSpec>(kHeldOutAlias)->kind);
  if (!files.selection || files.selection->globs.size() != 1) return std::nullopt;
  const std::optional<int64_t> count = count_in(files.selection->globs[0]);
  if (!count) return std::nullopt;
  return DatedGames{files.directory, *count, loader.outputs.contains(kSelectionAlias)};
}

std::string DatedGames::held_out_name() const { return fmt::format("newest-{}.tar", count); }
std::string DatedGames::selection_name() const { return fmt::format("selection-{}.tar", count); }

std::vector<InputFile> DatedGames::training_files() const {
  std::vector<InputFile> files;
  for (const std::string& name : entry_names(folder)) {
    if (name.starts_with(kTrainingPrefix)) files.push_back({folder / name, name});
  }
  return files;
}

std::vector<InputFile> DatedGames::held_out_files() const {
  return {{folder / held_out_name(), held_out_name()}};
}

std::vector<InputFile> DatedGames::selection_files() const {
  if (!has_selection) return {};
  return {{folder / selection_name(), selection_name()}};
}

int64_t DatedGames::training_count() const {
  return count - held_out_count(count) - (has_selection ? selection_count(count) : 0);
}

std::optional<ImportCounts> convert_by_date(
    const ImportSpec& spec, const fs::path& folder, const std::optional<DatedGames>& earlier,
    RunListener& listener, const std::function<void(const ImportCounts&)>& progress) {
  Spool spool(folder);
  Chronology chronology;
  UsualName usual_name;
  ImportCounts counts =
      import_pgn(spec, {.game = [&](const std::string& bytes, const auto&) { spool.add(bytes); },
                        .warning = [&](const std::string& line) { listener.warning(line); },
                        .progress = progress,
                        .tags =
                            [&](const chess::PgnTags& tags) {
                              chronology.add(tags);
                              usual_name.add(tags);
                            }});
  progress(counts);  // As in Packs::add_pgn().
  require_converted(spec, counts, listener);
  if (const auto warning = usual_name.warning(); warning && spec.filter.players.empty())
    listener.warning(*warning);
  if (!chronology.is_known() && counts.games_written > 1)
    listener.notice("the games' dates do not differ, so the last ones count as the newest");

  const std::vector<size_t> order = chronology.oldest_first();
  const std::optional<Arrangement> games =
      earlier ? extend(*earlier, order, spool, spec.threads, [&] { progress(counts); })
              : Arrangement{.order = order, .held_out = counts.games_written};
  if (!games) return std::nullopt;
  write_packs({folder, counts.games_written}, games->order, uses_of(*games), spool);
  return counts;
}

}  // namespace tabiya::leela
