#include "tabiya/leela/model/losses.h"

#include <limits>

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/activation.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/cross_entropy.h"
#include "tabiya/engine/ops/expand.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/ops/softmax.h"

namespace tabiya::leela {
namespace {

using Kind = HeadLossSpec::Kind;

constexpr float kNever = -std::numeric_limits<float>::infinity();

enum Column : uint8_t { kQ, kD, kM };

/// One column of the value targets, [n]. NaN is replaced before any arithmetic, since masking a
/// loss afterwards would still let it into the gradient.
struct Target {
  Tensor known;
  Tensor value;

  Target(const Batch& batch, ValueType type, Column column, float share_of_best = 0) {
    const auto row = [&](ValueType which) {
      return pick(pick(batch.values, 1, static_cast<int64_t>(which)), 1, column);
    };
    Tensor stored = row(type);
    if (share_of_best > 0) {
      const Tensor best = row(ValueType::kBest);
      // A forfeited game has no result, but may have evaluations.
      if (type == ValueType::kResult) stored = where(equal(stored, stored), stored, best);
      stored = (1 - share_of_best) * stored + share_of_best * best;
    }
    known = equal(stored, stored);
    value = where(known, stored, 0);
  }

  Tensor where_known(const Tensor& loss) const { return where(known, loss, 0); }
};

struct Loss {
  Tensor values;
  Tensor known;  ///< Where it has a target. A policy's is undefined.
};

struct OutcomeTarget {
  Target q;
  Target d;
  Tensor wdl;  ///< [n, 3]

  OutcomeTarget(const Batch& batch, const HeadLossSpec& term)
      : q(batch, term.value_type, kQ, term.q_ratio), d(batch, term.value_type, kD, term.q_ratio) {
    const Tensor score = reshape(q.value, {-1, 1});
    const Tensor draw = reshape(d.value, {-1, 1});
    wdl = concat({(1 + score - draw) / 2, draw, (1 - score - draw) / 2}, 1);
  }

  Tensor where_known(const Tensor& loss) const { return q.where_known(d.where_known(loss)); }
};

struct PolicyTarget {
  Tensor stored;  ///< Negative or NaN for an illegal move.
  Tensor legal;

  explicit PolicyTarget(const Batch& batch)
      : stored(batch.probabilities()), legal(less_equal(0, stored)) {}

  /// Returns the probabilities with 0 for each illegal move.
  Tensor probabilities() const { return where(legal, stored, 0); }
};

/// Returns a one-hot target for the opponent's reply, or all zeros where there is none.
Tensor reply_target(const Batch& batch) {
  if (!batch.replies.defined()) {
    throw Error("a loss has opponent_reply, but a batch file holds no replies",
                "read games, or remove that loss");
  }
  const Tensor ones = Tensor::full(batch.replies.shape(), 1, DType::kF32, batch.replies.device());
  return expand_sparse(batch.replies, ones, kMoves, 0);
}

/// P(win) - P(loss), [n].
Tensor expected_score(const ValueOutput& head) {
  if (head.score.defined()) return pick(head.score, 1, 0);
  const Tensor wdl = softmax(head.wdl);
  const Tensor win = pick(wdl, 1, 0);
  return win - pick(wdl, 1, 2);
}

/// Returns a weight that is near 1 where the position turned out much better than the value head
/// expected.
Tensor optimism(const OptimisticSpec& spec, const Outputs& outputs, const Batch& batch) {
  const ValueOutput& head = outputs.value.at(spec.value_head);
  const Target q(batch, spec.value_type, kQ);
  const Tensor surprise = q.value - expected_score(head);
  const Tensor deviations = surprise / (sqrt(pick(head.error, 1, 0)) + spec.eps);
  const Tensor factor =
      q.where_known(activate(spec.alpha * (deviations - spec.strength), Activation::kSigmoid));
  return spec.propagate_value_gradients ? factor : detach(factor);
}

Tensor reverse_kl(const HeadLossSpec& term, const Tensor& logits, const PolicyTarget& policy) {
  constexpr double kMinTarget = 1e-30;
  const Tensor own = where(policy.legal, logits, kNever);
  const Tensor softened = log(maximum(policy.stored, kMinTarget)) / double{term.temperature};
  const Tensor target = log_softmax(where(policy.legal, softened, kNever));
  return sum(softmax(own) * where(policy.legal, log_softmax(own) - target, 0), 1);
}

Tensor cross_entropy(const HeadLossSpec& term, const Tensor& logits, const Batch& batch,
                     const PolicyTarget& policy) {
  // The cross-entropy reads no target that it masks.
  const bool is_all_masked =
      term.mask_illegal_moves && term.temperature == 1 && !term.kl_divergence;
  Tensor target = term.opponent_reply ? reply_target(batch)
                  : is_all_masked     ? policy.stored
                                      : policy.probabilities();
  if (term.temperature != 1) {
    // The greatest entry is scaled to 1 first, or a low temperature would underflow them all.
    const auto divided_by = [](const Tensor& x, const Tensor& by) {
      return x / reshape(where(less(0, by), by, 1), {-1, 1});
    };
    target = pow(divided_by(target, max(target, 1)), 1 / double{term.temperature});
    target = divided_by(target, sum(target, 1));
  }
  Tensor loss =
      softmax_cross_entropy(logits, target, term.mask_illegal_moves ? policy.legal : Tensor());
  if (term.kl_divergence) loss = loss + sum(target * log(where(less(0, target), target, 1)), 1);
  return loss;
}

Tensor policy_loss(const HeadLossSpec& term, const Outputs& outputs, const Batch& batch,
                   const PolicyTarget& policy) {
  const Tensor& logits = outputs.policy.at(term.head);
  const Tensor loss = term.reverse_kl ? reverse_kl(term, logits, policy)
                                      : cross_entropy(term, logits, batch, policy);
  return term.optimistic ? loss * optimism(*term.optimistic, outputs, batch) : loss;
}

Loss value_loss(const HeadLossSpec& term, const Outputs& outputs, const Batch& batch) {
  const ValueOutput& head = outputs.value.at(term.head);
  if (term.squared_error || head.score.defined()) {
    const Target q(batch, term.value_type, kQ, term.q_ratio);
    return {q.where_known(square(expected_score(head) - q.value)), q.known};
  }
  const OutcomeTarget target(batch, term);
  return {target.where_known(softmax_cross_entropy(head.wdl, target.wdl)), target.q.known};
}

/// Huber's loss, in units of 20 plies, and linear beyond half of one.
Loss moves_left_loss(const HeadLossSpec& term, const Outputs& outputs, const Batch& batch) {
  const Target plies(batch, term.value_type, kM);
  const Tensor miss = abs(pick(outputs.movesleft.at(term.head), 1, 0) - plies.value) / 20;
  const Tensor near = square(miss) / 2;
  return {plies.where_known(where(less_equal(miss, 0.5), near, miss / 2 - 0.125)), plies.known};
}

Loss value_error_loss(const HeadLossSpec& term, const Outputs& outputs, const Batch& batch) {
  const ValueOutput& head = outputs.value.at(term.head);
  const Target q(batch, term.value_type, kQ);
  const Tensor actual = square(expected_score(head) - q.value);
  return {q.where_known(square(pick(head.error, 1, 0) -
                               (term.propagate_value_gradients ? actual : detach(actual)))),
          q.known};
}

Loss categorical_loss(const HeadLossSpec& term, const Outputs& outputs, const Batch& batch) {
  const Tensor& logits = outputs.value.at(term.head).categorical;
  const int64_t buckets = logits.dim(1);
  const Target q(batch, term.value_type, kQ);
  const Tensor bucket = minimum(maximum(floor((q.value + 1) / 2 * buckets), 0), buckets - 1);
  const Tensor index = cast(reshape(bucket, {-1, 1}), DType::kI32);
  const Tensor ones = Tensor::full(index.shape(), 1, DType::kF32, index.device());
  return {q.where_known(softmax_cross_entropy(logits, expand_sparse(index, ones, buckets, 0))),
          q.known};
}

}  // namespace

PositionLosses position_losses(const std::vector<HeadLossSpec>& terms, const Outputs& outputs,
                               const Batch& batch) {
  const PolicyTarget policy(batch);
  const auto loss_of = [&](const HeadLossSpec& term) -> Loss {
    switch (term.kind) {
      case Kind::kPolicy:
        return {policy_loss(term, outputs, batch, policy)};
      case Kind::kValue:
        return value_loss(term, outputs, batch);
      case Kind::kMovesLeft:
        return moves_left_loss(term, outputs, batch);
      case Kind::kValueError:
        return value_error_loss(term, outputs, batch);
      case Kind::kValueCategorical:
        break;
    }
    return categorical_loss(term, outputs, batch);
  };
  PositionLosses losses;
  for (const HeadLossSpec& term : terms) {
    const auto [loss, known] = loss_of(term);
    losses.terms.insert(term.key, loss);
    // lc0's games lack some of the later rows, and there a position counts as 0, as in
    // lczero-training.
    if (known.defined() && term.value_type <= ValueType::kPlayed)
      losses.known.insert(term.key, known);
    // A term of weight 0 is only reported, so its head needs no backward pass.
    if (term.weight == 0) continue;
    losses.total = losses.total.defined() ? losses.total + term.weight * loss : term.weight * loss;
  }
  if (!losses.total.defined())
    losses.total = Tensor::zeros({batch.size()}, DType::kF32, batch.values.device());
  return losses;
}

Dict<Tensor> position_hits(const std::vector<HeadLossSpec>& terms, const Outputs& outputs,
                           const Batch& batch) {
  const auto agree = [](const Tensor& a, const Tensor& b) {
    return cast(equal(argmax(a, 1), argmax(b, 1)), DType::kF32);
  };
  const PolicyTarget policy(batch);
  Dict<Tensor> hits;
  for (const HeadLossSpec& term : terms) {
    if (term.opponent_reply) {
      const Tensor first = argmax(outputs.policy.at(term.head), 1);
      hits.insert(term.key, cast(equal(first, pick(batch.replies, 1, 0)), DType::kF32));
    } else if (term.kind == Kind::kPolicy) {
      const Tensor logits = where(policy.legal, outputs.policy.at(term.head), kNever);
      hits.insert(term.key, agree(logits, policy.probabilities()));
    } else if (term.kind == Kind::kValue && outputs.value.at(term.head).wdl.defined()) {
      const OutcomeTarget target(batch, term);
      hits.insert(term.key, target.where_known(agree(outputs.value.at(term.head).wdl, target.wdl)));
    }
  }
  return hits;
}

LossSpec default_losses(const ModelSpec& model) {
  LossSpec losses;
  const auto add = [&](Kind kind, const std::string& prefix, const auto& heads) {
    for (const auto& head : heads) {
      losses.heads.push_back({.kind = kind,
                              .key = prefix + head.name,
                              .head = head.name,
                              .weight = 1,
                              .mask_illegal_moves = true});
    }
  };
  add(Kind::kPolicy, "policy/", model.policy_heads);
  add(Kind::kValue, "value/", model.value_heads);
  add(Kind::kMovesLeft, "movesleft/", model.movesleft_heads);
  return losses;
}

}  // namespace tabiya::leela
