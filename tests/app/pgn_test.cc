// From PGN to games, to a net, and back to PGN.

#include <fcntl.h>

#include <cmath>

#include "tabiya/engine/io/descriptor.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/util/gzip.h"
#include "tests/app/program.h"
#include "tests/leela/records/sample_games.h"
#include "tests/support/archives.h"
#include "tests/support/shared_data.h"

namespace tabiya::app::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Pgn : public ProgramTest {
 protected:
  /// Ann has White in all of them, and moves three times.
  static std::string games(int count) {
    std::string text;
    for (int i = 0; i < count; ++i) {
      text += "[White \"Ann\"]\n[Black \"b" + std::to_string(i) + "\"]\n1. h4 " +
              static_cast<char>('a' + i % 7) + "6 2. a4 Nh6 3. Rh3 1-0\n";
    }
    return text;
  }

  /// The same, but no two have the same moves.
  static std::string different_games(int count) {
    const std::vector<std::string> replies = {"a6", "a5", "b6", "b5", "c6", "c5", "d6", "d5"};
    const std::vector<std::string> seconds = {"e6", "e5", "f6", "f5", "g6", "h6", "Nf6", "Nh6"};
    std::string text;
    for (int i = 0; i < count; ++i) {
      text +=
          "[White \"Ann\"]\n1. h4 " + replies[i % 8] + " 2. a4 " + seconds[i / 8] + " 3. Rh3 1-0\n";
    }
    return text;
  }

  const Words convert = {"data", "from-pgn", "--output", "games"};
};

TEST_F(Pgn, KeepsTheGamesAroundBadOnesAndLosesNone) {
  write_file(dir / "a.pgn", games(2) + "[White \"ANN\"]\n1. e4 e5\n2. Ke3 1-0\n1. e4 1-0");
  write_file(dir / "b.pgn.gz", leela::gzip(games(5)));
  const Outcome outcome = run(convert + Words{"a.pgn", "b.pgn.gz", "--player", "ann", "--json"});
  EXPECT_THAT(outcome.err,
              HasSubstr("a.pgn: game 3, line 9: skipped: illegal move (Ke3 is illegal"));
  const auto report = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(report["games_read"], 9);
  EXPECT_EQ(report["games_written"], 5);
  EXPECT_EQ(report["positions"], 15);
  EXPECT_EQ(report["skipped"].dump(), R"({"duplicate":2,"illegal move":1,"unknown players":1})");
  EXPECT_EQ(json_of({"data", "check", "games"})["games"], 5);
  EXPECT_EQ(json_of({"data", "rescore", "games", "--output", "data"})["games"], 5);
  json_of(Words{"train", "--steps", "1"} + config);
  EXPECT_EQ(json_of(Words{"eval", "--data", "data"} + config)["positions"], 15);
  EXPECT_THAT(refusal(1, convert + Words{"a.pgn"}), HasSubstr("already exists"));
}

TEST_F(Pgn, ReadsStdinAndKeepsWhatComesBeforeDamage) {
  write_file(dir / "all.pgn", games(3000) + "[Result \"1-0\"] 1. e4 e5\n");
  const Descriptor input(open((dir / "all.pgn").c_str(), O_RDONLY | O_CLOEXEC));
  const Outcome piped = Process(dir.path(), convert + Words{"-"}, {.in = input.get()}).finish();
  EXPECT_EQ(piped.status, 0) << piped.err;
  EXPECT_THAT(piped.err, HasSubstr("may be cut short"));

  const std::string packed = leela::gzip(games(5000));
  write_file(dir / "cut.gz", packed.substr(0, packed.size() / 2));
  EXPECT_THAT(
      refusal(1, {"data", "from-pgn", "cut.gz", "--output", "cut"}),
      AllOf(HasSubstr("cut.gz: cannot read beyond game"), HasSubstr("games could be read")));
  EXPECT_TRUE(exists("cut/games-000001.tar"));
  std::string flipped = leela::gzip(games(3));
  flipped[flipped.size() - 6] ^= 1;  // In the checksum.
  write_file(dir / "flipped.gz", flipped);
  EXPECT_THAT(refusal(1, {"data", "from-pgn", "flipped.gz", "--output", "flipped"}),
              HasSubstr("damaged"));
}

TEST_F(Pgn, RefusesWhatGivesNoGame) {
  write_file(dir / "a.pgn", games(3));
  write_file(dir / "empty.pgn", "");
  EXPECT_THAT(refusal(1, convert + Words{"a.pgn", "--player", "Anne"}),
              HasSubstr("the nearest are \"Ann\""));
  EXPECT_THAT(refusal(1, convert + Words{"a.pgn", "--min-elo", "1"}),
              HasSubstr("unknown rating: 3"));
  EXPECT_THAT(refusal(1, convert + Words{"empty.pgn"}), HasSubstr("empty.pgn: no game was found"));
  EXPECT_THAT(refusal(1, convert + Words{"a.pgn", "gone.pgn"}), HasSubstr("gone.pgn: cannot read"));
  EXPECT_THAT(refusal(2, convert + Words{"a.pgn", "--time-control", "blits"}), HasSubstr("blitz?"));
  EXPECT_THAT(refusal(2, convert + Words{"a.pgn", "--min-date", "5/31"}), HasSubstr("not a date"));
  EXPECT_FALSE(exists("games"));
}

TEST_F(Pgn, NamesTheRealCauseWhenNothingIsLeft) {
  const auto error_for = [&](const char* name) {
    return refusal(1, convert + Words{tabiya::testing::fixture("pgn") / name});
  };
  EXPECT_THAT(error_for("html.pgn"), HasSubstr("a web page"));
  EXPECT_THAT(error_for("german.pgn"),
              AllOf(HasSubstr("German"), ::testing::Not(HasSubstr("filters"))));
}

TEST_F(Pgn, TheSummaryCountsAllThatIsLeftOut) {
  write_file(
      dir / "a.pgn",
      "[White \"\xCF\xB8\xF2\xF0\"][Termination \"Time forfeit\"] e4 e5 d4 {+0.50/9} d5 1-0\n"
      "[White \"\xCF\xB8\xF2\xF0\"][Termination \"Normal\"] c4 1-0\n");
  const Words flags = {"a.pgn",         "--player",     "пётр",       "--encoding",
                       "cp1251",        "--skip-plies", "1",          "--evals",
                       "--termination", "time",         "--overwrite"};
  const Outcome outcome = run(convert + flags);
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("other termination: 1"), HasSubstr("2 positions with an opponent"),
                    HasSubstr("1 position for --skip-plies"), HasSubstr("1 result decided on time"),
                    HasSubstr("1 position with an evaluation")));
  EXPECT_EQ(json_of(convert + flags + Words{"--forfeit-results"})["forfeits"], 0);
  EXPECT_THAT(refusal(2, convert + Words{"a.pgn", "--encoding", "klingon"}),
              HasSubstr("known encoding"));
  EXPECT_THAT(refusal(2, convert + Words{"a.pgn", "--termination", "tme"}), HasSubstr("time?"));
  write_file(dir / "b.pgn", games(1));
  EXPECT_THAT(run(convert + Words{"b.pgn", "--evals", "--overwrite"}).err,
              HasSubstr("found no evaluation"));
}

TEST_F(Pgn, AForfeitReachesTheBatchWithoutItsResult) {
  const auto values_of = [&](const Words& flags) {
    write_file(dir / "a.pgn", "[Termination \"Time forfeit\"] e4 {[%eval #3]} 0-1");
    json_of(Words{"data", "from-pgn", "a.pgn", "--output", "data", "--overwrite"} + flags);
    json_of(
        Words{"data", "sample", "--num-batches", "1", "--output", "b.safetensors", "--overwrite"} +
        config);
    const Tensor values = leela::load_batch_file(dir / "b.safetensors").at(0).values;
    return std::vector<float>(values.values<float>().begin(), values.values<float>().end());
  };
  constexpr size_t kResultQ = 0;
  constexpr size_t kBestQ = 3;
  EXPECT_EQ(values_of({"--forfeit-results"})[kResultQ], -1);
  const std::vector<float> evaluated = values_of({"--evals"});
  EXPECT_TRUE(std::isnan(evaluated[kResultQ]));
  EXPECT_EQ(evaluated[kBestQ], 1);
  EXPECT_TRUE(std::ranges::all_of(values_of({}), [](float value) { return std::isnan(value); }));
  EXPECT_EQ(json_of(Words{"train", "--steps", "2"} + config)["skipped_steps"], 0);
}

TEST_F(Pgn, TheDataToolsReadZipsAndCompressedTars) {
  using tabiya::testing::archive_of;
  const auto game = [](int tag) {
    return leela::gzip(leela::serialize_game(leela::testing::played_game(tag, 6)));
  };
  const std::string tar = archive_of("ustar", nullptr, {{"3.gz", game(3)}, {"LICENSE", "Free"}});
  write_file(dir / "in/1.ZIP",
             archive_of("zip", nullptr, {{"1.gz", game(1)}, {"x/inner.tar", tar}}));
  write_file(dir / "in/2.tar.zst", archive_of("ustar", "zstd", {{"2.gz", game(2)}}));
  write_file(dir / "in/3.tgz", leela::gzip(tar));
  const auto checked = json_of({"data", "check", "in"});
  EXPECT_EQ(checked["games"], 4);
  EXPECT_EQ(checked["bad_games"], 0);
  EXPECT_EQ(json_of({"data", "rescore", "in", "--output", "out"})["games"], 4);
  EXPECT_EQ(json_of({"data", "check", "out/1.tar", "out/2.tar", "out/3.tar"})["games"], 4);
  EXPECT_THAT(read_file(dir / "out/3.tar", 1 << 20), HasSubstr("LICENSE"));
  EXPECT_EQ(json_of({"data", "split", "in", "--window", "2", "--output", "split"})["games"], 2);
  // Training does not read them, so they must not push its games out of the window.
  write_file(dir / "in/0.gz", game(0));
  EXPECT_EQ(json_of({"data", "prune", "in", "--keep", "1"})["files"].size(), 0U);
  write_file(dir / "cut.tgz", leela::gzip(tar).substr(0, 300));
  EXPECT_THAT(run({"data", "check", "cut.tgz", "in/0.gz"}).out, HasSubstr("cut short or damaged"));
}

TEST_F(Pgn, OneCommandFitsANetToAPlayerAndResumes) {
  write_file(dir / "a.pgn", different_games(60));
  json_of(train + Words{"--steps", "1"});
  const Words fit = {"train", "--from", "nets/1.pb.gz", "--pgn", "a.pgn",
                     "--out", "mine",   "--batch-size", "8"};
  const Words all = fit + Words{"--player", "ann",   "--steps",
                                "40",       "--set", "training.lr_schedule[0].lr[1]=0.02"};
  const auto first = json_of(all);
  EXPECT_EQ(first["pgn"]["positions"], 180);
  EXPECT_LT(first["move_match"]["before"], 0.5);
  EXPECT_EQ(first["move_match"]["after"], 1);
  EXPECT_THAT(first["lc0_command"].get<std::string>(),
              HasSubstr("mine/best.pb.gz --temperature=1"));

  const auto again = json_of(all);
  EXPECT_EQ(again["steps"], 0);
  EXPECT_EQ(again["move_match"], first["move_match"]);
  EXPECT_THAT(refusal(1, fit), HasSubstr("cannot extend"));
  EXPECT_THAT(
      refusal(1, {"train", "--from", "mine/best.pb.gz", "--data", "mine/games", "--out", "mine"}),
      HasSubstr("belongs to a run that started from"));
  EXPECT_THAT(refusal(2, train + Words{"--player", "ann"}), HasSubstr("--pgn"));
}

TEST_F(Pgn, AFineTuneChoosesOnOtherGamesAndSaysIfItGotWorse) {
  write_file(dir / "a.pgn", different_games(64));
  json_of(train + Words{"--steps", "1"});
  const auto fit = [&](const char* net, const char* out, const Words& more) {
    return Words{"train", "--from",       net, "--pgn",   "a.pgn", "--player", "ann", "--out",
                 out,     "--batch-size", "8", "--steps", "40"} +
           more;
  };
  const auto good =
      json_of(fit("nets/1.pb.gz", "good", {"--set", "training.lr_schedule[0].lr[1]=0.02"}));
  EXPECT_EQ(good["move_match"]["held_out"], true);
  EXPECT_EQ(good["move_match"]["positions"], good["measured"]["held_out"][0]["positions"]);
  EXPECT_EQ(good["measured"]["selection"][0]["held_out"], true);
  EXPECT_NE(good["measured"]["selection"][0]["loss"], good["measured"]["held_out"][0]["loss"]);

  // Without a policy to learn, weight decay wipes out what the net knew.
  const Outcome worse = run(fit(
      "good/best.pb.gz", "bad",
      {"--set", "training.lr_schedule[0].lr[1]=0.02", "--set", "training.losses.policy[0].weight=0",
       "--set", "training.optimizer.nadamw.weight_decay=20"}));
  EXPECT_THAT(worse.out,
              ::testing::ContainsRegex("100.0% before, [0-9]?[0-9]\\.[0-9]% at step 40"));
  EXPECT_THAT(worse.out, HasSubstr("Training has not helped"));
}

TEST_F(Pgn, DivergedWeightsNeverBecomeTheBestNet) {
  // These games are enough to hold some out, but too few to choose a net on.
  write_file(dir / "a.pgn", different_games(12));
  json_of(train + Words{"--steps", "1"});
  const auto fit = [&](const char* out, const char* rate) {
    return Words{"train",
                 "--from",
                 "nets/1.pb.gz",
                 "--pgn",
                 "a.pgn",
                 "--out",
                 out,
                 "--batch-size",
                 "8",
                 "--steps",
                 "20",
                 "--set",
                 std::string("training.lr_schedule[0].lr[1]=") + rate};
  };
  ASSERT_THAT(run(fit("sound", "0.001")).out, HasSubstr("too few games to choose on"));
  EXPECT_THAT(refusal(1, fit("broken", "30")), HasSubstr("have diverged"));
  EXPECT_EQ(leela::load_net(dir / "sound/best.pb.gz").net.step, 20);
  EXPECT_EQ(leela::load_net(dir / "broken/best.pb.gz").net.step, 0);
}

TEST_F(Pgn, AMatchWritesGamesThatCanBeRead) {
  json_of(train + Words{"--steps", "1"});
  const auto match =
      json_of({"match", "nets/1.pb.gz", "nets/1.pb.gz", "--games", "6", "--pgn", "m.pgn"});
  EXPECT_EQ(match["score"], 0.5);
  EXPECT_LT(match["elo_low"], 0);
  EXPECT_EQ(json_of(convert + Words{"m.pgn"})["skipped"].dump(), R"({"duplicate":3})");
  EXPECT_THAT(refusal(2, {"match", "a", "b", "--games", "3"}), HasSubstr("even"));

  extend_config(
      "metrics { tensorboard_path: 'logs' metric { name: 'elo' match { opponent: 'nets/1.pb.gz' "
      "games: 2 } } }");
  json_of(train + Words{"--until", "16"});
  EXPECT_THAT(recorded_steps("logs/elo"), ElementsAre(8, 16));
}

TEST_F(Pgn, ATeacherMayHaveAnotherInputFormat) {
  add_games(0, 4);
  for (const std::string format : {"1", "5"}) {
    const Words own = config + Words{"--set", "model.input_format=" + format,
                                     "--set", "training.checkpoint.path=t" + format,
                                     "--set", "export={}"};
    json_of(Words{"init"} + own);
    json_of(Words{"export", "--output", format + ".pb.gz"} + own);
    const Words taught = {"--steps", "2", "--set", "training.teacher.net=" + format + ".pb.gz"};
    EXPECT_EQ(json_of(Words{"train"} + config + taught)["skipped_steps"], 0);
  }
}

using PgnGolden = Pgn;
TEST_F(PgnGolden, EveryGameOfChessWithMovesAndAResultIsWritten) {
  SKIP_WITHOUT_SHARED();
  const auto report = json_of(convert + Words{tabiya::testing::shared_dir() / "data/pgn"});
  EXPECT_EQ(report["games_read"], 465);
  EXPECT_EQ(report["skipped"].dump(), R"({"no moves":7,"null move":1,"other variant":3})");
  const auto rescored = json_of({"data", "rescore", "games", "--output", "rescored"});
  EXPECT_EQ(rescored["games"], 454);
  EXPECT_EQ(rescored["positions"], 30'740);
}

}  // namespace
}  // namespace tabiya::app::testing
