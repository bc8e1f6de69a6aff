#include "tabiya/leela/run/changes.h"

#include <gmock/gmock.h>

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

TEST(ConfigChanges, NameOnlyTheFieldOfAStageEvenIfAnotherStageIsNew) {
  EXPECT_THAT(
      config_changes("data_loader { stage { name: 'b' tensor_generator { batch_size: 8 } } }",
                     "data_loader { stage { name: 'a' } "
                     "stage { name: 'b' tensor_generator { batch_size: 4 } } }"),
      UnorderedElementsAre("+ data_loader.stage[0]: { name: \"a\" }",
                           "- data_loader.stage[0].tensor_generator.batch_size: 8",
                           "+ data_loader.stage[1].tensor_generator.batch_size: 4"));
}

TEST(ConfigChanges, NameOnlyTheChangedRateOrTheNewRule) {
  const std::string before = "training { lr_schedule { lr: [1, 2] } }";
  EXPECT_THAT(
      config_changes(before, "training { lr_schedule { lr: [1, 3] } }"),
      ElementsAre("- training.lr_schedule[0].lr[1]: 2", "+ training.lr_schedule[0].lr[1]: 3"));
  EXPECT_THAT(
      config_changes(before, "training { lr_schedule { lr: 5 } lr_schedule { lr: [1, 2] } }"),
      ElementsAre("+ training.lr_schedule[0]: { lr: [5] }"));
}

}  // namespace
}  // namespace tabiya::leela
