#include "tabiya/leela/model/encoder.h"

#include "tabiya/engine/nn/transformer_ops.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {
namespace {

std::optional<Smolgen> create_smolgen(const EncoderBlock::Options& options, int64_t index,
                                      const Initializer& init) {
  if (!options.sizes.smolgen) return std::nullopt;
  const SmolgenSpec& spec = *options.sizes.smolgen;
  const int64_t all_heads = options.sizes.heads * spec.gen_size;
  Smolgen smolgen{.compress = init.unbiased("compress", options.width, spec.hidden_channels),
                  .dense1 = init.dense("dense1", kSquares * spec.hidden_channels, spec.hidden_size),
                  .ln1 = init.norm(spec.hidden_size),
                  .dense2 = init.dense("dense2", spec.hidden_size, all_heads),
                  .ln2 = init.norm(all_heads),
                  .activation = spec.activation.value_or(options.activation)};
  if (index == 0) {
    smolgen.generator = init.unbiased("weight_gen_dense", spec.gen_size, kSquares * kSquares);
  }
  return smolgen;
}

}  // namespace

Tensor Smolgen::operator()(const Tensor& compressed, int64_t heads,
                           const Linear& shared_generator) const {
  const int64_t n = compressed.dim(0);
  Tensor s = reshape(compressed, {n, -1});
  s = ln1(activated(dense1, s, activation));
  s = ln2(activated(dense2, s, activation));
  return reshape(shared_generator(reshape(s, {n, heads, -1})), {n, heads, kSquares, kSquares});
}

Tensor SelfAttention::attend(const Tensor& x, const Linear* generator) const {
  return self_attention(
      x, {q, k, v, heads, smolgen ? smolgen->compress.kernel : Tensor()},
      [&](const Tensor& compressed) { return (*smolgen)(compressed, heads, *generator); });
}

EncoderBlock::Options EncoderBlock::Options::of(const ModelSpec& model) {
  return {.width = model.width(),
          .sizes = *model.encoder(),
          .activation = model.activation,
          .ffn_activation = model.ffn_activation,
          .alpha = branch_scale(model),
          .epsilon = kNormEpsilon};
}

EncoderBlock EncoderBlock::create(const Options& options, int64_t index, const Initializer& init) {
  const int64_t width = options.width;
  const int64_t inner = options.sizes.d_model;
  return {.mha = {.q = init.dense("q", width, inner),
                  .k = init.dense("k", width, inner),
                  .v = init.deep("v", width, inner),
                  .output = init.deep("output_dense", inner, width),
                  .smolgen = create_smolgen(options, index, init.smolgen_child()),
                  .heads = options.sizes.heads},
          .ln1 = init.norm(width, options.epsilon),
          .ffn = FeedForward::create(width, options.sizes.dff, options.ffn_activation,
                                     init.child("ffn")),
          .ln2 = init.norm(width, options.epsilon),
          .alpha = options.alpha};
}

Tensor EncoderBlock::operator()(const Tensor& x, const Linear* generator,
                                TrainingPass* pass) const {
  if (pass == nullptr || !pass->drops_out()) {
    const Tensor mixed = residual_linear_norm(x, mha.attend(x, generator), mha.output, alpha, ln1);
    return ffn.residual(mixed, alpha, ln2);
  }
  const Tensor mixed = ln1.residual(x, pass->drop_out(mha.output(mha.attend(x, generator))), alpha);
  return ln2.residual(mixed, pass->drop_out(ffn.linear2(ffn.hidden(mixed))), alpha);
}

}  // namespace tabiya::leela
