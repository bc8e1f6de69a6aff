// What the net format and lc0's backends require of a net. lc0 checks little of it, so we do.
// ModelConfig's comment lists the same limits, and ARCHITECTURE.md says which of them were run.

#include "tabiya/leela/netfile/net_problems.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>
#include <span>

#include "tabiya/leela/records/sizes.h"

namespace tabiya::leela {
namespace {

constexpr const char* kBlas = "BLAS (Eigen)";
constexpr const char* kCuda = "CUDA";
constexpr const char* kOnnx = "ONNX";
constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

/// What a backend does with a net that exceeds a limit.
enum class Effect : uint8_t { kWrongOutput, kCrash, kErrorMessage };

/// A size of the model, and the config field that sets it.
struct Size {
  std::string field;
  int64_t value = 0;
  const char* name = "this size";
};
using Sizes = std::vector<Size>;

Sizes operator+(Sizes sizes, const Sizes& more) {
  sizes.insert(sizes.end(), more.begin(), more.end());
  return sizes;
}

/// The sizes of the parts that the model has, of whichever body.
struct ModelSizes {
  explicit ModelSizes(const ModelSpec& model);

  Sizes blocks, filters, se_channels;
  Sizes dense_size, embedding, attention, head_depth, feed_forward;
  Sizes smolgen_input, smolgen_norms;
  Sizes policy, policy_encoder_input, policy_attention, policy_feed_forward;
  Sizes token_head_channels, tower_value_channels, value_hidden;
  /// The BLAS backend sizes its buffers by the body's input and width alone.
  int64_t buffer = 0;
  const char* buffer_origin = "";

 private:
  void add_body(const TransformerSpec& body) {
    dense_size = {{"embedding.dense_size", body.embedding.dense_size}};
    embedding = {{"embedding.embedding_size", body.width()}};
    feed_forward = {{"embedding.dff", body.embedding.dff}};
    buffer = std::max({body.width(), kPlanes + body.embedding.dense_size, body.embedding.dff});
    buffer_origin = ", the largest of the embedding's embedding_size, dff and 112 + dense_size";
  }
  void add_body(const EarlyTransformerSpec& body) {
    embedding = {{"early_embedding.embedding_size", body.width()}};
    buffer = std::max(body.width(), kPlanes + kSquares);
    buffer_origin = ", the larger of the embedding's embedding_size and 176";
  }
  void add_body(const TowerSpec& body) {
    blocks = {{"residual_tower.num_blocks", body.num_blocks}};
    filters = {{"residual_tower.filters", body.filters}};
    se_channels = {{"residual_tower.se_channels", body.se_channels}};
    buffer = std::max(body.width(), kPlanes);
    buffer_origin = ", the larger of the tower's filters and 112";
  }
  void add_encoder(const EncoderSpec& encoder, const ModelSpec& model);
  void add_heads(const ModelSpec& model);
};

ModelSizes::ModelSizes(const ModelSpec& model) {
  std::visit([this](const auto& body) { add_body(body); }, model.body);
  if (model.encoder() != nullptr) add_encoder(*model.encoder(), model);
  add_heads(model);
}

void ModelSizes::add_encoder(const EncoderSpec& encoder, const ModelSpec& model) {
  attention = {{"encoder.d_model", encoder.d_model}};
  feed_forward.push_back({"encoder.dff", encoder.dff});
  // lc0 turns its fused attention off for a net with RELU_2.
  if (model.ffn_activation != Nonlinearity::kReluSquared && encoder.heads > 0)
    head_depth = {{"encoder.heads", encoder.d_model / encoder.heads, "d_model / heads"}};
  if (!encoder.smolgen) return;
  smolgen_input = attention;
  smolgen_norms = {
      {"encoder.smolgen.hidden_size", encoder.smolgen->hidden_size},
      {"encoder.smolgen.gen_size", encoder.heads * encoder.smolgen->gen_size, "heads * gen_size"}};
}

/// Calls `visit(field, head)` for each head that a net file holds.
void each_stored_head(const auto& heads, std::string_view kind,
                      std::span<const std::string_view> slots, const auto& visit) {
  for (size_t i = 0; i < heads.size(); ++i) {
    if (std::ranges::count(slots, heads[i].name) > 0)
      visit(fmt::format("{}[{}].", kind, i), heads[i]);
  }
}

void ModelSizes::add_heads(const ModelSpec& model) {
  const bool is_tower = model.tower() != nullptr;
  policy = {{"shared_policy_embedding_size", model.shared_policy_embedding_size}};
  each_stored_head(model.policy_heads, "policy_head", kPolicySlots,
                   [&](const std::string& field, const PolicyHeadSpec& head) {
                     const Size tokens = {field + "embedding_size", head.embedding_size};
                     policy = policy + Sizes{tokens, {field + "d_model", head.d_model}};
                     if (head.encoder.num_blocks == 0) return;
                     policy_encoder_input.push_back(tokens);
                     policy_attention.push_back({field + "encoder.d_model", head.encoder.d_model});
                     policy_feed_forward.push_back({field + "encoder.dff", head.encoder.dff});
                   });
  each_stored_head(model.value_heads, "value_head", kValueSlots,
                   [&](const std::string& field, const ValueHeadSpec& head) {
                     (is_tower ? tower_value_channels : token_head_channels)
                         .push_back({field + "num_channels", head.num_channels});
                     value_hidden.push_back({field + "hidden_size", head.hidden_size});
                   });
  if (is_tower) return;
  each_stored_head(model.movesleft_heads, "movesleft_head", kMovesLeftSlots,
                   [&](const std::string& field, const MovesLeftHeadSpec& head) {
                     token_head_channels.push_back({field + "num_channels", head.num_channels});
                   });
}

struct Allowed {
  int64_t min = 0;
  int64_t max = kUnbounded;
  int64_t multiple = 1;

  int64_t nearest(int64_t value) const {
    const int64_t rounded_up = (std::max(value, min) + multiple - 1) / multiple * multiple;
    return std::min(rounded_up, max / multiple * multiple);
  }
  std::string text() const {
    if (min == max) return std::to_string(min);
    std::vector<std::string> parts;
    if (multiple > 1) parts.push_back(fmt::format("a multiple of {}", multiple));
    if (min > 0) parts.push_back(fmt::format("at least {}", min));
    if (max < kUnbounded) parts.push_back(fmt::format("at most {}", max));
    return fmt::format("{}", fmt::join(parts, " and "));
  }
};

struct Limit {
  const char* backend;
  Effect effect;
  Sizes sizes;
  Allowed allowed;
  const char* origin = "";  ///< Where the bound comes from, if other sizes set it.
};

std::vector<Limit> limits_of(const ModelSpec& model) {
  using enum Effect;
  const ModelSizes s(model);
  const int64_t width = model.width();
  const Allowed fits_buffer = {.max = s.buffer};
  // In fp16, the CUDA backend fuses a residual block of such a width into one kernel.
  const bool is_fused = width % 32 == 0 && width <= 512;

  // clang-format off
  return {
      {kBlas, kWrongOutput,  s.blocks,                         {.min = 1}},
      {kBlas, kWrongOutput,  s.attention + s.policy_attention, fits_buffer, s.buffer_origin},
      {kBlas, kCrash,        s.policy,                         fits_buffer, s.buffer_origin},

      {kCuda, kWrongOutput,  s.smolgen_input, {.min = width, .max = width}, ", the embedding_size, as smolgen is used"},
      {kCuda, kWrongOutput,  s.se_channels,   {.max = width}, ", the tower's filters"},
      {kCuda, kWrongOutput,  s.se_channels,   {.max = is_fused ? 128 : kUnbounded}},
      {kCuda, kWrongOutput,  s.head_depth,    {.max = 64}},
      {kCuda, kErrorMessage, s.head_depth,    {.multiple = 8}},
      {kCuda, kErrorMessage, s.filters,       {.max = 1024}},
      {kCuda, kErrorMessage, s.dense_size,    {.max = 1024 - kPlanes}},
      {kCuda, kErrorMessage, s.embedding + s.smolgen_norms + s.policy_encoder_input, {.max = 16384, .multiple = 16}},
      {kCuda, kErrorMessage, s.attention + s.feed_forward + s.policy + s.policy_attention +
                             s.policy_feed_forward + s.token_head_channels,          {.max = 4096, .multiple = 4}},

      {kOnnx, kCrash,        s.tower_value_channels, {.min = 32}},
      {kOnnx, kErrorMessage, s.tower_value_channels, {.max = 32}},
      {kOnnx, kCrash,        s.value_hidden,         {.min = 128}},
      {kOnnx, kErrorMessage, s.value_hidden,         {.max = 128}},
  };
  // clang-format on
}

/// The nearest size that all backends take, so that following the advice ends the matter.
int64_t advised_size(const std::vector<Limit>& limits, const Limit& exceeded, const Size& size) {
  Allowed all;
  for (const Limit& limit : limits) {
    const bool applies = std::ranges::any_of(limit.sizes, [&](const Size& other) {
      return other.field == size.field && std::string_view(other.name) == size.name;
    });
    if (!applies) continue;
    all = {std::max(all.min, limit.allowed.min), std::min(all.max, limit.allowed.max),
           std::lcm(all.multiple, limit.allowed.multiple)};
  }
  const int64_t advised = all.nearest(size.value);
  return advised >= all.min ? advised : exceeded.allowed.nearest(size.value);
}

NetProblem problem_of(const Limit& limit, const Size& size, int64_t advised) {
  const char* effect = limit.effect == Effect::kWrongOutput
                           ? "evaluates the net wrongly, with no error,"
                       : limit.effect == Effect::kCrash ? "may crash on the net"
                                                        : "refuses the net";
  return {.severity = limit.effect == Effect::kErrorMessage ? NetProblem::Severity::kWarning
                                                            : NetProblem::Severity::kUnplayable,
          .field = size.field,
          .cause = fmt::format("lc0's {} backend {} unless {} ({}) is {}{}", limit.backend, effect,
                               size.name, size.value, limit.allowed.text(), limit.origin),
          .fix = fmt::format("make {} {}", size.name, advised)};
}

void check_playing_head(const auto& heads, const char* field, std::string_view name,
                        std::vector<NetProblem>& problems) {
  if (std::ranges::any_of(heads, [&](const auto& head) { return head.name == name; })) return;
  problems.push_back(
      {.severity = NetProblem::Severity::kUnplayable,
       .field = field,
       .cause = fmt::format("lc0 plays with the {} named \"{}\", and without one its "
                            "{} backend gives wrong evaluations or crashes",
                            field, name, kBlas),
       .fix = "add one, or give a head that name"});
}

void check_activation(std::optional<Nonlinearity> activation, const char* field,
                      const char* backends, std::vector<NetProblem>& problems) {
  if (activation != Nonlinearity::kTanh && activation != Nonlinearity::kSigmoid) return;
  problems.push_back({.field = field,
                      .cause = fmt::format("lc0's {} TANH and SIGMOID for this layer", backends),
                      .fix = "use another one, such as ACTIVATION_MISH"});
}

using Problems = std::vector<NetProblem>;
using Severity = NetProblem::Severity;

void check_activations(const ModelSpec& model, Problems& problems) {
  if (model.activation != Nonlinearity::kMish && model.activation != Nonlinearity::kRelu) {
    problems.push_back({.severity = Severity::kInexpressible,
                        .field = "defaults.activation",
                        .cause = "a net file can hold only MISH or RELU as the main activation",
                        .fix = "use ACTIVATION_MISH or ACTIVATION_RELU"});
  }
  const auto refuse_softmax = [&](const char* field) {
    problems.push_back({.severity = Severity::kInexpressible,
                        .field = field,
                        .cause = "lc0 cannot run a net with SOFTMAX as an activation",
                        .fix = "use another one, such as ACTIVATION_MISH"});
  };
  if (model.ffn_activation == Nonlinearity::kSoftmax) refuse_softmax("defaults.ffn_activation");
  if (model.encoder() != nullptr &&
      model.encoder()->smolgen_activation() == Nonlinearity::kSoftmax) {
    refuse_softmax("encoder.smolgen.activation");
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

}  // namespace

std::vector<NetProblem> exceeded_lc0_limits(const ModelSpec& model) {
  std::vector<NetProblem> problems;
  check_playing_head(model.policy_heads, "policy_head", kPolicySlots[0], problems);
  check_playing_head(model.value_heads, "value_head", kValueSlots[0], problems);
  if (const EncoderSpec* encoder = model.encoder()) {
    check_activation(model.ffn_activation, "defaults.ffn_activation",
                     "CUDA and ONNX backends refuse", problems);
    check_activation(encoder->smolgen_activation(), "encoder.smolgen.activation",
                     "ONNX backend refuses", problems);
  }
  const std::vector<Limit> limits = limits_of(model);
  for (const Limit& limit : limits) {
    for (const Size& size : limit.sizes) {
      if (limit.allowed.nearest(size.value) != size.value)
        problems.push_back(problem_of(limit, size, advised_size(limits, limit, size)));
    }
  }
  return problems;
}

std::vector<NetProblem> net_problems(const ModelSpec& model) {
  Problems problems;
  check_activations(model, problems);
  check_slots(model.policy_heads, "policy_head", kPolicySlots, problems);
  check_slots(model.value_heads, "value_head", kValueSlots, problems);
  check_slots(model.movesleft_heads, "movesleft_head", kMovesLeftSlots, problems);
  std::ranges::move(exceeded_lc0_limits(model), std::back_inserter(problems));
  return problems;
}

bool fits_net_format(const ModelSpec& model) {
  return std::ranges::count(net_problems(model), Severity::kInexpressible, &NetProblem::severity) ==
         0;
}

}  // namespace tabiya::leela
