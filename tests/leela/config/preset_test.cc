#include "tabiya/leela/config/preset.h"

#include <gmock/gmock.h>

#include "tabiya/leela/config/config.h"

namespace tabiya::leela {
namespace {

using ::testing::IsEmpty;

TEST(Preset, EveryPlanGivesAConfigWithoutWarningsThatEndsOnTime) {
  for (const std::string& name : preset_names()) {
    for (const int64_t size : {int64_t{1}, int64_t{800}, kMostPresetSteps}) {
      const PresetPlan plan = {.name = name,
                               .data = "a\\b",
                               .out = "out",
                               .games = size,
                               .holds_out = size > 1,
                               .batch_size = preset_batch_size(name, 8),
                               .steps = size};
      const Config config = parse_config(preset_config_text(plan), name);
      EXPECT_THAT(config.warnings, IsEmpty());
      EXPECT_THAT(config.training_warnings, IsEmpty());
      EXPECT_EQ(std::get<ProviderSpec>(config.loader.stages[0].kind).directory, "a\\b");
      EXPECT_EQ(config.loader.outputs.contains("held_out"), plan.holds_out);
      EXPECT_EQ(end_of(config.training.schedule), size);
      EXPECT_GT(config.training.schedule.at(size - 1), 0);
    }
  }
}

TEST(Preset, AFurtherDecayReachesTheSamePeak) {
  const std::string text = preset_config_text({.name = "tiny", .data = "d", .steps = 100});
  const RateSchedule before = parse_config(text, "c").training.schedule;
  const RateSchedule after =
      parse_config(with_further_decay(text, before, 100, 300).value(), "c").training.schedule;
  EXPECT_EQ(after.at(50), before.at(50));
  EXPECT_EQ(after.at(120), before.at(10));
  EXPECT_EQ(end_of(after), 300);
  EXPECT_EQ(end_of({{{.rates = {0.1F}}}}), std::nullopt);
}

}  // namespace
}  // namespace tabiya::leela
