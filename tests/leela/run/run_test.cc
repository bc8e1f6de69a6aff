#include "tabiya/leela/run/run.h"

#include <gmock/gmock.h>

#include <utility>

#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/init.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/util/gzip.h"
#include "tests/leela/run/helpers.h"
#include "tests/leela/run/small_run.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::run_testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class RunTest : public ::testing::Test {
 protected:
  RunTest() { use_folder("run"); }

  void use_folder(const std::string& name) {
    config.training.checkpoint_path = dir / name / "checkpoints";
    config.exports.destinations = {dir / name / "nets/{step}.pb.gz"};
  }
  /// As one start of the program would.
  TrainSummary train(const Goal& goal = {}) {
    CountingSource fresh = source;
    return leela::Run(config, options, fresh, heard).train(goal);
  }
  std::string failure(const Goal& goal = {}) {
    return error_of([&] { train(goal); });
  }
  Checkpoint latest() {
    return load_latest_checkpoint(config.training.checkpoint_path, CheckpointParts::kAll, heard)
        .value();
  }
  /// A file where the folder should be fails every write, as a full disk does.
  void block(const char* folder) {
    if (fs::exists(dir / folder)) fs::rename(dir / folder, dir / "away");
    write_file(dir / folder, "");
  }

  tabiya::testing::TempDir dir;
  Config config = parse_config(kConfig, "test.textproto");
  RunOptions options;
  CountingSource source;
  Recorder heard;
};

TEST_F(RunTest, AResumedRunEqualsOneLeftAlone) {
  config.exports.use_swa = true;
  use_folder("whole");
  train(MoreSteps{40});
  EXPECT_THAT(heard.checkpoints, ElementsAre(16, 32, 40));
  EXPECT_THAT(heard.exports, ElementsAre(16, 32, 40));

  use_folder("parts");
  std::atomic<bool> stop = false;
  options.stop = &stop;
  heard.on_step = [&](const StepEvent& event) { stop = event.step == 20; };
  EXPECT_TRUE(train(MoreSteps{40}).stopped);
  stop = false;
  EXPECT_EQ(train(UntilStep{40}).steps, 20);

  EXPECT_TRUE(contents_of(dir / "whole/checkpoints/40") ==
              contents_of(dir / "parts/checkpoints/40"));
  EXPECT_TRUE(bytes_of(dir / "whole/nets/40.pb.gz") == bytes_of(dir / "parts/nets/40.pb.gz"));
  EXPECT_THAT(heard.notices,
              ElementsAre(HasSubstr("starting"), HasSubstr("starting"), HasSubstr("at step 20")));
}

TEST_F(RunTest, Goals) {
  EXPECT_EQ(train(UntilStep{0}).steps, 0);
  EXPECT_THAT(contents_of(dir.path()), IsEmpty());
  EXPECT_EQ(train(MoreSteps{5}).steps, 5);
  EXPECT_EQ(train().steps, 11);
  EXPECT_TRUE(latest().ends_epoch);
  EXPECT_EQ(train(UntilStep{3}).steps, 0);
  EXPECT_EQ(train().steps, 16);
  EXPECT_THAT(heard.exports, ElementsAre(5, 16, 32));
  EXPECT_FALSE(train(ForDuration{std::chrono::milliseconds(1)}).stopped);
  options.time_limit = std::chrono::seconds(0);
  EXPECT_TRUE(train().stopped);
}

TEST_F(RunTest, TimedCheckpointsAreNotExportedAndOnlyTwoStay) {
  options.checkpoint_interval = {};
  train(MoreSteps{4});
  EXPECT_THAT(heard.checkpoints, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(heard.exports, ElementsAre(4));
  EXPECT_THAT(CheckpointWriter(config.training.checkpoint_path).steps(), ElementsAre(3, 4));
}

TEST_F(RunTest, CheckpointsAtMultiplesOfAStepCount) {
  options.checkpoint_steps = 3;
  train(MoreSteps{4});
  train(MoreSteps{3});
  EXPECT_THAT(heard.checkpoints, ElementsAre(3, 4, 6, 7));
}

TEST_F(RunTest, SavesWhenTheSourceThrows) {
  source.fail_at = 3;
  EXPECT_EQ(failure(), "the data is gone");
  EXPECT_EQ(latest().state.step, 3);
  EXPECT_THAT(heard.exports, ElementsAre(3));
}

TEST_F(RunTest, CountsSkippedStepsAndStopsAfterMany) {
  source.bad_from = 2;
  source.bad_until = 4;
  EXPECT_EQ(train(MoreSteps{3}).skipped_steps, 2);
  EXPECT_THAT(heard.warnings, ElementsAre(HasSubstr("skipped")));

  source.bad_until = 1000;
  EXPECT_THAT(failure(), HasSubstr("100 batches in a row after step 3"));
  EXPECT_EQ(latest().skipped_steps, 102);
  EXPECT_EQ(latest().source_state, "105");
}

TEST_F(RunTest, ReportsWhatChangedOnAResume) {
  train(MoreSteps{2});
  config = parse_config(kConfig, "test.textproto", {.assignments = {"training.max_grad_norm=5"}});
  use_folder("run");
  config.training.optimizer.rule = Sgd{.momentum = 0.5F};
  source.fits = false;
  train(MoreSteps{1});
  EXPECT_THAT(heard.notices, Contains(HasSubstr("+ training.max_grad_norm: 5")));
  EXPECT_THAT(heard.notices, Contains(HasSubstr("from nadam to sgd")));
  EXPECT_THAT(heard.notices, Contains(HasSubstr("no longer matches the data")));
  EXPECT_FALSE(latest().state.slots.contains("second_moment"));

  config.model.encoder()->dff = 16;
  EXPECT_THAT(failure(), HasSubstr("encoder.dff: 16 in the config, 8 in the checkpoint"));
}

TEST_F(RunTest, RefusesAnotherModelOfTheSameShapes) {
  train(MoreSteps{1});
  config.model.compute_dtype = DType::kBF16;
  const auto load = [&] { load_latest_weights(config, WeightsCopy::kTrained, heard); };
  EXPECT_NO_THROW(load());
  config.model.ffn_activation = Nonlinearity::kRelu;
  const auto difference = HasSubstr("ffn_activation: RELU in the config, MISH in the checkpoint");
  EXPECT_THAT(failure(), difference);
  EXPECT_THAT(error_of(load), difference);
}

TEST_F(RunTest, ExportsThePlainWeightsUntilThereIsAnAverage) {
  config.exports = {.destinations = {dir / "w.safetensors"}, .use_swa = true};
  train(MoreSteps{2});
  EXPECT_THAT(heard.notices, Contains(HasSubstr("the plain ones are exported")));
  EXPECT_TRUE(bytes_of(dir / "w.safetensors") == serialize_safetensors(latest().state.parameters));
  const auto load = [&] { load_latest_weights(config, WeightsCopy::kAverage, heard); };
  EXPECT_THAT(error_of(load), HasSubstr("step 2 has no averaged weights"));
  train(MoreSteps{1});
  EXPECT_NO_THROW(load());
  config.training.swa.reset();
  EXPECT_THAT(error_of(load), HasSubstr("without training.swa"));
}

TEST_F(RunTest, ADivergedRunExportsNothingAndCanGoBack) {
  train(MoreSteps{2});
  const RateSchedule sane = std::exchange(config.training.schedule, {{{.rates = {1e30F}}}});
  EXPECT_THAT(failure(), HasSubstr("--from-step 2 "));
  EXPECT_THAT(failure(), HasSubstr("100 batches in a row"));
  EXPECT_THAT(heard.exports, ElementsAre(2));

  config.training.schedule = sane;
  options.from_step = 1;
  EXPECT_THAT(failure(), HasSubstr("no checkpoint of step 1\n  fix: use one of: 2, 3"));
  options.from_step = 2;
  EXPECT_EQ(train(UntilStep{4}).steps, 2);
  EXPECT_TRUE(fs::exists(dir / "run/checkpoints/trash/1/3/manifest.json"));
}

TEST_F(RunTest, ANewRunDoesNotReplaceANet) {
  config.exports.destinations = {dir / "best.pb.gz"};
  train(MoreSteps{1});
  config.training.checkpoint_path += "-typo";
  EXPECT_THAT(failure(), HasSubstr("did not write this file"));
  EXPECT_THAT(error_of([&] { init_run(config, {}, heard); }), HasSubstr("did not write this file"));
  EXPECT_THAT(heard.exports, ElementsAre(1));
  EXPECT_FALSE(fs::exists(config.training.checkpoint_path));
}

TEST_F(RunTest, LocksItsFolderAgainIfThatVanishes) {
  const std::string& folder = config.training.checkpoint_path;
  leela::Run run(config, options, source, heard);
  fs::remove_all(folder);
  run.train(MoreSteps{1});
  EXPECT_THAT(heard.warnings, ElementsAre(HasSubstr("removed or replaced")));
  EXPECT_THAT(failure(), HasSubstr("another trainer"));

  fs::remove_all(folder);
  const CheckpointWriter other(folder);
  EXPECT_THAT(error_of([&] { run.train(MoreSteps{1}); }), HasSubstr("another trainer"));
  EXPECT_THAT(other.steps(), IsEmpty());
}

TEST_F(RunTest, AnInterruptedSourceIsAStop) {
  source.interrupt_at = 3;
  EXPECT_TRUE(train().stopped);
  EXPECT_THAT(heard.exports, ElementsAre(3));
  EXPECT_TRUE(train().stopped);  // This time in restore().
  EXPECT_EQ(latest().source_state, "3");
}

TEST_F(RunTest, TriesTheLastSaveUntilItWorks) {
  const std::atomic<bool> stop = false;
  options.stop = &stop;
  options.retry_interval = {};
  heard.on_step = [&](const StepEvent&) { block("run"); };
  heard.on_warning = [&] {
    if (heard.warnings.size() == 2) fs::remove(dir / "run");
  };
  EXPECT_FALSE(train(MoreSteps{1}).stopped);
  EXPECT_THAT(heard.warnings, Contains(HasSubstr("step 1 is not saved yet")).Times(2));
  EXPECT_EQ(latest().state.step, 1);
}

TEST_F(RunTest, RefusesAnUnwritableDestinationAtOnce) {
  block("run/nets");
  heard.on_step = [](const StepEvent&) { ADD_FAILURE(); };
  EXPECT_THAT(failure(), HasSubstr("nets: cannot write"));
}

TEST_F(RunTest, ASaveThatFailsInTheBackgroundIsMadeUp) {
  heard.on_step = [&](const StepEvent& event) {
    if (event.step == 15) block("run");
  };
  leela::Run run(config, options, source, heard);
  ASSERT_TRUE(run.train_epoch());
  while (heard.warnings.empty()) run.poll();
  EXPECT_THAT(run.save_failure(), HasSubstr("cannot"));
  fs::remove(dir / "run");
  run.close();
  EXPECT_TRUE(latest().ends_epoch);
  EXPECT_THAT(heard.exports, ElementsAre(16));
}

TEST_F(RunTest, ARunThatUploadsOrMayNotStartNeedsACheckpoint) {
  options.may_start = false;
  EXPECT_THAT(failure(), HasSubstr("`tabiya init"));
  options.may_start = true;
  config.exports.upload.emplace();
  EXPECT_THAT(failure(), HasSubstr("`tabiya init"));
  EXPECT_FALSE(fs::exists(dir / "run"));
}

TEST_F(RunTest, KeepsTrainingWhileSavesFail) {
  options.saves_in_background = false;
  options.retry_interval = {};
  heard.on_step = [&](const StepEvent& event) {
    if (event.step == 15) block("run");
    if (event.step == 18) fs::remove(dir / "run");
  };
  train(MoreSteps{20});
  EXPECT_THAT(heard.warnings,
              ElementsAre(HasSubstr("goes on"), HasSubstr("goes on"), HasSubstr("replaced")));
  EXPECT_THAT(heard.checkpoints, ElementsAre(18, 20));
  EXPECT_THAT(heard.exports, ElementsAre(16, 20));
}

TEST_F(RunTest, RepeatsAnEpochsExportOnlyWhereItFailedAlsoAfterARestart) {
  config.exports.destinations.push_back(dir / "dead/{step}.pb.gz");
  options.saves_in_background = false;
  options.retry_interval = {};
  options.publishes = true;
  heard.on_step = [&](const StepEvent& event) {
    if (event.step == 15) block("dead");
  };
  EXPECT_THAT(failure(UntilStep{20}), HasSubstr("16.pb.gz: cannot write"));
  EXPECT_THAT(heard.exports, ElementsAre(16));
  EXPECT_THAT(heard.checkpoints, ElementsAre(16, 20));
  fs::remove(dir / "dead");
  train(UntilStep{21});
  train(UntilStep{22});
  EXPECT_THAT(heard.exports, ElementsAre(16, 16, 16));
  EXPECT_TRUE(bytes_of(dir / "dead/16.pb.gz") == bytes_of(dir / "run/nets/16.pb.gz"));
}

TEST_F(RunTest, AFailedLastExportIsAnErrorAndTheNextStartMakesItUp) {
  heard.on_step = [&](const StepEvent&) { block("run/nets"); };
  EXPECT_THAT(failure(UntilStep{1}), HasSubstr("1.pb.gz: cannot write"));
  fs::remove(dir / "run/nets");
  train(UntilStep{1});
  train(UntilStep{1});
  EXPECT_THAT(heard.exports, ElementsAre(1));
}

TEST_F(RunTest, ExportsByEndingAndByWhatTheFormatHolds) {
  config.exports = {.destinations = {dir / "a.pb.gz", dir / "b.net", dir / "c.safetensors"},
                    .use_swa = true};
  train(MoreSteps{4});
  EXPECT_TRUE(is_gzip(bytes_of(dir / "b.net")));
  EXPECT_TRUE(bytes_of(dir / "b.net") == bytes_of(dir / "a.pb.gz"));
  const auto saved = [&](WeightsCopy copy) {
    return serialize_safetensors(load_latest_weights(config, copy, heard).parameters);
  };
  EXPECT_TRUE(bytes_of(dir / "c.safetensors") == saved(WeightsCopy::kAverage));
  EXPECT_FALSE(bytes_of(dir / "c.safetensors") == saved(WeightsCopy::kTrained));

  ModelSpec odd = config.model;
  odd.activation = Nonlinearity::kSigmoid;
  ASSERT_FALSE(fits_net_format(odd));
  RunOutputs outputs(config);
  Export{{.model = odd, .parameters = initial_parameters(odd, 1)}, {dir / "odd-v1.5.pb.gz"}}.write(
      outputs, heard);
  EXPECT_TRUE(fs::exists(dir / "odd-v1.5.safetensors"));
}

TEST_F(RunTest, InitTakesANetAndKeepsTheRunThatItReplaces) {
  EXPECT_THAT(error_of([&] { load_latest_weights(config, WeightsCopy::kTrained, heard); }),
              HasSubstr("no checkpoint"));
  EXPECT_EQ(init_run(config, {.step = 7}, heard).step, 7);
  EXPECT_THAT(error_of([&] { init_run(config, {}, heard); }), HasSubstr("--overwrite"));
  const InitOptions from_net = {.weights = dir / "net.pb.gz", .overwrite = true};
  EXPECT_THROW(init_run(config, from_net, heard), Error);
  EXPECT_EQ(latest().state.step, 7);

  save_weights(*from_net.weights, {config.model, initial_parameters(config.model, 1), 5000});
  EXPECT_EQ(init_run(config, from_net, heard).step, 5000);
  EXPECT_TRUE(fs::exists(dir / "run/checkpoints/trash/1/7/manifest.json"));
  EXPECT_TRUE(serialize_safetensors(latest().state.average) ==
              serialize_safetensors(load_net(*from_net.weights).net.parameters));

  EXPECT_EQ(train().steps, 16);
  EXPECT_THAT(heard.warnings, ElementsAre(HasSubstr("moments are fresh")));
}

TEST_F(RunTest, WarnsOnceOfAClampedMovesLeftHead) {
  NamedTensors parameters = initial_parameters(config.model, 1);
  for (auto& [path, tensor] : parameters) {
    if (path.starts_with("movesleft_heads") && path.ends_with("bias")) {
      tensor = Tensor::full(tensor.shape(), -100);
    }
  }
  save_safetensors(dir / "weights.safetensors", parameters);
  config.training.steps_per_epoch = 205;
  config.training.losses.heads.push_back({.kind = HeadLossSpec::Kind::kMovesLeft,
                                          .key = "movesleft/main",
                                          .head = "main",
                                          .weight = 1});
  init_run(config, {.weights = dir / "weights.safetensors"}, heard);
  train();
  EXPECT_THAT(heard.warnings, ElementsAre(HasSubstr("moves-left head \"main\"")));
}

}  // namespace
}  // namespace tabiya::leela::run_testing
