#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/run/ranks/job.h"

namespace tabiya::leela {

/// The batches of a batch file, or else of a loader, whose messages go to the listener.
class Batches {
 public:
  /// `options` gives only `seed`, `stop`, `wait_for_games`, `ledger` and `sampled`. Within a job,
  /// the batches are this rank's `share`.
  Batches(const std::optional<std::string>& file, const LoaderSpec& spec, LoaderOptions options,
          RunListener& listener, const RankShare& share = {}, distributed::Group* group = nullptr);

  /// Returns null if the batches come from a file.
  Loader* loader() const { return loader_.get(); }
  /// What training reads. A file's batches come in order and cycling.
  BatchSource& stream() const { return loader_ ? loader_->stream("") : *cycle_; }
  /// The same stream, but with the state of Loader::run_stream().
  BatchSource& run_stream() const { return loader_ ? loader_->run_stream() : *cycle_; }
  /// The size of this rank's training batch.
  int64_t size() const { return size_; }
  /// Returns 0 if the batches come from a loader.
  size_t file_batches() const { return file_.size(); }
  /// As Loader::each_position_once(). A file has no outputs to choose from.
  GameTally each_position_once(const std::string& alias,
                               const std::function<bool(const Batch&)>& visit) const;

 private:
  int64_t size_ = 0;
  std::vector<Batch> file_;
  std::unique_ptr<BatchSource> cycle_;
  std::unique_ptr<Loader> loader_;
};

/// The first place that an output's games come from.
const ProviderSpec& provider_of(const LoaderSpec& spec, const std::string& alias);

}  // namespace tabiya::leela
