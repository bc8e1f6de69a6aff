#include "tabiya/leela/games/pgn/conversion.h"

#include <gmock/gmock.h>

#include <random>
#include <utility>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/games/pgn/filter.h"
#include "tabiya/leela/games/pgn/packing.h"
#include "tabiya/leela/games/pgn/seen_games.h"
#include "tabiya/leela/games/pgn/time_control.h"
#include "tabiya/leela/games/rescoring/rescorer.h"
#include "tests/leela/records/sample_games.h"

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

chess::PgnGame game_in(std::string_view text) {
  return chess::PgnReader([&] { return std::exchange(text, {}); })
      .next()
      .value_or(chess::PgnGame{});
}

Game records_of(const chess::PgnGame& game, const ConversionOptions& options) {
  InflateBuffer buffer;
  return parse_game(gzipped_records(std::get<PlayedRecords>(to_records(game, options))), buffer);
}

Game records_of(std::string_view text, const ConversionOptions& options = {}) {
  return records_of(game_in(text), options);
}

TEST(PgnConversion, RecordsHoldThePlayedMoveAndTheResult) {
  Game game = records_of("1. f3 e5 2. g4 Qh4# 0-1");
  const Game want = testing::game_of_moves("", "f2f3 e7e5 g2g4 d8h4");
  ASSERT_EQ(game.size(), 4U);
  for (size_t ply = 0; ply < game.size(); ++ply) {
    const Record& record = game[ply];
    EXPECT_EQ(record.planes, want[ply].planes);
    EXPECT_EQ(record.played_idx, want[ply].played_idx);
    EXPECT_EQ(record.policy.entries.size(), want[ply].policy.entries.size());
    EXPECT_EQ(record.policy.at(record.played_idx), 1);
    EXPECT_EQ(record.result.q, ply % 2 == 0 ? -1 : 1);
    EXPECT_EQ(record.result.m, 4 - ply);
    EXPECT_EQ(record.best.q, record.result.q);
  }
  EXPECT_EQ(validate(game).moves.size(), 3U);
}

TEST(PgnConversion, OtherMovesBecomePlaceholdersAndEvaluationsTheSearchsValue) {
  const Game game = records_of("e4 {[%eval 3]} e5 {[%eval #-2]} d4 d5 1/2-1/2",
                               {.sides = {false, true}, .skipped_plies = 2, .uses_evals = true});
  std::vector<bool> placeholders;
  for (const Record& record : game) placeholders.push_back(record.is_placeholder());
  EXPECT_THAT(placeholders, ElementsAre(true, true, true, false));
  EXPECT_NEAR(game[1].best.q, -0.5023, 1e-4);
  EXPECT_NEAR(game[1].best.d, 0.4977, 1e-4);
  EXPECT_EQ(game[1].played.q, 1);
  EXPECT_EQ(game[2].best.q, -1);
  EXPECT_EQ(game[3].best.d, 1);
}

TEST(PgnConversion, UnusualStartsCanBeReplayed) {
  for (const char* text :
       {"[Variant \"Chess960\"][FEN \"4k3/8/8/8/8/8/8/RR2K3 w B - 0 1\"] O-O-O Ke7 Kb1 1-0",
        "[Variant \"From Position\"][FEN \"4k3/8/8/8/3pP3/8/8/4K3 b - e3 0 9\"] dxe3 Ke2 Ke7 1-0",
        "[FEN \"4k3/8/8/8/8/8/8/R3K3 w - - 120 90\"] Ra2 Ke7 Ra3 1-0"}) {
    Game game = records_of(text);
    EXPECT_EQ(validate(game).moves.size(), 2U) << text;
  }
}

TEST(PgnConversion, NamesEachFault) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"e4\ne4 1-0", "illegal move 2"},
      {"e4 --\nd4 1-0", "null move 1"},
      {"e4 *", "no result 1"},
      {"[Variant \"Atomic\"] e4 1-0", "other variant 1"},
      {"\n[Event \"?\"] 1-0", "no moves 2"},
      {"[FEN \"8/8\"] e4 1-0", "bad FEN 1"}};
  for (const auto& [text, want] : cases) {
    const auto fault = std::get<chess::PgnFault>(to_records(game_in(text), {}));
    EXPECT_EQ(fault.reason + " " + std::to_string(fault.line), want);
  }
}

TEST(SeenGames, KeepsAllGamesAsItGrows) {
  SeenGames seen(4);
  for (const bool is_new : {true, false}) {
    for (uint64_t i = 0; i < 100; ++i) EXPECT_EQ(seen.add({8 + i * 8}), is_new);
  }
}

TEST(PgnConversion, RandomGamesHaveThePlanesAndLegalMovesOfTheirPositions) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const std::string fen = round % 3 == 0 ? "4k3/1p6/8/8/3pP3/8/6P1/4K2R b K e3 0 9"
                                           : chess::to_fen(chess::Position::start());
    chess::History history(chess::parse_fen(fen));
    chess::PgnGame game = {.tags = {{{"FEN", fen}}}, .last_word = "1-0"};
    for (int ply = 0; ply <= round * round / 20; ++ply) {
      const chess::MoveList legal = chess::legal_moves(history.current());
      if (legal.empty()) break;
      const chess::Move move = legal[static_cast<int>(random() % legal.size())];
      game.moves.push_back(
          {.text = chess::to_uci(move), .eval = {{static_cast<float>(random() % 9)}}});
      history.play(move);
    }
    if (chess::legal_moves(history.current()).empty()) game.last_word = "*";
    const Game records = records_of(game, {.uses_evals = round % 2 == 0});
    ASSERT_EQ(records.size(), game.moves.size());
    for (int ply = 0; ply < history.plies(); ++ply) {
      const chess::Position& position = history.position(ply);
      Record want = records[ply];
      encode_position(history, ply, {1}, want);
      want.policy = {};
      for (const chess::Move move : chess::legal_moves(position)) {
        want.policy.entries.push_back(
            {static_cast<uint16_t>(policy_index(move, position.to_move())),
             chess::to_uci(move) == game.moves[ply].text ? 1.0F : 0.0F});
      }
      ASSERT_TRUE(serialize_record(records[ply]) == serialize_record(want)) << round << " " << ply;
    }
  }
}

std::string choice_of(GameFilter& filter, const std::string& tags) {
  const auto choice = filter.choose(game_in(tags));
  if (const auto* reason = std::get_if<std::string>(&choice)) return *reason;
  const Sides sides = std::get<Sides>(choice);
  return std::string(sides[0] ? "w" : "") + (sides[1] ? "b" : "");
}

TEST(GameFilter, FindsPlayersInAnyCaseAndNamesTheNearest) {
  GameFilter filter({.players = {"émile", "ИВАН", "Garry Kasparow"}});
  EXPECT_EQ(choice_of(filter, "[White \"E\u0301mile\"][Black \"Kasparov, Garry\"]"), "w");
  EXPECT_EQ(choice_of(filter, "[White \"Émile \"][Black \"Иван\"]"), "wb");
  EXPECT_EQ(choice_of(filter, "[White \"Emile\"][Black \"X\"]"), "other players");
  EXPECT_EQ(choice_of(filter, "[White \"Emile\"][Black \"?\"]"), "unknown players");
  EXPECT_THAT(filter.absent_players(),
              ElementsAre(HasSubstr("the nearest are \"Kasparov, Garry\", ")));
}

TEST(GameFilter, KeepsToRatingsTimeControlsAndDates) {
  GameFilter ratings({.players = {"a"}, .min_rating = 1500, .max_rating = 1600});
  EXPECT_EQ(choice_of(ratings, R"([White "a"][WhiteElo "1600"][BlackElo "900"])"), "w");
  EXPECT_EQ(choice_of(ratings, R"([Black "a"][WhiteElo "1600"][BlackElo "?"])"), "unknown rating");
  GameFilter dates({.first_day = 20250501, .last_day = 20250531});
  EXPECT_EQ(choice_of(dates, R"([Date "2025.05.??"])"), "wb");
  EXPECT_EQ(choice_of(dates, R"([Date "????.??.??"][UTCDate "2025.05.31"])"), "wb");
  EXPECT_EQ(choice_of(dates, R"([Date "2025.??.??"])"), "unknown date");
  EXPECT_EQ(choice_of(dates, R"([Date "2024.??.??"])"), "other date");
  GameFilter speeds({.time_controls = {"blitz", "60"}});
  const auto choice = [&](const std::string& control, const std::string& more = "") {
    return choice_of(speeds, "[TimeControl \"" + control + "\"]" + more);
  };
  for (const char* control : {"120+2", "300", "60+0", "1 min", "40/300+1", "3 mins + 2 sec", "5'"})
    EXPECT_EQ(choice(control), "wb") << control;
  for (const char* control :
       {"120+1", "300+5", "-", "1/86400", "40/7200:1800+30", "60 mins", "1 in 5 days", "10.9+0.1"})
    EXPECT_EQ(choice(control), "other time control") << control;
  for (const char* control : {"?", "", "0", "inf", "1:30:00", "G/30", "5 moves"})
    EXPECT_EQ(choice(control), "unknown time control") << control;
  EXPECT_EQ(choice("?", R"([WhiteTimeControl "300"][BlackTimeControl "240+1"])"), "wb");
  EXPECT_EQ(choice("300+5", R"([Site "Chess.com"])"), "wb");
  EXPECT_EQ(time_category_of("1800", {{{"Site", "Chess.com"}}}), "rapid");
  EXPECT_EQ(time_category_of("1800"), "classical");
}

}  // namespace
}  // namespace tabiya::leela
