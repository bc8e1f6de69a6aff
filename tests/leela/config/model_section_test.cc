#include "tests/leela/config/example.h"

namespace tabiya::leela::example {
namespace {

using namespace ::testing;

TEST(ConfigModel, AbsentActivationsAreTheMainOne) {
  const std::string smolgen = "heads: 2 smolgen { hidden_channels: 2 hidden_size: 16 gen_size: 8 }";
  const ModelSpec model = parse(edited("MISH", "RELU", edited("heads: 2", smolgen))).model;
  EXPECT_EQ(model.ffn_activation, Nonlinearity::kRelu);
  EXPECT_EQ(model.encoder()->smolgen, (SmolgenSpec{2, 16, 8, std::nullopt}));
}

TEST(ConfigModel, ItsTextParsesToTheSameModel) {
  const ModelSpec model = {
      .compute_dtype = DType::kBF16,
      .activation = Nonlinearity::kRelu,
      .ffn_activation = Nonlinearity::kReluSquared,
      .body = TransformerSpec{.embedding = {1, 2, 3},
                              .encoder = {4, 5, 12, 6, SmolgenSpec{7, 8, 9, Nonlinearity::kSwish}}},
      .shared_policy_embedding_size = 10,
      .policy_heads = {{"vanilla", 0, 11}, {"soft", 0, 13}},
      .value_heads = {{"q", 14, true, 15}},
      .movesleft_heads = {{"main", 16}}};
  EXPECT_EQ(parse(model_config_text(model)).model, model);
}

TEST(ConfigModel, Refusals) {
  expect_refusals({
      {"F32", "F64", "c:13:14: model.defaults.compute_dtype: cannot train in F64"},
      {"compute_dtype: F32", "", "c:13:3: model.defaults.compute_dtype: is missing"},
      {"_MISH", "_DEFAULT", "c:13:33: model.defaults.activation: is missing"},
      {"heads: 2", "heads: 7",
       "c:15:47: model.encoder.heads: 7 heads do not divide d_model 16\n  fix: use a divisor, such "
       "as 8"},
      {"heads: 2", "heads: 0", "c:15:47: model.encoder.heads: is 0 or missing"},
      {"d_model: 16", "", "c:15:3: model.encoder.d_model: is 0 or missing"},
      {"num_blocks: 2", "num_blocks: 4000000000",
       "c:15:13: model.encoder.num_blocks: 4000000000 is too large"},
      {"dense_size: 4", "dense_size: 65537",
       "c:14:15: model.embedding.dense_size: 65537 is too large"},
      {"d_model: 16 heads: 2",
       "d_model: 64 heads: 64 smolgen { hidden_channels: 1 hidden_size: 1 gen_size: 65536 }",
       "model.encoder.smolgen.gen_size: 65536 for each of 64 heads"},
      {"policy_head", "shared_policy_embedding_size: 8 policy_head",
       "model.policy_head[0].embedding_size: cannot be set together"},
      {"embedding_size: 16 d_model", "d_model",
       "c:16:3: model.policy_head[0].embedding_size: is 0 or missing"},
      {"movesleft_head", R"(value_head { name: "winner" num_channels: 4 } movesleft_head)",
       "c:18:16: model.value_head[1].name: an earlier head is also named"},
      {"movesleft_head", R"(value_head { name: "a/b" num_channels: 4 } movesleft_head)",
       "c:18:16: model.value_head[1].name: \"a/b\" has a slash"},
      {"movesleft_head", "value_head: [{ num_channels: 4 }] movesleft_head",
       "c:18:3: model.value_head[1].name: is missing"},
  });
}

TEST(ConfigModel, TheLargestSizesDoNotOverflow) {
  ModelSpec model = parse(kText).model;
  *model.embedding() = {65536, 65536, 65536};
  *model.encoder() = {2, 65536, 65536, 16, SmolgenSpec{65536, 65536, 65536}};
  EXPECT_EQ(parse(model_config_text(model) + kText.substr(kText.find("training {"))).model, model);
}

TEST(ConfigModel, WarnsOfWhatLc0CannotUse) {
  expect_warnings(
      &Config::warnings,
      {
          {"_MISH", "_SELU", "c:13:33: model.defaults.activation: a net file can hold only"},
          {"movesleft_head", R"(value_head { name: "mine" num_channels: 4 } movesleft_head)",
           "c:18:16: model.value_head[1].name: a net file has no slot"},
      });
}

}  // namespace
}  // namespace tabiya::leela::example
