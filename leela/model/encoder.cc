#include "tabiya/leela/model/encoder.h"

#include "tabiya/engine/ops/attention.h"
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

Tensor Smolgen::operator()(const Tensor& x, int64_t heads, const Linear& shared_generator) const {
  const int64_t n = x.dim(0);
  Tensor s = reshape(compress(x), {n, -1});
  s = ln1(activated(dense1, s, activation));
  s = ln2(activated(dense2, s, activation));
  return reshape(shared_generator(reshape(s, {n, heads, -1})), {n, heads, kSquares, kSquares});
}

Tensor SelfAttention::operator()(const Tensor& x, const Linear* generator) const {
  const int64_t n = x.dim(0);
  const Tensor bias = smolgen ? (*smolgen)(x, heads, *generator) : Tensor();
  // These are separate statements, since the compiler chooses the order in which arguments are
  // evaluated, and so the order of the tape.
  const Shape by_head = {n, kSquares, heads, -1};
  const Tensor queries = reshape(q(x), by_head);
  const Tensor keys = reshape(k(x), by_head);
  const Tensor values = reshape(v(x), by_head);
  return output(reshape(attention(queries, keys, values, bias), {n, kSquares, -1}));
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
  const auto thinned = [&](const Tensor& branch) {
    return pass != nullptr ? pass->drop_out(branch) : branch;
  };
  const Tensor mixed = ln1.residual(x, thinned(mha(x, generator)), alpha);
  return ln2.residual(mixed, thinned(ffn(mixed)), alpha);
}

}  // namespace tabiya::leela
