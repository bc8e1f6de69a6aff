#include "tabiya/leela/model/heads.h"

#include <cmath>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/gather.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/matmul.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/records/policy_map.h"

namespace tabiya::leela {
namespace {

constexpr int32_t kSeventhRank = 48;
constexpr int32_t kEighthRank = 56;

}  // namespace

PolicyMap PolicyMap::on(Device device) {
  std::vector<int32_t> pairs = policy_map();
  std::vector<int32_t> promotions;
  for (int32_t& move : pairs) {
    if (move < kPairMoves) continue;
    constexpr int32_t kPerPawn = 8 * 3;
    const int32_t from = (move - kPairMoves) / kPerPawn;
    promotions.push_back((move - kPairMoves) % kPerPawn);
    move = 64 * (kSeventhRank + from) + kEighthRank + promotions.back() / 3;
  }
  return {to_device(Tensor::from(pairs, {kMoves}), device),
          to_device(Tensor::from(promotions, {std::ssize(promotions)}), device),
          to_device(Tensor::zeros({}), device)};
}

PolicyHead PolicyHead::create(const ModelSpec& model, const PolicyHeadSpec& spec,
                              const Initializer& init) {
  const int64_t shared = model.shared_policy_embedding_size;
  const int64_t width = shared != 0 ? shared : spec.embedding_size;
  PolicyHead head{.q = init.dense("q", width, spec.d_model),
                  .k = init.dense("k", width, spec.d_model),
                  .promotion = init.unbiased("promotion_dense", spec.d_model, 4),
                  .activation = model.activation,
                  .map = PolicyMap::on({})};
  if (shared == 0) head.tokens = init.dense("tokens", model.width(), width);
  return head;
}

Tensor PolicyHead::operator()(const Tensor& x) const {
  const int64_t n = x.dim(0);
  const Tensor embedded = tokens ? activated(*tokens, x, activation) : x;
  const Tensor queries = q(embedded);
  const Tensor keys = k(embedded);
  const double scale = 1 / std::sqrt(static_cast<double>(keys.dim(2)));
  const Tensor pairs = reshape(row_products(queries, keys, scale), {n, kPairMoves});
  const Tensor moves = cast(gather(pairs, 1, map.pairs), DType::kF32);

  // A promotion's logit is its pawn move's plus two offsets: its piece's, and one for all pieces.
  const Tensor offsets = promotion(cast(slice(keys, 1, kEighthRank, kSquares), DType::kF32));
  const Tensor by_piece = slice(offsets, 2, 0, 3) + slice(offsets, 2, 3, 4);
  const Tensor extras = gather(reshape(by_piece, {n, -1}), 1, map.promotions);
  const Tensor none = broadcast_to(map.zero, {n, kMoves - extras.dim(1)});
  return moves + concat({none, extras}, 1);
}

BoardSummary BoardSummary::create(const ModelSpec& model, int64_t channels,
                                  const Initializer& init) {
  return {.embed = init.dense("embed", model.width(), channels),
          .dense1 = init.dense("dense1", kSquares * channels, kWidth),
          .activation = model.activation};
}

Tensor BoardSummary::operator()(const Tensor& x) const {
  // The layers that follow are tiny, and bf16 could not tell 256 plies from 257.
  return cast(activated(dense1, flat_activated(embed, x, activation), activation), DType::kF32);
}

ValueHead ValueHead::create(const ModelSpec& model, const ValueHeadSpec& spec,
                            const Initializer& init) {
  ValueHead head{.summary = BoardSummary::create(model, spec.num_channels, init),
                 .wdl = init.dense("wdl", BoardSummary::kWidth, 3)};
  if (spec.has_error_output) head.error = init.dense("error", BoardSummary::kWidth, 1);
  if (spec.num_categorical_buckets > 0) {
    head.categorical =
        init.dense("categorical", BoardSummary::kWidth, spec.num_categorical_buckets);
  }
  return head;
}

ValueOutput ValueHead::operator()(const Tensor& x) const {
  const Tensor hidden = summary(x);
  return {.wdl = wdl(hidden),
          .error = error ? (*error)(hidden, Activation::kSigmoid) : Tensor(),
          .categorical = categorical ? (*categorical)(hidden) : Tensor()};
}

MovesLeftHead MovesLeftHead::create(const ModelSpec& model, const MovesLeftHeadSpec& spec,
                                    const Initializer& init) {
  return {.summary = BoardSummary::create(model, spec.num_channels, init),
          .out = init.dense("out", BoardSummary::kWidth, 1)};
}

}  // namespace tabiya::leela
