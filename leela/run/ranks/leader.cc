#include "tabiya/leela/run/ranks/leader.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <numeric>

#include "proto/ranks.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/loader/run_stream.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/ranks/share.h"

namespace tabiya::leela {
namespace {

using Clock = std::chrono::steady_clock;
using schema::Order;
using schema::Reply;

Order order_to(Order::Kind kind, const std::string& text = "") {
  Order order;
  order.set_kind(kind);
  order.set_text(text);
  return order;
}

}  // namespace

Leader::~Leader() { tell(order_to(Order::END)); }

void Leader::tell(const Order& order) const {
  std::string bytes = order.SerializeAsString();
  group_.broadcast(bytes);
}

std::vector<Reply> Leader::ask(Order order, const std::function<void()>& own) const {
  if (ledger_ != nullptr) {
    for (const GameHash game : ledger_->take_new_reserved()) order.add_reserved_games(game);
  }
  tell(order);
  std::exception_ptr failure;
  try {
    if (own) own();
  } catch (const Interrupted&) {
    failure = std::current_exception();
    // The others give up at the deadline by themselves, and the job goes on to its normal end.
    if (Clock::now() < deadline_) group_.stop_all();
  } catch (...) {
    failure = std::current_exception();
    group_.stop_all();  // They may be waiting for games.
  }
  // The other ranks have no use for these. Until now a prefetch may have been adding to them.
  if (ledger_ != nullptr) ledger_->take_new_trained();
  const std::vector<std::string> all = group_.gather("");
  std::vector<Reply> replies(all.size() - 1);
  for (int rank = 1; rank < size(); ++rank) {
    Reply& reply = replies[rank - 1];
    if (!reply.ParseFromString(all[rank]))
      reply.set_error("it runs another version of this program");
    for (const GameHash game : reply.trained_games()) ledger_->add_trained(game);
    if (reply.has_error() && !failure)
      failure = std::make_exception_ptr(Error(group_.name_of(rank) + ": " + reply.error()));
  }
  // A checkpoint may follow a failure, so its ledger must first have the games of all ranks.
  if (failure) std::rethrow_exception(failure);
  if (std::ranges::any_of(replies, &Reply::interrupted)) throw Interrupted();
  return replies;
}

void Leader::compare(const Config& config, const Fingerprint& fingerprint) {
  int rank = 0;
  for (const Reply& reply : ask(order_to(Order::DESCRIBE, config.text))) {
    ++rank;
    std::string lines;
    for (const std::string& line : config_changes(config.text, reply.text()))
      lines += "\n    " + line;
    for (const Reply::Entry& entry : reply.fingerprint()) {
      const auto own = fingerprint.find(entry.name());
      if (own != fingerprint.end() && own->second == entry.value()) continue;
      lines += fmt::format("\n    - {0}: {1}\n    + {0}: {2}", entry.name(),
                           own == fingerprint.end() ? "none" : own->second, entry.value());
    }
    if (lines.empty()) continue;
    throw Error(fmt::format("{} (+) differs from {} (-):{}", group_.name_of(rank),
                            group_.name_of(0), lines),
                "give all ranks the same command, folder and files");
  }
}

void Leader::open(uint64_t seed, bool waits_for_games, bool is_shared, GameLedger* ledger,
                  const std::function<BatchSource&()>& open_own) {
  Order order = order_to(Order::OPEN);
  order.set_seed(seed);
  order.set_waits_for_games(waits_for_games);
  order.set_has_ledger(ledger != nullptr);
  is_shared_ = is_shared;
  ledger_ = ledger;
  if (ledger != nullptr) ledger->track_additions();
  ask(order, [&] { own_ = &open_own(); });
}

void Leader::play(const std::string& games, const std::function<void()>& play_own) {
  own_ = nullptr;
  ledger_ = nullptr;
  ask(order_to(Order::PLAY, games), play_own);
}

Batch Leader::next() {
  Order order = order_to(Order::DRAW);
  if (deadline_ < Deadline::max())
    order.set_seconds_left(std::chrono::duration<double>(deadline_ - Clock::now()).count());
  Batch batch;
  const std::vector<Reply> replies = ask(order, [&] { batch = own_->next(); });
  sizes_ = {batch.size()};
  for (const Reply& reply : replies) sizes_.push_back(static_cast<int64_t>(reply.positions()));
  add_up_games(replies);
  return batch;
}

std::string Leader::state() const {
  if (is_shared_) return own_->state();
  std::vector<std::string> states(1);
  for (const Reply& reply : ask(order_to(Order::TELL_PLACE), [&] { states[0] = own_->state(); }))
    states.push_back(reply.text());
  return joined_states(states);
}

bool Leader::restore(const std::string& state) {
  const std::vector<std::string> states =
      is_shared_ || is_anchor_state(state) ? std::vector(size(), state) : split_states(state);
  if (std::ssize(states) != size()) return false;
  bool fits = false;
  const std::vector<Reply> replies =
      ask(order_to(Order::RESTORE), [&] { fits = own_->restore(group_.scatter(states)); });
  return fits && std::ranges::all_of(replies, &Reply::fits);
}

void Leader::hand_out(const TrainingState& state) {
  Order order = order_to(Order::TAKE_STATE);
  TrainingState::counters(
      state, [&](auto... numbers) { (order.add_counters(std::bit_cast<uint64_t>(numbers)), ...); });
  TrainingState::children(
      state, [&](const std::string& name, const NamedTensors& /*part*/) { order.add_part(name); });
  ask(order, [&] {
    is_in_step_ = true;
    TrainingState::children(state, [&](const std::string& /*name*/, const NamedTensors& part) {
      std::string bytes = serialize_safetensors(part);
      group_.broadcast(bytes);
    });
    is_in_step_ = false;
  });
}

distributed::AllReduce* Leader::begin(const TrainingState& state, Device device) {
  tell(order_to(Order::JOIN_DEVICES));
  is_in_step_ = true;
  all_reduce_ = distributed::AllReduce::on(device, group_);
  is_in_step_ = false;
  hand_out(state);
  return all_reduce_.get();
}

RankSlice Leader::begin_step(bool with_accuracies) {
  Order order = order_to(Order::TRAIN);
  order.mutable_sizes()->Add(sizes_.begin(), sizes_.end());
  order.set_with_accuracies(with_accuracies);
  order.set_prefetches(std::exchange(prefetches_, false));
  tell(order);
  is_in_step_ = true;
  return {.first = 0, .total = std::reduce(sizes_.begin(), sizes_.end())};
}

void Leader::reschedule(const std::string& config_text) {
  ask(order_to(Order::RESCHEDULE, config_text));
}

void Leader::keep_alike(const TrainingState& state, RunListener& listener) {
  std::string own;
  const std::vector<Reply> replies =
      ask(order_to(Order::TELL_WEIGHTS), [&] { own = checksum_of(state.parameters); });
  const auto other =
      std::ranges::find_if(replies, [&](const Reply& reply) { return reply.text() != own; });
  if (other == replies.end()) return;
  listener.warning(
      fmt::format("the weights of {} have drifted from those of rank 0, which replace them\n"
                  "  fix: give all ranks one kind of processor and as many threads",
                  group_.name_of(static_cast<int>(other - replies.begin()) + 1)));
  hand_out(state);
}

void Leader::add_up_games(const std::vector<Reply>& replies) {
  games_ = 0;
  for (const Reply& reply : replies) games_ += reply.games();
}

int64_t Leader::count_games(const std::string& pool) {
  add_up_games(ask(order_to(Order::COUNT_GAMES, pool)));
  return games_;
}

int64_t Leader::reset_games() {
  add_up_games(ask(order_to(Order::RESET_COUNT)));
  return std::exchange(games_, 0);
}

double Leader::count_positions() {
  double sum = 0;
  for (const Reply& reply : ask(order_to(Order::COUNT_POSITIONS))) sum += reply.positions();
  return sum;
}

}  // namespace tabiya::leela
