#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "tabiya/leela/netfile/head_slots.h"
#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {
namespace {

using Problems = std::vector<NetProblem>;

/// A size of the model, and the config field that sets it.
struct Width {
  std::string field;
  int64_t size = 0;
};

void check_activations(const ModelSpec& model, Problems& problems) {
  if (model.activation != Nonlinearity::kMish && model.activation != Nonlinearity::kRelu) {
    problems.push_back({.blocks_export = true,
                        .field = "defaults.activation",
                        .cause = "a net file can hold only MISH or RELU as the main activation",
                        .fix = "use ACTIVATION_MISH or ACTIVATION_RELU"});
  }
  const auto refuse_softmax = [&](const char* field) {
    problems.push_back({.blocks_export = true,
                        .field = field,
                        .cause = "lc0 cannot run a net with SOFTMAX as an activation",
                        .fix = "use another one, such as ACTIVATION_MISH"});
  };
  if (model.ffn_activation == Nonlinearity::kSoftmax) refuse_softmax("defaults.ffn_activation");
  if (model.encoder.smolgen && model.encoder.smolgen->activation == Nonlinearity::kSoftmax) {
    refuse_softmax("encoder.smolgen.activation");
  }
  if (model.ffn_activation == Nonlinearity::kTanh ||
      model.ffn_activation == Nonlinearity::kSigmoid) {
    problems.push_back({.field = "defaults.ffn_activation",
                        .cause = "lc0's CUDA backend has no TANH or SIGMOID for this layer",
                        .fix = "use another one, such as ACTIVATION_MISH"});
  }
}

template <class Head>
void check_slots(const std::vector<Head>& heads, std::string_view field,
                 std::span<const std::string_view> slots, Problems& problems) {
  for (size_t i = 0; i < heads.size(); ++i) {
    if (std::ranges::count(slots, heads[i].name) > 0) continue;
    problems.push_back(
        {.field = fmt::format("{}[{}].name", field, i),
         .cause = fmt::format("a net file has no slot for a {} named {:?}, so nets leave it out",
                              field, heads[i].name),
         .fix = fmt::format("to keep it, name it one of: {}", fmt::join(slots, ", "))});
  }
}

template <class Head>
void check_playing_head(const std::vector<Head>& heads, const char* field, std::string_view name,
                        Problems& problems) {
  if (std::ranges::count(heads, name, &Head::name) > 0) return;
  problems.push_back({.field = field,
                      .cause = fmt::format("lc0 needs a {} named \"{}\"", field, name),
                      .fix = "add one, or give a head that name"});
}

/// Adds one size of each head that a net file holds.
template <class Head>
void add_widths(const std::vector<Head>& heads, std::string_view field,
                std::span<const std::string_view> slots, std::string_view name,
                int64_t Head::* size, std::vector<Width>& widths) {
  for (size_t i = 0; i < heads.size(); ++i) {
    if (std::ranges::count(slots, heads[i].name) == 0) continue;
    widths.push_back({fmt::format("{}[{}].{}", field, i, name), heads[i].*size});
  }
}

/// The unused ones of the token layers' sizes are 0, which meets every limit.
std::vector<Width> policy_widths(const ModelSpec& model) {
  std::vector<Width> widths = {
      {"shared_policy_embedding_size", model.shared_policy_embedding_size}};
  add_widths(model.policy_heads, "policy_head", kPolicySlots, "embedding_size",
             &PolicyHeadSpec::embedding_size, widths);
  add_widths(model.policy_heads, "policy_head", kPolicySlots, "d_model", &PolicyHeadSpec::d_model,
             widths);
  return widths;
}

void check_cpu_limits(const ModelSpec& model, Problems& problems) {
  const EmbeddingSpec& embedding = model.embedding;
  const bool is_early = model.body == Body::kEarlyTransformer;
  const int64_t limit = std::max(
      {embedding.embedding_size, 112 + (is_early ? 64 : embedding.dense_size), embedding.dff});
  const auto check = [&](const Width& width, std::string_view effect) {
    if (width.size <= limit) return;
    problems.push_back(
        {.field = width.field,
         .cause = fmt::format("lc0's CPU backends {} when this size ({}) exceeds {}, the largest "
                              "of the embedding's embedding_size{}",
                              effect, width.size, limit,
                              is_early ? " and 176" : ", dff and 112 + dense_size"),
         .fix = fmt::format("use at most {}, or raise {} to {}", limit,
                            is_early ? "embedding_size" : "embedding.dff", width.size)});
  };
  check({"encoder.d_model", model.encoder.d_model}, "evaluate wrongly, with no error,");
  for (const Width& width : policy_widths(model)) check(width, "write past a buffer");
}

void check_cuda_limits(const ModelSpec& model, Problems& problems) {
  const auto check = [&](const Width& width, int64_t multiple, int64_t limit,
                         std::string_view what = "this size") {
    if (width.size % multiple == 0 && width.size <= limit) return;
    const int64_t nearest = std::min(limit, (width.size + multiple - 1) / multiple * multiple);
    problems.push_back(
        {.field = width.field,
         .cause = fmt::format("lc0's CUDA backend needs {} ({}) to be a multiple of {}, at most {}",
                              what, width.size, multiple, limit),
         .fix = fmt::format("to play on a GPU, make it one, such as {}", nearest)});
  };
  check({model.body == Body::kTransformer ? "embedding.embedding_size"
                                          : "early_embedding.embedding_size",
         model.embedding.embedding_size},
        16, 16384);
  if (const auto& smolgen = model.encoder.smolgen) {
    check({"encoder.smolgen.hidden_size", smolgen->hidden_size}, 16, 16384);
    check({"encoder.smolgen.gen_size", model.encoder.heads * smolgen->gen_size}, 16, 16384,
          "heads times gen_size");
  }

  std::vector<Width> widths = policy_widths(model);
  widths.insert(widths.begin(), {{"embedding.dff", model.embedding.dff},
                                 {"encoder.dff", model.encoder.dff},
                                 {"encoder.d_model", model.encoder.d_model}});
  add_widths(model.value_heads, "value_head", kValueSlots, "num_channels",
             &ValueHeadSpec::num_channels, widths);
  add_widths(model.movesleft_heads, "movesleft_head", kMovesLeftSlots, "num_channels",
             &MovesLeftHeadSpec::num_channels, widths);
  for (const Width& width : widths) check(width, 4, 4096);
}

}  // namespace

std::vector<NetProblem> net_problems(const ModelSpec& model) {
  Problems problems;
  check_activations(model, problems);
  if (model.body == Body::kTower) return problems;
  check_slots(model.policy_heads, "policy_head", kPolicySlots, problems);
  check_slots(model.value_heads, "value_head", kValueSlots, problems);
  check_slots(model.movesleft_heads, "movesleft_head", kMovesLeftSlots, problems);
  check_playing_head(model.policy_heads, "policy_head", kPolicySlots[0], problems);
  check_playing_head(model.value_heads, "value_head", kValueSlots[0], problems);
  check_cpu_limits(model, problems);
  check_cuda_limits(model, problems);
  return problems;
}

bool fits_net_format(const ModelSpec& model) {
  return std::ranges::none_of(net_problems(model), &NetProblem::blocks_export);
}

}  // namespace tabiya::leela
