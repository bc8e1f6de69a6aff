#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/run/metrics/measures.h"
#include "tabiya/leela/run/metrics/record_formats.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/run/validation_sample.h"

namespace tabiya::leela {

/// Evaluates a run's weights on positions other than its training batches. It serves the config's
/// `dataloader_output` and `npz_filename` metrics, the TensorFlow trainer's tests and validations,
/// and a fixed sample of each of the loader's outputs that has an alias. Once it is made, what
/// fails is a warning.
class Validation {
 public:
  using State = FunctionRef<TrainingState()>;
  /// Keyed by the name of the curve, which is a folder of the metrics.
  using Records = std::map<std::string, MetricRecord>;

  /// Throws an Error if a batch file cannot be read. The arguments must outlive it.
  Validation(const Config& config, const RunOptions& options, RunListener& listener);

  std::vector<std::string> curves() const;
  /// Whether that curve has a record at step 0, which a run that starts there writes again.
  bool starts_at_step_0(const std::string& curve) const;

  /// Call it before the first step of each start and of each epoch.
  Records begin(const TrainingState& state);
  /// Call it for a step that was not skipped. `state` gives the state after it.
  Records after(const StepEvent& event, State state);
  /// Whether after() would take games from the loader after that step.
  bool reads_games_after(int64_t step, int64_t step_in_epoch) const;
  /// Measures the samples, unless they have been measured at this step. The first call reads them,
  /// which reserves their games, so it must come before the first training batch.
  Records measure_samples(const TrainingState& state);

  /// The samples that have positions, in the order of their aliases.
  std::vector<const ValidationSample*> samples() const;
  /// The first of them that is not for choosing a net, or null.
  const ValidationSample* reported_sample() const;
  /// Scores other weights for the run's model. It gives nothing after a stop.
  std::optional<Scores> score(const ValidationSample& sample, const NamedTensors& parameters) const;
  /// The latest test's metrics, for a net's header.
  const std::optional<NetFigures::Test>& test_figures() const { return test_figures_; }

 private:
  enum class Positions : uint8_t {
    kBatchFile,
    kNextBatch,     ///< One batch of the output, which all checks of that step share.
    kTestDraw,      ///< As many new positions as a test of the TensorFlow trainer takes.
    kWholeBatches,  ///< All of the output's positions, except a last partial batch.
    kSample,
  };
  struct Curve {
    std::string name;
    bool use_swa = false;
  };
  /// One set of positions, on which the weights of each curve are scored.
  struct Check {
    Positions positions = Positions::kBatchFile;
    std::string alias;
    MeasureSchedule schedule;
    std::vector<Curve> curves;
    std::vector<Batch> file;

    bool has_tensorflow_tags() const {
      return positions == Positions::kTestDraw || positions == Positions::kWholeBatches;
    }
  };
  struct LatestBatch {
    int64_t step = -1;
    std::optional<Batch> batch;
  };
  using Visit = FunctionRef<void(const Batch&)>;

  void add_tensorflow_checks(const ReportsSpec& spec);
  void add_samples();
  bool is_due(const Check& check, int64_t step, int64_t step_in_epoch) const;
  void run(const Check& check, int64_t step, const TrainingState& state, Records& records);
  /// Throws an Error if the positions cannot be had, or Interrupted.
  void each_batch(const Check& check, int64_t step, Visit visit);
  void each_batch(const ValidationSample& sample, Visit visit) const;
  const Batch& next_batch(const std::string& alias, int64_t step);
  /// Warns once for each topic, until that has gone well again.
  void warn(const std::string& topic, const std::string& message);

  const Config& config_;
  const RunOptions& options_;
  RunListener& listener_;
  std::vector<Check> checks_;
  std::map<std::string, ValidationSample> samples_;    ///< Keyed by alias.
  std::map<std::string, LatestBatch> latest_batches_;  ///< Keyed by alias.
  std::optional<int64_t> sampled_step_;
  std::optional<NetFigures::Test> test_figures_;
  std::set<std::string> troubles_;
};

}  // namespace tabiya::leela
