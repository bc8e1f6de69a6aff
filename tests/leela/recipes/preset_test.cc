#include "tabiya/leela/recipes/preset.h"

#include <gmock/gmock.h>

#include "tabiya/leela/config/edit.h"

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

TEST(Preset, TakesMuonUnlessItsIterationsOutweighTheBatch) {
  const auto takes_muon = [](const char* name, int64_t batch_size) {
    const PresetPlan plan = {
        .name = name, .data = "data", .batch_size = batch_size, .dtype = DType::kBF16};
    return parse_config(preset_config_text(plan), name).training.optimizer.kind() == "muon";
  };
  EXPECT_TRUE(takes_muon("tiny", 64));
  EXPECT_TRUE(takes_muon("medium", 256));
  EXPECT_TRUE(takes_muon("bt4", 1024));
  EXPECT_FALSE(takes_muon("bt4", 8));
}

TEST(Preset, EveryPlanGivesAConfigWithoutWarningsThatEndsOnTime) {
  for (const std::string& name : preset_names()) {
    for (const int64_t size : {int64_t{1}, int64_t{800}, kMaxPresetSteps}) {
      const PresetPlan plan = {.name = name,
                               .data = "a\\b",
                               .out = "out",
                               .games = size,
                               .holds_out = size > 1,
                               .batch_size = preset_batch_size({name}, 8),
                               .steps = size};
      const Config config = parse_config(preset_config_text(plan), name);
      EXPECT_THAT(config.warnings, IsEmpty());
      EXPECT_THAT(config.training_warnings, IsEmpty());
      EXPECT_EQ(std::get<ProviderSpec>(config.loader.stages[0].kind).directory, "a\\b");
      EXPECT_EQ(config.loader.outputs.contains("held_out"), plan.holds_out);
      EXPECT_EQ(end_of(config.training.schedule), size);
      EXPECT_GE(config.training.steps_per_epoch, 1000);
      EXPECT_GT(config.training.schedule.at(size - 1), 0);
    }
  }
}

TEST(Preset, ItsFileIsShortAndHoldsTheWholeConfig) {
  const PresetPlan plan = {.name = "tiny",
                           .data = "d]",
                           .games = 800,
                           .holds_out = true,
                           .batch_size = 64,
                           .steps = 5000};
  const std::string text = preset_config_text(plan);
  EXPECT_EQ(parse_config(text, "c").text, preset_config(plan).text);
  EXPECT_LT(std::ranges::count(text, '\n'), 100) << text;
  EXPECT_THAT(text,
              ::testing::HasSubstr("\n  checkpoint { path: \"checkpoints\" max_to_keep: 5 }\n"));
}

TEST(Preset, StartsBoardAwareAndKeepsItsAttackCountsThroughManyPasses) {
  const auto training_for = [](int64_t passes) {
    return preset_config(
               {.name = "tiny", .data = "d", .games = 64, .batch_size = 64, .steps = 100 * passes})
        .training;
  };
  EXPECT_TRUE(training_for(1).board_aware_init);
  EXPECT_FALSE(training_for(1).optimizer.frozen.selects("embedding/preprocess/kernel"));
  EXPECT_TRUE(training_for(4).optimizer.frozen.selects("embedding/preprocess/kernel"));
}

TEST(Preset, AGpuGetsALargeBatchOnlyWithManyGames) {
  EXPECT_EQ(preset_gpu_batch_size({.games = 1}), 64);
  EXPECT_EQ(preset_gpu_batch_size({.games = 800}), 256);
  EXPECT_EQ(preset_gpu_batch_size({.games = 1'000'000}), 1024);
}

TEST(Preset, AFurtherDecayReachesTheSamePeak) {
  const std::string text = preset_config_text({.name = "tiny", .data = "d", .steps = 100});
  const RateSchedule before = parse_config(text, "c").training.schedule;
  const RateSchedule after =
      parse_config(with_further_decay(text, before, 100, 300).value(), "c").training.schedule;
  EXPECT_EQ(after.at(50), before.at(50));
  EXPECT_EQ(after.at(120), before.at(10));
  EXPECT_EQ(end_of(after), 300);
  EXPECT_EQ(after.rules.back().starting_step, 100);
  EXPECT_EQ(end_of({{{.rates = {0.1F}}}}), std::nullopt);
}

TEST(Preset, NamesWhatAFreshPlanWouldChange) {
  PresetPlan plan = {.name = "tiny", .data = "d", .games = 2, .batch_size = 64, .steps = 2};
  const Config config = preset_config(plan);
  plan.steps = 3;
  EXPECT_THAT(large_differences(config, plan), IsEmpty());
  plan.games = 200;
  plan.holds_out = true;
  plan.steps = 5000;
  EXPECT_THAT(
      large_differences(config, plan),
      ElementsAre("share of games held out: 0.1, where this run has 0", StartsWith("reservoir"),
                  "value_type: BEST, unlike this run's", StartsWith("weight_decay")));
  plan.has_search_values = false;
  EXPECT_EQ(preset_config(plan).training.losses.heads.at(1).value_type, ValueType::kResult);
}

TEST(ConfigEdit, AddsARuleAfterTheLastInAnyLayout) {
  EXPECT_EQ(with_last_rule("training { # a\r\n\tlr_schedule {}\tlr_schedule {} # b\r\n}", "R"),
            "training { # a\r\n\tlr_schedule {}\tlr_schedule {} # b\r\n  R\r\n}");
  EXPECT_EQ(with_last_rule("training{lr_schedule:[{},{}]}", "R"),
            "training{lr_schedule:[{},{}]\n  R}");
  EXPECT_EQ(with_last_rule("training {}", "R"), std::nullopt);
}

TEST(ConfigEdit, SetsADirectory) {
  const auto with = [](const std::string& fields) {
    return "data_loader { stage { name: '\xc3\xa9' file_path_provider {" + fields + "} } } # a";
  };
  const DirectoryEdit edit = with_directory(with("directory:'a' 'b'"), "\xc3\xa9", "\"").value();
  EXPECT_EQ(edit.text, with("directory: \"\\\"\""));
  EXPECT_EQ(edit.previous, "ab");
  EXPECT_EQ(with_directory(with(""), "\xc3\xa9", "c").value().text, with(" directory: \"c\" "));
}

}  // namespace
}  // namespace tabiya::leela
