#include "tabiya/leela/recipes/selfplay_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/tools/played_games.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::leela {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Elo, value, low, high);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SelfPlayTally, games, plies, positions, draws, played_out,
                                   wrong_calls, policy_kld, net_q, net_q_squares);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SelfPlayRound, step, net_step, games, surplus, elo, reference);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SelfPlayState, start, seed, settings, keeps_games, rounds);

namespace {

constexpr int kFormat = 1;
constexpr int64_t kMaxBytes = 1 << 28;

bool is_sound(const SelfPlayState& state) {
  int64_t number = 0;
  return state.settings.nodes >= 1 && state.settings.nodes <= kMaxSelfPlayNodes &&
         std::ranges::all_of(state.rounds, [&](const SelfPlayRound& round) {
           ++number;
           return round.games.games > 0 && round.games.positions >= round.games.games &&
                  round.reference >= 0 && round.reference <= number;
         });
}

double mean_elo(std::span<const SelfPlayRound> rounds) {
  double sum = 0;
  for (const SelfPlayRound& round : rounds) sum += round.elo.value;
  return sum / static_cast<double>(rounds.size());
}

}  // namespace

Elo Elo::plus(const MatchScore& score) const {
  const double lead = score.elo(score.share());
  const auto [lower, upper] = score.interval();
  return {value + lead, value + lead - std::hypot(value - low, lead - score.elo(lower)),
          value + lead + std::hypot(high - value, score.elo(upper) - lead)};
}

std::string Elo::text() const {
  return fmt::format("{:+} ({:+} to {:+})", std::lround(value), std::lround(low),
                     std::lround(high));
}

Scalars SelfPlayRound::scalars() const {
  Scalars values = {{"elo", elo.value},
                    {"elo_low", elo.low},
                    {"elo_high", elo.high},
                    {"games", static_cast<double>(games.games)},
                    {"game_length", games.game_length()},
                    {"draw_share", games.draw_share()},
                    {"policy_kld", games.mean_policy_kld()},
                    {"value_spread", games.value_spread()}};
  if (games.played_out > 0) {
    values["wrong_resignation_share"] =
        static_cast<double>(games.wrong_calls) / static_cast<double>(games.played_out);
  }
  return values;
}

std::optional<SelfPlayState> SelfPlayState::read(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / kFileName;
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) return std::nullopt;
  std::string cause = "a number is out of range";
  try {
    const auto json = nlohmann::json::parse(decode_text(read_file(file, kMaxBytes)));
    if (json.at("format") != kFormat)
      throw Error(file.string() + ": has a newer format than this program reads", "update tabiya");
    if (auto state = json.get<SelfPlayState>(); is_sound(state)) return state;
  } catch (const nlohmann::json::exception& error) {
    cause = error.what();
  }
  throw Error(fmt::format("{}: is damaged: {}", file.string(), cause),
              "restore it, or start a run in another folder --from the newest net");
}

void SelfPlayState::write(const std::filesystem::path& folder) const {
  nlohmann::json json = *this;
  json["format"] = kFormat;
  write_file(folder / kFileName, json.dump(1) + '\n');
}

SelfPlayRound SelfPlayState::round(int64_t number) const {
  return number == 0 ? SelfPlayRound() : rounds.at(number - 1);
}

int64_t SelfPlayState::window_start(const SelfPlayTally& newest, int64_t base_positions,
                                    int64_t max_games) const {
  // These are KataGo's: past its base, the window first grows by 0.4 for each new position.
  constexpr double kGrowth = 0.4;
  constexpr double kExponent = 0.75;
  int64_t all = newest.positions;
  for (const SelfPlayRound& round : rounds) all += round.games.positions;
  const auto base = static_cast<double>(base_positions);
  const double window =
      base * (1 + kGrowth * (std::pow(static_cast<double>(all) / base, kExponent) - 1) / kExponent);
  int64_t oldest = std::ssize(rounds) + 1;
  for (SelfPlayTally held = newest;
       oldest > 1 && static_cast<double>(held.positions) < window && held.games < max_games;) {
    const SelfPlayTally& older = rounds[--oldest - 1].games;
    held.positions += older.positions;
    held.games += older.games;
  }
  return oldest;
}

bool SelfPlayState::has_collapsed() const {
  // A run from zero that goes on to learn can look like this for a dozen rounds.
  constexpr size_t kRounds = 20;
  constexpr double kMinDrawShare = 0.9;
  constexpr double kMaxValueSpread = 0.05;
  return rounds.size() >= kRounds &&
         std::ranges::all_of(std::span(rounds).last(kRounds), [](const SelfPlayRound& round) {
           return round.games.draw_share() >= kMinDrawShare &&
                  round.games.value_spread() <= kMaxValueSpread;
         });
}

int64_t SelfPlayState::stalled_rounds() const {
  // A round's Elo is uncertain by about 25, so a mean of fewer rounds would raise false alarms.
  constexpr size_t kMinRounds = 12;
  constexpr double kMinGain = 5;
  const size_t count = std::max(kMinRounds, rounds.size() / 4);
  if (rounds.size() < 2 * count) return 0;
  const std::span recent = std::span(rounds).last(2 * count);
  return mean_elo(recent.last(count)) < mean_elo(recent.first(count)) + kMinGain
             ? std::ssize(recent)
             : 0;
}

}  // namespace tabiya::leela
