#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// The number of positions in a sample. It depends on the config alone, so that a resumed run's
/// metrics are comparable with the earlier ones. A thorough sample is as large as any may be.
int64_t sample_size(const Config& config, bool is_thorough);

/// "held-out", "validation" or "training-data".
const char* label_of(Provenance provenance);

/// The first positions of one of the loader's outputs, and a run's scores on them.
class ValidationSample {
 public:
  struct Result {
    int64_t step = 0;
    Scores scores;
  };

  ValidationSample(const Config& config, std::string alias, int64_t max_positions);

  /// Throws an Error if the output has no position to give, or Interrupted.
  void read(const OtherOutputs& outputs, RunListener& listener);

  const std::string& alias() const { return alias_; }
  const std::vector<Batch>& batches() const { return batches_; }
  Provenance provenance() const { return provenance_; }
  /// The sample's label and its main scores, on one line.
  std::string describe(const Scores& scores) const;

  void add(Result result);
  /// The first result of this process, and the latest if there is another.
  const std::vector<Result>& first_and_last() const { return first_and_last_; }
  /// Null unless the latest result belongs to that step.
  const Scores* scores_at(int64_t step) const;
  /// A step whose loss was clearly lower than the latest, which is a sign of overfitting.
  std::optional<int64_t> better_step() const;

 private:
  std::string label() const;

  std::string alias_;
  bool label_has_alias_;
  int64_t max_positions_;
  std::vector<Batch> batches_;
  Provenance provenance_ = Provenance::kUnverified;
  std::vector<Result> first_and_last_;
  std::optional<Result> lowest_;
};

}  // namespace tabiya::leela
