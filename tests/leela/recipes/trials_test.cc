#include "tabiya/leela/recipes/trials.h"

#include <gmock/gmock.h>

#include "tabiya/leela/run/run.h"
#include "tests/leela/run/helpers.h"
#include "tests/leela/run/small_run.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::run_testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;

class RateSweep : public ::testing::Test {
 protected:
  RateSweep() {
    config.training.checkpoint_path = dir / "checkpoints";
    leela::Run(config, {}, source, heard).train(MoreSteps{2});
  }

  tabiya::testing::TempDir dir;
  Config config = parse_config(kConfig, "test.textproto");
  CountingSource source;
  Recorder heard;
};

TEST(SweepRates, AreAWarmUpAndThenAGeometricSeries) {
  const SweepRates rates = {
      .start = 0.25, .multiplier = 2, .steps = 3, .warm_up_rate = 0.125, .warm_up_steps = 2};
  EXPECT_THAT(rates.list(), ElementsAre(0.125, 0.125, 0.25, 0.5, 1));
}

TEST_F(RateSweep, TakesAStepAtEachRateAndSavesNothing) {
  const auto before = contents_of(dir.path());
  const std::vector<SweepRow> rows = sweep_rates(
      config, source, {.rates = {0, 0.01F, 0}, .tests = {synthetic_batch(2, 99)}}, heard);
  ASSERT_THAT(rows, ElementsAre(Field(&SweepRow::rate, 0), Field(&SweepRow::rate, 0.01F),
                                Field(&SweepRow::rate, 0)));
  EXPECT_NE(rows[1].score(), rows[0].score());
  EXPECT_EQ(rows[2].score(), rows[1].score());
  EXPECT_EQ(contents_of(dir.path()), before);
}

TEST_F(RateSweep, EndsWhereTheGradientIsNotFinite) {
  source.bad_from = source.count + 1;
  source.bad_until = source.count + 2;
  EXPECT_EQ(sweep_rates(config, source, {.rates = {0.01F, 0.02F, 0.04F}}, heard).size(), 1);
  EXPECT_THAT(heard.notices, Contains(HasSubstr("ends at the learning rate 0.02")));
}

}  // namespace
}  // namespace tabiya::leela::run_testing
