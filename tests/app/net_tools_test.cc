// `tabiya weights`.

#include <gmock/gmock.h>

#include "proto/net.pb.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/stored_net.h"
#include "tests/app/program.h"
#include "tests/support/shared_data.h"

namespace tabiya::app::testing {
namespace {

using leela::StoredNet;
using ::testing::HasSubstr;

class NetTools : public ProgramTest {
 protected:
  void make(const std::string& name, const Words& flags) const {
    json_of(Words{"init", "--overwrite"} + config + flags);
    json_of(Words{"export", "--output", name} + config + flags);
  }
  std::vector<float> layer(const char* net, const char* name) const {
    return StoredNet(dir / net).values(name);
  }
};

TEST_F(NetTools, AverageGraftAndDiff) {
  make("a.pb.gz", {"--seed", "1"});
  make("b.pb.gz", {"--seed", "2"});
  make("deep.pb.gz", {"--set", "model.encoder.num_blocks=2"});
  const Words average = {"weights",  "average", "a.pb.gz",    "b.pb.gz",
                         "--output", "c.pb",    "--encoding", "FLOAT32"};
  json_of(average + Words{"--factors", "0.75,0.25"});
  const char* query = "encoder[0].mha.q_w";
  EXPECT_EQ(layer("c.pb", query)[3],
            0.75F * layer("a.pb.gz", query)[3] + 0.25F * layer("b.pb.gz", query)[3]);
  EXPECT_EQ(StoredNet(dir / "c.pb").settings().at("min_version.minor"), "33");
  EXPECT_THAT(refusal(1, average), HasSubstr("--overwrite"));
  EXPECT_THAT(refusal(1, {"weights", "average", "a.pb.gz", "deep.pb.gz", "--output", "x.pb"}),
              HasSubstr("absent in a.pb.gz"));

  const Words graft = {"weights", "graft",    "a.pb.gz", "--from",
                       "b.pb.gz", "--output", "d.pb.gz", "--field"};
  EXPECT_THAT(refusal(1, graft + Words{"policy_head"}), HasSubstr("policy_heads"));
  EXPECT_THAT(refusal(1, graft + Words{"encoder[1]"}), HasSubstr("has no encoder[1]"));
  json_of(graft + Words{"weights.encoder[0]", "--field", "value_heads.winner"});
  EXPECT_EQ(layer("d.pb.gz", query), layer("b.pb.gz", query));
  const nlohmann::json layers = json_of({"weights", "diff", "a.pb.gz", "d.pb.gz"}).at("layers");
  EXPECT_EQ(layers.at("ip_emb_w").at("largest"), 0);
  EXPECT_GT(layers.at("value_heads.winner.ip_val_w").at("rms"), 0);
  json_of({"position", "--net", "d.pb.gz"});
}

TEST_F(NetTools, ConvertEncodesEveryLayerAnew) {
  make("a.pb.gz", {});
  for (const auto& [encoding, precision] :
       {std::pair("FLOAT32", 0.0), {"FLOAT16", 0x1p-11}, {"BFLOAT16", 0x1p-8}}) {
    json_of({"weights", "convert", "a.pb.gz", "--output", "b.pb.gz", "--overwrite", "--encoding",
             encoding});
    const double size = json_of({"weights", "diff", "a.pb.gz"}).at("largest");
    const double error = json_of({"weights", "diff", "a.pb.gz", "b.pb.gz"}).at("largest");
    EXPECT_LE(error, precision * size) << encoding;
    EXPECT_EQ(error > 0, precision > 0) << encoding;
  }
  json_of({"weights", "convert", "b.pb.gz", "--output", "b.safetensors"});
  json_of(Words{"eval", "--weights", "b.safetensors"} + config + batches);
}

TEST_F(NetTools, ANetSaysWhichLc0ReadsIt) {
  make("a.pb.gz", {});
  const Words write = Words{"export", "--output", "b.pb.gz"} + config;
  EXPECT_THAT(refusal(2, write + Words{"--min-version", "0.21"}), HasSubstr("0.31 or later"));
  EXPECT_THAT(run(write).out, HasSubstr("It needs lc0 0.31 or later"));
  EXPECT_EQ(json_of({"weights", "convert", "a.pb.gz", "--output", "half.pb", "--encoding",
                     "FLOAT16"})["min_version"],
            "0.33");
  EXPECT_EQ(json_of({"weights", "convert", "half.pb", "--output", "back.pb"})["min_version"],
            "0.31");
  EXPECT_EQ(StoredNet(dir / "back.pb").settings().at("min_version.minor"), "31");
  EXPECT_THAT(run({"weights", "average", "a.pb.gz", "--factors", "1e6", "--output", "c.pb"}).err,
              HasSubstr("past fp16's range"));
}

TEST_F(NetTools, AGraftThatLc0WouldMisplayIsRefused) {
  make("a.pb.gz", {});
  make("wide.pb.gz",
       {"--set", "model.policy_head[0].d_model=256", "--set", "export.allow_unplayable=true"});
  const Words graft = {"weights",    "graft",    "a.pb.gz", "--from",
                       "wide.pb.gz", "--output", "b.pb.gz", "--field"};
  EXPECT_THAT(refusal(1, graft + Words{"policy_heads.vanilla.ip2_pol_w"}), HasSubstr("do not fit"));
  EXPECT_THAT(refusal(1, graft + Words{"policy_heads"}), HasSubstr("BLAS"));
  EXPECT_FALSE(exists("b.pb.gz"));
  json_of(graft + Words{"policy_heads", "--allow-unplayable"});
}

TEST_F(NetTools, TextWeightsComeWithAWarningAndAnAbsentActivationIsRelu) {
  leela::ModelSpec model = {
      .activation = leela::Nonlinearity::kRelu,
      .body = leela::TowerSpec{.filters = 4, .num_blocks = 1, .se_channels = 2},
      .policy_heads = {{.name = "vanilla", .kind = leela::PolicyKind::kConvolution}},
      .value_heads = {{.name = "winner", .num_channels = 32}}};
  leela::save_net(dir / "a.pb", {model, leela::initial_parameters(model, 1)});
  EXPECT_THAT(run({"weights", "convert", "a.pb", "--output", "a.txt"}).err,
              HasSubstr("lc0 no longer loads text"));

  pblczero::Net message;
  ASSERT_TRUE(message.ParseFromString(bytes_of("a.pb")));
  message.mutable_format()->mutable_network_format()->clear_default_activation();
  write_file(dir / "b.pb", message.SerializeAsString());
  EXPECT_TRUE(json_of({"weights", "diff", "a.pb", "b.pb"})["mismatches"].empty());
  json_of({"weights", "average", "a.pb", "b.pb", "--output", "c.pb"});
}

using NetToolsGolden = NetTools;

TEST_F(NetToolsGolden, WorkOnAResNet) {
  SKIP_WITHOUT_SHARED();
  const std::string maia = tabiya::testing::shared_dir() / "data/nets/maia-1900.pb.gz";
  json_of({"weights", "average", maia, maia, "--output", "a.pb", "--encoding", "FLOAT32"});
  const nlohmann::json diff = json_of({"weights", "diff", maia, "a.pb"});
  EXPECT_EQ(diff.at("largest"), 0);
  EXPECT_TRUE(diff.at("layers").contains("residual[5].se.w1"));

  add_games(0, 3);
  const std::string tuned = json_of({"train", "--from", maia, "--data", "data", "--out", "tuned",
                                     "--steps", "1", "--batch-size", "4"})["net"];
  EXPECT_EQ(json_of({"weights", "diff", maia, tuned})["mismatches"], nlohmann::json::array());
  json_of({"weights", "average", maia, tuned, "--output", "mean.pb"});
}

}  // namespace
}  // namespace tabiya::app::testing
