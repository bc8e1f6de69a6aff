#include "tabiya/leela/netfile/net_file.h"

#include <gmock/gmock.h>

#include <functional>

#include "proto/net.pb.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/util/gzip.h"
#include "tests/leela/netfile/small_net.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using namespace std::string_literals;
using pblczero::NetworkFormat;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Layer = pblczero::Weights::Layer;

pblczero::Net message_of(const Net& net) {
  pblczero::Net message;
  EXPECT_TRUE(message.ParseFromString(encode_net(net)));
  return message;
}

/// A small net's message, to be changed and then loaded.
class NetFile : public ::testing::Test {
 protected:
  NetworkFormat& format() { return *message.mutable_format()->mutable_network_format(); }
  pblczero::Weights& weights() { return *message.mutable_weights(); }

  LoadedNet load_bytes(const std::string& bytes) {
    write_file(dir / "net.pb.gz", bytes);
    return load_net(dir / "net.pb.gz");
  }
  LoadedNet load() { return load_bytes(message.SerializeAsString()); }

  /// Expects a refusal, and then undoes the changes.
  void expect_refused(const std::string& words) {
    EXPECT_FILE_ERROR(load(), "net.pb.gz: ");
    EXPECT_FILE_ERROR(load(), words);
    message = original;
  }

 public:
  testing::TempDir dir;
  Net net = random_net();
  const pblczero::Net original = message_of(net);
  pblczero::Net message = original;
};

TEST_F(NetFile, AttentionWithoutBiasesHasBiasesOfZero) {
  ASSERT_TRUE(message.ParseFromString(encode_net(net)));
  for (auto& block : *message.mutable_weights()->mutable_encoder()) {
    block.mutable_mha()->clear_q_b();
    block.mutable_mha()->clear_k_b();
    block.mutable_mha()->clear_v_b();
  }
  write_file(dir / "a.pb", message.SerializeAsString());
  const LoadedNet loaded = load_net(dir / "a.pb");
  EXPECT_EQ(loaded.net.model, net.model);
  EXPECT_THAT(loaded.net.parameters.at("encoders/encoders/layers/1/mha/k/bias").to_vector<float>(),
              ::testing::Each(0));
  EXPECT_THAT(loaded.warnings, ::testing::ElementsAre(::testing::HasSubstr("no biases")));
}

TEST_F(NetFile, TheInputFormatIsReadWithoutTheLayers) {
  net.model.input_format = 5;
  save_net(dir / "a.pb.gz", net);
  EXPECT_EQ(input_format_of_net(dir / "a.pb.gz"), 5);
}

TEST_F(NetFile, EveryLayoutSurvivesAFile) {
  const std::vector<std::function<void(ModelSpec&)>> changes = {
      [](ModelSpec&) {},
      [](ModelSpec& model) { model.encoder()->smolgen.reset(); },
      [](ModelSpec& model) { model.encoder()->smolgen->activation.reset(); },
      [](ModelSpec& model) { model.encoder()->num_blocks = 11; },
      [](ModelSpec& model) { model.movesleft_heads.clear(); },
      [](ModelSpec& model) { model.activation = Nonlinearity::kRelu; },
      [](ModelSpec& model) { model.ffn_activation = Nonlinearity::kReluSquared; },
      [](ModelSpec& model) {
        model.shared_policy_embedding_size = 8;
        for (PolicyHeadSpec& head : model.policy_heads) head.embedding_size = 0;
      }};
  for (size_t i = 0; i < changes.size(); ++i) {
    SCOPED_TRACE(i);
    ModelSpec model = playable_model();
    changes[i](model);
    const Net saved = random_net(model);
    const auto path = dir / (i % 2 == 0 ? "a.pb.gz" : "a.pb");
    save_net(path, saved);
    EXPECT_EQ(is_gzip(read_file(path, 1 << 24)), i % 2 == 0);
    const LoadedNet loaded = load_net(path);
    EXPECT_TRUE(loaded.net.model == model);
    EXPECT_EQ(loaded.net.step, 1234);
    EXPECT_THAT(loaded.warnings, IsEmpty());
    expect_quantized(loaded.net.parameters, saved.parameters);
  }
}

TEST_F(NetFile, TheHeaderHoldsTheTrueActivations) {
  EXPECT_TRUE(encode_net(net).starts_with("\x0d\xc0\x01\0\0"s));
  EXPECT_EQ(message.min_version().minor(), 31);
  EXPECT_EQ(format().ffn_activation(), NetworkFormat::ACTIVATION_DEFAULT);
  net.model.activation = Nonlinearity::kRelu;
  net.model.encoder()->smolgen->activation = Nonlinearity::kTanh;
  message = message_of(net);
  EXPECT_EQ(format().default_activation(), NetworkFormat::DEFAULT_ACTIVATION_RELU);
  EXPECT_EQ(format().ffn_activation(), NetworkFormat::ACTIVATION_MISH);
  EXPECT_EQ(format().smolgen_activation(), NetworkFormat::ACTIVATION_TANH);
}

TEST_F(NetFile, ConstantLayersAreExact) {
  Tensor& bias = net.parameters.at("embedding/norm/bias");
  bias = Tensor::zeros(bias.shape());
  message = message_of(net);
  EXPECT_EQ(weights().ip_emb_ln_betas().params().substr(0, 2), "\0\x80"s);
  EXPECT_EQ(load().net.parameters.at("embedding/norm/bias").to_vector<float>(),
            bias.to_vector<float>());
}

TEST_F(NetFile, NegativeGatesAreClampedUnlessTheyCameFromANet) {
  net.parameters.at(kGatePath).mutable_values<float>()[0] = -3;
  message = message_of(net);
  EXPECT_EQ(net.parameters.at(kGatePath).values<float>()[0], -3);
  EXPECT_EQ(load().net.parameters.at(kGatePath).values<float>()[0], 0);
  EXPECT_FALSE(load().net.model.has_signed_gate());

  weights().mutable_ip_mult_gate()->set_min_val(-1);
  const Net imported = load().net;
  EXPECT_TRUE(imported.model.has_signed_gate());
  EXPECT_TRUE(parse_config(model_config_text(imported.model), "text").model == imported.model);
  const LoadedNet fitted = load_weights(dir / "net.pb.gz", net.model);
  EXPECT_TRUE(fitted.net.model == imported.model);
  EXPECT_THAT(training_warnings(fitted, net.model, "net"), ElementsAre(HasSubstr("signed_gate")));
  EXPECT_THAT(training_warnings(fitted, imported.model, "net"), IsEmpty());
  message = message_of(imported);
  EXPECT_EQ(load().net.parameters.at(kGatePath).values<float>()[0], -1);
}

TEST_F(NetFile, ASignedGateMultipliesAsStored) {
  // Negating the norm before the gate, and the gate, changes nothing unless the gate is clamped.
  const auto logits = [&] {
    const Outputs outputs = Network::from(net.model, net.parameters)(synthetic_batch(1, 0));
    return outputs.policy.at("vanilla").to_vector<float>();
  };
  const std::vector<float> expected = logits();
  for (const char* path : {kGatePath, "embedding/norm/scale", "embedding/norm/bias"}) {
    for (float& value : net.parameters.at(path).mutable_values<float>()) value = -value;
  }
  EXPECT_NE(logits(), expected);
  net.model.embedding()->has_signed_gate = true;
  EXPECT_EQ(logits(), expected);
}

TEST_F(NetFile, ExportLeavesOutHeadsWithoutASlot) {
  ModelSpec model = playable_model();
  model.policy_heads.push_back({"mine", 4, 4});
  model.value_heads.push_back({"mine", 4, false, 0});
  model.movesleft_heads.push_back({"mine", 4});
  EXPECT_TRUE(encode_net(random_net(model)) == encode_net(net));
}

TEST_F(NetFile, ARefusedExportKeepsTheOldFile) {
  write_file(dir / "old.pb.gz", "old");
  const auto save = [&](const Net& bad) { save_net(dir / "old.pb.gz", bad); };
  Net bad = net;
  bad.model.activation = Nonlinearity::kSwish;
  EXPECT_FILE_ERROR(save(bad), "model.defaults.activation");
  bad = net;
  bad.step = int64_t{1} << 32;
  EXPECT_FILE_ERROR(save(bad), "step 4294967296");
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    bad = net;
    bad.parameters.at(kGatePath).mutable_values<float>()[5] = value;
    EXPECT_FILE_ERROR(save(bad), kGatePath + " holds NaN"s);
  }
  EXPECT_EQ(read_file(dir / "old.pb.gz", 100), "old");
}

TEST_F(NetFile, ImportHonoursEachEncoding) {
  Layer& layer = *weights().mutable_ip_mov_b();
  layer.set_min_val(-2);
  layer.set_max_val(1);
  for (const auto& [encoding, pair] :
       {std::pair(Layer::LINEAR16, "\xff\xff\0\0"s), std::pair(Layer::FLOAT16, "\0\x3c\0\xc0"s),
        std::pair(Layer::BFLOAT16, "\x80\x3f\0\xc0"s),
        std::pair(Layer::FLOAT32, "\0\0\x80\x3f\0\0\0\xc0"s)}) {
    layer.set_encoding(encoding);
    layer.set_params(pair + pair);
    EXPECT_THAT(load().net.parameters.at("movesleft_heads/main/embed/bias").to_vector<float>(),
                ElementsAre(1, -2, 1, -2))
        << encoding;
  }
  layer.set_encoding(Layer::UNKNOWN_ENCODING);
  expect_refused("layer ip_mov_b has an unknown encoding");
}

TEST_F(NetFile, ImportUpgradesOlderHeaders) {
  format().set_network(NetworkFormat::NETWORK_AB_LEGACY_WITH_MULTIHEADFORMAT);
  EXPECT_TRUE(load().net.model == net.model);
  format().set_network(NetworkFormat::NETWORK_ATTENTIONBODY_WITH_HEADFORMAT);
  format().clear_input_embedding();
  EXPECT_TRUE(load().net.model == net.model);
  format().set_network(NetworkFormat::NETWORK_SE_WITH_HEADFORMAT);
  net.model.ffn_activation = Nonlinearity::kReluSquared;
  EXPECT_TRUE(load().net.model == net.model);
}

TEST_F(NetFile, AHeadWithoutATokenLayerInheritsOne) {
  auto& vanilla = *weights().mutable_policy_heads()->mutable_vanilla();
  weights().set_allocated_ip_pol_w(vanilla.release_ip_pol_w());
  weights().set_allocated_ip_pol_b(vanilla.release_ip_pol_b());
  const Net loaded = load().net;
  EXPECT_TRUE(loaded.model == net.model);
  expect_quantized(loaded.parameters, net.parameters);
}

TEST_F(NetFile, RefusesForeignFiles) {
  EXPECT_FILE_ERROR(load_net(dir / "absent.pb.gz"), "absent.pb.gz");
  EXPECT_FILE_ERROR(load_bytes(""), "net.pb.gz: the file is empty");
  EXPECT_FILE_ERROR(load_bytes("<!DOCTYPE html>"), "net.pb.gz: not an lc0 net");
  EXPECT_FILE_ERROR(load_bytes(gzip("\6\0\0\0\1\0\0\0"s)), "not an lc0 net");
  EXPECT_FILE_ERROR(load_bytes(gzip("2\n0.5 0.25\n")), "the text has 1 layer,");
  message.set_magic(1);
  expect_refused("magic");
}

TEST_F(NetFile, RefusesCutFiles) {
  const std::string whole = message.SerializeAsString();
  for (size_t size = 5; size < whole.size(); size += size < 60 ? 1 : 9973) {
    EXPECT_FILE_ERROR(load_bytes(whole.substr(0, size)), "cut short") << size;
  }
  const std::string packed = gzip(whole);
  EXPECT_FILE_ERROR(load_bytes(packed.substr(0, packed.size() - 1)), "cut short");
}

TEST_F(NetFile, RefusesAFilePastTheFormatsLimit) {
  write_file(dir / "huge.pb", "");
  std::filesystem::resize_file(dir / "huge.pb", int64_t{1} << 31);  // Sparse: it takes no room.
  EXPECT_FILE_ERROR(load_net(dir / "huge.pb"), "limit");
}

TEST_F(NetFile, RefusesOtherKindsOfNet) {
  message.clear_weights();
  message.mutable_onnx_model()->set_model("graph");
  expect_refused("ONNX");
  weights().add_residual();
  expect_refused("both residual and encoder blocks");
  format().set_input_embedding(NetworkFormat::INPUT_EMBEDDING_PE_MAP);
  expect_refused("several heads are supported only with the dense embedding");
  format().set_value(NetworkFormat::VALUE_CLASSICAL);
  expect_refused("VALUE_CLASSICAL");
  format().clear_input();
  expect_refused("no input format");
  weights().mutable_encoder(1)->mutable_mha()->mutable_rpe_q();
  expect_refused("rpe");
  weights().mutable_policy_heads()->mutable_vanilla()->add_pol_encoder();
  expect_refused("policy heads with encoder layers");
  format().mutable_unknown_fields()->AddVarint(NetworkFormat::kFfnActivationFieldNumber, 50);
  expect_refused("unknown kind");
}

TEST_F(NetFile, RefusesLayersThatDoNotFit) {
  weights().clear_ip_emb_b();
  expect_refused("layer ip_emb_b is missing");
  weights().clear_smolgen_w();
  expect_refused("layer smolgen_w is missing");
  weights().mutable_encoder(1)->mutable_mha()->mutable_k_w()->mutable_params()->resize(10);
  expect_refused("layer encoder[1].mha.k_w has 5 values, but the rest of the net calls for 256");
  weights().mutable_ip_emb_w()->mutable_params()->pop_back();
  expect_refused("middle of a value");
  weights().mutable_ip_emb_b()->mutable_params()->resize(4 << 20);
  expect_refused("a size up to 1048576");
  weights().mutable_ip_add_gate()->set_max_val(NAN);
  expect_refused("layer ip_add_gate holds NaN");
  weights().clear_encoder();
  expect_refused("0 encoder blocks");
  for (const int heads : {0, 3}) {
    weights().set_headcount(heads);
    expect_refused("headcount");
  }
}

TEST_F(NetFile, ANetIsRefusedForWhatItHoldsAndNotForItsVersion) {
  const auto ask_for = [&](uint32_t major, uint32_t minor, uint32_t patch) {
    message.mutable_min_version()->set_major(major);
    message.mutable_min_version()->set_minor(minor);
    message.mutable_min_version()->set_patch(patch);
  };
  ask_for(0, 40, 0);
  EXPECT_TRUE(load().net.model == net.model);
  weights().mutable_encoder(1)->mutable_mha()->mutable_unknown_fields()->AddVarint(90, 1);
  ask_for(0, 31, 0);
  EXPECT_TRUE(load().net.model == net.model);
  ask_for(97, 98, 99);
  EXPECT_TRUE(load().net.model == net.model);
  ask_for(0, 40, 0);
  expect_refused("is for lc0 0.40, and holds fields of an unknown kind");
}

}  // namespace
}  // namespace tabiya::leela
