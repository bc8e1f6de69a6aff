#include "tabiya/leela/infer/benchmark.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/infer/calibration.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {
namespace {

constexpr int kPositions = 64;
constexpr size_t kMinBatches = 3;

double median_batch_seconds(const Predictor& predictor, const std::vector<NetInput>& inputs,
                            int batch_size, double seconds) {
  using Clock = std::chrono::steady_clock;
  BatchEvaluator evaluator(predictor, batch_size);
  std::vector<double> times;
  size_t next = 0;
  for (double total = 0; times.size() < kMinBatches || total < seconds; total += times.back()) {
    const Clock::time_point start = Clock::now();
    evaluator.clear();
    for (int i = 0; i < batch_size; ++i) {
      const NetInput& input = inputs[next++ % inputs.size()];
      evaluator.add(input.planes, input.indices);
    }
    evaluator.run();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

EvaluationSpeed time_evaluation(const Predictor& predictor, int batch_size, double seconds) {
  BatchEvaluator player(predictor, 1);
  const std::vector<NetInput> inputs =
      self_play_positions(player, {predictor.model().input_format}, kPositions);
  const int threads = predictor.device() == Device{} ? team_size() : 1;
  std::vector<double> rates(threads);
  run_workers(threads, [&](int worker) {
    rates[worker] = batch_size / median_batch_seconds(predictor, inputs, batch_size, seconds);
  });
  const Plan* plan = predictor.plan();
  return {.positions_per_second = std::reduce(rates.begin(), rates.end()),
          .threads = threads,
          .flops_per_position = training_flops_per_position(predictor.model()) / 3,
          .peak_flops = plan != nullptr ? plan->measure_peak_flops()
                                        : measure_peak_flops(predictor.device(),
                                                             predictor.model().compute_dtype)};
}

}  // namespace tabiya::leela
