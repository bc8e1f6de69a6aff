#include "tabiya/leela/run/ranks/follower.h"

#include <bit>
#include <numeric>
#include <utility>

#include "proto/ranks.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/distributed/all_reduce.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {
namespace {

using schema::Order;
using schema::Reply;

class Follower {
 public:
  Follower(distributed::Group& group, const FollowerSetup& setup) : group_(group), setup_(setup) {}
  ~Follower() {
    if (data_.loader != nullptr) data_.loader->cancel_prefetch();
  }

  void run() {
    for (Order order = next_order(); order.kind() != Order::END; order = next_order()) {
      if (order.kind() == Order::TRAIN) {
        train(order);
      } else if (order.kind() == Order::JOIN_DEVICES) {
        all_reduce_ = distributed::AllReduce::on(own_.device, group_);
      } else {
        receive_for(order);
        group_.gather(reply_to(order).SerializeAsString());
      }
    }
    finish();
  }

 private:
  Order next_order() {
    std::string bytes;
    group_.broadcast(bytes);
    Order order;
    if (!order.ParseFromString(bytes)) throw Error("rank 0 runs another version of this program");
    return order;
  }

  void receive_for(const Order& order) {
    if (order.kind() == Order::RESTORE) place_ = group_.scatter({});
    if (order.kind() != Order::TAKE_STATE) return;
    finish();
    trainer_.reset();
    int next = 0;
    TrainingState::counters(state_, [&]<class... Numbers>(Numbers&... numbers) {
      ((numbers = std::bit_cast<Numbers>(order.counters().at(next++))), ...);
    });
    for (const std::string& part : order.part()) {
      std::string bytes;
      group_.broadcast(bytes);
      state_.part(part) = parse_safetensors(bytes, "rank 0's state");
    }
  }

  Reply reply_to(const Order& order) {
    Reply reply;
    for (const GameHash game : order.reserved_games()) ledger_.reserve(game);
    try {
      obey(order, reply);
    } catch (const Interrupted&) {
      reply.set_interrupted(true);
    } catch (const std::exception& error) {
      reply.set_error(error.what());
    }
    for (const GameHash game : ledger_.take_new_trained()) reply.add_trained_games(game);
    ledger_.take_new_reserved();  // They came from rank 0.
    return reply;
  }

  void obey(const Order& order, Reply& reply) {
    switch (order.kind()) {
      case Order::DESCRIBE:
        return describe(order.text(), reply);
      case Order::OPEN:
        seed_ = order.seed();
        ledger_.track_additions();
        data_ = setup_.open(own_.config, {.seed = seed_,
                                          .wait_for_games = order.waits_for_games(),
                                          .ledger = order.has_ledger() ? &ledger_ : nullptr});
        return;
      case Order::RESTORE:
        return reply.set_fits(data_.batches->restore(std::exchange(place_, "")));
      case Order::TAKE_STATE:
        trainer_.emplace(own_.config.model, own_.config.training, std::exchange(state_, {}),
                         own_.device);
        trainer_->seed_dropout(seed_);
        return trainer_->sum_with(all_reduce_.get());
      case Order::RESCHEDULE:
        own_.config.training.schedule =
            parse_config(order.text(), "rank 0's config").training.schedule;
        return trainer_.value().set_schedule(own_.config.training.schedule);
      case Order::DRAW:
        return draw(order, reply);
      case Order::TELL_PLACE:
        return reply.set_text(data_.batches->state());
      case Order::TELL_WEIGHTS:
        finish();
        return reply.set_text(checksum_of(trainer_.value().state().parameters));
      case Order::COUNT_GAMES:
        pool_ = order.text();
        return reply.set_games(games({}));
      case Order::RESET_COUNT:
        return reply.set_games(games({.reset = true}));
      case Order::COUNT_POSITIONS:
        return reply.set_positions(data_.loader->new_positions());
      case Order::PLAY:
        finish();
        trainer_.reset();
        data_ = {};
        return setup_.play(order.text());
      default:
        throw Error("rank 0 runs another version of this program");
    }
  }

  void describe(const std::string& leaders_config, Reply& reply) {
    own_ = setup_.describe(leaders_config);
    ModelSpec& model = own_.config.model;
    model.compute_dtype = effective_dtype(model.compute_dtype, own_.device);
    reply.set_text(own_.config.text);
    for (const auto& [name, value] : own_.fingerprint) {
      Reply::Entry& entry = *reply.add_fingerprint();
      entry.set_name(name);
      entry.set_value(value);
    }
  }

  void draw(const Order& order, Reply& reply) {
    auto deadline = BatchSource::Deadline::max();
    if (order.has_seconds_left()) {
      deadline =
          std::chrono::steady_clock::now() + std::chrono::duration<double>(order.seconds_left());
    }
    data_.batches->set_deadline(deadline);
    batch_ = data_.batches->next();
    reply.set_positions(static_cast<double>(batch_.size()));
    reply.set_games(games({}));
  }

  /// A pool that does not feed training is rank 0's alone, and has counted all games there.
  int64_t games(const AnchorRequest& request) const {
    if (pool_.empty()) return 0;
    for (const AnchorReply& pool : data_.loader->control(request)) {
      if (pool.stage == pool_) return pool.games_since_anchor;
    }
    return 0;
  }

  void train(const Order& order) {
    const auto& sizes = order.sizes();
    const RankSlice rank_slice = {
        .first = std::reduce(sizes.begin(), sizes.begin() + group_.rank()),
        .total = std::reduce(sizes.begin(), sizes.end())};
    if (order.prefetches()) data_.batches->prefetch(own_.device);
    trainer_.value().step_ahead(std::exchange(batch_, {}), {order.with_accuracies(), rank_slice},
                                [](const StepResult&) {});
    if (own_.device.kind == Device::Kind::kCpu) finish();
  }

  void finish() {
    if (trainer_ && trainer_->has_unfinished_step()) trainer_->finish();
  }

  distributed::Group& group_;
  const FollowerSetup& setup_;
  FollowerSetup::Description own_;
  uint64_t seed_ = 0;
  GameLedger ledger_{{}};  ///< It has all reservations, and the games of this process.
  FollowerSetup::Data data_;
  std::unique_ptr<distributed::AllReduce> all_reduce_;
  std::optional<Trainer> trainer_;
  std::string pool_;

  // These are held until a later order uses them.
  std::string place_;
  TrainingState state_;
  Batch batch_;
};

}  // namespace

void follow(distributed::Group& group, const FollowerSetup& setup) { Follower(group, setup).run(); }

}  // namespace tabiya::leela
