#include "tabiya/leela/recipes/preset_folder.h"

#include "tabiya/leela/recipes/trials.h"
#include "tabiya/leela/run/pacer.h"
#include "tabiya/leela/tools/run_tools.h"
#include "tabiya/leela/train/devices.h"
#include "tabiya/leela/util/duration.h"
#include "tabiya/leela/util/folders.h"
#include "tests/leela/loader/fixture.h"
#include "tests/leela/run/helpers.h"

namespace tabiya::leela::testing {
namespace {

class PresetFolderTest : public LoaderTest {
 protected:
  /// Returns the config of a run of that length, as a command would leave it.
  Config stored(int64_t steps, const std::string& name = "tiny") {
    OutputOwner outputs(OutputOwner::Existing::kRefuse);
    PresetFolder preset(
        {.name = name, .data = folder, .out = dir / "out", .steps = steps, .batch_size = 4},
        outputs, heard);
    preset.prepare();
    preset.store();
    return load_config(dir / "out" / kPresetConfigName);
  }

  run_testing::Recorder heard;
};

TEST_F(PresetFolderTest, ALongerRunKeepsTheFileAndAddsADecay) {
  write_games(0, 2, 4);
  EXPECT_EQ(end_of(stored(10).training.schedule), 10);
  const std::filesystem::path file = dir / "out" / kPresetConfigName;
  write_file(file, run_testing::bytes_of(file) + "# Mine.\n");
  const Config longer = stored(30);
  EXPECT_EQ(longer.training.schedule.rules.size(), 2);
  EXPECT_EQ(end_of(longer.training.schedule), 30);
  EXPECT_TRUE(run_testing::bytes_of(file).ends_with("# Mine.\n"));
  EXPECT_EQ(check_run(longer, heard), std::nullopt);
  EXPECT_THROW(stored(30, "medium"), Error);
}

TEST_F(PresetFolderTest, LrSetsThePeakOfANewRunAndOfALongerOne) {
  write_games(0, 2, 4);
  const auto schedule_with = [&](int64_t steps, float rate) {
    OutputOwner outputs(OutputOwner::Existing::kRefuse);
    PresetFolder preset({.name = "tiny",
                         .data = folder,
                         .out = dir / "out",
                         .steps = steps,
                         .batch_size = 4,
                         .overrides = {.learning_rate = rate}},
                        outputs, heard);
    preset.prepare();
    preset.store();
    return preset.config().training.schedule;
  };
  EXPECT_EQ(peak_of(schedule_with(10, 0.001234F)), 0.001234F);
  EXPECT_EQ(peak_of(stored(10).training.schedule), 0.001234F);
  EXPECT_NEAR(peak_of({{schedule_with(30, 0.0001F).rules.at(1)}}), 0.0001, 1e-6);
}

TEST_F(PresetFolderTest, ATimedRunStoresEachMoveOfItsEndUnlessItsFileIsEdited) {
  write_games(0, 2, 4);
  double now = 0;
  OutputOwner outputs(OutputOwner::Existing::kRefuse);
  PresetFolder preset({.name = "tiny",
                       .data = folder,
                       .out = dir / "out",
                       .seconds = 3,
                       .max_steps = 20,
                       .batch_size = 4,
                       .seconds_used = [&] { return now; }},
                      outputs, heard);
  preset.prepare();
  preset.store();
  RunOptions run;
  preset.goal(run);
  const std::filesystem::path file = dir / "out" / kPresetConfigName;
  const int64_t planned = *end_of(preset.config().training.schedule);
  if (planned < 4) GTEST_SKIP() << "this machine is too busy to plan a few steps";
  run.pacer->revise(1, planned);
  now = 2;
  const Config* moved = run.pacer->revise(2, planned);
  ASSERT_NE(moved, nullptr);
  EXPECT_EQ(end_of(moved->training.schedule), 3);
  EXPECT_EQ(load_config(file).text, moved->text);

  const std::string edited = run_testing::bytes_of(file) + "# Mine.\n";
  write_file(file, edited);
  now = 4;
  EXPECT_EQ(run.pacer->revise(3, 10), nullptr);
  EXPECT_EQ(run_testing::bytes_of(file), edited);
  EXPECT_THAT(heard.warnings.back(), ::testing::HasSubstr("has been edited"));
}

TEST_F(PresetFolderTest, AFolderOfGamesIsReplacedWholeOrNotAtAll) {
  const OutputOwner outputs(OutputOwner::Existing::kRefuse);
  write_file(dir / "old/a.tar", "a");
  EXPECT_THROW(outputs.replace_folder(dir / "old", dir / "new", {"a.tar"}), Error);
  EXPECT_THAT(entry_names(dir / "old"), ::testing::ElementsAre("a.tar"));
  write_file(dir / "new/b.tar", "b");
  outputs.replace_folder(dir / "old", dir / "new", {"a.tar"});
  EXPECT_THAT(entry_names(dir / "old"), ::testing::ElementsAre("b.tar"));
  EXPECT_FALSE(std::filesystem::exists(dir / "new"));
}

TEST(Trials, TimingAndOverfittingTakeTheStepsAskedFor) {
  const Config config = preset_config({.name = "tiny", .data = "d", .out = "o", .steps = 9});
  int batches = 0;
  const auto next = [&] { return synthetic_batch(2, ++batches); };
  EXPECT_EQ(time_steps(config, next, {.min_steps = 2}).seconds.size(), 2);
  EXPECT_EQ(batches, 3);

  std::vector<OverfitStep> steps;
  overfit(config, {.steps_per_batch = 2, .first = next(), .second = next()},
          [&](const OverfitStep& step) { steps.push_back(step); });
  ASSERT_EQ(steps.size(), 4);
  EXPECT_TRUE(!steps[1].is_on_second && steps[2].is_on_second);
  // The second batch's first loss is the one that was measured just before.
  EXPECT_NEAR(steps[2].trained.loss, steps[1].other->loss, 1e-4);
}

TEST(Requests, DevicesAndDurationsAreReadOrRefused) {
  for (const char* text : {"auto", "cpu", "cuda", "cuda:2,0"})
    EXPECT_EQ(DeviceChoice::parse(text).text(), text);
  for (const char* text : {"gpu", "cuda:", "cuda:1,1", "cuda:1,", "cuda:-1"})
    EXPECT_THROW(DeviceChoice::parse(text), Error) << text;
  EXPECT_EQ(parse_duration("2h30m"), 9000);
  EXPECT_EQ(format_duration(9000), "2h30m");
  for (const char* text : {"0", "5m2h", "1h30", "nan"})
    EXPECT_THROW(parse_duration(text), Error) << text;
}

}  // namespace
}  // namespace tabiya::leela::testing
