#include "tabiya/leela/play/match.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "tabiya/chess/ending.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/play/engine_process.h"
#include "tabiya/leela/play/player.h"
#include "tests/leela/search/helpers.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/shared_data.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Contestant fresh_player(const ContestantDefaults& defaults = {},
                        const std::vector<OptionSetting>& settings = {}) {
  return Contestant::from_net("net", testing::fresh_net(), settings, defaults);
}

std::vector<PlayedGame> games_of(const Contestant& first, const Contestant& second,
                                 MatchOptions options) {
  std::vector<PlayedGame> games;
  options.on_game = [&](const PlayedGame& game) { games.push_back(game); };
  play_match(first, second, options);
  return games;
}

TEST(Match, AHumanSideHasItsNetsLevelWhateverTheLimit) {
  Net net = testing::fresh_net();
  net.human_level = {.temperature = 0.25, .nodes = 30};
  const Contestant human = Contestant::from_net("net", net, {{"Human", "true"}}, {.nodes = 50});
  EXPECT_EQ(human.options.nodes, 30);
  EXPECT_EQ(human.options.human_level, net.human_level);
  const std::atomic<bool> stop = false;
  const std::unique_ptr<Player> player = make_player(human, 1, 0, stop);
  const chess::History start;
  const chess::History can_mate(chess::parse_fen("R3r1k1/5ppp/8/8/8/8/3P1P2/3NK3 w - - 0 40"));
  std::set<std::string> moves;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Turn turn = {.game = &start, .key = RandomKey(seed)};
    player->choose_moves({&turn, 1});
    moves.insert(chess::to_uci(turn.move));
    turn.game = &can_mate;
    player->choose_moves({&turn, 1});
    EXPECT_EQ(chess::to_uci(turn.move), "a8e8");
  }
  EXPECT_GT(moves.size(), 1U);
}

TEST(MatchScore, TheIntervalComesFromThePairs) {
  MatchScore score;
  for (int i = 0; i < 500; ++i) {
    score.add_pair(2, 2);
    score.add_pair(2, 0);
  }
  EXPECT_EQ(score.share(), 0.75);
  EXPECT_NEAR(score.elo(0.75), 190.85, 0.01);
  // The pairs' deviation is a quarter.
  EXPECT_NEAR(score.interval().first, 0.75 - 1.96 * 0.25 / std::sqrt(1000), 1e-3);
  EXPECT_NEAR(score.interval().second, 0.75 + 1.96 * 0.25 / std::sqrt(1000), 1e-3);
  EXPECT_TRUE(std::isfinite(score.elo(1)));
}

TEST(Sprt, ErrsAboutOnceInTwenty) {
  const Sprt sprt = Sprt::parse("0, 30");
  RandomStream draws(RandomKey(3));
  for (const auto& [elo, right] :
       {std::pair(0, Sprt::Verdict::kElo0), std::pair(30, Sprt::Verdict::kElo1)}) {
    const double share = 1 / (1 + std::pow(10, -elo / 400.0));
    const auto points = [&] {
      const double draw = draws.uniform();
      return draw < share - 0.2 ? 2 : draw < share + 0.2 ? 1 : 0;
    };
    int wrong = 0;
    for (int trial = 0; trial < 400; ++trial) {
      MatchScore score;
      while (!sprt.verdict(score)) score.add_pair(points(), points());
      wrong += sprt.verdict(score) == right ? 0 : 1;
    }
    EXPECT_NEAR(wrong, 18, 12);
  }
  for (const char* text : {"5", "5,0", "0,x", "0,5,9"}) EXPECT_FILE_ERROR(Sprt::parse(text), "Elo");
}

TEST(TimeControl, RunsAClock) {
  const TimeControl control = TimeControl::parse("2/1:30+0.5");
  GameClock clock = control.first_clock();
  EXPECT_TRUE(control.charge(clock, 10));
  EXPECT_EQ(clock.moves_to_go, 1);
  EXPECT_TRUE(control.charge(clock, 80));
  EXPECT_EQ(clock.remaining, 91);
  EXPECT_EQ(clock.moves_to_go, 2);
  EXPECT_FALSE(control.charge(clock, 91.1));
  EXPECT_EQ(TimeControl::parse("10").base, 10);
  for (const char* text : {"", "0+1", "10+", "-1", "0/60", "1.5/60", "10+0,1", "inf"})
    EXPECT_FILE_ERROR(TimeControl::parse(text), "not a time control");
}

TEST(Match, ANetDrawsLevelWithItselfFromDistinctOpenings) {
  std::set<std::string> openings;
  const auto check = [&](const PlayedGame& game) {
    const chess::History history = Opening{game.start, game.moves}.game();
    openings.insert(chess::to_fen(history.position(8)));
    EXPECT_EQ(chess::ending_of(history).value_or(chess::Ending{"length"}).cause, game.ending);
  };
  const MatchScore score =
      play_match(fresh_player(), fresh_player(), {.games = 20, .on_game = check});
  EXPECT_EQ(score.games(), 20);
  EXPECT_EQ(score.share(), 0.5);
  EXPECT_EQ(openings.size(), 10U);
}

TEST(Match, TheSeedFixesTheGamesOnAnyNumberOfThreads) {
  const Contestant player = fresh_player({.nodes = 4}, {{"Temperature", "1"}});
  const auto moves_on = [&](int threads) {
    std::vector<std::vector<chess::Move>> moves;
    for (const PlayedGame& game : games_of(player, player, {.games = 4, .concurrency = threads}))
      moves.push_back(game.moves);
    return moves;
  };
  const auto alone = moves_on(1);
  EXPECT_EQ(alone, moves_on(3));
  EXPECT_NE(alone[0], alone[1]);
}

TEST(Match, AStopOrAVerdictEndsItEarly) {
  const Contestant player = fresh_player();
  const Sprt sprt = {0, 100};
  const MatchScore score = play_match(player, player, {.games = 40, .sprt = sprt});
  EXPECT_EQ(sprt.verdict(score), Sprt::Verdict::kElo0);
  EXPECT_EQ(score.games(), 26);

  std::atomic<bool> stop = false;
  int calls = 0;
  const Contestant timed = fresh_player({.has_clock = true});
  const MatchOptions options = {.time_control = TimeControl{1e6},
                                .stop = &stop,
                                .on_progress = [&](auto&&...) { stop = ++calls > 2; }};
  EXPECT_EQ(play_match(timed, timed, options).games(), 0);
}

TEST(Match, SettingsThatCannotWorkAreRefused) {
  EXPECT_FILE_ERROR(fresh_player({}, {{"Tempreature", "1"}}), "Temperature");
  EXPECT_FILE_ERROR(fresh_player({.nodes = 100'000}, {{"Hash", "1"}}), "do not fit");
  EXPECT_FILE_ERROR(fresh_player({.by_value = true}, {{"Nodes", "9"}}), "no search");
  EXPECT_FILE_ERROR(Contestant::load("uci:engine", {}, {}), "needs a limit");
}

TEST(Match, MaiaBeatsAFreshNetEitherWayAndGainsFromSearch) {
  SKIP_WITHOUT_SHARED();
  const std::string maia = testing::shared_dir() / "data/nets/maia-1900.pb.gz";
  const Contestant by_policy = Contestant::load(maia, {}, {});
  EXPECT_GT(play_match(by_policy, fresh_player(), {.games = 20}).interval().first, 0.6);
  const ContestantDefaults by_value = {.by_value = true};
  EXPECT_LT(play_match(fresh_player(by_value), Contestant::load(maia, {}, by_value), {}).share(),
            0.5);
  EXPECT_GT(play_match(Contestant::load(maia, {}, {.nodes = 50}), by_policy, {.games = 10}).share(),
            0.7);
}

class MatchFiles : public ::testing::Test {
 protected:
  std::vector<Opening> book(const std::string& text, const BookOptions& options = {.count = 9}) {
    write_file(dir / "book", text);
    return read_book(dir / "book", options);
  }

  /// An engine that runs `on_go` for each search.
  Contestant engine(const std::string& on_go, const std::vector<OptionSetting>& settings = {},
                    const ContestantDefaults& defaults = {.nodes = 1}) {
    write_file(dir / "my engine",
               "while read -r line; do case $line in\n"
               "uci) echo 'option name Skill Level type spin'\n"
               "echo 'option name UCI_Elo type spin default 1350 min 1350 max 2850'\n"
               "echo 'option name UCI_LimitStrength type check default false'; echo uciok;;\n"
               "isready) echo readyok;;\n"
               "go*) " +
                   on_go + ";;\nesac; done\n");
    return Contestant::load("uci:sh '" + (dir / "my engine").string() + "'", settings, defaults);
  }

  testing::TempDir dir;
};

TEST_F(MatchFiles, ABookIsPgnOrEpd) {
  const std::string pgn =
      "\n[Event \"?\"]\n\n1. e4 e5 2. Nf3 *\n\n[Event \"?\"]\n\n1. f3 e5 2. g4 Qh4# 0-1";
  EXPECT_EQ(book(pgn, {.plies = 2, .count = 9}).at(1).moves.size(), 2U);
  EXPECT_EQ(book(pgn, {.plies = 4, .count = 9}).size(), 1U);
  EXPECT_FILE_ERROR(book(pgn), "book:6: the game is over");
  EXPECT_FILE_ERROR(book("1. e4 e5\n2. Ke3 *"), "book:2: illegal move");
  EXPECT_FILE_ERROR(book("\n"), "no opening");
  std::string epd;
  for (int i = 0; i < 90; ++i) epd += "7k/8/8/8/8/8/8/KR6 w - - " + std::to_string(i) + " 99\r\n";
  EXPECT_FILE_ERROR(book(epd + "7k/8 w - -"), "book:91:");
  std::set<int> sampled;
  for (const Opening& opening : book(epd)) sampled.insert(opening.start.rule50());
  EXPECT_EQ(sampled.size(), 9U);
  EXPECT_GT(*sampled.rbegin(), 45);
}

TEST_F(MatchFiles, ASmallBookStillGivesDifferentGames) {
  const std::string fen = "1r4kr/pp4pp/8/8/8/8/PP4PP/RK5R b KQkq - 0 1";
  std::set<std::string> texts;
  for (const PlayedGame& game :
       games_of(fresh_player(), fresh_player(), {.games = 8, .book = book(fen)})) {
    EXPECT_EQ(chess::to_fen(game.start), fen);
    texts.insert(game.pgn(1, {"net", "net"}));
  }
  EXPECT_GE(texts.size(), 3U);
  EXPECT_FILE_ERROR(play_match(engine(":"), fresh_player(), {.book = book(fen)}), "UCI_Chess960");
}

TEST_F(MatchFiles, AnEngineThatMisbehavesForfeitsByName) {
  const auto check = [&](const Contestant& outside, MatchOptions options, const char* ending,
                         const char* words) {
    options.concurrency = 1;
    const std::vector<PlayedGame> games = games_of(fresh_player(), outside, options);
    ASSERT_EQ(games.size(), 2U);
    for (const PlayedGame& game : games) {
      EXPECT_EQ(game.first_points(), 2);
      EXPECT_EQ(game.ending, ending);
      EXPECT_THAT(game.forfeit, HasSubstr("my engine' " + std::string(words)));
    }
  };
  check(engine("echo out of memory >&2; exit 1"), {}, "crash", "crashed with \"out of memory\"");
  check(engine("echo bestmove a1a1"), {}, "illegal move", "played the illegal move \"a1a1\"");
  check(engine("echo bestmove"), {}, "illegal move", "played the illegal move");
  const MatchOptions timed = {.time_control = TimeControl{0.05, 60}, .opening_plies = 0};
  const Contestant hanging = engine("yes info", {}, {.has_clock = true});
  const PlayedGame game = games_of(hanging, fresh_player(), timed).at(0);
  EXPECT_EQ(game.ending, "hang");
  EXPECT_EQ(game.first_points(), 0);
  const Contestant slow = engine("sleep 0.1; echo bestmove e2e4", {}, {.has_clock = true});
  EXPECT_EQ(games_of(slow, fresh_player(), timed).at(0).first_points(), 0);
}

TEST_F(MatchFiles, AnEngineThatCannotPlayAtAllIsAnError) {
  const auto play = [](const Contestant& outside) { play_match(outside, fresh_player(), {}); };
  EXPECT_FILE_ERROR(play(Contestant::load("uci:no-such-engine", {}, {.nodes = 1})), "cannot run");
  EXPECT_FILE_ERROR(play(Contestant::load("uci:true", {}, {.nodes = 1})), "before its first game");
  EXPECT_FILE_ERROR(play(engine(":", {{"Skill Levle", "1"}})), "Skill Level");
  EXPECT_FILE_ERROR(play(engine(":", {{"uci_elo", "1000"}})), "from 1350 to 2850");
  EXPECT_FILE_ERROR(play(engine(":", {{"UCI_LimitStrength", "yes"}})), "true or false");
}

TEST(EngineProcess, ACommandIsSplitWithNoShell) {
  EXPECT_THAT(command_words(" a 'b c'd  \"it's\" $HOME;x '' "),
              ElementsAre("a", "b cd", "it's", "$HOME;x", ""));
  EXPECT_FILE_ERROR(command_words("a 'b"), "not closed");
}

}  // namespace
}  // namespace tabiya::leela
