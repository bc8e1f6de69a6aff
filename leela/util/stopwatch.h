#pragma once

#include <chrono>

namespace tabiya::leela {

class Stopwatch {
 public:
  std::chrono::duration<double> elapsed() const { return Clock::now() - start_; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace tabiya::leela
