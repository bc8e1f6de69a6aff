#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tabiya/leela/loader/metrics.h"
#include "tabiya/leela/loader/position.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/spec/loader_spec.h"

namespace tabiya::leela {

/// Builds a compact batch from positions that share one input format.
Batch make_batch(std::span<const Position> positions);

/// Gathers consecutive positions into batches.
class Batcher {
 public:
  Batcher(PositionSource& input, BatcherSpec spec, StageMemory& memory, StageMetrics& meter)
      : input_(input), spec_(spec), memory_(memory), meter_(meter) {}

  int64_t size() const { return spec_.batch_size; }
  /// It follows the contract of PositionSource::next().
  std::optional<Batch> next();

 private:
  PositionSource& input_;
  BatcherSpec spec_;
  StageMemory& memory_;
  StageMetrics& meter_;
};

}  // namespace tabiya::leela
