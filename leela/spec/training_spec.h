#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tabiya/engine/optim/rules.h"
#include "tabiya/leela/spec/rate_schedule.h"
#include "tabiya/leela/spec/selector.h"

namespace tabiya::leela {

/// A row of a position's value targets.
enum class ValueType : uint8_t { kResult, kBest, kPlayed, kOrig, kRoot, kShortTerm };

struct OptimisticSpec {
  std::string value_head;
  ValueType value_type = ValueType::kResult;
  float strength = 0;
  float eps = 0;
  float alpha = 0;
  bool propagate_value_gradients = false;
};

/// One term of the loss that is taken for each position.
struct HeadLossSpec {
  enum class Kind : uint8_t { kPolicy, kValue, kMovesLeft, kValueError, kValueCategorical };
  Kind kind = Kind::kPolicy;
  std::string key;  ///< As in "policy/vanilla"; unique.
  std::string head;
  float weight = 0;

  ValueType value_type = ValueType::kResult;  ///< For every kind but kPolicy.
  bool propagate_value_gradients = false;     ///< For kValueError.

  // These two apply to kValue.
  bool squared_error = false;  ///< A scalar head always uses squared error.
  float q_ratio = 0;           ///< The share of kBest in the target.

  // These apply to kPolicy.
  bool mask_illegal_moves = false;
  bool kl_divergence = false;
  bool reverse_kl = false;  ///< It needs `mask_illegal_moves`.
  float temperature = 1;    ///< Positive.
  std::optional<OptimisticSpec> optimistic;
  bool opponent_reply = false;
};

/// The TensorFlow trainer's `Reg term` is this times a sum of squares.
inline constexpr double kRegTermFactor = 5e-5;

struct L2LossSpec {
  std::string key;  ///< As in "regularization/l2"; unique.
  float weight = 0;
  Selector selector;
};

struct LossSpec {
  std::vector<HeadLossSpec> heads;
  std::vector<L2LossSpec> l2;
};

/// The slot that holds Lookahead's slow weights. The other slots are those of the update rules.
inline constexpr const char* kLookaheadSlot = "slow_weights";

/// Parameters that have their own update rule, if the rule supports their shape.
struct RuleGroupSpec {
  Selector selector;
  UpdateRule rule;
};

struct RateGroupSpec {
  Selector selector;
  float factor = 1;
};

struct OptimizerSpec {
  UpdateRule rule;  ///< For the parameters that no group takes.
  float weight_decay = 0;
  Selector decayed;
  Selector frozen;
  float max_grad_norm = 0;            ///< 0 for no clipping.
  std::vector<RuleGroupSpec> groups;  ///< The first that selects a parameter decides.
  bool lookahead = false;
  std::vector<RateGroupSpec> rate_groups;  ///< The first that selects a parameter decides.

  /// Returns the names of all the tensors that it keeps for some parameter.
  std::set<std::string> slots() const;
  /// Returns how many times the weights' size its state takes, at most.
  int copies() const { return static_cast<int>(slots().size()); }
  /// Saved slots mean the same to all optimizers of one kind, such as "nadam" or "muon".
  std::string kind() const;
};

struct SwaSpec {
  int64_t period_steps = 1;
  int64_t num_averages = 0;
  bool counts_from_step_0 = false;
};

struct TeacherSpec {
  std::string net;
  float policy_share = 1;
  float value_share = 1;
  std::optional<float> opening_policy_share;

  bool teaches_policy() const { return policy_share > 0 || opening_policy_share > 0; }
};

/// Which checkpoints stay, besides the newest two.
struct KeepingSpec {
  int64_t count = 0;  ///< How many checkpoints that end an epoch or a period to keep. 0 keeps all.
  /// Every step that is a multiple of this is saved and exported. 0 means none.
  int64_t period = 0;
  bool one_a_day = false;

  bool ends_period(int64_t step) const { return period > 0 && step % period == 0; }
};

struct TrainingSpec {
  int64_t steps_per_epoch = 1;
  int64_t games_per_epoch = 0;  ///< The new games that the daemon waits for before each epoch.
  RateSchedule schedule;
  OptimizerSpec optimizer;
  LossSpec losses;
  std::optional<SwaSpec> swa;
  std::string checkpoint_path;
  KeepingSpec keeping;
  bool aligns_epochs = false;       ///< Epochs end at multiples of their length.
  float max_uses_per_position = 0;  ///< For the daemon. 0 for no cap.
  float loss_scale = 0;             ///< A power of two, or 0 for dynamic loss scaling.
  std::optional<TeacherSpec> teacher;
  DType all_reduce_dtype = DType::kF32;
  std::string initial_weights;  ///< A file, or empty for random ones.
  bool board_aware_init = false;
};

}  // namespace tabiya::leela
