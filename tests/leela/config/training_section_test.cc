#include "tests/leela/config/example.h"

namespace tabiya::leela::example {
namespace {

using namespace ::testing;

TEST(ConfigTraining, ReadsEveryField) {
  const TrainingSpec training =
      parse(kText,
            {.assignments = {"model.value_head[0].has_error_output=true",
                             "model.value_head[0].num_categorical_buckets=8",
                             "training.max_grad_norm=-1", "training.checkpoint.max_to_keep=3",
                             "training.swa={ period_steps: 4 num_averages: 5 }",
                             "training.optimizer.nadamw.weight_decay=0.25",
                             R"(training.losses={
        policy { head_name: "vanilla" metric_name: "p" weight: 2 type: KL illegal_moves: MASK
                 optimistic { value_head_name: "winner" value_type: ST strength: 2 eps: 1 alpha: 3 } }
        value_error { head_name: "winner" value_type: BEST propagate_value_gradients: true }
        value_categorical { head_name: "winner" value_type: ROOT }
        regularization { weight: 0.5 selector { otherwise_include: true } } })"}})
          .training;
  EXPECT_EQ(training.steps_per_epoch, 10);
  EXPECT_EQ(training.checkpoint_path, "run");
  EXPECT_EQ(training.keeping.count, 3);
  EXPECT_THAT(training.swa, Optional(FieldsAre(4, 5, false)));
  EXPECT_THAT(std::get<NAdam>(training.optimizer.rule), FieldsAre(0.9F, 0.98F, 1e-7F));
  EXPECT_EQ(training.optimizer.weight_decay, 0.25F);
  EXPECT_EQ(training.optimizer.max_grad_norm, 0);
  using enum HeadLossSpec::Kind;
  using enum ValueType;
  EXPECT_THAT(
      training.losses.heads,
      ElementsAre(
          FieldsAre(kPolicy, "policy/p", "vanilla", 2, _, false, false, 0, true, true, false, 1,
                    Optional(FieldsAre("winner", kShortTerm, 2, 1, 3, false)), false),
          FieldsAre(kValueError, "value_error/winner", "winner", 0, kBest, true, _, _, _, _, _, _,
                    _, _),
          FieldsAre(kValueCategorical, "value_categorical/winner", "winner", 0, kRoot, false, _, _,
                    _, _, _, _, _, _)));
  EXPECT_THAT(training.losses.l2,
              ElementsAre(FieldsAre("regularization/l2", 0.5F, FieldsAre(IsEmpty(), true))));
}

TEST(ConfigTraining, RefusesBadSettings) {
  const std::string nadamw = "nadamw { beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 }";
  expect_refusals({
      {"network: 10", "network: 0", "c:21:14: training.schedule.steps_per_network: is missing or"},
      {"network: 10", "network: 1 chunks_per_network: -1", "chunks_per_network: -1 is negative"},
      {"0.001", "-0.001", "c:22:17: training.lr_schedule[0].lr[0]: -0.001 is negative"},
      {"\"run\"", "\"run\" max_to_keep: -1", "c:23:28: training.checkpoint.max_to_keep: -1 is"},
      {nadamw, "", "c:24:3: training.optimizer: names no optimizer"},
      {nadamw, "sgd { momentum: 1 }",
       "c:24:21: training.optimizer.sgd.momentum: 1 is out of range"},
      {"0.9 ", "1 ", "c:24:24: training.optimizer.nadamw.beta_1: 1 is out of range"},
      {"0.98", "-0.5", "c:24:36: training.optimizer.nadamw.beta_2: -0.5 is out of range"},
      {"epsilon: 1e-7", "", "c:24:15: training.optimizer.nadamw.epsilon: is missing"},
      {"1e-7", "1e-7 weight_decay: -1", "nadamw.weight_decay: -1 is negative"},
      {"losses", "swa {} losses", "c:25:3: training.swa.period_steps: is 0 or missing"},
  });
}

TEST(ConfigTraining, RefusesLossesThatTheModelCannotServe) {
  expect_refusals({
      {"head_name: \"vanilla", "head_name: \"vanila",
       "c:26:14: training.losses.policy[0].head_name: the model has no policy_head named "
       "\"vanila\"\n  fix: did you mean vanilla?"},
      {"head_name: \"winner", "head_name: \"q",
       "c:27:13: training.losses.value[0].head_name: the model has no"},
      {"head_name: \"main", "head_name: \"x",
       "c:28:17: training.losses.movesleft[0].head_name: the model has no"},
      {"type: KL", "", "c:26:5: training.losses.policy[0].type: is missing"},
      {"type: KL", "type: KL optimistic { value_head_name: \"winner\" }",
       "optimistic.value_head_name: the value head \"winner\" has no error output"},
      {"value {", "value_error {",
       "c:27:19: training.losses.value_error[0].head_name: the value head \"winner\" has no error"},
      {"value {", "value_categorical {",
       "c:27:25: training.losses.value_categorical[0].head_name: the value head \"winner\" has no "
       "categorical"},
      {"movesleft {", "movesleft { value_type: ST",
       "c:28:17: training.losses.movesleft[0].value_type: ST has no moves left"},
      {"movesleft {", "value { head_name: \"winner\" } movesleft {",
       "c:28:5: training.losses.value[1].metric_name: an earlier loss also has the key "
       "\"value/winner\""},
      {"movesleft {", "regularization {} regularization {} movesleft {",
       "the key \"regularization/l2\""},
  });
  EXPECT_THAT(error_of(kText, {.assignments = {"training.losses={}"}}), HasSubstr("has no loss"));
}

TEST(ConfigTraining, WarnsOfSettingsThatDoNothing) {
  expect_warnings(
      &Config::training_warnings,
      {
          {"1e-7", "1e-7 weight_decay: 0.1",
           "c:24:63: training.optimizer.nadamw.weight_decay: has no effect"},
          {"nadamw", "freeze_selector { rule { match: \"bias\" } } nadamw",
           "c:24:40: training.optimizer.freeze_selector.rule[0].match: \"bias\" matches no "
           "parameter"},
          {"nadamw", "freeze_selector { otherwise_include: true } nadamw",
           "c:24:15: training.optimizer.freeze_selector: freezes every"},
          {"value {", "regularization { weight: 1 } value {",
           "c:27:5: training.losses.regularization[0]: has no effect"},
          {"beta_2: 0.98", "", "c:24:15: training.optimizer.nadamw.beta_2: is 0 or missing"},
          {"weight: 1", "weight: -1", "c:26:35: training.losses.policy[0].weight: is negative"},
          {"lr_schedule { lr: 0.001 }", "", "c:20:1: training.lr_schedule: is missing"},
          {"lr: 0.001", "", "c:22:3: training.lr_schedule[0]: has no lr"},
          {"checkpoint", "lr_schedule { lr: 1 } checkpoint",
           "c:23:3: training.lr_schedule[1]: is never used"},
          {"losses", "swa { period_steps: 1 } losses", "c:25:3: training.swa.num_averages: is 0"},
      });
  expect_warnings(&Config::warnings,
                  {{"\"run\"", "\"~/run\"", "c:23:16: training.checkpoint.path: ~ is"}});
}

TEST(ConfigTraining, OnlyL2SeesASharedLayerUnderEachHead) {
  const std::string shared =
      edited("policy_head { name: \"vanilla\" embedding_size: 16",
             "shared_policy_embedding_size: 16 policy_head { name: \"vanilla\"");
  const std::string selector = R"({ rule { match: "**/tokens/*" include: true } })";
  EXPECT_THAT(
      parse(edited("value {", "regularization { selector " + selector + " } value {", shared))
          .training_warnings,
      IsEmpty());
  EXPECT_THAT(
      parse(edited("nadamw", "freeze_selector " + selector + " nadamw", shared)).training_warnings,
      ElementsAre(HasSubstr("matches no parameter")));
}

}  // namespace
}  // namespace tabiya::leela::example
