#include "tabiya/leela/infer/net_input.h"

#include <algorithm>

#include "tabiya/chess/moves.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/records/policy_index.h"

namespace tabiya::leela {

NetInput NetInput::of(const chess::History& game, InputFormat format) {
  const chess::MoveList legal = chess::legal_moves(game.current());
  const chess::Color mover = game.current().to_move();
  NetInput input = {.planes = encode_planes(game, game.plies(), format, HistoryFill::kFenOnly),
                    .moves = {legal.begin(), legal.end()}};
  std::ranges::sort(input.moves, {}, [&](chess::Move move) { return policy_index(move, mover); });
  for (const chess::Move move : input.moves) {
    input.indices.push_back(policy_index(move, mover, input.planes.transform));
  }
  return input;
}

PlaneRows::PlaneRows(InputFormat input_format, int64_t capacity) : format(input_format) {
  masks.reserve(capacity * kPlanes);
  values.reserve(capacity * kPlanes);
}

void PlaneRows::add(const InputPlanes& planes) {
  masks.insert(masks.end(), planes.masks.begin(), planes.masks.end());
  values.insert(values.end(), planes.values.begin(), planes.values.end());
  if (!format.scales_rule50()) values[values.size() - kPlanes + kCounterRow] /= kCounterScale;
}

void PlaneRows::clear() {
  masks.clear();
  values.clear();
}

Batch PlaneRows::batch() const {
  return {CompactPositions{.plane_masks = Tensor::from(masks, {size(), kPlanes}),
                           .plane_values = Tensor::from(values, {size(), kPlanes})},
          Tensor::zeros({size(), kValueRows, 3})};
}

}  // namespace tabiya::leela
