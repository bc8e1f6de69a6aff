#pragma once

// The steps of a plan, their order, and the memory that they work in.

#include <functional>
#include <unordered_map>
#include <vector>

#include "tabiya/engine/backends/cpu/tile.h"
#include "tabiya/engine/plan/recording.h"

namespace tabiya::plan {

/// A place in a buffer, or a constant. The default is an absent tensor.
struct Ref {
  int buffer = -1;
  int64_t offset = 0;  ///< In bytes.
  std::byte* constant = nullptr;
};

/// Where a buffer lies in a workspace, in bytes.
struct Placement {
  int64_t start = 0;
  int64_t item_step = 0;  ///< It is 0 if all items use the same memory in turn.
};

/// The items that a step works on.
struct Frame {
  std::byte* memory;
  const Placement* placements;
  int64_t first;
  int64_t count;

  /// The place for the frame's item `index`.
  template <class T = float>
  T* at(const Ref& ref, int64_t index = 0) const {
    if (ref.buffer < 0) return reinterpret_cast<T*>(ref.constant);
    const Placement& place = placements[ref.buffer];
    return reinterpret_cast<T*>(memory + place.start + (first + index) * place.item_step +
                                ref.offset);
  }
};

/// One item's f32 matrix.
struct MatrixRef {
  Ref ref;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;

  /// The rows of all the frame's items, which must follow one another at that stride.
  cpu::Matrix<float> in(const Frame& frame) const {
    return {frame.at(ref), rows * frame.count, cols, stride};
  }
  cpu::Matrix<const float> read(const Frame& frame) const { return in(frame).readable(); }
};

/// Each item goes through a run of kPerItem steps before the next item starts, so its activations
/// stay in the cache. A kAllItems step takes the items together, and so reads its weights once.
enum class Scope : uint8_t { kPerItem, kAllItems };

class Program {
 public:
  using Work = std::function<void(const Frame&)>;

  // Building. A step uses the buffers that were named since the step before it was added.

  /// The tensor may be undefined. A constant is kept alive.
  Ref ref(const Recording& recording, const Tensor& x);
  /// A new buffer of this size for each item.
  Ref per_item(int64_t bytes);
  /// A new buffer of this size for all items together.
  Ref shared(int64_t bytes);
  /// Names a buffer again, for a later step.
  void use(const Ref& ref);
  /// Without `work`, the step only keeps its buffers intact.
  void add(Scope scope, Work work = {});
  /// Ends the building, and places the buffers so that those in use at one time do not overlap.
  void place_buffers(int64_t max_items);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  Frame frame(std::byte* memory, int64_t first, int64_t count) const {
    return {memory, placements_.data(), first, count};
  }
  void run(std::byte* memory, int64_t items) const;

 private:
  struct Step {
    Scope scope;
    Work work;
    int stage;  ///< A stage is one kAllItems step, or a whole run of kPerItem steps.
  };
  struct Buffer {
    int64_t bytes;
    bool is_shared;
    int first_step;
    int last_step;
  };

  Ref new_buffer(int64_t bytes, bool is_shared);

  std::vector<Step> steps_;
  std::vector<int> stage_starts_;  ///< Each stage's first step, and then the number of steps.
  std::vector<Buffer> buffers_;
  std::vector<Placement> placements_;
  std::unordered_map<const Storage*, int> buffer_of_;
  std::vector<Tensor> constants_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace tabiya::plan
