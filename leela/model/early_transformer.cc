#include "tabiya/leela/model/early_transformer.h"

#include <utility>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/pixels.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/records/policy_map.h"

namespace tabiya::leela {
namespace {

/// 1 where a queen or a knight could move between two squares, and -1 from a square to itself.
Tensor make_move_map() {
  std::vector<float> map(kPairMoves);
  for (const int32_t move : policy_map()) {
    if (move < kPairMoves) map[move] = 1;
  }
  for (int64_t square = 0; square < kSquares; ++square) map[square * (kSquares + 1)] = -1;
  return Tensor::from(map, {kSquares, kSquares});
}

}  // namespace

EarlyTransformer EarlyTransformer::create(const EarlyTransformerSpec& spec, const ModelSpec& model,
                                          const Initializer& init) {
  const int64_t width = spec.embedding_size;
  EarlyTransformer body = {.embedding = init.dense("embedding", kPlanes + kSquares, width),
                           .move_map = make_move_map()};
  if (spec.has_gates) {
    body.gating = {init.constant({kSquares, width}, 1), init.constant({kSquares, width}, 0)};
  }
  // TensorFlow scales the skip connection instead. Dividing the whole sum by that factor leaves
  // only ε to adjust.
  EncoderBlock::Options options = EncoderBlock::Options::of(model);
  options.epsilon = kEarlyEpsilon * options.alpha * options.alpha;
  for (int64_t i = 0; i < spec.encoder.num_blocks; ++i) {
    body.blocks.push_back(
        {EncoderBlock::create(options, i, init.child("block" + std::to_string(i)))});
  }
  if (auto& smolgen = body.blocks.front().mha.smolgen) {
    body.generator = std::exchange(smolgen->generator, std::nullopt);
  }
  return body;
}

Tensor EarlyTransformer::embed(const Tensor& planes, Nonlinearity f) const {
  const Tensor places =
      broadcast_to(cast(move_map, planes.dtype()), {planes.dim(0), kSquares, kSquares});
  const Tensor x = joined_activated(embedding, {planes, places}, f);
  return gating ? gate(x, gating->factor, gating->offset) : x;
}

}  // namespace tabiya::leela
