#include <gmock/gmock.h>

#include "tabiya/engine/io/file.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/util/gzip.h"
#include "tests/leela/netfile/small_net.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> transformer_cases() {
  std::vector<fs::path> cases;
  for (const auto& entry : fs::directory_iterator(testing::shared_dir() / "data/golden/model")) {
    if (entry.is_directory() && exists(entry.path() / "params.safetensors")) cases.push_back(entry);
  }
  EXPECT_GE(cases.size(), 5);
  return cases;
}

/// The cases that the format can express are at step 0.
Net initial_net(const fs::path& folder) {
  return {.model = load_config(folder / "config.textproto").model,
          .parameters = load_safetensors(folder / "params.safetensors")};
}

fs::path right_net(const fs::path& folder) {
  return exists(folder / "corrected.pb.gz") ? folder / "corrected.pb.gz"
                                            : folder / "upstream.pb.gz";
}

/// lc0's outputs are there for every case that a net can hold.
bool has_right_net(const fs::path& folder) { return exists(folder / "lc0.safetensors"); }

TEST(NetGolden, ExportGivesTheSameBytes) {
  SKIP_WITHOUT_SHARED();
  for (const fs::path& folder : transformer_cases()) {
    SCOPED_TRACE(folder);
    if (!has_right_net(folder)) {
      EXPECT_FILE_ERROR(encode_net(initial_net(folder)), "cannot write a net: model.defaults");
      continue;
    }
    InflateBuffer buffer;
    EXPECT_TRUE(encode_net(initial_net(folder)) ==
                gunzip(read_file(right_net(folder), 1 << 26), "net", 1 << 26, buffer));
  }
}

TEST(NetGolden, ImportGivesTheModelAndItsWeights) {
  SKIP_WITHOUT_SHARED();
  for (const fs::path& folder : transformer_cases()) {
    SCOPED_TRACE(folder);
    Net net = initial_net(folder);
    const std::span<float> gate = net.parameters.at(kGatePath).mutable_values<float>();
    if (exists(folder / "upstream.pb.gz")) {
      const LoadedNet upstream = load_net(folder / "upstream.pb.gz");
      EXPECT_EQ(upstream.net.model.has_signed_gate(), std::ranges::min(gate) < 0);
      expect_quantized(upstream.net.parameters, net.parameters);
    }
    if (!has_right_net(folder)) continue;
    for (float& value : gate) value = std::max(value, 0.0F);
    const LoadedNet loaded = load_net(right_net(folder));
    EXPECT_TRUE(loaded.net.model == net.model);
    EXPECT_TRUE(loaded.warnings.empty());
    expect_quantized(loaded.net.parameters, net.parameters);
  }
}

TEST(NetGolden, AnImportedNetEvaluatesAsInLc0) {
  SKIP_WITHOUT_SHARED();
  for (const fs::path& folder : transformer_cases()) {
    if (!has_right_net(folder)) continue;
    const Net net = load_net(right_net(folder)).net;
    const Outputs outputs = Network::from(
        net.model, net.parameters)(load_batch_file(folder / "batches.safetensors").front());
    std::map<std::string, std::vector<float>> found;
    for (const auto& [name, logits] : outputs.policy) {
      found["policy/" + name] = logits.to_vector<float>();
    }
    for (const auto& [name, plies] : outputs.movesleft) {
      found["movesleft/" + name] = plies.to_vector<float>();
    }
    for (const auto& [name, value] : outputs.value) {
      std::vector<float> odds = value.wdl.to_vector<float>();
      for (float& logit : odds) logit = std::exp(logit);
      for (size_t i = 0; i < odds.size(); i += 3) {
        const float total = odds[i] + odds[i + 1] + odds[i + 2];
        found["value/" + name + "/q"].push_back((odds[i] - odds[i + 2]) / total);
        found["value/" + name + "/d"].push_back(odds[i + 1] / total);
      }
    }
    for (const auto& [key, tensor] : load_safetensors(folder / "lc0.safetensors")) {
      const std::vector<float> want = tensor.to_vector<float>();
      const auto [low, high] = std::ranges::minmax(want);
      EXPECT_THAT(
          found.at(key),
          ::testing::Pointwise(::testing::FloatNear(2e-5F * std::max({1.0F, -low, high})), want))
          << folder << ": " << key;
    }
  }
}

}  // namespace
}  // namespace tabiya::leela
