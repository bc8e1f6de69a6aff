// The `dataset` section becomes a loader with the outputs "", "test" and "validation".

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "tabiya/leela/config/yaml/translation.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr float kSamplingRate = 1.0F / 32;
constexpr int64_t kAllGames = 1'000'000'000;
constexpr int64_t kShares = 1'000'000;

/// Splits patterns into a provider's directory and globs: the folders that all patterns start with,
/// and the rest of each.
void set_patterns(std::vector<std::string> patterns, schema::FilePathProviderConfig& provider) {
  const auto is_absolute = [](const std::string& path) { return path.starts_with('/'); };
  if (std::ranges::any_of(patterns, is_absolute)) {
    for (std::string& pattern : patterns) pattern = fs::current_path() / pattern;
  }
  std::string_view shared = patterns.front();
  for (const std::string& pattern : patterns) {
    shared = {shared.begin(), std::ranges::mismatch(shared, pattern).in1};
  }
  const size_t length = shared.substr(0, shared.find_first_of("*?[")).rfind('/') + 1;
  provider.set_directory(length > 0 ? patterns[0].substr(0, length) : ".");
  for (const std::string& pattern : patterns) provider.add_glob(pattern.substr(length));
}

/// In Maia's configs a pattern matches the folders that hold the games. One that ends in a star may
/// also match the games themselves, as in the other configs.
std::vector<std::string> with_folders(const std::vector<std::string>& patterns) {
  std::vector<std::string> all;
  for (const std::string& pattern : patterns) {
    if (pattern.ends_with('*') || pattern.ends_with('/')) all.push_back(pattern);
    if (!pattern.ends_with('/')) all.push_back(pattern.empty() ? "./" : pattern + '/');
  }
  return all;
}

class Stages {
 public:
  explicit Stages(const Translation& to) : to_(to), training_(to.yaml().training()) {}

  /// Adds a stage that reads `input`, or else the previous stage.
  schema::StageConfig& add(const std::string& name, std::string_view from,
                           const std::optional<std::string>& input = {}) {
    auto& stage =
        to_.add<schema::StageConfig>(fmt::format("data_loader.stage[{}]", stages_++), from);
    if (input != "") stage.add_input(input.value_or(last_));
    stage.set_name(last_ = name);
    return stage;
  }

  /// Returns the name of the stage that gives the files' games. If `games` is 0, all are taken.
  std::string add_files(const std::string& set, const auto& patterns, const char* from,
                        int64_t games) {
    using Provider = schema::FilePathProviderConfig;
    constexpr Provider::SortType kOrders[] = {Provider::MTIME, Provider::NAME, Provider::NUMBER};
    const schema::YamlDataset& dataset = to_.yaml().dataset();
    Provider& provider = *add(set + "_files", from, "").mutable_file_path_provider();
    std::vector<std::string> all(patterns.begin(), patterns.end());
    if (!dataset.has_num_chunks()) {
      games = 0;
      all = with_folders(all);
    }
    set_patterns(all, provider);
    provider.set_sort_type(
        kOrders[to_.choice("dataset.sort_type", dataset.sort_type(), {"mtime", "name", "number"})]);
    provider.set_newest_games(games);
    provider.set_allow_fewer_games(games > 0 && dataset.allow_less_chunks());
    add(set + "_sources", from).mutable_chunk_source_loader();
    return last_;
  }

  /// Adds the stages of one data set. Without a reservoir, every position is used.
  void add_chain(const std::string& set, const std::string& input, int64_t reservoir) {
    const bool trains = set == "train";
    add(set + "_pool", "dataset", input)
        .mutable_shuffling_chunk_pool()
        ->set_chunk_pool_size(kAllGames);
    auto& unpacker = *add(set + "_unpacker", "training.diff_focus_min").mutable_chunk_unpacker();
    unpacker.set_position_sampling_rate(reservoir > 0 ? kSamplingRate : 1);
    unpacker.set_use_old_ply_counts(true);
    if (trains && (training_.diff_focus_min() < 1 || training_.diff_focus_slope() < 0)) {
      schema::DiffFocusConfig& focus = *unpacker.mutable_diff_focus();
      focus.set_min(training_.diff_focus_min());
      focus.set_slope(training_.diff_focus_slope());
      focus.set_q_weight(training_.diff_focus_q_weight());
      focus.set_pol_scale(training_.diff_focus_pol_scale());
    }
    if (reservoir > 0) {
      add(set + "_sampler", "training.shuffle_size")
          .mutable_shuffling_frame_sampler()
          ->set_reservoir_size_per_thread(reservoir);
    }
    const uint32_t splits = std::max(training_.num_batch_splits(), 1U);
    add(set + "_batches", "training.batch_size")
        .mutable_tensor_generator()
        ->set_batch_size(trains ? training_.batch_size()
                                : std::max(training_.batch_size() / splits, 1U));
    to_.put(fmt::format("data_loader.output[{}]", outputs_++), (trains ? "" : set + ":") + last_,
            "dataset");
  }

 private:
  const Translation& to_;
  const schema::YamlTraining& training_;
  std::string last_;
  int stages_ = 0;
  int outputs_ = 0;
};

}  // namespace

void translate_dataset(const Translation& to) {
  const schema::YamlDataset& dataset = to.yaml().dataset();
  const bool is_apart = !dataset.input_test().empty();
  const char* const main_key = is_apart ? "dataset.input_train" : "dataset.input";
  // Maia's configs have neither num_chunks nor train_ratio, and use all games of both inputs.
  const bool takes_all = !dataset.has_num_chunks();
  const bool has_ratio = dataset.has_train_ratio() || !takes_all || !is_apart;
  to.require({"training.batch_size", "training.shuffle_size", main_key});
  if (has_ratio) to.require({"dataset.train_ratio"});
  if (is_apart && !dataset.input().empty())
    to.key("dataset.input").warn("has no effect beside input_test", "remove it");
  if (!is_apart) to.leave_unused({"dataset.input_train"}, "input_test");

  const double ratio = has_ratio ? dataset.train_ratio() : 0.5;
  const int64_t games =
      takes_all ? kAllGames
                : to.key("dataset.num_chunks").positive(dataset.num_chunks(), kAllGames);
  const int64_t reservoir =
      to.key("training.shuffle_size").positive(to.yaml().training().shuffle_size(), INT32_MAX);
  const auto trained =
      static_cast<int64_t>(static_cast<double>(games) * std::clamp(ratio, 0.0, 1.0));
  if (ratio > 1 || ratio <= 0 || (trained == 0 && (takes_all || dataset.num_chunks() > 0))) {
    to.key("dataset.train_ratio")
        .refuse(ratio > 1 ? "is above 1" : "leaves no game to train on", "use one such as 0.9");
  }
  const auto& main_patterns = is_apart ? dataset.input_train() : dataset.input();
  if (main_patterns.empty()) return;

  Stages stages(to);
  const bool tests = trained < games;
  std::string for_training =
      stages.add_files("train", main_patterns, main_key, is_apart ? trained : games);
  std::string for_tests;
  if (tests && is_apart) {
    for_tests =
        stages.add_files("test", dataset.input_test(), "dataset.input_test", games - trained);
  } else if (tests) {
    const int64_t share = std::clamp<int64_t>(std::llround(ratio * kShares), 1, kShares - 1);
    auto& splitter = *stages.add("split", "dataset.train_ratio").mutable_chunk_source_splitter();
    splitter.add_output()->set_name("train");
    splitter.add_weight(share);
    splitter.add_output()->set_name("test");
    splitter.add_weight(kShares - share);
    splitter.set_by_content(true);
    for_training = "split.train";
    for_tests = "split.test";
  } else if (is_apart) {
    to.leave_unused({"dataset.input_test"}, "a train_ratio below 1");
  }
  stages.add_chain("train", for_training, reservoir);
  if (tests) {
    stages.add_chain(
        "test", for_tests,
        has_ratio ? std::max<int64_t>(std::llround(static_cast<double>(reservoir) * (1 - ratio)), 1)
                  : reservoir);
  }
  if (dataset.input_validation().empty()) return;
  stages.add_chain(
      "validation",
      stages.add_files("validation", dataset.input_validation(), "dataset.input_validation", 0), 0);
}

}  // namespace tabiya::leela
