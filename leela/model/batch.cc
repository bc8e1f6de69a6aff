#include "tabiya/leela/model/batch.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/expand.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/tensor/random.h"

namespace tabiya::leela {
namespace {

Batch map_tensors(Batch batch, const auto& f) {
  const auto each = [&](auto&... tensors) {
    ((tensors = tensors.defined() ? f(tensors) : tensors), ...);
  };
  if (auto* dense = std::get_if<DensePositions>(&batch.positions)) {
    each(dense->inputs, dense->probabilities);
  } else {
    auto& compact = std::get<CompactPositions>(batch.positions);
    each(compact.plane_masks, compact.plane_values, compact.moves, compact.move_probabilities);
  }
  each(batch.values, batch.replies);
  return batch;
}

Tensor expanded_planes(const CompactPositions& compact) {
  using Rank = std::array<float, 8>;
  static constexpr auto kRanks = [] {
    std::array<Rank, 256> ranks{};
    for (size_t bits = 0; bits < ranks.size(); ++bits) {
      for (size_t file = 0; file < 8; ++file) ranks[bits][file] = (bits >> file & 1) != 0 ? 1 : 0;
    }
    return ranks;
  }();
  const auto masks = compact.plane_masks.to_vector<int64_t>();
  const auto values = compact.plane_values.to_vector<float>();
  Tensor planes = Tensor::empty({compact.plane_masks.dim(0), kPlanes, 8, 8});
  float* out = planes.mutable_values<float>().data();
  for (size_t plane = 0; plane < masks.size(); ++plane) {
    for (int shift = 0; shift < kSquares; shift += 8) {
      Rank rank = kRanks[static_cast<uint8_t>(masks[plane] >> shift)];
      for (float& square : rank) square *= values[plane];
      std::memcpy(out + plane * kSquares + shift, rank.data(), sizeof(rank));
    }
  }
  return planes;
}

Tensor expanded_policy(const CompactPositions& compact) {
  const auto moves = compact.moves.to_vector<int32_t>();
  const auto probabilities = compact.move_probabilities.to_vector<float>();
  const int64_t width = compact.moves.dim(1);
  Tensor policy = Tensor::empty({compact.moves.dim(0), kMoves});
  float* row = policy.mutable_values<float>().data();
  for (int64_t first = 0; first < std::ssize(moves); first += width, row += kMoves) {
    std::fill_n(row, kMoves, -1.0F);
    for (int64_t i = first; i < first + width; ++i) {
      if (moves[i] >= 0) row[moves[i]] = probabilities[i];
    }
  }
  return policy;
}

}  // namespace

Batch Batch::slice(int64_t begin, int64_t end) const {
  Batch part = map_tensors(*this, [=](const Tensor& x) { return tabiya::slice(x, 0, begin, end); });
  if (twin) part.twin = std::make_shared<const Batch>(twin->slice(begin, end));
  return part;
}

Batch Batch::on(Device device) const {
  return map_tensors(*this, [=](const Tensor& x) { return to_device(x, device); });
}

Tensor Batch::tokens(DType dtype) const {
  if (const auto* compact = std::get_if<CompactPositions>(&positions)) {
    return expand_bits(compact->plane_masks, compact->plane_values, dtype);
  }
  const Tensor planes =
      reshape(std::get<DensePositions>(positions).inputs, {size(), kPlanes, kSquares});
  return contiguous(cast(transpose(planes), dtype));
}

Tensor Batch::probabilities() const {
  if (const auto* compact = std::get_if<CompactPositions>(&positions)) {
    return expand_sparse(compact->moves, compact->move_probabilities, kMoves, -1);
  }
  return std::get<DensePositions>(positions).probabilities;
}

DensePositions Batch::dense() const {
  if (const auto* dense = std::get_if<DensePositions>(&positions)) return *dense;
  const auto& compact = std::get<CompactPositions>(positions);
  return {expanded_planes(compact), expanded_policy(compact)};
}

Batch synthetic_batch(int64_t size, uint64_t seed) {
  constexpr int64_t kLegalMoves = 32;
  constexpr int64_t kMovesApart = kMoves / kLegalMoves;
  RandomStream draws{RandomKey(seed)};
  std::vector<int64_t> masks(size * kPlanes, -1);
  for (int64_t& mask : masks) {
    for (int i = 0; i < 4; ++i) mask &= static_cast<int64_t>(draws.next());
  }
  std::vector<int32_t> moves(size * kLegalMoves);
  for (size_t i = 0; i < moves.size(); ++i) {
    moves[i] = static_cast<int32_t>(i % kLegalMoves * kMovesApart + draws.below(kMovesApart));
  }
  std::vector<float> values;
  for (int64_t i = 0; i < size * kValueRows; ++i) {
    values.push_back(static_cast<float>(draws.uniform() - 0.5));
    values.push_back(static_cast<float>(draws.uniform() / 2));
    values.push_back(static_cast<float>(draws.uniform() * 100));
  }
  const Shape per_move = {size, kLegalMoves};
  CompactPositions positions = {.plane_masks = Tensor::from(masks, {size, kPlanes}),
                                .plane_values = Tensor::full({size, kPlanes}, 1),
                                .moves = Tensor::from(moves, per_move),
                                .move_probabilities = random_uniform(
                                    RandomKey(draws.next()), per_move, 0, 2.0F / kLegalMoves)};
  Batch batch = {positions, Tensor::from(values, {size, kValueRows, 3}),
                 contiguous(slice(positions.moves, 1, 0, 1))};
  positions.move_probabilities = cast(positions.moves, DType::kF32);
  batch.twin = std::make_shared<const Batch>(Batch{positions, batch.values});
  return batch;
}

}  // namespace tabiya::leela
