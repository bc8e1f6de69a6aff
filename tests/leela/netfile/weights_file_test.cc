#include "tabiya/leela/netfile/weights_file.h"

#include "tabiya/engine/io/safetensors.h"
#include "tests/leela/netfile/small_net.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using testing::TempDir;

TEST(WeightsFile, SafetensorsHoldAnyModelExactly) {
  const TempDir dir;
  ModelSpec model = playable_model();
  model.activation = Nonlinearity::kSigmoid;
  model.policy_heads[1].name = "mine";
  const Net net = random_net(model);
  save_weights(dir / "w.safetensors", net);
  const Net loaded = load_weights(dir / "w.safetensors", model).net;
  EXPECT_TRUE(serialize_safetensors(loaded.parameters) == serialize_safetensors(net.parameters));
  EXPECT_TRUE(loaded.model == model);
  EXPECT_EQ(loaded.step, 0);
}

TEST(WeightsFile, ANetFitsAConfigThatSaysTheSameInOtherWords) {
  const TempDir dir;
  ModelSpec model = playable_model();
  model.encoder()->smolgen->activation = model.activation;
  const Net net = random_net(model);
  model.encoder()->smolgen->activation.reset();
  model.compute_dtype = DType::kBF16;
  std::ranges::reverse(model.policy_heads);
  for (const char* name : {"w.pb.gz", "w.pb"}) {
    save_weights(dir / name, net);
    const Net loaded = load_weights(dir / name, model).net;
    EXPECT_TRUE(loaded.model == model);
    EXPECT_EQ(loaded.step, net.step);
    expect_quantized(loaded.parameters, net.parameters);
  }
}

TEST(WeightsFile, ListsWhatDiffersFromTheConfig) {
  const TempDir dir;
  save_weights(dir / "w.pb", random_net());
  save_weights(dir / "w.safetensors", random_net());
  ModelSpec model = playable_model();
  model.ffn_activation = Nonlinearity::kRelu;
  model.encoder()->heads = 4;
  model.movesleft_heads.clear();
  EXPECT_FILE_ERROR(load_weights(dir / "w.pb", model),
                    "w.pb: holds another model than the config's\n"
                    "  defaults.ffn_activation: RELU in the config, MISH in the net\n"
                    "  encoder.heads: 4 in the config, 2 in the net\n"
                    "  movesleft_head \"main\" num_channels: absent in the config, 4 in the net\n");
  EXPECT_FILE_ERROR(load_weights(dir / "w.safetensors", model),
                    "smolgen/dense2/bias: expected [32], found [16]");
  model = playable_model();
  model.encoder()->num_blocks = 3;
  EXPECT_FILE_ERROR(load_weights(dir / "w.safetensors", model), "layers/2/ln1/bias: missing");
  EXPECT_FILE_ERROR(load_weights(dir / "w.safetensors", model), "\n  and 13 more\n");
}

TEST(WeightsFile, TakesFiniteFloatsOfAnyWidth) {
  const TempDir dir;
  Net net = random_net();
  const auto reload = [&](double value, DType dtype) {
    Tensor& gate = net.parameters.at(kGatePath);
    gate = Tensor::full(gate.shape(), value, dtype);
    save_weights(dir / "w.safetensors", net);
    return load_weights(dir / "w.safetensors", net.model).net.parameters.at(kGatePath);
  };
  EXPECT_EQ(reload(1.5, DType::kBF16).values<float>()[0], 1.5);
  EXPECT_FILE_ERROR(reload(1, DType::kI32), "mult_gate/gate is i32");
  EXPECT_FILE_ERROR(reload(NAN, DType::kF32), "mult_gate/gate holds NaN");
}

TEST(WeightsFile, OtherEndingsAreNotWrittenAndAreReadAsNets) {
  const TempDir dir;
  EXPECT_FILE_ERROR(save_weights(dir / "w.onnx", random_net()), "end the name in .pb.gz");
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
  save_net(dir / "net-3.gz", random_net());
  EXPECT_EQ(load_weights(dir / "net-3.gz", playable_model()).net.step, random_net().step);
}

}  // namespace
}  // namespace tabiya::leela
