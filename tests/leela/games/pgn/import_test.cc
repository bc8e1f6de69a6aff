// Files as people have them. Each kind of fault has a file in tests/fixtures/pgn, and other cases.

#include <gmock/gmock.h>

#include <cmath>

#include "tabiya/chess/fen.h"
#include "tabiya/leela/games/rescoring/rescorer.h"
#include "tabiya/leela/games/result_check.h"
#include "tabiya/leela/util/text.h"
#include "tests/leela/games/pgn/imported.h"

namespace tabiya::leela::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Not;
using Cases = std::vector<std::pair<std::string, std::string>>;

const std::string kStart = chess::to_fen(chess::Position::start());
const std::string kOdds = "[FEN \"rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNB1KBNR w KQkq - 0 1\"]\n";
const std::string kTags = "[Event \"E\"]\n[White \"A\"]\n[Black \"B\"]\n";
const std::string kGame = kTags + "\n1. d4 d5 2. c4 1-0\n\n";

void expect_texts(const Cases& cases, const ImportSpec& spec = {}) {
  for (const auto& [text, summary] : cases)
    EXPECT_EQ(import_text(text, spec).summary(), summary) << text;
}

std::string first_board(const Imported& imported) {
  const std::string fen = chess::to_fen(position_of(imported.games.at(0).at(0)));
  return fen.substr(0, fen.find(' '));
}

TEST(PgnImport, EachSampleGivesItsGames) {
  const Cases cases = {{"castling-right-read-as-960", "2"},
                       {"castling-right-without-rook", "8"},
                       {"chesscom", "4 2 2; duplicate: 1"},
                       {"cp1252-half", "7 10"},
                       {"cyrillic-castling", "14"},
                       {"duplicate-unknown-date", "7 7"},
                       {"fen-extra-fields", "3"},
                       {"fen-fullmove-zero", "1; duplicate: 3"},
                       {"fen-tag-case", "4"},
                       {"figurine-promotion", "9"},
                       {"german", "; other notation: 2"},
                       {"html", ""},
                       {"mate-against-result", "; result contradicts the board: 1"},
                       {"nested-braces", "4"},
                       {"result-contradicts-board", "; result contradicts the board: 1"},
                       {"result-glued-to-move", "7"},
                       {"result-mid-game", "; moves after the result: 1"},
                       {"same-game-two-sources", "4; duplicate: 1"},
                       {"star-mid-game", "; moves after the result: 1"},
                       {"tag-without-quotes", "6"},
                       {"tags-only-costs-next", "4; no moves: 1"},
                       {"tags-only-lends-fen", "4; no moves: 1"},
                       {"tags-only-no-event", "4; no moves: 1"},
                       {"title-bracket", "7 10"},
                       {"two-games", "7 10"},
                       {"variant-with-chess-rules", "4"}};
  for (const auto& [name, summary] : cases) {
    const Imported imported = import_fixture(name + ".pgn");
    EXPECT_EQ(imported.summary(), summary) << name;
    EXPECT_THAT(imported.counts.failures, ::testing::IsEmpty()) << name;
  }
  EXPECT_EQ(import_fixture("long31.pgn.zst").summary(), "7 10");
  EXPECT_EQ(import_fixture("html.pgn").counts.other_format, "a web page (HTML)");
  EXPECT_EQ(import_text(R"({"games": [{"pgn": "1. e4 1-0"}]})").counts.other_format, "JSON");
  EXPECT_THAT(import_fixture("german.pgn").warnings,
              AllOf(HasSubstr("game 1, line 12"), HasSubstr("German")));
}

TEST(PgnImport, NumbersResultAndFinalPositionMustAgree) {
  const std::string stalemate = "[FEN \"7k/8/5K2/8/8/8/8/6Q1 w - - 0 60\"]\n60. Qg6 ";
  expect_texts({
      {kTags + "1. e4 e5 3. Bc4 Bc5 1-0", "; wrong move number: 1"},
      {kTags + "1. e4 e5 2. 3. Bc4 1-0", "; wrong move number: 1"},
      {kTags + "1. Nf3 Nf6 2... Ng1 1-0", "; wrong move number: 1"},
      {kOdds + "2. Nf3 Nf6 0-1", "; wrong move number: 1"},
      {kGame + "23. Nf3 Nf6 0-1", "3; wrong move number: 1"},
      {kGame + "1. e4 e5 0-1\n1. c4 0-1", "3 2 1"},
      {kTags + "1. e4 e5 2. Nf3 1-0\n\n2... Nc6 1-0\n" + kGame, "3; moves after the result: 1"},
      {kTags + "e2e4 e7e5 0-1\nd2d4 d7d5 0-1", "; moves after the result: 1"},
      {kTags + "e4 e5 0-1\n\nNf3 Nc6 1-0\n\n" + kGame, "3; moves after the result: 1"},
      {kOdds + "* 1. e4 e5 1-0", "; moves after the result: 1"},
      {kTags + "1. e4 e5 1-0 0-1", "; two results: 1"},
      {stalemate + "1-0", "; result contradicts the board: 1"},
      {stalemate + "*", "1"},
      {"1. f3 e5 2. g4 Qh4 1/2-1/2", "; result contradicts the board: 1"},
      {"1. e4 e5 2. Qh5 Nc6 3. Qxf7# 1-0", "; wrong final position: 1"},
      {"[CurrentPosition \"8/8/8/8/8/8/8/K6k w - -\"] 1. e4 1-0", "; wrong final position: 1"},
      {"[Result \"1-0\"]\n1. e4 e5 2.\n" + kGame, "3; cut short: 1"},
      {"[Result \"1-0\"]\n1. e4 e5" + kGame, "3; cut short: 1"},
      {"[Result \"1-0\"][PlyCount \"3\"]\n1. e4 e5\n", "; cut short: 1"},
      {"[Result \"1-0\"]\n1. e4 ; e5 2. d4 1-0\n", "; cut short: 1"},
      {"[Result \"1-0\"]\n1. e4 e5\n[Round \"2\"]\n2. d4 1-0\n", "; malformed tag: 1"},
  });
  const Imported open = import_text("[Result \"1-0\"]\n1. e4 e5\n\n" + kGame);
  EXPECT_EQ(open.summary(), "2 3");
  EXPECT_THAT(open.warnings, HasSubstr("game 1, line 2: no result follows"));
}

TEST(PgnImport, AnUnknownWordIsNeverPassedOver) {
  for (const char* moves :
       {"1. e4 e5 Кф3 Кс6 d4", "1. e4 e5 2. d4 РОК", "1. e4 e5 resigns", "1. P-K4 P-K4",
        "1. e4 e5 2. d4y", "1. e4 50% e5", "1. e4 €5", "1. e4 ?-?"}) {
    EXPECT_EQ(import_text(kGame + kTags + moves + " 0-1\n").summary(), "3; unknown word: 1")
        << moves;
  }
  expect_texts({{kTags + "1. e4 e5 2. Cf3 Cc6 3. Fb5 1-0", "; other notation: 1"},
                {kTags + "1. e4 e5 d4 ) 1-0", "; unopened bracket: 1"},
                {kTags + "1. e4 {fine e5 {too} 1-0", "; unclosed comment: 1"}});
}

TEST(PgnImport, SpellingsAndHarmlessDamageCostNothing) {
  const std::string moves = "\n1. e4 e5 2. Nf3 Nf6 3. Bc4 Bc5 4. O-O ";
  expect_texts({
      {kTags + moves + "\u039F–\u039F0-1", "8"},
      {kTags + "1.\u00A0\u04354 ± 1… e5 $1 2 ♘f3!?N ∞ 1:0", "3"},
      {kTags + moves + "½ - ½", "7"},
      {kTags + "1. e4N e51/2-1/2", "2"},
      {kTags + "1. e4 {so\n[White \"is\"] better} e5 1-0", "2"},
      {kTags + "1. e4 {a {b {c}} d} e5 {a { b} 2. d4 {c} 1-0", "3"},
      {kTags + "1. e4 {a}} e5 (1... c5)) 1-0", "2"},
      {"[Event “Open”]\n[Site 'Here']\n[White \"A\"\nBlack \"B\"]\n" + moves + "1-0", "7"},
      {"[Event \"Spring\n2024 open\"]\n[Result 1-0]\n" + moves + "*", "7"},
      {"Round 1 :( {\n=====\n[2024]\n" + kGame + "2. Round two\nSmith - Jones 1-0\n1. c4 0-1",
       "3 1"},
      {"[FEN \"7k/P7/8/8/8/8/8/K7 w\"]\n1. a8♖+ ♚g7 1-0", "2"},
      {"[FEN \"4k3/8/8/8/8/8/8/R3K3 b - e3 bm Kd7;\"]\n31... Kd7 32. Ra2 1-0", "2"},
      {"[Variant \"wild/2\"]\n" + kOdds + "1. e4 1-0", "1"},
  });
}

TEST(PgnImport, NoTagCarriesOverOrIsSilentlyLost) {
  const std::string start = kStart.substr(0, kStart.find(' '));
  EXPECT_EQ(first_board(import_fixture("tags-only-lends-fen.pgn")), start);
  EXPECT_EQ(first_board(import_fixture("fen-tag-case.pgn")).substr(0, 8), "nrkbbqrn");
  EXPECT_EQ(
      import_fixture("tags-only-no-event.pgn", {.filter = {.first_day = 20240101}}).games.size(),
      1U);
  const std::string rest = "[White \"C\"]\n[Black \"D\"]\n1. e4 1-0\n";
  for (const std::string& text : {kOdds + "\n" + rest, kTags + kOdds + "\n" + rest,
                                  kTags + kOdds + kGame, kTags + kOdds + "{Forfeit}\n\n" + kGame}) {
    const Imported imported = import_text(text);
    EXPECT_EQ(first_board(imported), start) << text;
    EXPECT_EQ(imported.counts.skipped.at("no moves"), 1) << text;
  }
  const std::string fen = kOdds.substr(6, kOdds.size() - 9);
  for (const std::string& tags : {"[fen " + fen + "]\n", "FEN \"" + fen + "\"]\n" + kTags,
                                  "[Event \"E\"]\n\n[Date \"?\"]\n" + kOdds, kOdds + kTags}) {
    EXPECT_NE(first_board(import_text(tags + "1. e4 1-0")), start) << tags;
  }
  expect_texts({{"[Event \"E\"]\n" + kOdds + "\n" + rest, "; ambiguous tags: 1"},
                {kTags + "[SetUp \"1\"]\n1. e4 1-0", "; bad FEN: 1"},
                {kTags + "[\"" + fen + "\"]\n1. e4 1-0", "; malformed tag: 1"},
                {"[Event \"E] " + kOdds + "1. e4 1-0", "; malformed tag: 1"}});
}

TEST(PgnImport, AGameOfTagsAloneLendsNoRating) {
  const std::string high = "[WhiteElo \"2500\"]\n[BlackElo \"2500\"]\n";
  const std::string players = "[White \"C\"]\n[Black \"D\"]\n";
  const std::string moves = "\n1. e4 1-0\n";
  expect_texts(
      {{"[Event \"E\"]\n" + high + "\n" + players + moves, "; no moves: 1; unknown rating: 1"},
       {kTags + high + "\n[UTCTime \"?\"]\n[Date \"?\"]\n" + moves,
        "; no moves: 1; unknown rating: 1"},
       {kTags + high + "\n[WhiteElo \"900\"]\n" + moves, "; no moves: 1; other rating: 1"},
       {"[Event \"E\"]\n\n" + players + "\n" + high + moves, "1"},
       {kTags + high + "\n[ECO \"B00\"]\n" + moves, "1"}},
      {.filter = {.min_rating = 2000}});
}

TEST(PgnImport, AGameOfTagsAloneNeedsNoBlankLineAfterIt) {
  const std::string high = "[WhiteElo \"2500\"]\n[BlackElo \"2500\"]\n";
  const std::string players = "[White \"A\"]\n[Black \"B\"]\n";
  const std::string forfeit = "[Event \"E\"]\n" + players + high;
  const std::string moves = "\n1. e4 1-0\n";
  expect_texts(
      {{forfeit + players + moves, "; no moves: 1; unknown rating: 1"},
       {forfeit + "[White \"C\"]\n[Black \"D\"]\n" + high + moves, "1; no moves: 1"},
       {forfeit + high + "[White \"C\"]\n" + moves, "1; no moves: 1"},
       {forfeit + "[WhiteElo \"900\"]\n" + moves, "; other rating: 1"},
       {forfeit + "[White \"A\"]\n" + moves, "1"},
       {forfeit + "[White \"C\"]\n" + moves, "; ambiguous tags: 1"},
       {forfeit + kOdds + "[White \"C\"]\n[Black \"D\"]\n" + moves, "; ambiguous tags: 1"}},
      {.filter = {.min_rating = 2000}});
}

TEST(PgnImport, AStaleCastlingRightIsDropped) {
  const Record stale = import_fixture("castling-right-read-as-960.pgn").games.at(0).at(0);
  EXPECT_THAT(stale.castling, ElementsAre(0, 0, 0, 1));  // White, who waits, keeps a true right.
  EXPECT_EQ(stale.policy.entries.size(), 20U);
  EXPECT_THAT(import_fixture("castling-right-without-rook.pgn").games.at(0).at(0).castling,
              ElementsAre(0, 1, 1, 1));
  const auto rights = [](const std::string& tags) {
    return import_text(tags + " 1. a3 1-0").games.at(0).at(0).castling;
  };
  const std::string moved_rook = "[FEN \"4k3/8/8/8/8/8/P7/R3K1R1 w KQkq - 0 1\"]";
  EXPECT_THAT(rights(moved_rook), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(rights("[Variant \"Chess 960\"]" + moved_rook), ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(rights("[FEN \"nrkbbqrn/pppppppp/8/8/8/8/PPPPPPPP/NRKBBQRN w KQkq -\"]"),
              ElementsAre(1, 1, 1, 1));
}

TEST(PgnImport, DuplicatesHaveTheSameMovesAndDate) {
  const auto game = [](const std::string& tags, int cycles) {
    std::string text = tags + "\n";
    for (int i = 0; i < cycles; ++i) text += "Nf3 Nf6 Ng1 Ng8 ";
    return text + "1-0\n\n";
  };
  const std::string day = "[Date \"2024.01.02\"]";
  const std::string other_day = "[Date \"2024.01.03\"]";
  const std::string noon = "[UTCTime \"12:00:00\"]";
  expect_texts({
      {game(day + "[White \"Непомнящий\"]", 1) +
           game("[UTCDate \"2024-01-02\"][White \"lachesisq\"]", 1),
       "4; duplicate: 1"},
      {game(day, 1) + game(other_day, 1), "4 4"},
      {game(day + noon + "[Site \"https://a/1\"]", 1) +
           game(day + noon + "[Site \"https://a/2\"]", 1) + game(day + noon + "[Site \"?\"]", 1),
       "4 4; duplicate: 1"},
      {game(day + noon, 1) + game(day + "[UTCTime \"12:05:00\"]", 1) + game(day, 1) +
           game(day + noon, 1),
       "4 4; duplicate: 2"},
      {game("[White \"Müller\"]", 1) + game("[White \"MÜLLER, Jo\"]", 1) + game("[White \"X\"]", 1),
       "4 4; duplicate: 1"},
      {game("[Date \"2024.??.??\"]", 10) + game(day, 10), "40; duplicate: 1"},
      {game(day, 10) + game(other_day, 10) + game(day, 10), "40 40; duplicate: 1"},
  });
}

/// Returns the search's value of each position, in pawns for the mover.
std::vector<float> pawns_of(const Imported& imported) {
  std::vector<float> pawns;
  for (const Record& record : imported.games.at(0))
    pawns.push_back(std::round(std::atanh(record.best.q) / 0.184104F * 100) / 100);
  return pawns;
}

TEST(PgnImport, ReadsEachProgramsEvaluations) {
  const ImportSpec spec = {.uses_evals = true};
  const Imported chessbase = import_fixture("chessbase-eval.pgn", spec);
  EXPECT_THAT(chessbase.games.at(0).at(0).best.q, FloatNear(0.046, 0.001));
  EXPECT_THAT(pawns_of(chessbase), ElementsAre(0.25F, -0.25F, 0.2F, 0.12F));
  EXPECT_THAT(pawns_of(import_fixture("eval-centipawns.pgn", spec)),
              ElementsAre(0.3F, -0.3F, 0.28F, -0.35F));
  const Imported cutechess = import_fixture("eval-none-found.pgn", spec);
  EXPECT_THAT(pawns_of(cutechess), ElementsAre(0.31F, -0.25F, 0.33F, -0.3F));
  EXPECT_EQ(cutechess.counts.positions_with_eval, 4);

  const auto pawns = [&](const char* moves) {
    return pawns_of(import_text(kTags + moves + " 1/2-1/2", spec));
  };
  EXPECT_THAT(pawns("e4 {[%eval 0.30,20]} e5 {[%eval\n2]} d4"), ElementsAre(0.3F, -0.3F, 2));
  EXPECT_THAT(pawns("e4 {book} e5 {-1.50 18/25 900 12345} d4 {(d5) +2.00/9 1s} d5"),
              ElementsAre(0, -1.5F, 2, -2));
  EXPECT_THAT(pawns("{[%evp 0,3,19,40,-50,32767]} e4 e5 d4"), ElementsAre(0.4F, -0.4F, -0.5F));
  EXPECT_EQ(import_text("e4 {+0.10/9} e5 {-M4/20 0.1s} 1/2-1/2", spec).games.at(0).at(1).best.q,
            -1);
  EXPECT_THAT(pawns("e4 {[%eval 25]} e5 {[%eval 3]} d4"), ElementsAre(0.25F, -0.25F, 0.03F));
  EXPECT_THAT(pawns("e4 {[%eval 4]} e5 {[%eval 3,18]}"), ElementsAre(0.04F, -0.04F));
  const std::string small = "e4 {[%eval 1]} e5 {[%eval 2]} d4 {[%eval -3]} 1-0";
  const Imported unclear = import_text(small, spec);
  EXPECT_EQ(unclear.counts.positions_with_eval, 0);
  EXPECT_THAT(unclear.warnings, HasSubstr("pawns or centipawns"));
  EXPECT_EQ(import_text(small).warnings, "");
  EXPECT_THAT(import_text("e4 {0.31/18} 1-0", spec).warnings, HasSubstr("no sign"));
  // Scores without a sign may be from either side, and a score in prose is none.
  for (const char* text :
       {"e4 {0.31/18} e5 {-0.25/17} 1-0", "e4 {+1/2 hour} e5 {3.5/9 so far} 1-0"})
    EXPECT_EQ(import_text(text, spec).counts.positions_with_eval, 0) << text;
}

TEST(PgnImport, AForfeitIsNoValueTargetUnlessAskedFor) {
  const Imported forfeits = import_fixture("time-forfeit.pgn");
  EXPECT_EQ(forfeits.summary(), "5 6");
  EXPECT_EQ(forfeits.counts.forfeits, 2);
  EXPECT_FALSE(forfeits.games[0].back().has_result_target());
  EXPECT_EQ(import_fixture("time-forfeit.pgn", {.uses_forfeit_results = true}).counts.forfeits, 0);
  const auto is_forfeit = [](const std::string& termination, const char* moves = "1. e4 1-0") {
    return import_text("[Termination \"" + termination + "\"] " + moves).counts.forfeits == 1;
  };
  for (const char* text :
       {"Ann won on time", "Bo won - game abandoned", "stalled connection", "illegal move"})
    EXPECT_TRUE(is_forfeit(text)) << text;
  for (const char* text : {"Timekeeper won by resignation", "adjudication", "Normal", ""})
    EXPECT_FALSE(is_forfeit(text)) << text;
  for (const char* moves :
       {"1. e4 {Black forfeits on time} 1-0", "1. e4 {Black lost on time} {[%clk 0:01:00]} 1-0",
        "1. e4 {+0.3} 1-0 {White wins on time}", "1. e4 1-0 ; Black lost on time",
        "1. e4 1-0\r\n{Black lost on time}\r\n\r\n1. d4 0-1"})
    EXPECT_TRUE(is_forfeit("", moves)) << moves;
  for (const char* moves : {"1. e4 {He once lost on time} e5 1-0", "1. e4 1-0\n\n{I lost on time}",
                            "1. e4 1-0\n{Next, one that I lost on time}\n1. d4 0-1"})
    EXPECT_FALSE(is_forfeit("", moves)) << moves;
  for (const char* text : {"Ann a gagné au temps", "Ann ha ganado por tiempo"})
    EXPECT_TRUE(is_forfeit(text)) << text;
  for (const char* text : {"Ann a gagné par abandon", "Ann ha ganado por abandono"})
    EXPECT_FALSE(is_forfeit(text)) << text;
  EXPECT_FALSE(is_forfeit("Flagger a gagné par abandon", "[White \"Flagger\"] 1. e4 1-0"));
  EXPECT_FALSE(is_forfeit("Time forfeit", "1. f3 e5 2. g4 Qh4# 0-1"));
}

TEST(PgnImport, FiltersCountTheUnknownApart) {
  const auto summary = [](const char* name, const GameFilterSpec& filter) {
    return import_fixture(name, {.filter = filter}).summary();
  };
  EXPECT_EQ(summary("unknown-rating.pgn", {.min_rating = 2000}),
            "6; other rating: 1; unknown rating: 2");
  EXPECT_EQ(summary("elo-zero.pgn", {.max_rating = 1200}), "; unknown rating: 1");
  EXPECT_EQ(summary("time-control-unread.pgn", {.time_controls = {"correspondence"}}), "6 6");
  EXPECT_EQ(summary("termination-filter.pgn", {.terminations = {Termination::kNormal}}),
            "6; other termination: 1");
  EXPECT_EQ(summary("two-games.pgn", {.terminations = {Termination::kNormal}}),
            "; unknown termination: 2");
  EXPECT_EQ(summary("chesscom.pgn", {.time_controls = {"blitz"}}),
            "4; other time control: 2; unknown time control: 1");
}

TEST(PgnImport, TellsATimeControlInMinutesFromOneInSeconds) {
  const auto game = [](const std::string& control, const std::string& more) {
    return "[TimeControl \"" + control + "\"]" + more + " e5 1-0";
  };
  const std::string round = "[Round \"3\"] 1. e4";
  const std::string other = "; other time control: 1";
  const std::string ambiguous = "; ambiguous time control: 1";
  const ImportSpec classical = {.filter = {.time_controls = {"classical"}}};
  expect_texts({{game("90+30", round), "2"},
                {game("40/90+30:30+30", round), "2"},
                {game("90+30", "[Site \"https://lichess.org/x\"][WhiteFideId \"1\"] 1. e4"), "2"},
                {game("120", "1. e4 {[%clk 1:59:58]}"), "2"},
                {game("90+30", round + " {[%clk 0:01:30]}"), other},
                {game("90+30", "[Site \"https://lichess.org/x\"] 1. e4"), other},
                {game("60+1", round + " {+0.20/14}"), other},
                {game("60+0.6", round), other},
                {game("3+2", "1. e4"), other},
                {game("120", round), ambiguous},
                {game("90+30", "1. e4"), ambiguous}},
               classical);
  EXPECT_THAT(import_text(game("90+30", "1. e4"), classical).warnings,
              HasSubstr("seconds or minutes"));
  for (const char* wanted : {"90+30", "5400+30"})
    expect_texts({{game("90+30", round), "2"}}, {.filter = {.time_controls = {wanted}}});
  expect_texts({{game("3+2", round), "2"}}, {.filter = {.time_controls = {"blitz"}}});
}

TEST(PgnImport, CountsThePositionsThatItLeavesOut) {
  const ImportCounts both = import_fixture("skip-plies-unsaid.pgn", {.skipped_plies = 4}).counts;
  EXPECT_EQ(both.positions, 2);
  EXPECT_EQ(both.opening_positions, 4);
  const ImportCounts one =
      import_text(kGame, {.filter = {.players = {"a"}}, .skipped_plies = 2}).counts;
  EXPECT_THAT((std::array{one.positions, one.opening_positions, one.opponent_positions}),
              ElementsAre(1, 1, 1));
}

TEST(PgnImport, SumsUpRepeatedWarningsButListsEveryGame) {
  std::string text;
  for (int i = 0; i < 3000; ++i) text += kTags + "1. e5 1-0\r\n\r\n";
  const Imported imported = import_text(text + kTags + "1. e4 *", {.threads = 2});
  EXPECT_EQ(std::ranges::count(imported.warnings, '\n'), 12);
  EXPECT_THAT(imported.warnings, AllOf(HasSubstr("\"illegal move\": 2990 more"),
                                       HasSubstr("game 3001, line 15001: skipped: no result")));
  EXPECT_EQ(imported.counts.faulty_games.at(2999).line, 14999);
}

TEST(PgnImport, FindsPlayersInAnyEncoding) {
  const Cases cases = {
      {"cp1252.pgn", "šachista"}, {"cp1251.pgn", "Игрок"}, {"nfd.pgn", "Spieler Ü"}};
  for (const auto& [name, player] : cases)
    EXPECT_EQ(import_fixture(name, {.filter = {.players = {player}}}).summary(), "7 10") << name;
  const Imported mixed =
      import_fixture("mixed-encodings.pgn", {.filter = {.players = {"Šachista"}}});
  EXPECT_EQ(mixed.summary(), "7 10 7 10");
  EXPECT_THAT(mixed.warnings, AllOf(HasSubstr("not UTF-8"), HasSubstr("--encoding")));

  const auto import_as = [](const char* name, const char* saved, const char* given,
                            const char* mark = "") {
    return import_text(
        mark + encode_text(fmt::format("[White \"{}\"]\r\n1. e4 1-0", name), saved).value(),
        {.encoding = given, .filter = {.players = {name}}});
  };
  EXPECT_EQ(import_as("Dvořák", "windows-1250", "").summary(), "1");
  for (const auto& [saved, page, typed] :
       {std::array{"ЧИГОРИН, Пётр", "windows-1251", "чигорин, пётр"},
        std::array{"Яков Гёте", "windows-1251", "ЯКОВ ГЁТЕ"},
        std::array{"Łukasz Świerk-Żak", "windows-1250", "łukasz świerk-żak"},
        std::array{"Işık", "windows-1254", "ışık"}}) {
    const std::string text = fmt::format("[White \"{}\"] 1. e4 1-0", saved);
    expect_texts({{encode_text(text, page).value(), "1"}}, {.filter = {.players = {typed}}});
  }
  EXPECT_EQ(import_as("丁立人", "UTF-16BE", "", "\xFE\xFF").summary(), "1");
  EXPECT_THAT(import_as("丁立人", "GBK", "").warnings, HasSubstr("--encoding"));
  const Imported named = import_as("丁立人", "GBK", "gbk");
  EXPECT_EQ(named.summary() + named.warnings, "1");
}

TEST(PgnImport, TellsOfMixedEncodingsAndNulBytes) {
  const Imported appended = import_fixture("utf16-appended.pgn");
  EXPECT_EQ(appended.counts.games_written, 280);
  EXPECT_THAT(appended.counts.faulty_games, ::testing::IsEmpty());
  EXPECT_THAT(appended.warnings, AllOf(HasSubstr("UTF-16"), HasSubstr("--encoding")));

  const std::string second =
      kTags + "[Site \"A town with a long name, somewhere\"]\n[Date \"2024.01.01\"]\n1. e4 0-1\n";
  const Imported wide_first =
      import_text("\xFF\xFE" + encode_text(kGame, "UTF-16LE").value() + second);
  EXPECT_EQ(wide_first.summary(), "3; unknown word: 1");
  EXPECT_THAT(wide_first.warnings, HasSubstr("--encoding"));

  const std::string zeros(1 << 20, '\0');
  EXPECT_THAT(import_text(kGame + zeros).warnings, HasSubstr("NUL bytes"));
  EXPECT_THAT(import_text(kGame + '\0').warnings, Not(HasSubstr("NUL bytes")));
  const std::string padded = "[White \"A" + zeros.substr(0, 9) + "\"] 1. e4 1-0" + '\0';
  EXPECT_EQ(import_text(padded, {.filter = {.players = {"a"}}}).summary(), "1");
  EXPECT_EQ(import_text(kTags + "1. c4 {a" + zeros + "b} 1-0\n" + kGame).summary(),
            "3; NUL bytes: 1");
}

TEST(PgnImport, ReadsLongFilesWithoutTagsAndRefusesAnEndlessGame) {
  std::string bare;
  for (int i = 0; i < 8000; ++i) bare += "1. e4 e5\r\n2. d4 1-0\r\n";
  const Imported imported = import_text(bare + "1. e5 1-0");
  EXPECT_EQ(imported.summary(), "3; duplicate: 7999; illegal move: 1");
  EXPECT_EQ(imported.counts.faulty_games.at(0).line, 16001);
  const std::string endless = kTags + "1. e4 {" + std::string(9 << 20, 'z') + "} 1-0\n\n";
  EXPECT_EQ(import_text(endless + kGame).counts.skipped.at("too long"), 1);
}

std::string result_fault(const std::string& pgn, const std::vector<float>& results) {
  Game game = import_text(pgn).games.at(0);
  for (size_t ply = 0; ply < results.size(); ++ply)
    game[ply].result.q = game[ply].best.q = game[ply].played.q = results[ply];
  try {
    check_results(game, validate(game));
    return "";
  } catch (const BadGame& fault) {
    return fault.cause();
  }
}

TEST(ResultCheck, NamesResultsThatTheBoardOrTheOtherSideContradicts) {
  const std::string mate = "1. f3 e5 2. g4 Qh4# 0-1";
  EXPECT_EQ(result_fault(mate, {}), "");
  EXPECT_THAT(result_fault(mate, {1, -1, 1, -1}), HasSubstr("contradicts the board"));
  EXPECT_THAT(result_fault(mate, {0, 0, 0, 0}), HasSubstr("contradicts the board"));
  EXPECT_THAT(result_fault(mate, {1, 1, 1, 1}), HasSubstr("a win for both"));
  EXPECT_THAT(result_fault(mate, {1, -1, -1, 1}), HasSubstr("a loss for both"));
  EXPECT_THAT(result_fault("[FEN \"7k/8/5K2/8/8/8/8/6Q1 w\"] Qg6 *", {1}),
              HasSubstr("contradicts"));
  // Tablebases may see a win change hands.
  EXPECT_EQ(result_fault("[FEN \"r6k/8/8/8/8/8/4K3/1R6 w\"] Ra1 Rxa1 Ke3 0-1", {1, 1, -1}), "");
}

}  // namespace
}  // namespace tabiya::leela::testing
