#include "tabiya/leela/tools/played_games.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/games/stored_game.h"
#include "tabiya/leela/play/engine.h"
#include "tabiya/leela/run/ranks/leader.h"
#include "tabiya/leela/util/checksum.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {

namespace fs = std::filesystem;
using Json = nlohmann::json;

NLOHMANN_JSON_SERIALIZE_ENUM(Precision, {{Precision::kAuto, "auto"}, {Precision::kF32, "f32"}});
NLOHMANN_JSON_SERIALIZE_ENUM(SelfPlaySearch, {{SelfPlaySearch::kGumbel, "gumbel"},
                                              {SelfPlaySearch::kPuct, "puct"},
                                              {SelfPlaySearch::kReview, "review"}});

namespace {

void each_setting(auto& settings, const auto& visit) {
  visit("nodes", settings.nodes);
  visit("search", settings.search);
  visit("chess960", settings.chess960);
  visit("book", settings.book);
  visit("encoding", settings.encoding);
  visit("opening_plies", settings.opening_plies);
  visit("syzygy_paths", settings.syzygy_paths);
  visit("resign_threshold", settings.resign_threshold);
  visit("min_value_range", settings.min_value_range);
  visit("precision", settings.precision);
}

}  // namespace

void to_json(Json& json, const SelfPlaySettings& settings) {
  each_setting(settings, [&](const char* name, const auto& value) { json[name] = value; });
}

void from_json(const Json& json, SelfPlaySettings& settings) {
  each_setting(settings, [&](const char* name, auto& value) { json.at(name).get_to(value); });
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GameOrder, net, settings, seed, folder, prefix, first, end,
                                   seconds);

namespace {
constexpr const char* kOriginName = ".selfplay";
constexpr int kOriginFormat = 1;

bool is_there(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file, ignored);
}

Game read_game(const fs::path& file, InflateBuffer& buffer) {
  try {
    Game game = parse_game(read_file(file, kMaxGameBytes), buffer);
    check_trainable(game);
    return game;
  } catch (const BadGame& fault) {
    throw Error(fmt::format("{}: {}", file.string(), fault.what()),
                "delete it, and that game is played again");
  }
}

/// It is an empty object if there is none, or if it is damaged.
Json origin_in(const fs::path& folder) {
  constexpr int64_t kMaxBytes = 1 << 16;
  if (!is_there(folder / kOriginName)) return Json::object();
  const Json origin = Json::parse(read_file(folder / kOriginName, kMaxBytes), nullptr, false);
  return origin.is_object() ? origin : Json::object();
}

}  // namespace

fs::path GameOrder::file_of(int64_t number) const {
  return fs::path(folder) / fmt::format("{}{:06}.gz", prefix, number + 1);
}

const SelfPlay& GameMaker::prepare(const SelfPlaySettings& settings) {
  if (selfplay_ && selfplay_->settings() == settings) return *selfplay_;
  return selfplay_.emplace(settings, std::bind_front(&RunListener::notice, &listener_));
}

std::vector<int64_t> GameMaker::play_share(const GameOrder& order, SelfPlayTally& tally,
                                           bool& was_stopped) {
  const Stopwatch watch;
  distributed::Group* const group = options_.job.group;
  std::vector<int64_t> missing;
  int64_t seen = 0;
  for (int64_t number = order.first + (group != nullptr ? group->rank() : 0); number < order.end;
       number += options_.job.ranks()) {
    is_there(order.file_of(number)) ? static_cast<void>(++seen) : missing.push_back(number);
  }
  std::vector<int64_t> played;
  if (missing.empty()) return played;
  const auto net =
      predictor_for(load_player(order.net, /*needs_value=*/true).net,
                    {.device = options_.device, .precision = order.settings.precision});
  std::mutex mutex;
  const int64_t positions_before = new_positions_;
  const auto on_game = [&](int64_t number, const Game& game) {
    Temporary file(order.file_of(number), Temporary::Kind::kFile);
    file.append(gzip(serialize_game(game)));
    file.commit(IfExists::kFail);
    const std::lock_guard lock(mutex);
    played.push_back(number);
    tally.add(game, order.settings.resign_threshold);
    new_positions_ += std::ranges::count(game, false, &Record::is_placeholder);
  };
  const auto goes_on = [&] {
    if (group != nullptr) group->touch();
    std::unique_lock lock(mutex);
    const int64_t games = seen + std::ssize(played);
    const int64_t positions = new_positions_ - positions_before;
    lock.unlock();
    if (options_.on_progress) options_.on_progress(games, positions);
    return watch.elapsed().count() < order.seconds && !(options_.stop != nullptr && *options_.stop);
  };
  prepare(order.settings).play(*net, RandomKey(order.seed), missing, {on_game, goes_on});
  was_stopped = played.size() < missing.size();
  std::ranges::sort(played);
  return played;
}

bool GameMaker::make(const GameOrder& order, SelfPlayTally& tally) {
  const Stopwatch watch;
  remove_stale_temporaries(order.folder);
  bool was_stopped = false;
  std::vector<int64_t> played;
  const auto play = [&] { played = play_share(order, tally, was_stopped); };
  Leader* const leader = options_.job.leader;
  leader == nullptr ? play() : leader->play(Json(order).dump(), play);
  // Reading the other ranks' games, and planning a run on them, may take minutes.
  if (options_.job.group != nullptr) options_.job.group->excuse();

  was_stopped = was_stopped || watch.elapsed().count() >= order.seconds ||
                (options_.stop != nullptr && *options_.stop);
  bool is_complete = true;
  InflateBuffer buffer;
  for (int64_t number = order.first; number < order.end; ++number) {
    if (std::ranges::binary_search(played, number)) continue;
    const fs::path file = order.file_of(number);
    if (is_there(file)) {
      tally.add(read_game(file, buffer), order.settings.resign_threshold);
    } else if (was_stopped) {
      is_complete = false;
    } else {
      throw Error(file.string() + ": another rank has played this game, but it is not here",
                  "put the run's folder on a disk that all ranks share");
    }
  }
  return is_complete;
}

void GameMaker::obey(const std::string& sent) {
  SelfPlayTally tally;
  bool was_stopped = false;
  play_share(Json::parse(sent).get<GameOrder>(), tally, was_stopped);
}

void claim_game_folder(const GameOrder& order, OutputOwner& outputs) {
  outputs.lock(order.folder);
  Json origin = order.settings;
  origin.update({{"format", kOriginFormat},
                 {"net", file_checksum(order.net)},
                 {"book", order.settings.book.empty() ? "" : file_checksum(order.settings.book)},
                 {"syzygy_paths", !order.settings.syzygy_paths.empty()},
                 {"seed", order.seed}});
  const Json stored = origin_in(order.folder);
  if (stored == origin) return;
  const std::vector<std::string> names = entry_names(order.folder);
  const auto game = std::ranges::find_if(
      names, [&](const std::string& name) { return name.starts_with(order.prefix); });
  if (game != names.end()) {
    std::string what = Json::diff(stored, origin)[0].value("path", "/").substr(1);
    for (const auto& [key, words] : {std::pair("nodes", "number of --nodes"),
                                     {"search", "--search"},
                                     {"chess960", "choice of --chess960"},
                                     {"opening_plies", "number of --opening-plies"},
                                     {"syzygy_paths", "choice of --syzygy-paths"},
                                     {"resign_threshold", "chance for --resign"}}) {
      if (what == key) what = words;
    }
    throw Error(stored.empty() ? fmt::format("{}: holds games already, such as {}", order.folder,
                                             (fs::path(order.folder) / *game).string())
                               : fmt::format("{}: holds games that were played with another {}",
                                             order.folder, what),
                "use another folder");
  }
  write_file(fs::path(order.folder) / kOriginName, origin.dump(2) + '\n');
}

bool holds_games_of(const fs::path& folder, const fs::path& net) {
  const auto is_own = [](const std::string& name) {
    return name.starts_with('.') || name.starts_with(GameOrder().prefix);
  };
  return origin_in(folder)["net"] == file_checksum(net) &&
         std::ranges::all_of(entry_names(folder), is_own);
}

}  // namespace tabiya::leela
