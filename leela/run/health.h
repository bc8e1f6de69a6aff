#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tabiya/leela/run/gate.h"

namespace tabiya::leela {

/// Watches a run's steps for signs that it has stopped learning.
class HealthWatch {
 public:
  HealthWatch(const ModelSpec& model, const DivergenceGate& gate, RunListener& listener)
      : model_(model), gate_(gate), listener_(listener) {}

  void count(const StepResult& result);
  /// Reports the step that was counted last. It warns, or throws an Error after too many skips in a
  /// row.
  void report(const StepEvent& event, int64_t skipped_steps);

  bool is_skipping() const { return skips_in_a_row_ > 0; }
  /// Whether that many more skips would be too many.
  bool may_give_up(int64_t skips) const { return skips_in_a_row_ + skips >= kMaxSkipsInARow; }
  void forget_skips() { skips_in_a_row_ = 0; }

 private:
  static constexpr int64_t kMaxSkipsInARow = 100;

  void watch_clamped_heads(const std::vector<std::string>& clamped);

  const ModelSpec& model_;
  const DivergenceGate& gate_;
  RunListener& listener_;
  int64_t skips_in_a_row_ = 0;
  std::string first_bad_parameter_;
  std::map<std::string, int64_t> clamped_steps_;  ///< Consecutive clamped steps, by head.
};

}  // namespace tabiya::leela
