#include "tabiya/leela/loader/loader.h"

#include <map>
#include <stdexcept>

#include "tabiya/leela/loader/run_stream.h"
#include "tabiya/leela/util/cache.h"

namespace tabiya::leela {

namespace fs = std::filesystem;

fs::path tar_index_cache() { return cache_folder("tar-indexes"); }

struct Loader::Parts {
  Parts(const LoaderSpec& spec, const LoaderOptions& options)
      : stages(spec, prefetcher.connected(options)) {}
  ~Parts() { prefetcher.cancel(); }

  /// Returns the stages, once no other thread uses them.
  Graph& graph() {
    prefetcher.wait();
    return stages;
  }

  /// A resumed run does not repeat the validation of its last step. If a stop cut that short, the
  /// ledger and any shared stage would differ from those of a run that was left alone.
  Prefetcher::Grace grace_for_validation() { return {prefetcher, run_stream.has_value()}; }

  /// A stream is created at first use, since a window that nobody reads need not have its tars
  /// indexed.
  Stream& stream(const std::string& alias) {
    const auto output = graph().spec().outputs.find(alias);
    if (output == stages.spec().outputs.end()) {
      throw std::invalid_argument("Loader: no output has the alias \"" + alias + "\"");
    }
    return streams.try_emplace(alias, stages, output->second.stage).first->second;
  }

  Prefetcher prefetcher;
  Graph stages;
  std::map<std::string, Stream> streams;  ///< By alias.
  std::optional<RunStream> run_stream;
  std::vector<AnchorReply> pools_before_prefetch;
};

Loader::Loader(const LoaderSpec& spec, const LoaderOptions& options)
    : parts_(std::make_unique<Parts>(spec, options)) {}

Loader::Loader(Loader&&) noexcept = default;
Loader::~Loader() = default;

void Loader::start() { parts_->graph().start(); }

BatchSource& Loader::stream(const std::string& alias) {
  start();
  return parts_->stream(alias);
}

BatchSource& Loader::run_stream() {
  if (parts_->run_stream) return *parts_->run_stream;
  start();
  std::map<std::string, Stream*> streams;
  for (const auto& [alias, port] : parts_->graph().spec().outputs) {
    streams[alias] = &parts_->stream(alias);
  }
  return parts_->run_stream.emplace(std::move(streams), parts_->prefetcher, [parts = parts_.get()] {
    parts->pools_before_prefetch = parts->stages.ask_pools({});
  });
}

void Loader::cancel_prefetch() { parts_->prefetcher.cancel(); }

std::optional<Batch> Loader::try_next(const std::string& alias) {
  const Prefetcher::Grace grace = parts_->grace_for_validation();
  return parts_->stream(alias).try_next();
}

std::optional<Error> Loader::shortage(const std::string& alias) const {
  return parts_->stream(alias).shortage();
}

GameTally Loader::each_position_once(const std::string& alias,
                                     const std::function<bool(const Batch&)>& visit) {
  const Prefetcher::Grace grace = parts_->grace_for_validation();
  Stream& stream = parts_->stream(alias);
  return stream.each_position_once(parts_->graph().is_kept_apart(alias), visit);
}

LoaderCounts Loader::counts(const std::string& alias) const {
  return parts_->stream(alias).counts();
}

double Loader::new_positions() { return parts_->stream("").new_positions(); }

std::vector<AnchorReply> Loader::control(const AnchorRequest& request) {
  // The daemon asks after each step, and must not wait there for the next batch.
  if (parts_->prefetcher.is_started() && !request.reset && !request.anchor)
    return parts_->pools_before_prefetch;
  return parts_->graph().control(request);
}

const MetricsHistory& Loader::metrics() { return parts_->graph().metrics(); }

}  // namespace tabiya::leela
