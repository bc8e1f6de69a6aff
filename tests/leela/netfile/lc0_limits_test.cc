#include <gmock/gmock.h>

#include <functional>

#include "tabiya/leela/netfile/net_problems.h"
#include "tests/leela/netfile/small_net.h"

namespace tabiya::leela {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum NetProblem::Severity;

ModelSpec playable_early_transformer() {
  ModelSpec model = playable_model();
  model.body = EarlyTransformerSpec{.embedding_size = 16, .encoder = *model.encoder()};
  model.encoder()->smolgen.reset();
  return model;
}

ModelSpec playable_tower() {
  return {.body = TowerSpec{.filters = 64, .num_blocks = 1, .se_channels = 64},
          .policy_heads = {{.name = "vanilla",
                            .embedding_size = 112,
                            .d_model = 112,
                            .encoder = {.num_blocks = 1, .dff = 400, .d_model = 112, .heads = 1}}},
          .value_heads = {{.name = "winner", .num_channels = 32}},
          .movesleft_heads = {{.name = "main", .num_channels = 1, .hidden_size = 3}}};
}

/// A change that gives a playable model exactly one problem.
struct Case {
  std::string field;
  std::string words;
  NetProblem::Severity severity;
  std::function<void(ModelSpec&)> change;
};

void expect_problems(const ModelSpec& playable, const std::vector<Case>& cases) {
  ASSERT_THAT(net_problems(playable), IsEmpty());
  for (const Case& wanted : cases) {
    SCOPED_TRACE(wanted.field + ": " + wanted.words);
    ModelSpec model = playable;
    wanted.change(model);
    const std::vector<NetProblem> problems = net_problems(model);
    ASSERT_EQ(problems.size(), 1);
    EXPECT_EQ(problems[0].field, wanted.field);
    EXPECT_THAT(problems[0].cause, HasSubstr(wanted.words));
    EXPECT_EQ(problems[0].severity, wanted.severity);
    EXPECT_EQ(fits_net_format(model), wanted.severity != kInexpressible);
  }
}

TEST(Lc0Limits, OfATransformer) {
  using M = ModelSpec&;
  expect_problems(
      playable_model(),
      {{"defaults.activation", "MISH or RELU", kInexpressible,
        [](M m) { m.activation = Nonlinearity::kSwish; }},
       {"defaults.ffn_activation", "SOFTMAX", kInexpressible,
        [](M m) { m.ffn_activation = Nonlinearity::kSoftmax; }},
       {"encoder.smolgen.activation", "SOFTMAX", kInexpressible,
        [](M m) { m.encoder()->smolgen->activation = Nonlinearity::kSoftmax; }},
       {"defaults.ffn_activation", "CUDA and ONNX", kWarning,
        [](M m) { m.ffn_activation = Nonlinearity::kTanh; }},
       {"encoder.smolgen.activation", "ONNX", kWarning,
        [](M m) { m.encoder()->smolgen->activation = Nonlinearity::kSigmoid; }},
       {"policy_head[1].name", "no slot", kWarning, [](M m) { m.policy_heads[1].name = "mine"; }},
       {"policy_head", "vanilla", kUnplayable, [](M m) { m.policy_heads[0].name = "soft"; }},
       {"value_head", "winner", kUnplayable, [](M m) { m.value_heads[0].name = "q"; }},
       {"encoder.d_model", "CUDA backend evaluates the net wrongly", kUnplayable,
        [](M m) { m.encoder()->d_model = 32; }},
       {"encoder.d_model", "(128) is at most 113", kUnplayable,
        [](M m) { *m.encoder() = {.num_blocks = 1, .dff = 4, .d_model = 128, .heads = 2}; }},
       {"encoder.heads", "d_model / heads (72) is at most 64", kUnplayable,
        [](M m) { *m.encoder() = {.num_blocks = 1, .dff = 4, .d_model = 72, .heads = 1}; }},
       {"encoder.heads", "(4) is a multiple of 8", kWarning, [](M m) { m.encoder()->heads = 4; }},
       {"policy_head[1].d_model", "BLAS (Eigen) backend may crash", kUnplayable,
        [](M m) { m.policy_heads[1].d_model = 116; }},
       {"embedding.embedding_size", "multiple of 16", kWarning,
        [](M m) {
          m.encoder()->smolgen.reset();
          m.embedding()->embedding_size = 24;
        }},
       {"embedding.dense_size", "at most 912", kWarning,
        [](M m) { m.embedding()->dense_size = 913; }},
       {"encoder.smolgen.gen_size", "(10)", kWarning,
        [](M m) { m.encoder()->smolgen->gen_size = 5; }},
       {"encoder.dff", "at most 4096", kWarning, [](M m) { m.encoder()->dff = 4100; }}});
}

TEST(Lc0Limits, OfAnEarlyTransformer) {
  using M = ModelSpec&;
  expect_problems(playable_early_transformer(),
                  {{"policy_head[0].embedding_size", "at most 176", kUnplayable,
                    [](M m) { m.policy_heads[0].embedding_size = 180; }},
                   {"value_head[0].hidden_size", "ONNX backend may crash", kUnplayable,
                    [](M m) { m.value_heads[0].hidden_size = 64; }},
                   {"value_head[0].num_channels", "multiple of 4", kWarning,
                    [](M m) { m.value_heads[0].num_channels = 3; }}});
}

TEST(Lc0Limits, OfAResNet) {
  using M = ModelSpec&;
  expect_problems(
      playable_tower(),
      {{"residual_tower.num_blocks", "at least 1", kUnplayable,
        [](M m) { m.tower()->num_blocks = 0; }},
       {"policy_head[0].embedding_size", "at most 112", kUnplayable,
        [](M m) { m.policy_heads[0].embedding_size = 128; }},
       {"policy_head[0].encoder.d_model", "wrongly", kUnplayable,
        [](M m) { m.policy_heads[0].encoder.d_model = 256; }},
       {"policy_head[0].embedding_size", "multiple of 16", kWarning,
        [](M m) { m.policy_heads[0].embedding_size = 20; }},
       {"residual_tower.se_channels", "at most 64", kUnplayable,
        [](M m) { m.tower()->se_channels = 65; }},
       {"residual_tower.se_channels", "at most 128", kUnplayable,
        [](M m) { *m.tower() = {.filters = 384, .num_blocks = 1, .se_channels = 192}; }},
       {"residual_tower.filters", "at most 1024", kWarning, [](M m) { m.tower()->filters = 1056; }},
       {"value_head[0].num_channels", "ONNX backend may crash", kUnplayable,
        [](M m) { m.value_heads[0].num_channels = 8; }},
       {"value_head[0].num_channels", "ONNX backend refuses", kWarning,
        [](M m) { m.value_heads[0].num_channels = 64; }},
       {"value_head[0].hidden_size", "ONNX backend refuses", kWarning,
        [](M m) { m.value_heads[0].hidden_size = 256; }}});
}

TEST(Lc0Limits, TheAdvisedSizeSuitsEveryBackend) {
  ModelSpec model = playable_model();
  model.embedding()->dense_size = 1;  // The BLAS backend then takes 113, which CUDA would refuse.
  model.policy_heads[0].d_model = 256;
  const std::vector<NetProblem> problems = net_problems(model);
  ASSERT_EQ(problems.size(), 1);
  EXPECT_THAT(problems[0].cause, HasSubstr("at most 113"));
  EXPECT_EQ(problems[0].fix, "make this size 112");
}

}  // namespace
}  // namespace tabiya::leela
