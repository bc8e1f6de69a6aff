#include "tabiya/leela/search/batched_search.h"

namespace tabiya::leela {

BatchedSearch::BatchedSearch(const Predictor& predictor, int max_batch_size)
    : batch_(predictor, max_batch_size) {}

bool BatchedSearch::run(std::span<Search* const> searches, const Options& options) {
  batch_.clear();
  waiting_.clear();
  if (slots_.size() < searches.size()) slots_.resize(searches.size());
  std::vector<Slot*> active;
  for (Search* search : searches) {
    Slot& slot = slots_[active.size()];
    slot.search = search;
    slot.walker.start(*search);
    active.push_back(&slot);
  }
  while (!active.empty()) {
    if (options.stop != nullptr && *options.stop) return false;
    size_t kept = 0;
    for (Slot* slot : active) {
      if (add_leaf(*slot, options)) active[kept++] = slot;
      if (batch_.size() == batch_.max_size()) evaluate();
    }
    active.resize(kept);
    evaluate();
  }
  return true;
}

bool BatchedSearch::add_leaf(Slot& slot, const Options& options) {
  Search& search = *slot.search;
  while (search.can_descend() && !(options.stops_when_decided && search.is_decided())) {
    if (search.descend(slot.descent, batch_.has_moves_left()) != Descent::End::kNewLeaf) continue;
    if (const std::optional<LeafResult> result = slot.walker.walk(slot.descent)) {
      search.finish(slot.descent, *result);
      continue;
    }
    batch_.add(slot.walker.game(), slot.walker.moves(), search.options().history_fill);
    waiting_.push_back(&slot);
    return true;
  }
  return false;
}

void BatchedSearch::evaluate() {
  if (waiting_.empty()) return;
  batch_.run();
  NodeEvaluation evaluation;
  for (size_t i = 0; i < waiting_.size(); ++i) {
    Search& search = *waiting_[i]->search;
    batch_.read(static_cast<int>(i), search.options().prior_temperature(), evaluation);
    search.finish(waiting_[i]->descent, evaluation);
  }
  batch_.clear();
  waiting_.clear();
}

}  // namespace tabiya::leela
