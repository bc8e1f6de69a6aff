#include "tabiya/engine/plan/program.h"

#include <algorithm>
#include <utility>

#include "tabiya/engine/tensor/storage.h"

namespace tabiya::plan {

Ref Program::new_buffer(int64_t bytes, bool is_shared) {
  const auto step = static_cast<int>(steps_.size());
  buffers_.push_back({bytes, is_shared, step, step});
  return {static_cast<int>(buffers_.size()) - 1};
}

Ref Program::per_item(int64_t bytes) { return new_buffer(bytes, false); }
Ref Program::shared(int64_t bytes) { return new_buffer(bytes, true); }

Ref Program::ref(const Recording& recording, const Tensor& x) {
  if (!x.defined()) return {};
  if (!recording.is_variable(x)) return {.constant = constants_.emplace_back(x).data()};
  const Storage& storage = *x.storage();
  const auto [known, is_new] = buffer_of_.try_emplace(&storage);
  if (is_new) known->second = per_item(storage.bytes()).buffer;
  const Ref place = {known->second, x.data() - storage.data()};
  use(place);
  return place;
}

void Program::use(const Ref& ref) {
  if (ref.buffer >= 0) buffers_[ref.buffer].last_step = static_cast<int>(steps_.size());
}

void Program::add(Scope scope, Work work) {
  const bool continues =
      !steps_.empty() && scope == Scope::kPerItem && steps_.back().scope == Scope::kPerItem;
  if (!continues) stage_starts_.push_back(static_cast<int>(steps_.size()));
  steps_.push_back({scope, std::move(work), static_cast<int>(stage_starts_.size()) - 1});
}

void Program::place_buffers(int64_t max_items) {
  stage_starts_.push_back(static_cast<int>(steps_.size()));
  struct Span {
    int64_t start, end;
    int first_step, last_step;
  };
  std::vector<Span> taken;  // In the order of their starts.
  for (const Buffer& buffer : buffers_) {
    const Step& first = steps_[buffer.first_step];
    const Step& last = steps_[buffer.last_step];
    const bool is_local = first.stage == last.stage && first.scope == Scope::kPerItem;
    const bool is_single = is_local || buffer.is_shared;
    // The other items' parts of a buffer are in use during all steps of its first and last stages.
    Span span = {0, 0, is_local ? buffer.first_step : stage_starts_[first.stage],
                 is_local ? buffer.last_step : stage_starts_[last.stage + 1] - 1};
    const int64_t lines = (buffer.bytes * (is_single ? 1 : max_items) - 1) / cpu::kCacheLine + 1;
    const int64_t bytes = lines * cpu::kCacheLine;
    for (const Span& other : taken) {
      if (other.last_step < span.first_step || span.last_step < other.first_step) continue;
      if (span.start + bytes <= other.start) break;
      span.start = std::max(span.start, other.end);
    }
    span.end = span.start + bytes;
    taken.insert(std::ranges::upper_bound(taken, span.start, {}, &Span::start), span);
    placements_.push_back({span.start, is_single ? 0 : buffer.bytes});
    workspace_bytes_ = std::max(workspace_bytes_, span.end);
  }
  buffer_of_.clear();
}

void Program::run(std::byte* memory, int64_t items) const {
  for (size_t stage = 0; stage + 1 < stage_starts_.size(); ++stage) {
    const Step* begin = steps_.data() + stage_starts_[stage];
    const Step* end = steps_.data() + stage_starts_[stage + 1];
    const int64_t count = begin->scope == Scope::kAllItems ? items : 1;
    for (int64_t item = 0; item < items; item += count) {
      for (const Step* step = begin; step != end; ++step) {
        if (step->work) step->work(frame(memory, item, count));
      }
    }
  }
}

}  // namespace tabiya::plan
