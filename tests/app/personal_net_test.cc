// One command makes a net that plays like a person.

#include <fmt/core.h>

#include <csignal>
#include <regex>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/run/personal_report.h"
#include "tests/app/program.h"
#include "tests/leela/older_models.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class PersonalNet : public ProgramTest {
 protected:
  PersonalNet() {
    write_file(dir / "a.pgn", games(0, 60));
    json_of(train + Words{"--steps", "1"});
  }

  /// Returns Ann's games [first, end), newest first. From game `change` on she has another first
  /// move.
  static std::string games(int first, int end, int change = 1000) {
    const Words replies = {"a6", "a5", "b6", "b5", "c6", "c5", "d6", "d5"};
    const Words seconds = {"e6", "e5", "f6", "f5", "g6", "h6", "Nf6", "Nh6", "g5"};
    std::string text;
    for (int i = end - 1; i >= first; --i) {
      text += "[White \"Ann\"]\n[Date \"" + std::to_string(1900 + i) + ".01.01\"]\n1. " +
              (i < change ? "h4 " : "h3 ") + replies[i % 8] + " 2. a4 " + seconds[i / 8] +
              " 3. Ra3 1-0\n";
    }
    return text;
  }

  static Words fit(const std::string& pgn, const Words& from = {"nets/1.pb.gz"},
                   const std::string& rate = "0.02") {
    return Words{"train", "--pgn",        pgn, "--player", "ann", "--out",
                 "it's",  "--batch-size", "8", "--from"} +
           from + Words{"--set", "training.lr_schedule[0].lr[1]=" + rate};
  }

  double chance_of_h3(const char* net) const {
    const auto policy = json_of({"position", "--net", net})["policy"];
    for (const auto& move : policy) {
      if (move["move"] == "h2h3") return move["p"].get<double>();
    }
    return -1;
  }
};

TEST_F(PersonalNet, IsMeasuredOnTheNewestGamesAndThenLearnsThem) {
  write_file(dir / "a.pgn", games(0, 60, 54));
  // At a higher rate, the few steps on the newest games are too noisy to help every time.
  const auto result = json_of(fit("a.pgn", {"nets/1.pb.gz"}, "0.01"));
  const auto& personal = result["personal"];
  EXPECT_EQ(personal["held_out_games"], 6);
  // No game that it had seen begins as the newest do.
  EXPECT_LE(result["move_match"]["after"], 2.0 / 3);
  EXPECT_EQ(personal["phases"][0]["move_match"]["after"], result["move_match"]["after"]);
  EXPECT_EQ(personal["learned_held_out"], true);
  EXPECT_EQ(personal["repertoire"][0]["text"], "1. h3");
  EXPECT_EQ(personal["repertoire"][0]["share"], 0.1);
  EXPECT_GT(chance_of_h3("it's/best.pb.gz"), 2 * chance_of_h3("it's/selected.pb.gz"));
  EXPECT_EQ(leela::load_net(dir / "it's/best.pb.gz").net.human_level.value().temperature,
            personal["temperature"].get<float>());
  EXPECT_THAT(read_file(dir / "it's/lichess-bot.yml", 1 << 20),
              AllOf(HasSubstr("/it''s/best.pb.gz'\n"), HasSubstr("Human: true")));
}

TEST_F(PersonalNet, NewGamesExtendTheRun) {
  const auto first = json_of(fit("a.pgn"));
  write_file(dir / "it's/lichess-bot.yml", "my token");
  write_file(dir / "a.pgn", "\n" + games(0, 60));
  EXPECT_EQ(json_of(fit("a.pgn"))["steps"], 0);
  write_file(dir / "b.pgn", games(1, 72));
  EXPECT_THAT(refusal(1, fit("b.pgn")), HasSubstr("cannot extend the run"));

  write_file(dir / "a.pgn", games(0, 72));
  const auto longer = json_of(fit("a.pgn"));
  EXPECT_EQ(longer["resumed"], true);
  EXPECT_GT(longer["step"], first["step"]);
  EXPECT_EQ(longer["personal"]["games"], 72);
  EXPECT_EQ(longer["measured"]["held_out"][0]["held_out"], true);
  EXPECT_EQ(longer["measured"]["held_out"][0]["positions"], 7 * 3);
  EXPECT_EQ(json_of(fit("a.pgn"))["personal"], longer["personal"]);
  EXPECT_EQ(read_file(dir / "it's/lichess-bot.yml", 1 << 20), "my token");
}

TEST_F(PersonalNet, OlderGamesNeverPushTrainedOnesIntoTheHeldOutGames) {
  write_file(dir / "b.pgn", games(50, 70));
  json_of(fit("b.pgn"));
  write_file(dir / "b.pgn", games(0, 70));
  const auto longer = json_of(fit("b.pgn"));
  // Only two games are newer than all that were trained on. Validation would skip trained ones.
  EXPECT_EQ(longer["personal"]["held_out_games"], 2);
  EXPECT_EQ(longer["measured"]["held_out"][0]["positions"], 2 * 3);
}

TEST_F(PersonalNet, AnExtensionLearnsAddedGamesThatAreOlderOrUndated) {
  const std::string older = games(0, 8, 0);
  for (const std::string& added : {older, std::regex_replace(older, std::regex("19.."), "????")}) {
    fs::remove_all(dir / "it's");
    write_file(dir / "a.pgn", games(8, 72));
    json_of(fit("a.pgn"));
    const double before = chance_of_h3("it's/selected.pb.gz");
    write_file(dir / "a.pgn", added + games(8, 72));
    const auto longer = json_of(fit("a.pgn"));
    EXPECT_GT(chance_of_h3(longer["exports"][0].get<std::string>().c_str()), 10 * before);
  }
}

TEST_F(PersonalNet, AnUnfinishedExtensionKeepsItsGamesWhenMoreCome) {
  write_file(dir / "a.pgn", games(0, 40));
  const Words no_further = {"--steps", json_of(fit("a.pgn"))["step"].dump()};
  write_file(dir / "a.pgn", games(0, 42));
  json_of(fit("a.pgn") + no_further);
  EXPECT_THAT(bytes_of("it's/config.textproto"), HasSubstr("chunk_pool_size: 6 "));
  write_file(dir / "a.pgn", games(0, 47));
  json_of(fit("a.pgn") + no_further);
  EXPECT_THAT(bytes_of("it's/config.textproto"), HasSubstr("chunk_pool_size: 21 "));
}

TEST_F(PersonalNet, ARunThatBeganWithFewGamesGetsSelectionGamesLater) {
  write_file(dir / "b.pgn", games(0, 10));
  EXPECT_FALSE(json_of(fit("b.pgn"))["measured"].contains("selection"));
  // An editor may have indented the config with tabs.
  const fs::path file = dir / "it's/config.textproto";
  write_file(file, std::regex_replace(read_file(file, 1 << 20), std::regex("\n  "), "\n\t"));
  EXPECT_EQ(json_of(fit("a.pgn"))["measured"]["selection"][0]["positions"], 3 * 3);
}

TEST_F(PersonalNet, GoesOnOnlyWithItsOwnFolderOfGames) {
  json_of(fit("a.pgn"));
  write_file(dir / "b.pgn", games(0, 30));
  json_of({"train", "--from", "nets/1.pb.gz", "--pgn", "b.pgn", "--out", "other", "--steps", "1"});
  const Words with_data = {"train", "--from", "nets/1.pb.gz", "--out", "it's", "--data"};
  EXPECT_THAT(refusal(1, with_data + Words{"other/games"}), HasSubstr("go on with --data"));
  EXPECT_EQ(json_of(with_data + Words{"it's/games"})["steps"], 0);

  // This file has as many games, and its newest ones have been trained on.
  write_file(dir / "b.pgn",
             games(0, 30) + std::regex_replace(games(30, 60), std::regex("19"), "18"));
  fs::remove_all(dir / "it's/games");
  EXPECT_THAT(refusal(1, fit("b.pgn")), HasSubstr("games are gone"));
  EXPECT_FALSE(exists("it's/games"));
  fs::copy(dir / "other/games", dir / "it's/games");
  EXPECT_THAT(refusal(1, with_data + Words{"it's/games"}),
              HasSubstr("has 30 games, and the run had 60"));
}

TEST_F(PersonalNet, AStoppedExtensionDescribesTheNetThatItLeaves) {
  const auto first = json_of(fit("a.pgn"));
  leela::PersonalReport stored = leela::PersonalReport::read(dir / "it's").value();
  stored.temperature = 0.42;
  write_file(dir / "it's/personal.json", stored.json());
  const std::string net = bytes_of("it's/best.pb.gz");
  write_file(dir / "a.pgn", games(0, 72));
  Process process(dir.path(), fit("a.pgn") + Words{"--steps", "100000000"}, {});
  process.await("the run goes on with 72 games");
  process.signal(SIGINT);
  EXPECT_THAT(process.finish().out,
              AllOf(HasSubstr(fmt::format("still the net that was finished at step {}, on 60 games",
                                          first["step"].get<int>())),
                    HasSubstr("--temp-endgame=0.42"), Not(HasSubstr("The best net is"))));
  EXPECT_EQ(bytes_of("it's/best.pb.gz"), net);
}

TEST_F(PersonalNet, TheClosingMessageNamesBothBlendsAndAPlayerOutOfReach) {
  json_of(fit("a.pgn"));
  leela::PersonalReport stored = leela::PersonalReport::read(dir / "it's").value();
  const auto message = [&] {
    write_file(dir / "it's/personal.json", stored.json());
    return run(fit("a.pgn")).out;
  };
  stored.measured_share = stored.trained_share = 0.8;
  stored.is_too_weak = false;
  EXPECT_THAT(message(), AllOf(HasSubstr("blended with 20%"), Not(HasSubstr("cannot reach"))));
  stored.trained_share = 0.55;
  stored.is_too_weak = true;
  EXPECT_THAT(message(), AllOf(HasSubstr("measured with 20%"), HasSubstr("delivered net has 45%"),
                               HasSubstr("cannot reach the player's level")));
  stored.nodes = 16;
  EXPECT_THAT(message(), AllOf(HasSubstr("searches 16 nodes"), HasSubstr("`go nodes 16`")));
}

TEST_F(PersonalNet, StartsFromTheNetThatFitsBest) {
  json_of(fit("a.pgn"));
  fs::copy(dir / "it's/best.pb.gz", dir / "nets/2.pb.gz");
  fs::copy(dir / "nets/1.pb.gz", dir / "nets/3.pb.gz");
  fs::remove_all(dir / "it's");
  EXPECT_THAT(json_of(fit("a.pgn", {"nets"}))["personal"]["base"].get<std::string>(),
              ::testing::EndsWith("nets/2.pb.gz"));
  EXPECT_EQ(json_of(fit("a.pgn", {"nets/1.pb.gz", "nets/2.pb.gz"}))["steps"], 0);
  EXPECT_THAT(refusal(1, fit("a.pgn", {"it's/games"})), HasSubstr("has no net"));
}

/// Its folder `bases` has two ResNets that both like Ann's moves, which go two squares up, and
/// that each like one kind of knight's move better.
class Companions : public PersonalNet {
 protected:
  Companions() {
    constexpr int kTwoSquaresUp = 1;
    fs::create_directory(dir / "bases");
    leela::ModelSpec model = leela::older_config(leela::kSmallTower).model;
    model.value_heads[0].num_channels = 32;
    for (const int other : {56, 63}) {
      leela::Net net = {model, leela::initial_parameters(model, other)};
      Tensor& kernel = net.parameters.at("policy/kernel");
      kernel = Tensor::zeros(kernel.shape());
      std::vector<float> bias(80);
      bias[kTwoSquaresUp] = 2;
      bias[other] = 4;
      net.parameters.at("policy/bias") = Tensor::from(bias, {80});
      leela::save_net(dir / fmt::format("bases/{}.pb.gz", other), net);
    }
  }

  const Words command = fit("a.pgn", {"bases"}, "0.002");

  static std::vector<fs::path> checkpoints_at(const fs::path& folder, int64_t step) {
    std::vector<fs::path> found;
    for (const fs::path& entry : fs::directory_iterator(folder)) {
      if (fs::exists(entry / std::to_string(step))) found.push_back(entry);
    }
    return found;
  }
};

TEST_F(Companions, AreTrainedJoinedAndExtendedWithTheRun) {
  const auto first = json_of(command);
  EXPECT_EQ(first["personal"]["nets"], 2);
  EXPECT_EQ(leela::load_net(dir / "it's/best.pb.gz").net.model.width(), 16);
  // The mean of the untrained nets gives 1. h4 a chance of 0.076.
  EXPECT_GT(first["personal"]["repertoire"][0]["after"], 0.09);

  write_file(dir / "a.pgn", games(0, 72));
  const auto longer = json_of(command);
  EXPECT_GT(longer["best_step"], first["best_step"]);
  EXPECT_EQ(checkpoints_at(dir / "it's/companions", longer["best_step"]).size(), 1);
}

TEST_F(Companions, GoBackWithTheRun) {
  const int64_t last = json_of(command)["best_step"];
  ASSERT_EQ(checkpoints_at(dir / "it's/companions", last).size(), 1);
  json_of(command + Words{"--from-step", "20", "--steps", "25"});
  EXPECT_EQ(checkpoints_at(dir / "it's/companions", last).size(), 0);
  EXPECT_EQ(checkpoints_at(dir / "it's/companions", 25).size(), 1);

  // They have learned games that a fresh run on fewer would hold out.
  for (const char* name : {"checkpoints", "metrics", "nets", "best.pb.gz", "selected.pb.gz"})
    fs::remove_all(dir / "it's" / name);
  EXPECT_THAT(run(command + Words{"--steps", "1"}).err,
              HasSubstr("moved a companion's checkpoints after step 0"));
}

TEST_F(Companions, OfAnotherCommandAreRefused) {
  fs::create_directories(dir / "it's/companions");
  fs::copy(dir / "bases/56.pb.gz", dir / "it's/companions/1-63.pb.gz");
  EXPECT_THAT(refusal(1, command), HasSubstr("would take it for a companion"));
  fs::copy(dir / "bases/63.pb.gz", dir / "it's/companions/1-63.pb.gz",
           fs::copy_options::overwrite_existing);
  EXPECT_EQ(json_of(command + Words{"--steps", "1"})["personal"]["nets"], 2);
}

TEST_F(Companions, ResumeToTheSameNet) {
  const Words longer = command + Words{"--steps", "100"};
  json_of(longer);
  const std::string undisturbed = bytes_of("it's/best.pb.gz");
  for (const int signal : {SIGINT, SIGKILL}) {
    fs::remove_all(dir / "it's");
    Process process(dir.path(), longer, {});
    process.await("companions/1-");
    process.signal(signal);
    process.finish();
    json_of(longer);
    EXPECT_TRUE(bytes_of("it's/best.pb.gz") == undisturbed) << signal;
  }
}

TEST_F(Companions, ACopyOfTheBaseNetOrAnotherModelIsNotOne) {
  fs::copy(dir / "bases/56.pb.gz", dir / "copy.pb.gz");
  const auto result = json_of(fit("a.pgn", {"bases/56.pb.gz", "copy.pb.gz", "nets/1.pb.gz"}));
  EXPECT_EQ(result["personal"]["nets"], 1);
  EXPECT_FALSE(exists("it's/companions"));
}

TEST_F(PersonalNet, NamesThePlayerWhoIsInEveryGame) {
  const Outcome outcome =
      run({"train", "--from", "nets/1.pb.gz", "--pgn", "a.pgn", "--out", "all", "--steps", "1"});
  EXPECT_THAT(outcome.err, HasSubstr("add --player Ann"));
  EXPECT_THAT(run(fit("a.pgn")).err, Not(HasSubstr("--player")));
}

TEST_F(PersonalNet, OneOrTwoGamesAreEnoughToRun) {
  for (const int count : {1, 2}) {
    fs::remove_all(dir / "it's");
    write_file(dir / "b.pgn", games(0, count));
    EXPECT_TRUE(fs::exists(dir / json_of(fit("b.pgn"))["net"].get<std::string>()));
  }
}

}  // namespace
}  // namespace tabiya::app::testing
