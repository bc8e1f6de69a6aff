#include "tabiya/leela/loader/game_reader.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/loader/stop.h"

namespace tabiya::leela {
namespace {

using Plan = GameReader::Plan;

constexpr size_t kListLookAhead = 64;

std::vector<uint32_t> plies_for(const Plan& plan, size_t route, const Game& game, const Use& use) {
  return plan.routes[route].picker->plies(game, use.key, use.number,
                                          route == plan.caching_route ? use.later_uses : 0);
}

/// The records are moved out of the game.
std::vector<Position> take_positions(Game& game, const std::vector<uint32_t>& plies,
                                     PositionId id) {
  std::vector<std::shared_ptr<const Record>> records(game.size());
  std::vector<Position> positions;
  positions.reserve(plies.size());
  for (const uint32_t ply : plies) {
    if (!records[ply]) records[ply] = std::make_shared<const Record>(std::move(game[ply]));
    id.ply = ply;
    positions.push_back({id, records[ply]});
  }
  return positions;
}

void fit_to_model(const Plan& plan, const Route& route, Game& game) {
  for (Record& record : game) {
    if (route.uses_old_ply_counts && record.result.m == 0) record.result.m = record.old_ply_count;
  }
  const bool converts = game.front().input_format != plan.input_format;
  // Replaying also fixes the moves of some canonical games, unless a rescorer already has.
  const bool repairs = InputFormat{plan.input_format}.is_canonical() && route.rescorers.empty();
  if (!converts && !repairs && !plan.twin_format) return;
  const Replay replayed = replay(game);
  if (converts) convert_format(game, replayed, {plan.input_format});
  // The conversion may have changed the transform of the opponent's move.
  for (size_t ply = 0; converts && ply + 1 < game.size(); ++ply)
    game[ply].opp_played_idx = game[ply + 1].played_idx;
  if (plan.twin_format) add_twins(game, replayed, {*plan.twin_format});
}

void follow_route(const Plan& plan, Game game, GameId id, const std::optional<Use>& use,
                  GameRead& read) {
  const size_t index = read.routes.size();
  const Route& route = plan.routes[index];
  Routed& routed = read.routes.emplace_back();
  routed.seconds.resize(route.meters.size());
  // Rescoring changes nothing that the choice of plies depends on, and is cheaper once they are
  // known.
  std::vector<uint32_t> plies;
  if (use) {
    const Timer timer(routed.seconds.back());
    plies = plies_for(plan, index, game, *use);
  }
  for (size_t i = 0; i < route.rescorers.size(); ++i) {
    const Timer timer(routed.seconds[i]);
    read.failed = route.meters[i];
    const bool is_last = i + 1 == route.rescorers.size();
    (*route.rescorers[i])(game, use&& is_last ? Wanted(game.size(), plies) : Wanted());
  }
  read.failed = nullptr;
  const Timer timer(routed.seconds.back());
  fit_to_model(plan, route, game);
  if (use) {
    routed.positions = take_positions(game, plies, {route.unpacker, id});
  } else {
    routed.game = std::make_shared<const Game>(std::move(game));
  }
}

Game load(const Plan& plan, const GameLocation& location, GameRead& read) {
  thread_local std::string stored;
  thread_local InflateBuffer inflated;
  const Timer timer(read.seconds);
  read_stored_game(location, stored, read.stamp);
  Game game = parse_game(stored, inflated);
  read.hash = hash_game(game);
  if (!plan.share.contains(read.hash)) {
    read.exclusion = Exclusion::kOtherShare;
    return game;
  }
  check_trainable(game);
  for (const Record& record : game) {
    if (plan.weights && !record.is_placeholder()) read.weight += plan.weights->of(record);
  }
  return game;
}

GameRead read_game(const Plan& plan, GameId id, const GameLocation& location,
                   const std::optional<Use>& use) {
  GameRead read;
  try {
    Game game = load(plan, location, read);
    if (!read.has_game()) return read;
    while (read.routes.size() + 1 < plan.routes.size()) follow_route(plan, game, id, use, read);
    follow_route(plan, std::move(game), id, use, read);
  } catch (const UnreadableGame& fault) {
    read.fault = fault;
    read.may_recover = true;
  } catch (const BadGame& fault) {
    read.fault = fault;
  }
  return read;
}

/// A mount that has gone leaves an empty folder, or one that cannot be listed.
bool has_vanished(const std::filesystem::path& folder) {
  std::error_code error;
  return std::filesystem::is_empty(folder, error) || error;
}

}  // namespace

GameReader::GameReader(Catalog& catalog, Plan plan, Workers& workers, const LoaderOptions& options)
    : catalog_(catalog),
      plan_(std::make_shared<const Plan>(std::move(plan))),
      workers_(workers),
      options_(options) {}

GameReader::Request GameReader::request(GameId game, std::optional<Use> use, bool urgent) {
  auto work = [plan = plan_, game, location = catalog_.locate(game), use] {
    return read_game(*plan, game, location, use);
  };
  return {game, use, workers_.start(std::move(work), urgent)};
}

GameRead GameReader::take(Request& request, Purpose purpose) {
  GameRead read = finish(request);
  read.is_gone = read.fault && catalog_.was_replaced(request.game, read.stamp);
  if (read.is_gone) return read;
  const std::string& folder = catalog_.folder();
  bool has_waited = false;
  // The job may have failed in an outage that is over, so it is read again in any case.
  for (bool was_there = false; read.may_recover && has_read_a_game_;) {
    if (has_vanished(folder)) {
      if (!std::exchange(has_waited, true)) {
        options_.waiting(folder +
                         ": the folder of games is gone or empty; waiting until it is back");
      }
      was_there = false;
      pause(kRetryPause, options_);
    } else if (std::exchange(was_there, true)) {
      break;
    } else {
      read = finish(request);
    }
  }
  if (has_waited) options_.notice(folder + ": the folder of games is back");
  if (read.fault && !read.may_recover) catalog_.doubt(request.game, read.stamp);
  if (read.failed != nullptr) ++read.failed->counts.at("failed_rescores");
  has_read_a_game_ = has_read_a_game_ || !read.fault;
  if (read.has_game()) consult_ledger(request.game, read, purpose);
  return read;
}

/// Games are taken in the order of their draws, so the outcome does not depend on the read-ahead.
void GameReader::consult_ledger(GameId game, GameRead& read, Purpose purpose) {
  if (plan_->side == LedgerSide::kNeither) return;
  GameLedger& ledger = *options_.ledger;
  const bool trains = plan_->side == LedgerSide::kTraining;
  if (trains ? ledger.is_reserved(read.hash)
             : ledger.status(read.hash) == GameLedger::Status::kTrained) {
    read.exclusion = Exclusion::kLedger;
    if (trains && !std::exchange(told_of_reserved_game_, true)) {
      options_.warning(catalog_.describe(game) +
                       ": the run uses this game for validation, so training skips it, and any "
                       "others like it\n  fix: to train on such games, keep their copies out of "
                       "the validation data");
    }
  } else if (purpose == Purpose::kUse) {
    trains ? ledger.add_trained(read.hash) : ledger.reserve(read.hash);
  }
}

GameRead GameReader::finish(Request& request) {
  if (request.is_spent) request = this->request(request.game, request.use, /*urgent=*/true);
  GameRead read = await(request.job, options_);
  request.is_spent = true;
  if (plan_->load != nullptr) plan_->load->load_seconds += read.seconds;
  for (size_t route = 0; route < read.routes.size(); ++route) {
    const std::vector<double>& seconds = read.routes[route].seconds;
    for (size_t i = 0; i < seconds.size(); ++i) {
      plan_->routes[route].meters[i]->loads.at("load").load_seconds += seconds[i];
    }
  }
  return read;
}

void GameReader::read_each(const std::vector<GameId>& games, Purpose purpose,
                           FunctionRef<bool(GameId, const GameRead&)> visit) {
  std::deque<Request> requests;
  size_t requested = 0;
  const size_t look_ahead = std::max<size_t>(kListLookAhead, 4 * workers_.threads());
  for (const GameId game : games) {
    while (requested < games.size() && requests.size() < look_ahead) {
      requests.push_back(request(games[requested++], std::nullopt));
    }
    if (!visit(game, take(requests.front(), purpose))) return;
    requests.pop_front();
  }
}

std::vector<Position> GameReader::pick(size_t route, GameId id,
                                       const std::shared_ptr<const Game>& game, const Use& use,
                                       bool share) const {
  std::vector<Position> positions;
  for (const uint32_t ply : plies_for(*plan_, route, *game, use)) {
    const Record& record = (*game)[ply];
    positions.push_back({{plan_->routes[route].unpacker, id, ply},
                         share ? std::shared_ptr<const Record>(game, &record)
                               : std::make_shared<const Record>(record)});
  }
  return positions;
}

void GameReader::count_delivery(size_t route) const {
  const Route& stages = plan_->routes[route];
  for (size_t i = 0; i < stages.rescorers.size(); ++i) stages.meters[i]->queues.front().pass();
}

}  // namespace tabiya::leela
