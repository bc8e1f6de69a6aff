#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/records/planes.h"

namespace tabiya::leela {

/// One caller's workspace for evaluating batches of positions with a Predictor, as a search does.
/// Each thread has its own. On a CPU it computes on the caller's thread alone, and never waits for
/// another BatchEvaluator.
class BatchEvaluator {
 public:
  /// The most moves that one position may have.
  static constexpr int kMaxMoves = 256;

  /// A position's evaluation for the side to move. What the net has no head for is 0.
  struct Result {
    float q = 0;           ///< P(win) - P(loss)
    float d = 0;           ///< P(draw)
    float moves_left = 0;  ///< In plies.
    /// One for each move that add() was given, in that order. They are valid until clear().
    std::span<const float> logits;
  };

  /// The predictor must outlive the evaluator.
  BatchEvaluator(const Predictor& predictor, int max_batch_size);
  /// Runs another plan of the predictor's net, which must outlive the evaluator too.
  BatchEvaluator(const Predictor& predictor, const Plan* plan, int max_batch_size);
  BatchEvaluator(BatchEvaluator&&) noexcept;
  BatchEvaluator& operator=(BatchEvaluator&&) noexcept;
  ~BatchEvaluator();

  int size() const;
  int max_batch_size() const;

  /// Adds a position to a batch that is not full, and returns its index. `planes` is as
  /// encode_planes() gives it. `moves` holds the policy indices of the legal moves, with
  /// planes.transform applied.
  int add(const InputPlanes& planes, std::span<const uint16_t> moves);
  /// Evaluates the positions that have been added, and waits for the results.
  void run();
  Result result(int index) const;
  /// Empties the batch.
  void clear();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tabiya::leela
