#include "tests/leela/config/example.h"

namespace tabiya::leela::example {
namespace {

using namespace ::testing;

Config with(const std::string& assignment) { return parse(kText, {.assignments = {assignment}}); }

TEST(ConfigOverrides, GiveTheSameAsAnEditOfTheFile) {
  const std::vector<Case> cases = {
      {"F32", "BF16", "model.defaults.compute_dtype=BF16"},
      {"weight: 1", "weight: 2", "training.losses.policy[0].weight=2"},
      {"weight: 1", "", "training.losses.policy[0].weight=0"},
      {"\"run\"", "\"a b=#c\"", "training.checkpoint.path=a b=#c"},
      {"\"run\"", "\"x\"", "training.checkpoint.path=\"x\""},
      {"0.001", "[1, 2]", "training.lr_schedule[0].lr=[1, 2]"},
      {"0.001", "3", "training.lr_schedule[0].lr[0]=3"},
      {"0.001", "[0.001, 3]", "training.lr_schedule[0].lr[1]=3"},
      {"0.001 }", "0.001 } lr_schedule { starting_step: 5 }",
       "training.lr_schedule[1].starting_step=5"},
      {"net-{step}", "x", "export.destination_filename=x.pb.gz"},
      {"\"net-{step}.pb.gz\"", "[]", "export.destination_filename=[]"},
      {"losses", "swa { period_steps: 2 } losses", "training.swa={ period_steps: 2 }"},
      {"nadamw { beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 }", "sgd { momentum: 0.5 }",
       "training.optimizer.sgd.momentum=0.5"},
  };
  for (const auto& [from, to, assignment] : cases) {
    EXPECT_EQ(with(assignment).text, parse(edited(from, to)).text) << assignment;
  }
}

TEST(ConfigOverrides, ApplyInOrderAndKeepAListsOrder) {
  const Config config = parse(kText, {.assignments = {"training.lr_schedule[0].lr=[1, 2, 3]",
                                                      "training.lr_schedule[0].lr[0]=4"}});
  EXPECT_THAT(config.training.schedule.rules[0].rates, ElementsAre(4, 2, 3));
}

TEST(ConfigOverrides, ErrorsNameTheFlag) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"name", "has no ="},
      {"model.encoder.haeds=2",
       "model.encoder: unknown field \"haeds\"\n  fix: did you mean heads?"},
      {"model.encoder.heads=3", "model.encoder.heads: 3 heads do not divide"},
      {"model.encoder.heads=", "model.encoder.heads: Expected integer"},
      {"model.encoder.heads=2 dff: 4", "model.encoder.heads: takes exactly one value"},
      {"model.encoder.heads.x=2", "model.encoder.heads: has no fields"},
      {"model.encoder[0].heads=2", "model.encoder: is not a list"},
      {"model.encoder={}", "model.encoder.num_blocks: is 0 or missing"},
      {"model.policy_head.d_model=2", "model.policy_head: is a list"},
      {"model.policy_head[2].d_model=2", "model.policy_head: has no element"},
      {"model.policy_head[-1].d_model=2", "model.policy_head: has no element"},
      {"model.policy_head[.d_model=2", "model.policy_head: has no element"},
      {"model.defaults.compute_dtype=bf16", "model.defaults.compute_dtype: unknown value"},
      {"training.lr_schedule[0].lr[0]=[]", "training.lr_schedule[0].lr[0]: takes exactly one"},
      {"training.max_grad_norm=inf", "training.max_grad_norm: inf is not"},
      {"training.swa.num_averages=3", "training.swa.period_steps: is 0 or missing"},
  };
  for (const auto& [assignment, expected] : cases) {
    EXPECT_THAT(error_of(kText, {.assignments = {assignment}}),
                StartsWith("--set \"" + assignment + "\": " + expected));
  }
  EXPECT_THAT(error_of(kText, {.data_directory = ""}), StartsWith("--data: data_loader.stage[0]"));
  EXPECT_THAT(error_of(kText, {.batch_size = -1}),
              StartsWith("--batch-size: data_loader.stage[6]"));
  const std::string model = model_config_text(parse(kText).model);
  EXPECT_THAT(error_of(model, {.data_directory = "x"}),
              AllOf(StartsWith("c: data_loader: has no"), HasSubstr("which --data needs")));
  EXPECT_THAT(error_of(model, {.batch_size = 8}), HasSubstr("which --batch-size needs"));
}

TEST(ConfigOverrides, LrScalesEveryRuleToThatPeak) {
  const std::string rules =
      "training.lr_schedule=[{ lr: [0, 0.5] }, { starting_step: 9 lr: 0.25 }]";
  const RateSchedule schedule =
      parse(kText, {.assignments = {rules}, .learning_rate = 0.003F}).training.schedule;
  EXPECT_EQ(schedule.rules.at(0).rates, (std::vector{0.0F, 0.003F}));
  EXPECT_EQ(schedule.rules.at(1).rates, std::vector{0.0015F});
  EXPECT_THAT(error_of(kText, {.assignments = {"training.lr_schedule=[]"}, .learning_rate = 1}),
              HasSubstr("no positive rate for --lr"));
}

TEST(ConfigOverrides, DataAndBatchSizeChangeOnlyTheTrainingStream) {
  const std::string text = edited("data_loader {", R"(data_loader {
    stage { name: "f" file_path_provider { directory: "held-out" } }
    stage { name: "s" input: "f" chunk_source_loader {} }
    stage { name: "p" input: "s" shuffling_chunk_pool {} }
    stage { name: "u" input: "p" chunk_unpacker {} }
    stage { name: "b" input: "u" tensor_generator { batch_size: 7 } }
    output: "test:b")");
  const Config config = parse(text, {.data_directory = "new", .batch_size = 32});
  EXPECT_EQ(
      config.text,
      parse(edited("games", "new",
                   edited("tensor_generator {}", "tensor_generator { batch_size: 32 }", text)))
          .text);
  EXPECT_EQ(config.loader.batch_size(), 32);
}

}  // namespace
}  // namespace tabiya::leela::example
