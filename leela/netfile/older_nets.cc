// Reads the sizes of ResNets, and of the heads that they share with early transformers.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/net_problems.h"
#include "tabiya/leela/netfile/net_reading.h"
#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {
namespace {

using pblczero::NetworkFormat;
using pblczero::Weights;

/// A ConvBlock's vectors, with lc0's defaults for those that are absent.
struct Channels {
  Channels(const Weights& weights, const std::string& field, const std::string& name) {
    const auto is_there = [&](const char* part) {
      return !layer_at(weights, field + part).params().empty();
    };
    has_norm = is_there(".bn_means");
    const int64_t count = Measure(weights, name)(field + (has_norm ? ".bn_means" : ".biases"));
    const auto read = [&](const char* part, bool is_stored, float otherwise) {
      if (!is_stored) return std::vector(count, otherwise);
      return decode_layer(layer_at(weights, field + part), {count},
                          name + ": layer " + field + part)
          .to_vector<float>();
    };
    const bool is_affine = has_norm && is_there(".bn_betas");
    const std::vector<float> biases = read(".biases", is_there(".biases"), 0);
    gammas = read(".bn_gammas", is_affine, 1);
    betas = has_norm ? read(".bn_betas", is_affine, 0) : biases;
    means = read(".bn_means", has_norm, 0);
    variances = read(".bn_stddivs", has_norm, 1 - BatchNorm::kEpsilon);
    for (int64_t i = 0; has_norm && i < count; ++i) means[i] -= biases[i];
    if (std::ranges::any_of(variances,
                            [](float variance) { return variance <= -BatchNorm::kEpsilon; })) {
      refuse_damaged(name, "layer " + field + ".bn_stddivs holds a negative variance");
    }
  }

  bool has_gammas() const {
    return std::ranges::any_of(gammas, [](float gamma) { return std::abs(gamma - 1) > 1e-6F; });
  }

  bool has_norm = false;
  std::vector<float> gammas, betas, means, variances;
};

/// Folds the batch norm into the convolution head's last block, which has no norm in the model.
void fold_norm(Weights& weights, const std::string& name) {
  Channels block(weights, "policy", name);
  if (!block.has_norm) return;
  const int64_t count = std::ssize(block.means);
  const int64_t each = Measure(weights, name)("policy.weights", count);
  auto kernel = decode_layer(weights.policy().weights(), {count * each}, name).to_vector<float>();
  for (int64_t i = 0; i < count; ++i) {
    const auto scale =
        static_cast<float>(block.gammas[i] / std::sqrt(block.variances[i] + BatchNorm::kEpsilon));
    for (float& value : std::span(kernel).subspan(i * each, each)) value *= scale;
    block.betas[i] -= block.means[i] * scale;
  }
  store_exactly(kernel, *weights.mutable_policy()->mutable_weights());
  store_exactly(block.betas, *weights.mutable_policy()->mutable_biases());
}

PolicyHeadSpec read_policy(const NetworkFormat& format, const Weights& weights,
                           const std::string& name, bool is_tower) {
  const Measure size(weights, name);
  PolicyHeadSpec head = {.name = std::string(kPolicySlots[0])};
  if (format.policy() == NetworkFormat::POLICY_ATTENTION) {
    head.embedding_size = size("ip_pol_b");
    head.d_model = size("ip2_pol_b");
    if (weights.pol_encoder().empty()) return head;
    if (!is_tower)
      refuse_kind(name, "a transformer's policy head has encoder layers, which is not supported");
    head.encoder = size.encoder("pol_encoder", weights.pol_encoder(), weights.pol_headcount());
  } else if (!is_tower || format.policy() == NetworkFormat::POLICY_UNKNOWN) {
    refuse_kind(name, "this body is not supported with " +
                          NetworkFormat::PolicyFormat_Name(format.policy()));
  } else if (format.policy() == NetworkFormat::POLICY_CONVOLUTION) {
    head.kind = PolicyKind::kConvolution;
  } else {
    head.kind = PolicyKind::kClassical;
    head.num_channels = size("policy.bn_means");
  }
  return head;
}

}  // namespace

void read_body(const NetworkFormat& format, Weights& weights, const std::string& name,
               TowerSpec& tower, std::vector<std::string>& warnings) {
  if (weights.residual_size() > kMaxBlocks) {
    refuse_damaged(name, fmt::format("the net has {} residual blocks, more than {}",
                                     weights.residual_size(), kMaxBlocks));
  }
  bool all_have_norms = true;
  const auto settle = [&](const std::string& field, bool usually_has_gammas = false) {
    const Channels block(weights, field, name);
    all_have_norms = all_have_norms && block.has_norm;
    tower.all_gammas = tower.all_gammas || (!usually_has_gammas && block.has_gammas());
    store_exactly(block.gammas, mutable_layer_at(weights, field + ".bn_gammas"));
    store_exactly(block.betas, mutable_layer_at(weights, field + ".bn_betas"));
    store_exactly(block.means, mutable_layer_at(weights, field + ".bn_means"));
    store_exactly(block.variances, mutable_layer_at(weights, field + ".bn_stddivs"));
  };
  settle("input", true);
  for (int i = 0; i < weights.residual_size(); ++i) {
    settle(fmt::format("residual[{}].conv1", i));
    settle(fmt::format("residual[{}].conv2", i), true);
    if (weights.residual(i).has_se() != weights.residual(0).has_se()) {
      refuse_kind(name,
                  "only some of the net's blocks have squeeze-excitation, which is not supported");
    }
  }
  if (format.policy() == NetworkFormat::POLICY_CLASSICAL) settle("policy");
  if (format.policy() == NetworkFormat::POLICY_CONVOLUTION) {
    settle("policy1");
    fold_norm(weights, name);
  }
  settle("value");
  if (format.moves_left() == NetworkFormat::MOVES_LEFT_V1) settle("moves_left");

  const Measure size(weights, name);
  tower.filters = size("input.bn_means");
  tower.num_blocks = weights.residual_size();
  if (tower.num_blocks > 0 && weights.residual(0).has_se())
    tower.se_channels = size("residual[0].se.b1");
  if (all_have_norms) return;
  warnings.push_back(name +
                     ": some convolutions have no batch norm; the net evaluates as in lc0, but "
                     "training adds one, which changes it at once");
}

void read_single_heads(const NetworkFormat& format, const Weights& weights, const std::string& name,
                       ModelSpec& model) {
  const Measure size(weights, name);
  const bool is_tower = model.tower() != nullptr;
  model.policy_heads = {read_policy(format, weights, name, is_tower)};
  if (format.value() != NetworkFormat::VALUE_WDL &&
      format.value() != NetworkFormat::VALUE_CLASSICAL) {
    refuse_kind(name, NetworkFormat::ValueFormat_Name(format.value()) + " is not supported");
  }
  model.value_heads = {{.name = std::string(kValueSlots[0]),
                        .num_channels = size(is_tower ? "value.bn_means" : "ip_val_b"),
                        .is_scalar = format.value() == NetworkFormat::VALUE_CLASSICAL,
                        .hidden_size = size("ip1_val_b")}};
  if (format.moves_left() != NetworkFormat::MOVES_LEFT_V1) return;
  model.movesleft_heads = {{.name = std::string(kMovesLeftSlots[0]),
                            .num_channels = size(is_tower ? "moves_left.bn_means" : "ip_mov_b"),
                            .hidden_size = size("ip1_mov_b")}};
}

}  // namespace tabiya::leela
