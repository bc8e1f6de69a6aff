#include "tabiya/leela/loader/run_stream.h"

#include <exception>
#include <stdexcept>

#include "proto/loader_state.pb.h"

namespace tabiya::leela {

std::string anchor_state(const std::string& anchor) {
  schema::OtherStreams state;
  state.set_anchor(anchor);
  return state.SerializeAsString();
}

bool is_anchor_state(const std::string& bytes) {
  schema::OtherStreams state;
  return state.ParseFromString(bytes) && state.has_anchor();
}

Batch RunStream::next() {
  std::optional<Batch> batch = prefetcher_.take();
  return batch ? *std::move(batch) : streams_.at("")->next();
}

bool RunStream::prefetch(Device device) {
  if (prefetcher_.is_started()) return true;
  before_prefetch_();
  prefetcher_.start([stream = streams_.at("")] { return stream->try_next(); }, device);
  return true;
}

std::string RunStream::state() const {
  if (prefetcher_.is_started()) throw std::logic_error("RunStream: state() needs next()");
  schema::OtherStreams others;
  for (const auto& [alias, stream] : streams_) {
    if (alias.empty()) continue;
    schema::OtherStreams::Stream& saved = *others.add_stream();
    saved.set_alias(alias);
    saved.set_state(stream->state());
  }
  return streams_.at("")->state() + others.SerializeAsString();
}

bool RunStream::restore(const std::string& bytes) {
  prefetcher_.cancel();
  schema::OtherStreams others;
  if (!others.ParseFromString(bytes)) return false;
  if (others.has_anchor()) {
    for (const auto& [alias, stream] : streams_) stream->count_from(others.anchor());
    return true;
  }
  others.DiscardUnknownFields();
  std::map<std::string, const std::string*> states = {{"", &bytes}};
  for (const auto& saved : others.stream()) states.emplace(saved.alias(), &saved.state());

  streams_.at("")->await_games_of(bytes);
  bool training_fits = false;
  std::exception_ptr stop;
  // Training is restored last, so its state wins in the stages that it shares with other outputs.
  for (auto output = streams_.rbegin(); output != streams_.rend(); ++output) {
    const auto& [alias, stream] = *output;
    try {
      if (states.contains(alias) && stream->restore(*states.at(alias))) {
        training_fits = alias.empty();
      } else {
        for (const auto& [name, state] : states) stream->restore_counts(*state);
      }
    } catch (const Interrupted&) {
      stop = std::current_exception();
    }
  }
  if (stop) std::rethrow_exception(stop);
  return training_fits;
}

}  // namespace tabiya::leela
