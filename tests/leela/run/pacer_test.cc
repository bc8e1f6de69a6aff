#include "tabiya/leela/run/pacer.h"

#include <gmock/gmock.h>

#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/run/run.h"
#include "tests/leela/run/helpers.h"
#include "tests/leela/run/small_run.h"
#include "tests/leela/train/tolerances.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::run_testing {
namespace {

/// A run that was planned as 95 steps of a second each, to fit into 100 seconds. Its clock moves
/// only when it takes a step.
class PacerTest : public ::testing::Test {
 protected:
  PacerTest() {
    heard.on_step = [&](const StepEvent& event) {
      now += seconds_of(event.step);
      rates.push_back(event.result.rate);
    };
  }

  /// Returns the state at the end of the schedule.
  TrainingState train(const RunOptions& options) {
    CountingSource source;
    leela::Run run(config, options, source, heard);
    EXPECT_FALSE(run.train(UntilStep{*end_of(config.training.schedule)}).stopped);
    return run.state();
  }
  TrainingState train_on_time() {
    return train({.checkpoint_steps = 10, .pacer = std::make_shared<Pacer>(pacing)});
  }

  tabiya::testing::TempDir dir;
  Config config = parse_config(
      kConfig, "c",
      {{"training.checkpoint.path=" + dir.path().string(), "training.schedule.steps_per_network=10",
        "training.lr_schedule[0]={ duration_steps: [10, 85] lr: [0, 0.002, 0] "
        "transition: [LINEAR, LINEAR] }"}});
  Recorder heard;
  double now = 0;
  std::function<double(int64_t step)> seconds_of = [](int64_t) { return 1; };
  std::vector<float> rates;
  Pacer::Options pacing = {
      .seconds = 100,
      .clock = [&] { return now; },
      .reschedule =
          [&](int64_t from, int64_t to) {
            config =
                parse_config(with_moved_end(config.text, config.training.schedule, from, to), "c");
            return &config;
          }};
};

TEST_F(PacerTest, LeavesAPlanThatHolds) {
  EXPECT_EQ(train_on_time().step, 95);
  EXPECT_EQ(config.training.schedule.rules.size(), 1);
}

TEST_F(PacerTest, ASlowerMachineEndsOnTimeAndResumesExactly) {
  seconds_of = [](int64_t step) { return step > 30 ? 2.5 : 1; };
  const TrainingState state = train_on_time();
  EXPECT_NEAR(now, 95, 2.5);
  EXPECT_EQ(state.step, end_of(config.training.schedule));
  EXPECT_TRUE(std::is_sorted(rates.begin() + 10, rates.end(), std::greater()));
  EXPECT_LT(rates.back(), 1e-4);
  // Step 20 comes before the first move, and step 40 after it.
  for (const int64_t step : {40, 20})
    expect_outputs(train({.from_step = step}).parameters, state.parameters, 0);
}

TEST_F(PacerTest, AFasterMachineUsesAllOfTheTime) {
  seconds_of = [](int64_t step) { return step > 50 ? 0.5 : 1; };
  EXPECT_GT(train_on_time().step, 130);
  EXPECT_NEAR(now, 95, 1.5);
}

TEST_F(PacerTest, KeepsToTheCapOnSteps) {
  seconds_of = [](int64_t) { return 0.5; };
  pacing.max_steps = 110;
  EXPECT_EQ(train_on_time().step, 110);
}

TEST_F(PacerTest, APauseDoesNotShortenTheRun) {
  std::atomic<bool> was_paused = false;
  pacing.was_paused = &was_paused;
  seconds_of = [&](int64_t step) {
    if (step == 30) was_paused = true;
    return step == 30 ? 3600 : 1;
  };
  EXPECT_EQ(train_on_time().step, 95);
}

TEST_F(PacerTest, GivesUpIfTheScheduleCannotBeStored) {
  int attempts = 0;
  seconds_of = [](int64_t) { return 2; };
  pacing.reschedule = [&](int64_t, int64_t) -> const Config* {
    ++attempts;
    return nullptr;
  };
  EXPECT_EQ(train_on_time().step, 95);
  EXPECT_EQ(attempts, 1);
}

}  // namespace
}  // namespace tabiya::leela::run_testing
