#include <csignal>

#include "tabiya/engine/io/file.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/model/parameters.h"
#include "tests/app/job.h"
#include "tests/leela/config/yaml_example.h"
#include "tests/leela/train/tolerances.h"
#include "tests/support/gpu.h"
#include "tests/support/shared_data.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class Ranks : public JobTest {
 protected:
  NamedTensors weights_at(int64_t step) const {
    return load_safetensors(dir / "checkpoints" / std::to_string(step) / "parameters.safetensors");
  }
  void remove_run() const {
    for (const char* folder : {"checkpoints", "nets", "networks", "leelalogs", "tensorboard"})
      fs::remove_all(dir / folder);
  }
  /// After three steps on the batch file, from a new folder.
  NamedTensors trained_by(const Words& command) const {
    remove_run();
    const Outcome outcome = run_isolated(command);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("drifted")));
    return weights_at(3);
  }
  NamedTensors first_weights() const {
    return leela::initial_parameters(leela::load_config(dir / "run.textproto").model, 42);
  }

  const Words three_steps = Words{"train", "--steps", "3"} + config + batches;
  const Words on_games = Words{"train", "--threads", "1"} + config;
  const Words endless =
      on_games + Words{"--time", "1m", "--save-every-steps", "4", "--rank-timeout", "2s"};
};

TEST_F(Ranks, NoneTrainsOnACopyOfAHeldOutGame) {
  add_games(0, 40);
  fs::copy(dir / "data", dir / "copies");
  for (const auto& file : fs::directory_iterator(dir / "copies"))
    fs::copy(file.path(), dir / "data" / ("copy." + file.path().filename().string()));
  fs::create_directory(dir / "test");
  for (const char* name : {"training.1.gz", "training.2.gz", "training.3.gz", "training.4.gz"})
    fs::copy(dir / "data" / name, dir / "test");
  const Words with_test = test_output("test");
  job_json(2, on_games + with_test + Words{"--steps", "200"});
  const auto held_out = json_of(Words{"eval"} + config + with_test);
  EXPECT_EQ(held_out["held_out"], true);
  EXPECT_EQ(held_out["positions"], 4 * 8);
  // Rank 0 knows the games of both ranks, so a validation on all games finds only those four.
  EXPECT_EQ(json_of(Words{"eval"} + config + test_output("copies"))["positions"], 4 * 8);
}

using RanksGolden = Ranks;
TEST_F(RanksGolden, AnyNumberMeetsTheToleranceAfterThreeSteps) {
  SKIP_WITHOUT_SHARED();
  const fs::path golden = tabiya::testing::shared_dir() / "data/golden/model/minimal";
  const Words own = {
      "--config", golden / "config.textproto",
      "--set",    "training.checkpoint.path=checkpoints",
      "--set",    "training.initial_weights=" + (golden / "params.safetensors").string()};
  for (const int count : {1, 2, 3}) {
    SCOPED_TRACE(count);
    const Words command =
        Words{"train", "--steps", "3", "--batches", golden / "batches.safetensors"} + own;
    leela::expect_trained(trained_by(ranks(count, command)),
                          load_safetensors(golden / "params_after.safetensors"),
                          load_safetensors(golden / "params.safetensors"));
  }
}

TEST_F(Ranks, SumInBf16OnRequest) {
  const NamedTensors alone = trained_by(Words{TABIYA_PROGRAM} + three_steps);
  leela::expect_trained(trained_by(ranks(2, three_steps + Words{"--threads", "2"})), alone,
                        first_weights());
  const NamedTensors rounded =
      trained_by(ranks(3, three_steps + Words{"--set", "training.all_reduce_in_bf16=true"}));
  const std::string path = "embedding/embedding/kernel";
  const double error = leela::distance(rounded.at(path), alone.at(path)).norm() /
                       leela::distance(first_weights().at(path), alone.at(path)).norm();
  EXPECT_GT(error, 1e-4);
  EXPECT_LT(error, 0.1);
}

TEST_F(Ranks, OneCommandTakesEveryGpu) {
  const Words two_gpus = {"env", "TABIYA_STAND_IN_GPUS=2",
                          "LD_LIBRARY_PATH=" + tabiya::testing::stand_in_folder().string(),
                          TABIYA_PROGRAM};
  const NamedTensors alone = trained_by(Words{TABIYA_PROGRAM} + three_steps);
  leela::expect_trained(
      trained_by(two_gpus + three_steps + Words{"--device", "cuda", "--strict-f32"}), alone,
      first_weights());
  const Outcome listed =
      run_isolated(two_gpus + Words{"train", "--steps", "1", "--device", "cuda:1,0", "--json"} +
                   config + batches);
  EXPECT_THAT(listed.out, AllOf(HasSubstr("\"ranks\":2"), HasSubstr("cuda:1")));
}

TEST_F(Ranks, TheLaunchAsksForNoComponentThatOpenMpi5Lacks) {
  write_file(dir / "bin/mpirun", "#!/bin/sh\necho \"$@\"\n");
  fs::permissions(dir / "bin/mpirun", fs::perms::owner_all);
  const Outcome outcome = run_isolated(
      Words{"env", "PATH=" + (dir / "bin").string(), "TABIYA_STAND_IN_GPUS=2",
            "LD_LIBRARY_PATH=" + tabiya::testing::stand_in_folder().string(), TABIYA_PROGRAM} +
      three_steps + Words{"--device", "cuda"});
  // Open MPI 4 and 5 have no launcher in common, so one may only be excluded.
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("-np 2 "), Not(ContainsRegex("--mca plm [^^]"))));
}

TEST_F(Ranks, AKilledJobResumesToTheSameBytesAndWithOtherNumbers) {
  add_games(0, 40);
  start(ranks(2, endless));
  job->await("checkpoints/8");
  signal_rank(1, SIGKILL);
  EXPECT_THAT(job->finish().err, HasSubstr("rank 1"));
  const int64_t last = json_of(Words{"describe"} + config)["step"].get<int64_t>() + 6;
  const Words until = on_games + Words{"--until", std::to_string(last)};
  const auto state_after_two_ranks = [&] {
    EXPECT_EQ(job_json(2, until)["ranks"], 2);
    return bytes_of("checkpoints/" + std::to_string(last) + "/manifest.json");
  };
  const std::string resumed = state_after_two_ranks();
  remove_run();
  EXPECT_EQ(state_after_two_ranks(), resumed);

  const Words one_more = on_games + Words{"--steps", "1"};
  EXPECT_THAT(run_isolated(ranks(3, one_more)).err,
              HasSubstr("the number of ranks was 2 and is 3, so the data starts afresh"));
  EXPECT_THAT(run(one_more).err, HasSubstr("was 3 and is 1"));
  EXPECT_EQ(json_of(Words{"describe"} + config)["step"], last + 2);
}

TEST_F(Ranks, PrefetchingChangesNoByte) {
  add_games(0, 40);
  const auto state_after = [&](const Words& flags) {
    remove_run();
    job_json(2, Words{"train", "--threads", "4", "--steps", "6"} + config + flags);
    return bytes_of("checkpoints/6/manifest.json");
  };
  // No batch is drawn ahead of a checkpoint.
  EXPECT_EQ(state_after({}), state_after({"--save-every-steps", "1"}));
}

TEST_F(Ranks, ASignalToAnyRankSavesAndAHangIsNamed) {
  add_games(0, 40);
  start(ranks(2, endless + Words{"--json"}));
  job->await("train loss");
  signal_rank(1, SIGTERM);
  const Outcome stopped = job->finish();
  ASSERT_EQ(stopped.status, 0) << stopped.err;
  EXPECT_EQ(json_of(Words{"describe"} + config)["step"],
            nlohmann::json::parse(stopped.out)["step"]);

  start(ranks(2, endless));
  job->await("train loss");
  signal_rank(1, SIGSTOP);
  const Outcome hung = job->finish();
  EXPECT_NE(hung.status, 0);
  EXPECT_THAT(hung.err, ContainsRegex("error: rank 1 on .* has not answered for 2 s"));
}

TEST_F(Ranks, TheTimeLimitEndsAWaitForGames) {
  // Each rank has more games than it reads ahead, and a few steps use those up.
  add_games(0, 400);
  const Words sizes = {"--batch-size", "64",
                       "--set=data_loader.stage[2].shuffling_chunk_pool.chunk_pool_size=400"};
  start(ranks(2, on_games + sizes + Words{"--time", "5s", "--json"}));
  job->await("train loss");
  fs::rename(dir / "data", dir / "away");
  const Outcome ended = job->finish();
  ASSERT_EQ(ended.status, 0) << ended.err;
  EXPECT_THAT(ended.err, HasSubstr("stopped while waiting for data"));
  EXPECT_EQ(json_of(Words{"describe"} + config)["step"], nlohmann::json::parse(ended.out)["step"]);
}

TEST_F(Ranks, RefuseWhatDiffersOrCannotBeShared) {
  const auto refusal_of = [&](const Words& second) {
    const Outcome outcome = run_isolated(
        ranks(1, three_steps) + Words{":", "-np", "1", TABIYA_PROGRAM} + three_steps + second);
    EXPECT_NE(outcome.status, 0);
    return outcome.err;
  };
  EXPECT_THAT(refusal_of({"--set", "training.max_grad_norm=3", "--seed", "1"}),
              AllOf(HasSubstr("+ training.max_grad_norm: 3"), HasSubstr("+ --seed: 1")));
  EXPECT_THAT(refusal_of({"--set", "no=1"}), ContainsRegex("error: rank 1 on .*no=1"));
  EXPECT_THAT(run_isolated(ranks(2, on_games + Words{"--batch-size", "1"})).err,
              HasSubstr("too small for 2 ranks"));
  EXPECT_FALSE(exists("checkpoints"));
}

TEST_F(Ranks, AResNetAveragesItsStatistics) {
  add_games(0, 24);
  write_file(dir / "run.yaml", leela::example::kYaml);
  const Words step = Words{"train", "--config", "run.yaml", "--steps", "1"} + batches;
  const auto means = [&] {
    Tensor mean =
        load_safetensors(dir / "networks/v1.5/1/parameters.safetensors").at("input/bn/moving_mean");
    remove_run();
    return mean;
  };
  json_of(step);
  const Tensor alone = means();
  job_json(3, step);
  EXPECT_LT(leela::distance(means(), alone).norm(), 1e-5 * leela::size_of(alone).norm());
}

TEST_F(Ranks, TheDaemonCountsTheGamesOfAllAndAPresetIsPlannedOnce) {
  add_games(0, 40);
  json_of(Words{"init"} + config);
  start(ranks(2, Words{"daemon", "--set", "training.schedule.chunks_per_network=50"} + config));
  job->await("40 of 50 have come");
  add_games(40, 50);
  job->await("exported step 8");
  signal_rank(0, SIGINT);
  EXPECT_EQ(job->finish().status, 0);
  EXPECT_EQ(job_json(2, {"train", "--from", "nets/8.pb.gz", "--data", "data", "--out", "more",
                         "--steps", "2"})["step"],
            2);
}

TEST_F(Ranks, TwoHostsTrainTogetherAndACutLinkEndsBoth) {
  add_games(0, 40);
  // The far rank's words could not reach mpirun.
  start(
      Words{
          "--two-hosts", "mpirun", "--bind-to", "none", "--host", "10.77.0.1,10.77.0.2", "-np", "2",
          "sh", "-c",
          R"("$0" "$@" 2>rank$OMPI_COMM_WORLD_RANK.log; echo "status $?" >>rank$OMPI_COMM_WORLD_RANK.log; sleep 60)",
          TABIYA_PROGRAM} +
      endless);
  const auto has = [&](const char* log, const char* text) {
    return exists(log) && bytes_of(log).find(text) != std::string::npos;
  };
  eventually([&] { return has("rank0.log", "checkpoints/8"); });
  write_file(dir / "cut", "");
  eventually([&] { return has("rank0.log", "status 1") && has("rank1.log", "status 1"); });
  EXPECT_THAT(bytes_of("rank0.log"),
              AllOf(HasSubstr("2 ranks on 2 hosts"), HasSubstr("rank 1 on far has not answered")));
  EXPECT_THAT(bytes_of("rank1.log"), HasSubstr("rank 0 on near has not answered"));
  job.reset();
  EXPECT_EQ(job_json(2, on_games + Words{"--steps", "1"})["resumed"], true);
}

}  // namespace
}  // namespace tabiya::app::testing
