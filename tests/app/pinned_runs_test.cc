// Checksums of short runs of each body and optimizer, from games to weights. A change that is meant
// to keep the results must keep these. One that changes them says so in its commit, and takes the
// new values from this test's output.

#include <fmt/core.h>

#include <fstream>

#include "tabiya/engine/io/safetensors.h"
#include "tests/app/stand_in_program.h"

namespace tabiya::app::testing {
namespace {

constexpr const char* kCommonSections = R"(
data_loader {
  stage { name: "files" file_path_provider { directory: "data" } }
  stage { name: "sources" input: "files" chunk_source_loader {} }
  stage { name: "pool" input: "sources" shuffling_chunk_pool { chunk_pool_size: 200 } }
  stage { name: "unpacker" input: "pool" chunk_unpacker { position_sampling_rate: 0.05 } }
  stage { name: "batches" input: "unpacker" tensor_generator { batch_size: 4 } }
  output: "batches"
}
training {
  schedule { steps_per_network: 100 }
  lr_schedule { lr: 0.002 }
  checkpoint { path: "checkpoints" }
  swa { period_steps: 2 num_averages: 10 }
  max_grad_norm: 5
  losses {
    policy { head_name: "vanilla" weight: 1 illegal_moves: MASK type: CROSS_ENTROPY }
    value { head_name: "winner" weight: 1 }
    movesleft { head_name: "main" weight: 1 }
  }
)";

constexpr const char* kTransformer = R"(
  defaults { compute_dtype: F32 activation: ACTIVATION_MISH ffn_activation: ACTIVATION_MISH }
  embedding { dense_size: 2 embedding_size: 16 dff: 8 }
  encoder {
    num_blocks: 1 dff: 8 d_model: 16 heads: 1
    smolgen { hidden_channels: 2 hidden_size: 4 gen_size: 4 activation: ACTIVATION_SWISH }
  }
  policy_head { name: "vanilla" embedding_size: 8 d_model: 8 })";
constexpr const char* kEarlyTransformer = R"(
  defaults { compute_dtype: F32 activation: ACTIVATION_RELU ffn_activation: ACTIVATION_RELU }
  early_embedding { embedding_size: 16 }
  encoder { num_blocks: 1 dff: 8 d_model: 16 heads: 1 }
  policy_head { name: "vanilla" kind: ATTENTION embedding_size: 8 d_model: 8 })";
constexpr const char* kResNet = R"(
  defaults { compute_dtype: F32 activation: ACTIVATION_RELU }
  residual_tower { filters: 8 num_blocks: 1 se_channels: 2 num_batch_splits: 2 }
  policy_head { name: "vanilla" kind: CONVOLUTION })";
constexpr const char* kOtherHeads = R"(
  value_head { name: "winner" num_channels: 2 }
  movesleft_head { name: "main" num_channels: 2 })";

constexpr const char* kNAdamW = R"(
  nadamw {
    beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 weight_decay: 0.1
    decay_selector { rule { match: "**/kernel" include: true } }
  })";
constexpr const char* kMuon = R"(
  nadamw { beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 }
  muon { selector { rule { match: "**/policy*/**" include: false } otherwise_include: true } })";
constexpr const char* kSgd = "sgd { momentum: 0.9 }";
constexpr const char* kLookahead =
    "sgd { momentum: 0.9 nesterov: true rate_in_momentum: true lookahead: true }";

struct Pin {
  const char* name;
  const char* body;
  const char* optimizer;
  const char* portable;  ///< The checksum with each instruction set.
  const char* avx2;
};

constexpr Pin kPins[] = {
    {"TransformerNAdamW", kTransformer, kNAdamW, "7cad8b36fe44e2ea", "37d78882b68fd633"},
    {"TransformerMuon", kTransformer, kMuon, "1182cf26ef28e954", "e24a03a69710a087"},
    {"TransformerSgd", kTransformer, kSgd, "e6850d9a209cdfff", "295dab280fc9ffd2"},
    {"TransformerLookahead", kTransformer, kLookahead, "23c3808f5b15da93", "4533e7c53dfb2b7c"},
    {"EarlyNAdamW", kEarlyTransformer, kNAdamW, "c8e5ef343c4d9928", "2a2bd8917422b0a6"},
    {"EarlyMuon", kEarlyTransformer, kMuon, "c2d95ec9f06fabc1", "63e6fb7cecee41bd"},
    {"EarlySgd", kEarlyTransformer, kSgd, "f467a3848f9ae65a", "71250d4250fff874"},
    {"EarlyLookahead", kEarlyTransformer, kLookahead, "2a0006ce624ca5e6", "97ebfa2dfbf676de"},
    {"ResNetNAdamW", kResNet, kNAdamW, "9c8846dd599c23ac", "0f94f5a6254414b3"},
    {"ResNetMuon", kResNet, kMuon, "6e6f0d1e2220b50f", "b211b77f9df919ba"},
    {"ResNetSgd", kResNet, kSgd, "84955080983ddfaf", "017135fc59f09050"},
    {"ResNetLookahead", kResNet, kLookahead, "dceecdd310d27b8b", "9ff37420a1c48966"},
};

class PinnedRun : public ProgramTest, public ::testing::WithParamInterface<Pin> {
 protected:
  /// Trains past Lookahead's second synchronization, with a resume between the two. Returns the
  /// FNV-1a hash of the weights and their average.
  std::string checksum(const char* isa) const {
    const ScopedVariable cap("TABIYA_MAX_ISA", isa);
    std::filesystem::create_directories(dir.path() / "data");
    std::filesystem::create_symlink(TABIYA_DEMO_GAMES, dir.path() / "data/demo.tar");
    std::ofstream(dir.path() / "run.textproto")
        << kCommonSections << "optimizer {" << GetParam().optimizer << "}}\nmodel {"
        << GetParam().body << kOtherHeads << "}\n";
    for (const char* step : {"8", "13"}) {
      json_of(Words{"train", "--threads", "2", "--until", step} + config);
    }
    uint64_t hash = 0xcbf29ce484222325;
    for (const Words& copy : {Words{"--output", "trained.safetensors"},
                              Words{"--output", "average.safetensors", "--export-swa"}}) {
      json_of(Words{"export"} + config + copy);
      for (const auto& [path, weights] : load_safetensors(dir.path() / copy[1])) {
        for (const std::byte byte : std::as_bytes(weights.values<float>())) {
          hash = (hash ^ static_cast<uint64_t>(byte)) * 0x100000001b3;
        }
      }
    }
    return fmt::format("{:016x}", hash);
  }

  void SetUp() override {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return;
#endif
    GTEST_SKIP() << "the checksums are those of an x86-64 CPU with AVX2";
  }
};
INSTANTIATE_TEST_SUITE_P(Each, PinnedRun, ::testing::ValuesIn(kPins),
                         [](const auto& pin) { return std::string(pin.param.name); });

TEST_P(PinnedRun, KeepsItsPortableChecksum) {
  const ScopedVariable cap("TABIYA_MAX_ISA", "portable");
  if (json_of(Words{"bench", "--seconds", "0.01"} + config)["device"] != "cpu (portable)")
    GTEST_SKIP() << "this Highway falls back to SSE2, which sums in another order";
  EXPECT_EQ(checksum("portable"), GetParam().portable);
}
TEST_P(PinnedRun, KeepsItsAvx2Checksum) { EXPECT_EQ(checksum("avx2"), GetParam().avx2); }

}  // namespace
}  // namespace tabiya::app::testing
