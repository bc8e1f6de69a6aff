#pragma once

// Positions in the form in which a net is asked about them.

#include <cstdint>
#include <vector>

#include "tabiya/chess/history.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/records/planes.h"

namespace tabiya::leela {

/// A game's current position, with the planes that lc0 gives in play.
struct NetInput {
  InputPlanes planes;
  std::vector<chess::Move> moves;  ///< The legal ones, in the order of their plain policy indices.
  std::vector<uint16_t> indices;   ///< Their policy indices, with planes.transform applied.

  static NetInput of(const chess::History& game, InputFormat format);
};

/// A plan's inputs and outputs, in the order of CompactPositions and Prediction.
enum PlanInput : uint8_t { kMasksInput, kValuesInput };
enum PlanOutput : uint8_t { kPolicyOutput, kWdlOutput, kScoreOutput, kMovesLeftOutput };

/// The planes of several positions, scaled as the model takes them: kPlanes entries for each.
struct PlaneRows {
  InputFormat format;
  std::vector<int64_t> masks;
  std::vector<float> values;

  /// Reserves room for `capacity` positions.
  PlaneRows(InputFormat input_format, int64_t capacity);

  int64_t size() const { return std::ssize(masks) / kPlanes; }
  void add(const InputPlanes& planes);
  void clear();
  /// A batch that has only inputs. Its targets are empty.
  Batch batch() const;
};

}  // namespace tabiya::leela
