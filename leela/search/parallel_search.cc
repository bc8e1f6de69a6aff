#include "tabiya/leela/search/parallel_search.h"

#include <cmath>
#include <exception>

#include "tabiya/leela/search/leaves.h"

namespace tabiya::leela {
namespace {

constexpr double kSecondsBetweenReports = 1;
/// Gathering ends after this many visits that needed no net, for each place in the batch.
constexpr double kImmediateVisitsPerLeaf = 2.4;

/// A batch may hold more collisions as the tree grows, since they then distort it less.
int max_collisions(int64_t visits) {
  const double growth =
      static_cast<double>(std::clamp<int64_t>(visits, 28, 145'000) - 28) / 144'972;
  return static_cast<int>(std::lround(1 + 79'999 * std::pow(growth, 1.25)));
}

}  // namespace

struct ParallelSearch::Workspace {
  struct Leaf {
    Descent descent;
    uint64_t key = 0;
    NodeEvaluation evaluation;
  };

  Workspace(const Predictor& predictor, int batch_size)
      : batch(predictor, batch_size), leaves(batch_size) {}

  LeafWalker walker;
  LeafBatch batch;
  std::vector<Leaf> leaves;         ///< In the order of the batch.
  std::vector<Descent> collisions;  ///< Only the first `collision_count` are in use.
  size_t collision_count = 0;
  double seconds_per_leaf = 0;  ///< In the last batch.
};

/// What the threads of one search share.
class ParallelSearch::Run {
 public:
  Run(Search& search, EvaluationCache& cache, const StopRules& rules, const SearchControl& control)
      : search_(search), cache_(cache), rules_(rules), control_(control) {}

  /// Only one thread reports. An exception ends the search, and is kept for result().
  void work(Workspace& space, const Reporting* reporting) {
    std::unique_lock lock(mutex_, std::defer_lock);
    try {
      space.walker.start(search_);
      lock.lock();
      while (!has_ended()) {
        if (!search_one_batch(space, lock)) {
          // All that this thread could reach waits in the others' batches.
          const int64_t seen = batches_;
          batch_ended_.wait(lock, [&] { return batches_ != seen || has_ended_; });
        }
        if (reporting != nullptr && reporting->on_progress) report(*reporting, lock);
      }
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      if (!failure_) failure_ = std::current_exception();
      has_ended_ = true;
    }
    batch_ended_.notify_all();
  }

  /// Call it with the lock held, or after all threads have ended.
  SearchResult result(int lines) const {
    SearchResult result = search_.result(lines);
    result.seconds = control_.seconds();
    result.net_seconds = net_seconds_;
    result.is_memory_full = is_memory_full_;
    return result;
  }
  std::exception_ptr failure() const { return failure_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  bool has_ended() {
    has_ended_ = has_ended_ || (search_.has_answer() && should_stop());
    return has_ended_;
  }

  bool should_stop() {
    is_memory_full_ = search_.is_memory_full();
    if (control_.is_stopped() || !search_.can_descend() || search_.is_every_move_proven())
      return true;
    if (control_.is_pondering()) return false;
    if (rules_.when_decided && search_.is_decided()) return true;
    // The visits end at a proven mate, so their mean depth would never grow.
    if (rules_.depth && (search_.depth() >= *rules_.depth || search_.mate())) return true;
    if (rules_.mate && search_.mate().value_or(INT32_MAX) <= *rules_.mate) return true;
    return rules_.seconds && (seconds_left() <= 0 || is_lead_safe());
  }

  double seconds_left() const { return *rules_.seconds - control_.seconds_on_clock(); }

  bool is_lead_safe() const {
    // The speed is unknown at first.
    const double seconds = control_.seconds();
    if (rules_.smart_pruning_factor <= 0 || seconds < std::min(0.2, *rules_.seconds / 4))
      return false;
    const double visits_left = static_cast<double>(search_.new_visits()) / seconds * seconds_left();
    return search_.new_visits() > 1 &&
           visits_left / rules_.smart_pruning_factor < static_cast<double>(search_.lead());
  }

  /// A slow net gets a smaller batch if a whole one would overrun the time.
  int batch_size(const Workspace& space) const {
    if (search_.options().gumbel) return 1;
    const int full = space.batch.max_size();
    if (!rules_.seconds || control_.is_pondering() || space.seconds_per_leaf <= 0) return full;
    return static_cast<int>(std::clamp<double>(seconds_left() / space.seconds_per_leaf, 1, full));
  }

  /// Returns false if it made no visit.
  bool search_one_batch(Workspace& space, Lock& lock) {
    space.batch.clear();
    space.collision_count = 0;
    const int immediate_visits = gather(space, lock);
    const int size = space.batch.size();
    if (size > 0) evaluate(space, lock);
    for (int i = 0; i < size; ++i)
      search_.finish(space.leaves[i].descent, space.leaves[i].evaluation);
    for (size_t i = 0; i < space.collision_count; ++i) search_.cancel(space.collisions[i]);
    if (size + immediate_visits == 0) return false;
    ++batches_;
    batch_ended_.notify_all();
    return true;
  }

  /// Fills the batch. Returns the number of visits that needed no net, and are already backed up.
  int gather(Workspace& space, Lock& lock) {
    const int size = batch_size(space);
    int collisions_left = max_collisions(search_.visits());
    int immediate_visits = 0;
    while (space.batch.size() < size && collisions_left > 0 &&
           immediate_visits < kImmediateVisitsPerLeaf * size && search_.can_descend()) {
      Workspace::Leaf& leaf = space.leaves[space.batch.size()];
      const Descent::End end =
          search_.descend(leaf.descent, space.batch.has_moves_left(), collisions_left);
      if (end == Descent::End::kCollision) {
        collisions_left -= leaf.descent.count;
        if (space.collision_count == space.collisions.size()) space.collisions.emplace_back();
        std::swap(space.collisions[space.collision_count++], leaf.descent);
      } else if (end == Descent::End::kBackedUp || !add_to_batch(space, leaf, lock)) {
        ++immediate_visits;
      }
    }
    return immediate_visits;
  }

  /// Returns false if the rules or the cache gave the leaf's value instead.
  bool add_to_batch(Workspace& space, Workspace::Leaf& leaf, Lock& lock) {
    lock.unlock();
    LeafWalker& walker = space.walker;
    const std::optional<LeafResult> result = walker.walk(leaf.descent);
    leaf.key = EvaluationCache::key_of(walker.game());
    // A cached value may come from another history, and the root's is what the user sees.
    const bool is_cached = !result && leaf.descent.path.size() > 1 &&
                           cache_.find(leaf.key, walker.moves().size(), leaf.evaluation);
    if (!result && !is_cached)
      space.batch.add(walker.game(), walker.moves(), search_.options().history_fill);
    lock.lock();
    if (result) search_.finish(leaf.descent, *result);
    if (is_cached) search_.finish(leaf.descent, leaf.evaluation);
    return !result && !is_cached;
  }

  void evaluate(Workspace& space, Lock& lock) {
    lock.unlock();
    const double start = control_.seconds();
    space.batch.run();
    const double seconds = control_.seconds() - start;
    space.seconds_per_leaf = seconds / space.batch.size();
    for (int i = 0; i < space.batch.size(); ++i) {
      Workspace::Leaf& leaf = space.leaves[i];
      space.batch.read(i, search_.options().prior_temperature(), leaf.evaluation);
      cache_.insert(leaf.key, leaf.evaluation);
    }
    lock.lock();
    net_seconds_ += seconds;
  }

  void report(const Reporting& reporting, Lock& lock) {
    if (search_.visits() <= 1 || has_ended_) return;
    const Progress now = {search_.best_move(), search_.depth(), search_.max_depth()};
    if (now == reported_ && control_.seconds() < reported_at_ + kSecondsBetweenReports) return;
    reported_ = now;
    reported_at_ = control_.seconds();
    const SearchResult progress = result(reporting.lines);
    lock.unlock();
    reporting.on_progress(progress);
    lock.lock();
  }

  struct Progress {
    chess::Move best = {0, 0};
    int depth = 0;
    int max_depth = 0;
    bool operator==(const Progress&) const = default;
  };

  Search& search_;
  EvaluationCache& cache_;
  const StopRules& rules_;
  const SearchControl& control_;

  std::mutex mutex_;  ///< Guards the search, and what follows.
  std::condition_variable batch_ended_;
  int64_t batches_ = 0;
  bool has_ended_ = false;
  bool is_memory_full_ = false;
  std::exception_ptr failure_;
  double net_seconds_ = 0;
  Progress reported_;
  double reported_at_ = 0;
};

ParallelSearch::ParallelSearch(const Predictor& predictor, const Options& options)
    : cache_(options.cache_bytes), helpers_(options.threads - 1) {
  for (int i = 0; i < options.threads; ++i)
    workspaces_.push_back(std::make_unique<Workspace>(predictor, options.batch_size));
}

ParallelSearch::~ParallelSearch() = default;

SearchResult ParallelSearch::run(Search& search, const StopRules& rules,
                                 const SearchControl& control, const Reporting& reporting) {
  Run run(search, cache_, rules, control);
  std::vector<Job<void>> jobs;
  for (size_t i = 1; i < workspaces_.size() && !search.options().gumbel; ++i)
    jobs.push_back(helpers_.start([&, i] { run.work(*workspaces_[i], nullptr); }));
  run.work(*workspaces_.front(), &reporting);
  for (Job<void>& job : jobs) job.take();
  if (!run.failure()) return run.result(reporting.lines);
  search.clear();
  std::rethrow_exception(run.failure());
}

}  // namespace tabiya::leela
