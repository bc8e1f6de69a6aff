#include "tabiya/leela/recipes/selfplay_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/play/review.h"
#include "tabiya/leela/recipes/preset_fit.h"
#include "tabiya/leela/spec/selector.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kLoopBatch = 256;
constexpr int64_t kUsesPerPosition = 2;

/// docs/self-play.md has the measurements behind these.
struct LoopRecipe {
  double rate;     ///< The learning rate at the usual batch size.
  double q_ratio;  ///< The search's share of the value target.
  double value_weight = 1;
  const char* policy_loss;
  float policy_temperature = 1;  ///< Above 1 it softens the policy target.
  /// The first net's share in the targets. Without it, each round sharpens a trained policy, and a
  /// few thousand games spoil its values, so that the net plays worse with a search than it did.
  const char* teacher;
  const char* averaging = "period_steps: 16 num_averages: 10";
  /// A game's positions reach the batches in parts of this size.
  double sampling_rate = 0.125;
  int64_t positions_per_thread = 4096;  ///< In a round.
  bool mirrors = false;
};
constexpr LoopRecipe kFromZero = {.rate = 2e-3,
                                  .q_ratio = 0.25,
                                  .policy_loss = "CROSS_ENTROPY",
                                  .teacher = nullptr,
                                  .mirrors = true};
constexpr LoopRecipe kFromANet = {.rate = 1e-4,
                                  .q_ratio = 0.75,
                                  .policy_loss = "CROSS_ENTROPY",
                                  .policy_temperature = 1.3F,
                                  .teacher = "policy_share: 0.4 value_share: 0.8"};
constexpr LoopRecipe kReview = {.rate = 2e-4,
                                .q_ratio = 1,
                                .value_weight = 3,
                                .policy_loss = "REVERSE_KL",
                                .policy_temperature = kReviewSoftening,
                                .teacher = "policy_share: 0.15 value_share: 1",
                                .averaging = "period_steps: 32 num_averages: 10",
                                .sampling_rate = 1,
                                .positions_per_thread = 8192};

std::string chain_text(const std::string& share, int64_t batch_size, double sampling_rate,
                       bool mirrors) {
  return fmt::format(
      R"(  stage {{ name: "{0}_pool" input: "split.{0}" shuffling_chunk_pool {{ chunk_pool_size: 1000000000 }} }}
  stage {{ name: "{0}_unpacker" input: "{0}_pool" chunk_unpacker {{ position_sampling_rate: {4} }} }}
  stage {{ name: "{0}_sampler" input: "{0}_unpacker" shuffling_frame_sampler {{ reservoir_size_per_thread: {1} }} }}
  stage {{ name: "{0}_batches" input: "{0}_sampler" tensor_generator {{ batch_size: {2}{3} }} }}
)",
      share, 8 * batch_size, batch_size, mirrors ? " mirror_files: true" : "", sampling_rate);
}

/// Search reads the first head of each kind.
std::string losses_text(const ModelSpec& model, const LoopRecipe& recipe) {
  std::string text = fmt::format(
      "    policy {{ head_name: {} weight: 1 illegal_moves: MASK type: {} temperature: {} }}\n"
      "    value {{ head_name: {} weight: {} q_ratio: {} }}\n",
      config_literal(model.policy_heads.at(0).name), recipe.policy_loss, recipe.policy_temperature,
      config_literal(model.value_heads.at(0).name), recipe.value_weight, recipe.q_ratio);
  if (model.movesleft_heads.empty()) return text;
  return text + fmt::format("    movesleft {{ head_name: {} weight: 0.1 }}\n",
                            config_literal(model.movesleft_heads[0].name));
}

}  // namespace

std::string selfplay_config_text(const SelfPlayPlan& plan) {
  ModelSpec model = plan.model;
  model.compute_dtype = fastest_dtype(plan.device);
  const LoopRecipe recipe = plan.starts_from_zero ? kFromZero : plan.reviews ? kReview : kFromANet;
  const bool is_cpu = plan.device == Device{};
  const int64_t batch_size = plan.batch_size.value_or(
      is_cpu ? std::clamp<int64_t>(16 * int64_t{plan.threads} * plan.ranks, kLoopBatch, 4096)
             : 4 * kLoopBatch);
  // A GPU counts as 32 threads.
  const int64_t positions =
      recipe.positions_per_thread * (is_cpu ? std::max(plan.threads, 2) : 32) * plan.ranks;
  const double rate = recipe.rate * std::sqrt(static_cast<double>(batch_size) / kLoopBatch);
  const auto path = [&](const char* name) { return config_literal(plan.out / name); };
  const std::string teacher =
      recipe.teacher == nullptr
          ? ""
          : fmt::format("  teacher {{ net: {} {} }}\n", path(kFirstNetName), recipe.teacher);
  return fmt::format(
      R"(# A self-play run. Edit it as you like: a repeated command reads this file.
name: "selfplay"
data_loader {{
  stage {{ name: "files" file_path_provider {{ directory: {games} }} }}
  stage {{ name: "sources" input: "files" chunk_source_loader {{}} }}
  stage {{
    name: "split" input: "sources"
    chunk_source_splitter {{ output {{ name: "train" }} output {{ name: "held_out" }} weight: [97, 3] by_content: true }}
  }}
{train}{held_out}  output: "train_batches"
  output: "held_out:held_out_batches"
}}
{model}training {{
  # An epoch is one round, which first plays as many positions as this cap on their reuse asks for.
  schedule {{ steps_per_network: {steps} max_uses_per_position: {uses} }}
  initial_weights: {first}
{teacher}  lr_schedule {{ duration_steps: [100, 0] lr: [0, {rate:.3g}] transition: [LINEAR] }}
  optimizer {{
    nadamw {{
      beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 weight_decay: 0.04
      decay_selector {{ rule {{ match: "**/kernel" include: true }} }}
    }}
  }}
  max_grad_norm: 10
  losses {{
{losses}  }}
  swa {{ {averaging} }}
  checkpoint {{ path: {checkpoints} max_to_keep: 3 }}
}}
metrics {{
  tensorboard_path: {metrics}
  metric {{ name: "train" period: 32 training_batch {{}} }}
  metric {{ name: "weights" period: 1000000000 after_epoch: true weights {{ rms: true }} }}
}}
export {{ destination_filename: {nets} export_swa_model: true }}
)",
      fmt::arg("games", path("games")),
      fmt::arg("train", chain_text("train", batch_size, recipe.sampling_rate, recipe.mirrors)),
      fmt::arg("held_out",
               chain_text("held_out", batch_size, recipe.sampling_rate, /*mirrors=*/false)),
      fmt::arg("model", model_config_text(model)),
      fmt::arg("steps", std::max<int64_t>(kUsesPerPosition * positions / batch_size, 1)),
      fmt::arg("uses", kUsesPerPosition), fmt::arg("first", path(kFirstNetName)),
      fmt::arg("teacher", teacher), fmt::arg("averaging", recipe.averaging), fmt::arg("rate", rate),
      fmt::arg("losses", losses_text(model, recipe)), fmt::arg("checkpoints", path("checkpoints")),
      fmt::arg("metrics", path("metrics")),
      fmt::arg("nets",
               config_literal(as_template(plan.out / "nets/selfplay") + "-{step:08d}.pb.gz")));
}

Net neutral_net(const ModelSpec& model, uint64_t seed) {
  constexpr float kDamping = 0.01F;
  const Selector last_layers = {.rules = {{"policy_heads/*/q/kernel", true},
                                          {"policy_heads/*/promotion_dense/kernel", true},
                                          {"value_heads/*/wdl/kernel", true}}};
  Net net = {model, initial_parameters(model, seed)};
  for (auto& [path, weight] : net.parameters) {
    if (last_layers.selects(path)) weight = weight * kDamping;
  }
  return net;
}

}  // namespace tabiya::leela
