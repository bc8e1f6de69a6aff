#include "tabiya/leela/recipes/report/curves.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>
#include <sstream>
#include <utility>

#include "tabiya/leela/run/metrics/record_formats.h"
#include "tabiya/leela/run/recorder.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxParsedBytes = 16 << 20;
constexpr size_t kMaxTags = 48;

Series thinned(Series all) {
  const size_t count = all.steps.size();
  if (count <= kMaxCurvePoints) return all;
  Series few = {{all.steps.front()}, {all.first()}};
  constexpr size_t kMeans = kMaxCurvePoints - 2;
  for (size_t mean = 0; mean < kMeans; ++mean) {
    const size_t begin = 1 + mean * (count - 2) / kMeans;
    const size_t end = 1 + (mean + 1) * (count - 2) / kMeans;
    few.steps.push_back(std::midpoint(all.steps[begin], all.steps[end - 1]));
    few.values.push_back(std::accumulate(&all.values[begin], &all.values[end], 0.0) /
                         static_cast<double>(end - begin));
  }
  few.steps.push_back(all.steps.back());
  few.values.push_back(all.last());
  return few;
}

/// Returns false if the line is not a record.
bool add_record(Curve& curve, const std::string& line) {
  std::istringstream text(line);
  const std::optional<MetricRecord> record = read_json_line(text);
  if (!record) return false;
  curve.last_step = record->step;
  curve.last_time = record->time;
  for (const auto& [tag, value] : record->values) {
    if (tag == "is_held_out") {
      curve.is_held_out = value == 1;
      continue;
    }
    // The TensorFlow trainer's reports have one of these for each parameter.
    if (!std::isfinite(value) || tag.starts_with("update_ratios/")) continue;
    if (curve.tags.size() == kMaxTags && !curve.tags.contains(tag)) continue;
    Series& series = curve.tags[tag];
    series.steps.push_back(record->step);
    series.values.push_back(value);
  }
  return true;
}

Curve read_curve(const fs::path& file) {
  Curve curve;
  std::error_code missing;
  const uintmax_t bytes = fs::file_size(file, missing);
  if (missing) return curve;
  const uintmax_t stride = 1 + bytes / kMaxParsedBytes;
  std::ifstream stream(file);
  std::string line;
  std::string skipped;
  for (uintmax_t number = 0; std::getline(stream, line); ++number) {
    if (number % stride == 0) {
      if (add_record(curve, line)) skipped.clear();
    } else if (!stream.eof()) {  // A live run may not have finished the last line.
      skipped.swap(line);
    }
  }
  add_record(curve, skipped);
  for (auto& [tag, series] : curve.tags) series = thinned(std::move(series));
  return curve;
}

/// Returns the label of the metric in the subfolder `name`. Runs may share a folder of metrics, and
/// another run's metric has no label.
std::optional<std::string> label_of(const StoredRun& run, const std::string& name) {
  const Config& config = run.config;
  if (std::ranges::count(config.metrics.metrics, name, &MetricSpec::name) > 0) return name;
  std::string prefix = config.name.empty() ? "" : config.name + '-';
  std::ranges::replace(prefix, '/', '_');
  for (const auto& [alias, port] : config.loader.outputs) {
    if (name == prefix + alias + "-sample") return alias + " sample";
  }
  for (const char* set : {"train", "test", "validation", "swa-test", "swa-validation"}) {
    if (config.metrics.reports && name == config.name + '-' + set) return set;
  }
  return run.is_preset ? std::optional(name) : std::nullopt;
}

}  // namespace

const Series* Curve::find(const std::string& prefix) const {
  const auto found = tags.lower_bound(prefix);
  return found != tags.end() && found->first.starts_with(prefix) ? &found->second : nullptr;
}

std::vector<Curve> read_curves(const StoredRun& run) {
  const fs::path folder = metrics_folder(run.config);
  std::vector<Curve> curves;
  for (const std::string& name : entry_names(folder)) {
    const std::optional<std::string> label = label_of(run, name);
    Curve curve = label ? read_curve(folder / name / "metrics.jsonl") : Curve();
    if (curve.tags.empty()) continue;
    curve.is_training = curve.tags.contains("lr") || curve.tags.contains("LR");
    curve.label = *label;
    if (name == "selfplay" && !curve.is_training) {
      // Its Elo is against the first net, and must not share a chart with that of a match.
      for (auto& [tag, series] : std::exchange(curve.tags, {}))
        curve.tags["selfplay/" + tag] = std::move(series);
    }
    if (curve.label == std::string(kHeldOutAlias) + " sample")
      curve.label = curve.is_held_out ? "held-out" : "validation";
    if (curve.label == std::string(kSelectionAlias) + " sample") curve.label = kSelectionAlias;
    curves.push_back(std::move(curve));
  }
  std::ranges::stable_partition(curves, &Curve::is_training);
  return curves;
}

}  // namespace tabiya::leela
