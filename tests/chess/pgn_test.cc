#include "tabiya/chess/pgn.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "tabiya/chess/ending.h"
#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/pgn_writer.h"
#include "tabiya/chess/san.h"
#include "tabiya/engine/io/file.h"
#include "tests/support/shared_data.h"

namespace tabiya::chess {
namespace {

using ::testing::ElementsAre;

std::vector<PgnGame> games_in(std::string_view text, size_t piece = 1 << 16) {
  PgnReader reader([&] {
    const std::string_view next = text.substr(0, piece);
    text.remove_prefix(next.size());
    return next;
  });
  std::vector<PgnGame> games;
  while (std::optional<PgnGame> game = reader.next()) games.push_back(*game);
  return games;
}

History played(const PgnGame& game) {
  History history(game.tags["FEN"].empty() ? Position::start() : parse_fen(game.tags["FEN"]));
  for (const PgnMove& move : game.moves)
    history.play(parse_san(move.text, history.current(), legal_moves(history.current())));
  return history;
}

/// Each game's last position and result, or its fault and line.
std::vector<std::string> outcomes_of(std::string_view text) {
  std::vector<std::string> outcomes;
  for (const PgnGame& game : games_in(text, 7)) {
    outcomes.push_back(game.fault
                           ? game.fault->reason + " " + std::to_string(game.fault->line)
                           : to_fen(played(game).current()) + " " + std::string(game.result()));
  }
  return outcomes;
}

/// With an en-passant square only if the capture is legal.
std::string strict_fen(const Position& position) {
  Setup setup = position.setup();
  const MoveList moves = legal_moves(position, position.board().pieces(kPawn));
  if (std::ranges::none_of(moves, [&](Move move) { return move.to() == setup.en_passant; }))
    setup.en_passant.reset();
  return to_fen(Position(setup));
}

TEST(Pgn, APromotionsPieceMayStandInBrackets) {
  const std::string start = "[FEN \"7k/P7/8/8/8/8/8/K7 w - - 0 1\"]\n";
  EXPECT_THAT(outcomes_of(start + "1. a8(R)+ (1. a8(Q)+) Kg7 1-0"),
              ElementsAre("R7/6k1/8/8/8/8/8/K7 w - - 1 2 1-0"));
  EXPECT_EQ(outcomes_of("1. Nf3 e5(N) 2. Ng1(N) 0-1(B)"), outcomes_of("1. Nf3 e5 2. Ng1 0-1"));
}

TEST(Pgn, TagsWithoutMovesDoNotLendTheirPlayersToTheNextGame) {
  const std::string game = "[Event \"E\"]\n[White \"B\"]\n[White \"B\"]\n1. e4 1-0\n";
  EXPECT_THAT(outcomes_of("[Site \"S\"] [White \"A\"]\n\n" + game + game),
              ElementsAre(to_fen(Position::start()) + " *", outcomes_of(game).at(0),
                          outcomes_of(game).at(0)));
  EXPECT_FALSE(games_in(game).at(0).fault);
}

TEST(PgnGolden, ReadsWhatPythonChessReads) {
  SKIP_WITHOUT_SHARED();
  const std::filesystem::path data = tabiya::testing::shared_dir() / "data";
  const auto golden = nlohmann::json::parse(read_file(data / "golden/pgn.json", 1 << 20));
  int final_positions = 0;
  for (const auto& [name, want] : golden.at("files").items()) {
    SCOPED_TRACE(name);
    const std::vector<PgnGame> games = games_in(read_file(data / "pgn" / name, 1 << 24));
    ASSERT_EQ(games.size(), want.at("game_count"));
    size_t plies = 0;
    std::map<std::string, int> results;
    for (const PgnGame& game : games) {
      EXPECT_FALSE(game.fault);
      plies += game.moves.size();
      ++results[std::string(game.result())];
    }
    EXPECT_EQ(plies, want.at("total_plies"));
    EXPECT_EQ(nlohmann::json(results), want.at("results"));
    for (size_t i = 0; i < want.at("games").size(); ++i) {
      const auto& game = want.at("games")[i];
      EXPECT_EQ(games[i].moves.size(), game.at("plies"));
      EXPECT_EQ(games[i].result(), game.at("result").get<std::string>());
      const bool is_chess = game.at("variant") == "standard" || game.at("variant") == "chess960";
      if (!is_chess || std::ranges::any_of(games[i].moves, &PgnMove::is_null)) continue;
      EXPECT_EQ(strict_fen(played(games[i]).current()), game.at("final_fen").get<std::string>());
      ++final_positions;
    }
  }
  EXPECT_GT(final_positions, 40);
}

TEST(Pgn, AGameIsTheSameHoweverItIsTyped) {
  const std::string start = "[FEN \"r3k3/1P6/8/8/8/8/8/4K2R w Kq - 0 1\"]";
  for (const char* moves :
       {"\n\n1. O-O Rd8 2. b8=Q Kd7 1-0\n", "\r\n1.0-0 Rd8\r\n2.b8Q Kd7 1-0",
        "\r1. o-o 1... Rd8 2. b8=q Kd7 1-0\r", " O-O ♜d8N b8=Q ♚d7 1-0 1-0\n-----\nWhite wins",
        "\ne1g1 a8d8 b7b8q e8d7 1-0", " 1. Ke1-g1!? $1 Ra8-d8 ; rest\n2. b8=Q! +- Kd7 1-0",
        "\n{a [comment] (} 1. O-O (1. Rh8+ {)} (1. Kd1) 1... Kd7 0-1) Rd8 2. b8=Q Kd7 1-0",
        "\n[Result \"1-0\"]\n% escaped\n1. O-O Rd8 2. b8=Q Kd7"}) {
    EXPECT_THAT(outcomes_of(start + moves), ElementsAre("1Q1r4/3k4/8/8/8/8/8/5RK1 w - - 1 3 1-0"))
        << moves;
  }
}

TEST(Pgn, AFaultCostsOnlyItsOwnGame) {
  const std::string good = "[Event \"good\"]\n1. e4 1-0\n";
  const std::string outcome = outcomes_of(good).at(0);
  std::string endless;
  for (size_t i = 0; i <= kMaxPgnPlies / 4; ++i) endless += "Nf3 Nf6 Ng1 Ng8 ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"1. e4 { open\n", "unclosed comment 4"},
      {"1. e4 (1. d4 1-0\n", "unclosed variation 4"},
      {"1. e4 [%clk 0:01:00] e5\n2. d4 1-0\n", "malformed tag 4"},
      {"[Result \"0-1\"] 1. e4 1-0\n", "two results 4"},
      {"1. e4 " + std::string(300, '(') + std::string(300, ')') + " 1-0\n", "nested too deep 4"},
      {endless + "1-0\n", "too long 4"}};
  for (const auto& [bad, fault] : cases) {
    EXPECT_THAT(outcomes_of((good + "[Event \"bad\"]\n").append(bad).append(good)),
                ElementsAre(outcome, fault, outcome));
  }
}

TEST(Pgn, KeepsTagsAndEvaluations) {
  const PgnGame game =
      games_in(
          R"([White "A \"B\" C\\"] [Black "D "E" F"] e4 { [%eval -0.25] } e5 {[%clk 0:01:00] [%eval #3]} d4 *)")
          .at(0);
  EXPECT_EQ(game.tags["White"], R"(A "B" C\)");
  EXPECT_EQ(game.tags["Black"], R"(D "E" F)");
  EXPECT_EQ(game.moves.at(0).eval.value_or(PgnEval{}).number, -0.25);
  EXPECT_TRUE(game.moves.at(1).eval.value_or(PgnEval{}).is_mate);
  EXPECT_FALSE(game.moves.at(2).eval);
}

TEST(San, RefusesWhatIsIllegalOrAmbiguous) {
  const Position position = parse_fen("4k3/P7/8/8/8/8/4K3/R6R w - - 0 1");
  for (const char* text : {"Rd1", "a8", "O-O", "Nf3", "e4", "†b1", "R@b1", "a8=K"})
    EXPECT_THROW(parse_san(text, position, legal_moves(position)), Error) << text;
}

TEST(Pgn, RandomGamesSurviveBeingWritten) {
  std::mt19937 random(1);
  std::set<std::string_view> endings;
  for (int i = 0; i < 60; ++i) {
    History history;
    std::vector<Move> moves;
    std::optional<Ending> ending;
    while (!(ending = ending_of(history))) {
      const MoveList legal = legal_moves(history.current());
      moves.push_back(legal[static_cast<int>(random() % legal.size())]);
      history.play(moves.back());
    }
    endings.insert(ending->cause);
    const PgnGame game = games_in(pgn_text({{{"White", "\"]\\"}, {"Result", "0-1"}}}, moves)).at(0);
    EXPECT_EQ(played(game).current(), history.current());
    EXPECT_EQ(game.tags["White"], "\"]\\");
  }
  EXPECT_GE(endings.size(), 4U);
}

}  // namespace
}  // namespace tabiya::chess
