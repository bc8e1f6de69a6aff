#include "tabiya/leela/train/scores.h"

#include <gtest/gtest.h>

namespace tabiya::leela {
namespace {

TEST(Scores, MergeWeighsByPositions) {
  Scores total;
  total.merge({.positions = 1, .loss = 8, .terms = {{"a", 4}}, .accuracies = {{"a", 1}}});
  total.merge({.positions = 3, .loss = 4, .terms = {{"a", 0}}, .accuracies = {{"a", 0}}});
  total.merge({});
  EXPECT_EQ(total.positions, 4);
  EXPECT_DOUBLE_EQ(total.loss, 5);
  EXPECT_DOUBLE_EQ(total.terms.at("a"), 1);
  EXPECT_DOUBLE_EQ(total.accuracies.at("a"), 0.25);
}

}  // namespace
}  // namespace tabiya::leela
