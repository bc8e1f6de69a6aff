#pragma once

#include <cstdint>
#include <vector>

namespace tabiya::leela {

/// The learning rate as a function of the step.
struct RateSchedule {
  enum class Transition : uint8_t { kConstant, kLinear, kCosine };
  struct Rule {
    int64_t starting_step = 0;
    std::vector<int64_t> durations;
    std::vector<float> rates;
    std::vector<Transition> transitions;
    bool loop = false;
  };
  std::vector<Rule> rules;

  /// The rate of the update that follows `step` finished ones.
  float at(int64_t step) const;
};

}  // namespace tabiya::leela
