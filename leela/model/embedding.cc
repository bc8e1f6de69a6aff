#include "tabiya/leela/model/embedding.h"

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/pixels.h"
#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {
namespace {

/// The first planes hold the present position's pieces.
constexpr int64_t kPresentPlanes = 12;

}  // namespace

Embedding Embedding::create(const EmbeddingSpec& spec, const ModelSpec& model,
                            const Initializer& init) {
  const int64_t features = spec.dense_size;
  const int64_t width = spec.embedding_size;
  return {.preprocess = init.dense("preprocess", kSquares * kPresentPlanes, kSquares * features),
          .embedding = init.dense("embedding", kPlanes + features, width),
          .norm = init.norm(width),
          .gating = {init.constant({kSquares, width}, 1), init.constant({kSquares, width}, 0)},
          .ffn = FeedForward::create(width, spec.dff, model.ffn_activation, init.child("ffn")),
          .out_norm = init.norm(width),
          .activation = model.activation,
          .alpha = branch_scale(model),
          .has_signed_gate = spec.has_signed_gate};
}

Tensor Embedding::operator()(const Tensor& planes) const {
  const int64_t n = planes.dim(0);
  const Tensor board = reshape(slice(planes, 2, 0, kPresentPlanes), {n, -1});
  const Tensor features =
      reshape(sparse_linear(board, preprocess.kernel, preprocess.bias), {n, kSquares, -1});
  Tensor x = norm(joined_activated(embedding, {planes, features}, activation));
  const Tensor factor = has_signed_gate ? gating.factor : maximum(gating.factor, 0);
  x = gate(x, factor, gating.offset);
  return ffn.residual(x, alpha, out_norm);
}

}  // namespace tabiya::leela
