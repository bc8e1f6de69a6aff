#include "tabiya/leela/model/training_pass.h"

#include "tabiya/engine/ops/dropout.h"

namespace tabiya::leela {

Tensor TrainingPass::drop_out(const Tensor& x) {
  return dropout(x, {.probability = dropout_rate_,
                     .seed = dropout_seed_,
                     .stream = dropouts_++,
                     .first_element = static_cast<uint64_t>(first_position_ * x.size() / x.dim(0))})
      .y;
}

Tensor TrainingPass::normalize(const BatchNorm& norm, const Tensor& x, Activation activation) {
  BatchNorm next;
  Tensor y = norm.train(x, next, activation);
  const NamedTensors updated = named_leaves(next);
  BatchNorm::statistics(norm, [&](const char* name, const Tensor& statistic) {
    if (statistic.defined()) next_[&statistic] = updated.at(name);
  });
  return y;
}

}  // namespace tabiya::leela
