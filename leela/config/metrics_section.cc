#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tabiya/leela/config/sections.h"

namespace tabiya::leela {
namespace {

void check_alias(const std::string& alias, const schema::DataLoaderConfig& loader,
                 const Field& at) {
  if (std::ranges::count(loader.output(), alias, alias_of) > 0) return;
  std::vector<std::string> known;
  for (const std::string& output : loader.output()) {
    if (!alias_of(output).empty()) known.emplace_back(alias_of(output));
  }
  at.refuse(
      "no output of the data_loader has the alias " + in_quotes(alias),
      known.empty() ? R"(add one there, as in output: "ALIAS:STAGE")" : suggestion(alias, known));
}

void check_player(uint32_t nodes, bool by_value, const schema::ModelConfig& model,
                  const Field& at) {
  constexpr int64_t kMaxNodes = 1'000'000;
  const bool searches = (at / "nodes").positive(nodes, kMaxNodes) > 1;
  if (searches && by_value) (at / "by_value").refuse("has no search", "remove it, or nodes");
  if (model.policy_head().empty() || ((searches || by_value) && model.value_head().empty()))
    at.refuse("the model lacks a head to play with", "add it, or remove this metric");
}

void check_puzzles(const schema::PuzzlesMetric& puzzles, const schema::ModelConfig& model,
                   const Field& at) {
  if (puzzles.path().empty()) (at / "path").refuse("is missing", "name a file of puzzles");
  (at / "path").check_path(puzzles.path());
  (at / "max_puzzles").positive(puzzles.max_puzzles(), INT32_MAX);
  check_player(puzzles.nodes(), /*by_value=*/false, model, at);
}

void check_match(const schema::MatchMetric& match, const schema::ModelConfig& model,
                 const Field& at) {
  if (match.opponent().empty()) (at / "opponent").refuse("is missing", "name a net");
  (at / "opponent").check_path(match.opponent());
  if ((at / "games").positive(match.games(), kMaxMatchGames) % 2 != 0)
    (at / "games").refuse("is odd, but each opening is played with both colours", "add one");
  check_player(match.nodes(), match.by_value(), model, at);
}

void check_sample(const schema::MetricConfig& metric, const schema::RootConfig& root,
                  const Field& at) {
  switch (metric.sample_case()) {
    case schema::MetricConfig::kTrainingBatch:
      if (!metric.use_swa_model()) return;
      return (at / "use_swa_model")
          .refuse("the training batch is never run on the averaged weights",
                  "remove it, or measure a dataloader_output");
    case schema::MetricConfig::kDataloaderOutput:
      return check_alias(metric.dataloader_output(), root.data_loader(), at / "dataloader_output");
    case schema::MetricConfig::kNpzFilename:
      if (!metric.npz_filename().empty()) return;
      return (at / "npz_filename").refuse("is empty", "name a batch file");
    case schema::MetricConfig::kWeights:
      if (metric.weights().rms()) return;
      return (at / "weights.rms").refuse("is not true, so nothing is measured", "add rms: true");
    case schema::MetricConfig::kMatch:
      return check_match(metric.match(), root.model(), at / "match");
    case schema::MetricConfig::kPuzzles:
      return check_puzzles(metric.puzzles(), root.model(), at / "puzzles");
    case schema::MetricConfig::SAMPLE_NOT_SET:
      return at.refuse(
          "has nothing to measure",
          "add one of: training_batch, dataloader_output, npz_filename, weights, match, puzzles");
  }
}

MetricSpec spec_of(const schema::MetricConfig& metric, const schema::RootConfig& root) {
  using Source = MetricSpec::Source;
  MetricSpec spec = {
      .name = metric.name(),
      .source = metric.has_dataloader_output() ? Source::kLoaderOutput
                : metric.has_npz_filename()    ? Source::kBatchFile
                : metric.has_weights()         ? Source::kWeights
                                               : Source::kTrainingBatch,
      .input = metric.has_npz_filename() ? metric.npz_filename() : metric.dataloader_output(),
      .use_swa = metric.use_swa_model(),
      .period = metric.period(),
      .counts_from_step_0 = metric.use_global_steps(),
      .after_epoch = metric.after_epoch()};
  if (metric.has_match()) {
    spec.source = Source::kMatch;
    spec.input = metric.match().opponent();
    spec.games = metric.match().games();
    spec.by_value = metric.match().by_value();
    spec.nodes = metric.match().nodes();
  } else if (metric.has_puzzles()) {
    spec.source = Source::kPuzzles;
    spec.input = metric.puzzles().path();
    spec.nodes = metric.puzzles().nodes();
    spec.max_puzzles = metric.puzzles().max_puzzles();
  } else {
    return spec;
  }
  if (metric.has_period()) return spec;
  const int64_t between_nets = root.training().checkpoint().period_steps();
  spec.period = between_nets > 0 ? between_nets : INT64_MAX;
  spec.counts_from_step_0 = spec.after_epoch = true;
  return spec;
}

ReportsSpec read_reports(const schema::RootConfig& root, const Field& at) {
  const schema::ReportsConfig& config = root.metrics().reports();
  const auto count = [&](const char* name, uint64_t value) {
    return (at / name).positive(value, INT32_MAX);
  };
  ReportsSpec spec = {count("train_steps", config.train_steps()),
                      count("test_steps", config.test_steps())};
  if (config.has_test_positions())
    spec.test_positions = count("test_positions", config.test_positions());
  if (std::ranges::count(root.data_loader().output(), "validation", alias_of) > 0) {
    spec.validation_steps = count("validation_steps", config.validation_steps());
  } else if (config.has_validation_steps()) {
    (at / "validation_steps")
        .warn("has no effect without the loader's output \"validation\"", "remove it");
  }
  if (root.name().find('/') != std::string::npos)
    at.refuse("the config's name has a slash, and cannot name their folders", "change the name");
  return spec;
}

}  // namespace

MetricsSpec read_metrics(const schema::RootConfig& root, const Field& at) {
  const schema::MetricsConfig& config = root.metrics();
  if (config.metric().empty() && !config.has_reports() && config.tensorboard_path().empty())
    return {};
  if (config.tensorboard_path().empty()) {
    (at / "tensorboard_path").refuse("is missing", "name the folder for the metrics");
  }
  (at / "tensorboard_path").check_path(config.tensorboard_path());
  MetricsSpec spec = {.folder = config.tensorboard_path()};
  std::set<std::filesystem::path> names;
  for (int i = 0; i < config.metric_size(); ++i) {
    const schema::MetricConfig& metric = config.metric(i);
    const Field field = (at / "metric")[i];
    const std::filesystem::path name =
        (std::filesystem::path("./" + metric.name()) / "").lexically_normal();
    if (metric.name().starts_with('/') || *name.begin() == "..") {
      (field / "name").refuse("leads out of tensorboard_path", "use a plain name");
    }
    if (!names.insert(name).second) {
      (field / "name")
          .refuse("an earlier metric is also named " + in_quotes(metric.name()), "rename one");
    }
    if (metric.period() <= 0) {
      (field / "period")
          .refuse(fmt::format("{} is not positive", metric.period()), "use 1 or more");
    }
    check_sample(metric, root, field);
    if (metric.use_swa_model() && !root.training().has_swa()) {
      (field / "use_swa_model")
          .refuse("there are no averaged weights without training.swa", "add that, or remove this");
    }
    spec.metrics.push_back(spec_of(metric, root));
  }
  if (config.has_reports()) spec.reports = read_reports(root, at / "reports");
  if (spec.metrics.empty() && !spec.reports) spec.metrics = {{.name = "train"}};
  return spec;
}

}  // namespace tabiya::leela
