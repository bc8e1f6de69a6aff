#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tabiya/engine/distributed/all_reduce.h"
#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/run/ranks/fingerprint.h"
#include "tabiya/leela/run/ranks/ranks.h"

namespace tabiya::schema {
class Order;
class Reply;
}  // namespace tabiya::schema

namespace tabiya::leela {

/// Rank 0's end of a job. The other ranks only obey it, in follow(), so every decision is made
/// once. What fails on one of them is an Error here, with its name. They end when it is destroyed.
///
/// It is also the batch source of all ranks together, which gives rank 0's part.
class Leader final : public Ranks, public BatchSource {
 public:
  explicit Leader(distributed::Group& group) : group_(group) {}
  ~Leader() override;

  int size() const override { return group_.size(); }

  /// Throws an Error that names what differs on another rank. One with no config takes this one.
  void compare(const Config& config, const Fingerprint& fingerprint);
  /// The others open their data while `open_own` opens rank 0's. `is_shared` data is the same on
  /// all ranks, and has one state. The others follow the reservations in `ledger`, if there is one,
  /// and their games enter it.
  void open(uint64_t seed, bool waits_for_games, bool is_shared, GameLedger* ledger,
            const std::function<BatchSource&()>& open_own);

  /// Between runs, the others play their shares of these games while `play_own` plays rank 0's.
  /// They close their data, so compare() and open() must follow.
  void play(const std::string& games, const std::function<void()>& play_own);

  /// If a rank gives up its part, at a stop or at the deadline, the others pass over theirs.
  Batch next() override;
  void set_deadline(Deadline deadline) override { own_->set_deadline(deadline_ = deadline); }
  /// The others start with the next begin_step().
  bool prefetch(Device device) override { return prefetches_ = own_->prefetch(device); }
  std::string state() const override;
  bool restore(const std::string& state) override;

  distributed::AllReduce* begin(const TrainingState& state, Device device) override;
  RankSlice begin_step(bool with_accuracies) override;
  void end_step() override { is_in_step_ = false; }
  /// While they are in a step, the other ranks cannot be told to end.
  bool is_in_step() const { return is_in_step_; }
  void reschedule(const std::string& config_text) override;
  void keep_alike(const TrainingState& state, RunListener& listener) override;

  int64_t count_games(const std::string& pool) override;
  int64_t known_games() const override { return games_; }
  int64_t reset_games() override;
  double count_positions() override;

 private:
  /// Runs `own` while the others obey, and returns their replies, from rank 1 on.
  std::vector<schema::Reply> ask(schema::Order order, const std::function<void()>& own = {}) const;
  void tell(const schema::Order& order) const;
  void hand_out(const TrainingState& state);
  void add_up_games(const std::vector<schema::Reply>& replies);

  distributed::Group& group_;
  BatchSource* own_ = nullptr;
  Deadline deadline_ = Deadline::max();
  bool is_shared_ = false;
  GameLedger* ledger_ = nullptr;
  std::unique_ptr<distributed::AllReduce> all_reduce_;
  std::vector<int64_t> sizes_;  ///< The size of each rank's last batch.
  bool prefetches_ = false;
  bool is_in_step_ = false;
  int64_t games_ = 0;
};

}  // namespace tabiya::leela
