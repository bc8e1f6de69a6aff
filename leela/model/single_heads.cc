#include "tabiya/leela/model/single_heads.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/gather.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/records/policy_map.h"

namespace tabiya::leela {
namespace {

constexpr int32_t kMovePlanes = 80;

/// Planes hold 7 lengths of 8 directions, then 8 knight's jumps, then 3 pieces for 3 directions.
int32_t place_of(int32_t candidate) {
  using Step = std::pair<int32_t, int32_t>;  // Files and ranks.
  static constexpr std::array<Step, 16> kSteps = {{{0, 1},
                                                   {1, 1},
                                                   {1, 0},
                                                   {1, -1},
                                                   {0, -1},
                                                   {-1, -1},
                                                   {-1, 0},
                                                   {-1, 1},
                                                   {1, 2},
                                                   {2, 1},
                                                   {2, -1},
                                                   {1, -2},
                                                   {-1, -2},
                                                   {-2, -1},
                                                   {-2, 1},
                                                   {-1, 2}}};
  if (candidate >= kPairMoves) {
    const int32_t promotion = candidate - kPairMoves;
    const int32_t file = promotion / 24;
    const int32_t queen_last = (promotion + 2) % 3;
    return kMovePlanes * (48 + file) + 64 + 3 * (promotion % 24 / 3 - file + 1) + queen_last;
  }
  const int32_t from = candidate / 64;
  const int32_t files = candidate % 8 - from % 8;
  const int32_t ranks = candidate % 64 / 8 - from / 8;
  const bool is_jump = std::abs(files * ranks) == 2;
  const int32_t length = is_jump ? 1 : std::max(std::abs(files), std::abs(ranks));
  const auto step = static_cast<int32_t>(
      std::ranges::find(kSteps, Step(files / length, ranks / length)) - kSteps.begin());
  return kMovePlanes * from + (is_jump ? 48 + step : 7 * step + length - 1);
}

/// Flattens channel by channel, which is the order of the next layer's weights in a net file.
Tensor flat_planes(const Tensor& x) { return reshape(transpose(x), {x.dim(0), -1}); }

void add_attention(const ModelSpec& model, const Initializer& init, SinglePolicy& head) {
  const PolicyHeadSpec& spec = model.policy_heads.front();
  if (model.tower() != nullptr) head.activation = Nonlinearity::kSelu;
  head.attention = PolicyHead::create(model, spec, init);
  head.embedding = std::exchange(head.attention->tokens, std::nullopt);
  const EncoderBlock::Options options = {.width = spec.embedding_size,
                                         .sizes = spec.encoder,
                                         .activation = head.activation,
                                         .ffn_activation = head.activation,
                                         .alpha = 1,
                                         .epsilon = kEarlyEpsilon};
  for (int64_t i = 0; i < spec.encoder.num_blocks; ++i) {
    head.encoders.push_back(
        {EncoderBlock::create(options, i, init.child("block" + std::to_string(i)))});
  }
}

}  // namespace

SinglePolicy SinglePolicy::create(const ModelSpec& model, const Initializer& init) {
  const PolicyHeadSpec& spec = model.policy_heads.front();
  const int64_t width = model.width();
  SinglePolicy head = {.activation = model.activation};
  if (spec.kind == PolicyKind::kClassical) {
    head.squeeze = ConvBlock::create(
        *model.tower(), {.size = 1, .in = width, .out = spec.num_channels}, init.child("squeeze"));
    head.dense = init.dense("dense", kSquares * spec.num_channels, kMoves);
  } else if (spec.kind == PolicyKind::kConvolution) {
    head.hidden =
        ConvBlock::create(*model.tower(), {.in = width, .out = width}, init.child("hidden"));
    head.kernel = init.child("moves").convolution(3, width, kMovePlanes);
    head.bias = init.constant({kMovePlanes}, 0);
    std::vector<int32_t> places = policy_map();
    std::ranges::transform(places, places.begin(), place_of);
    head.places = Tensor::from(places, {kMoves});
  } else {
    add_attention(model, init, head);
  }
  return head;
}

void SinglePolicy::move_constants(Device device) {
  if (hidden) places = to_device(places, device);
  if (attention) attention->map = PolicyMap::on(device);
}

Tensor SinglePolicy::operator()(const Tensor& x, TrainingPass* pass) const {
  if (squeeze) return cast((*dense)(flat_planes((*squeeze)(x, activation, pass))), DType::kF32);
  if (hidden) {
    const Tensor planes = convolve((*hidden)(x, activation, pass), kernel, bias);
    return cast(gather(reshape(planes, {x.dim(0), -1}), 1, places), DType::kF32);
  }
  Tensor tokens = activated(*embedding, x, activation);
  for (const EarlyBlock& block : encoders) tokens = block(tokens, nullptr, pass);
  return (*attention)(tokens);
}

SingleSummary SingleSummary::create(const ModelSpec& model, const Options& options,
                                    const Initializer& init) {
  SingleSummary head = {.dense1 = init.dense("dense1", kSquares * options.channels, options.hidden),
                        .dense2 = init.dense("dense2", options.hidden, options.outputs),
                        .activation = model.activation,
                        .last = options.last};
  if (model.tower() != nullptr) {
    head.squeeze =
        ConvBlock::create(*model.tower(), {.size = 1, .in = model.width(), .out = options.channels},
                          init.child("squeeze"));
  } else {
    head.embedding = init.dense("embedding", model.width(), options.channels);
  }
  return head;
}

Tensor SingleSummary::operator()(const Tensor& x, TrainingPass* pass) const {
  const Tensor board = squeeze ? flat_planes((*squeeze)(x, activation, pass))
                               : flat_activated(*embedding, x, activation);
  return dense2(cast(activated(dense1, board, activation), DType::kF32), last);
}

SingleHeads SingleHeads::create(const ModelSpec& model, const Initializer& init) {
  const ValueHeadSpec& value = model.value_heads.front();
  SingleHeads heads = {.policy = SinglePolicy::create(model, init.child("policy")),
                       .value = SingleSummary::create(
                           model,
                           {value.num_channels, value.hidden_size, value.is_scalar ? 1 : 3,
                            value.is_scalar ? Activation::kTanh : Activation::kIdentity},
                           init.child("value"))};
  for (const MovesLeftHeadSpec& spec : model.movesleft_heads) {
    heads.moves_left =
        SingleSummary::create(model, {spec.num_channels, spec.hidden_size, 1, Activation::kRelu},
                              init.child("movesleft"));
  }
  return heads;
}

}  // namespace tabiya::leela
