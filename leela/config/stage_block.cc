#include "tabiya/leela/config/stage_block.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "tabiya/leela/util/plural.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kAny = std::numeric_limits<int64_t>::max();
constexpr int64_t kMaxThreads = 4096;
constexpr int64_t kLargestWindow = int64_t{1} << 62;
constexpr int64_t kLargestReservoir = int64_t{1} << 32;
constexpr int64_t kLargestBatch = 1 << 20;
constexpr uint64_t kLargestShare = uint64_t{1} << 40;
constexpr int64_t kLargestCount = 100'000;

void warn_unused(const std::string& needed, const Field& at) {
  at.warn("has no effect without " + needed, "remove it");
}

void refuse_unless(bool holds, double value, const Field& at, const std::string& fix) {
  if (!holds) at.refuse(fmt::format("{:g} is out of range", value), fix);
}

StageBlock::Output read_queue(const schema::QueueConfig& config, StageItem item, const Field& at) {
  return {.queue = {.name = config.name(),
                    .capacity = (at / "queue_capacity").positive(config.queue_capacity(), kAny),
                    .overflow = static_cast<QueueSpec::Overflow>(config.overflow_behavior())},
          .item = item};
}

/// Reads the fields of a stage that has `threads` and one output.
std::vector<StageBlock::Output> read_threads_and_output(const auto& config, StageItem item,
                                                        const Field& at) {
  (at / "threads").positive(config.threads(), kMaxThreads);
  return {read_queue(config.output(), item, at / "output")};
}

void add_output(StageBlock& block, const schema::QueueConfig& config, StageItem item,
                const Field& at) {
  if (std::ranges::any_of(block.outputs, [&](const StageBlock::Output& other) {
        return other.queue.name == config.name();
      })) {
    (at / "name")
        .refuse("an earlier output is also named " + in_quotes(config.name()),
                "give each output a name of its own");
  }
  block.outputs.push_back(read_queue(config, item, at));
}

/// `needed` names the field that the stage must have to use the weights, if it lacks that field.
PositionWeights read_weights(const auto& stage, const char* needed, const Field& stage_at) {
  if (!stage.has_position_sampling()) return {};
  const schema::PositionSamplingConfig& config = stage.position_sampling();
  const Field at = stage_at / "position_sampling";
  const PositionWeights weights = {
      .diff_focus = config.has_diff_focus_q_weight() || config.has_diff_focus_pol_scale(),
      .q_weight = config.diff_focus_q_weight(),
      .policy_scale = config.diff_focus_pol_scale(),
      .alpha = config.diff_focus_alpha(),
      .beta = config.diff_focus_beta(),
      .gamma = config.diff_focus_gamma(),
      .tau = config.diff_focus_tau(),
      .default_weight = config.default_weight()};
  if (weights.q_weight + weights.policy_scale == 0) {
    at.refuse("diff_focus_q_weight and diff_focus_pol_scale sum to 0, and their sum is a divisor",
              "make the sum positive");
  }
  refuse_unless(weights.tau >= 0, weights.tau, at / "diff_focus_tau", "use 0 or more");
  refuse_unless(weights.default_weight >= 0, weights.default_weight, at / "default_weight",
                "use 0 or more");
  if (needed != nullptr) warn_unused(needed, at);
  if (needed != nullptr || weights.diff_focus) return weights;
  for (const auto& [name, is_written] :
       {std::pair("diff_focus_alpha", config.has_diff_focus_alpha()),
        {"diff_focus_beta", config.has_diff_focus_beta()},
        {"diff_focus_gamma", config.has_diff_focus_gamma()},
        {"diff_focus_tau", config.has_diff_focus_tau()}}) {
    if (is_written) warn_unused("diff_focus_q_weight or diff_focus_pol_scale", at / name);
  }
  return weights;
}

std::optional<FileSelection> read_selection(const schema::FilePathProviderConfig& config,
                                            const Field& at) {
  if (config.allow_fewer_games() && config.newest_games() == 0)
    warn_unused("newest_games", at / "allow_fewer_games");
  if (config.glob().empty() && !config.has_sort_type() && config.newest_games() == 0)
    return std::nullopt;
  if (config.has_rescan_seconds() || config.has_inotify())
    at.warn("games that are chosen at the start are not watched",
            "remove rescan_seconds and inotify");
  return FileSelection{.globs = {config.glob().begin(), config.glob().end()},
                       .order = static_cast<FileSelection::Order>(config.sort_type()),
                       .newest_games = static_cast<int64_t>(
                           std::min<uint64_t>(config.newest_games(), kLargestWindow)),
                       .allows_fewer = config.allow_fewer_games(),
                       .place = (at / "directory").place()};
}

StageBlock read_provider(const schema::FilePathProviderConfig& config, const Field& at) {
  if (config.directory().empty()) {
    (at / "directory").refuse("is missing", "name the folder of games, here or with --data");
  }
  (at / "directory").check_path(config.directory());
  refuse_unless(config.rescan_seconds() > 0, config.rescan_seconds(), at / "rescan_seconds",
                "use more than 0");
  return {.kind = ProviderSpec{config.directory(), config.rescan_seconds(), config.inotify(),
                               read_selection(config, at)},
          .outputs = {read_queue(config.output(), StageItem::kPaths, at / "output")}};
}

StageBlock read_source_loader(const schema::ChunkSourceLoaderConfig& config, const Field& at) {
  return {.kind = SourceLoaderSpec{},
          .takes = {StageItem::kPaths},
          .outputs = read_threads_and_output(config, StageItem::kSources, at)};
}

StageBlock read_splitter(const schema::ChunkSourceSplitterConfig& config, const Field& at) {
  const std::vector<uint64_t> weights(config.weight().begin(), config.weight().end());
  if (config.output().empty()) {
    (at / "output")
        .refuse("is missing", R"(add one for each share, as in output { name: "test" })");
  } else if (config.weight_size() != config.output_size()) {
    (at / "weight")
        .refuse(fmt::format("got {} for {}", count_of(weights.size(), "weight"),
                            count_of(config.output_size(), "output")),
                "give one weight for each output");
  } else if (const uint64_t largest = std::ranges::max(weights);
             largest == 0 || largest > kLargestShare) {
    (at / "weight")
        .refuse(largest == 0 ? "all weights are 0" : fmt::format("{} is too large", largest),
                "give the outputs' shares, as in [95, 5]");
  }
  StageBlock block = {.kind = SplitterSpec{weights, config.by_content()},
                      .takes = {StageItem::kSources}};
  for (int i = 0; i < config.output_size(); ++i) {
    add_output(block, config.output(i), StageItem::kSources, (at / "output")[i]);
  }
  return block;
}

StageBlock read_pool(const schema::ShufflingChunkPoolConfig& config, const Field& at) {
  (at / "source_ingestion_threads").positive(config.source_ingestion_threads(), kMaxThreads);
  (at / "chunk_loading_threads").positive(config.chunk_loading_threads(), kMaxThreads);
  (at / "caching_threads").positive(config.caching_threads(), kMaxThreads);
  PoolSpec pool = {(at / "chunk_pool_size").positive(config.chunk_pool_size(), kLargestWindow)};
  const bool is_hanse = config.hanse_sampling_threshold() > 0;
  const PositionWeights weights = read_weights(config, is_hanse ? nullptr : "Hanse sampling", at);
  const double gamma = config.hanse_sampling_gamma();
  if (is_hanse) {
    refuse_unless(gamma >= 0, gamma, at / "hanse_sampling_gamma", "use 0 or more");
    pool.hanse = {gamma, weights};
  } else if (gamma != 1) {
    warn_unused("Hanse sampling", at / "hanse_sampling_gamma");
  }

  StageBlock block = {.takes = {StageItem::kSources}};
  add_output(block, config.output(), StageItem::kGames, at / "output");
  if (config.has_cachehit_output()) {
    pool.cache_size = std::min<uint64_t>(config.position_cache_size(), kLargestWindow);
    if (pool.cache_size == 0) {
      (at / "cachehit_output")
          .warn("the cache holds nothing without a position_cache_size",
                "give it one, in positions");
    }
    block.takes.push_back(StageItem::kCacheRequests);
    add_output(block, config.cachehit_output(), StageItem::kPositions, at / "cachehit_output");
  } else if (config.position_cache_size() > 0) {
    warn_unused("cachehit_output", at / "position_cache_size");
  }
  block.kind = pool;
  return block;
}

StageBlock read_rescorer(const schema::ChunkRescorerConfig& config, const Field& at) {
  RescorerSpec rescorer = {.syzygy_paths = config.syzygy_paths(),
                           .gaviota_paths = config.gaviota_paths(),
                           .policy_temperature = config.dist_temp(),
                           .policy_offset = config.dist_offset(),
                           .policy_boost = config.dtz_boost(),
                           .short_term_decay = config.st_q_theta()};
  (at / "syzygy_paths").check_path(config.syzygy_paths());
  (at / "gaviota_paths").check_path(config.gaviota_paths());
  refuse_unless(config.dist_temp() > 0, config.dist_temp(), at / "dist_temp", "use more than 0");
  refuse_unless(config.dist_offset() > -1, config.dist_offset(), at / "dist_offset",
                "use more than -1");
  refuse_unless(config.st_q_theta() >= 0 && config.st_q_theta() <= 1, config.st_q_theta(),
                at / "st_q_theta", "use 0 to 1");
  if (config.dtz_boost() != 0 && config.syzygy_paths().empty()) {
    warn_unused("syzygy_paths", at / "dtz_boost");
  }
  if (config.new_input_format() != -1) rescorer.input_format = config.new_input_format();
  if (config.has_deblunder_threshold() && config.has_deblunder_width()) {
    rescorer.deblunder = {config.deblunder_threshold(), config.deblunder_width()};
  } else if (config.has_deblunder_threshold()) {
    warn_unused("deblunder_width", at / "deblunder_threshold");
  } else if (config.has_deblunder_width()) {
    warn_unused("deblunder_threshold", at / "deblunder_width");
  }
  return {.kind = rescorer,
          .takes = {StageItem::kGames},
          .outputs = read_threads_and_output(config, StageItem::kGames, at)};
}

PositionWeights read_focus(const schema::DiffFocusConfig& config, const Field& at) {
  if (config.q_weight() + config.pol_scale() <= 0)
    at.refuse("the focus's q_weight and pol_scale sum to 0 or less", "make the sum positive");
  if (config.min() <= 0 && config.slope() <= 0)
    at.refuse("the focus keeps no position", "make its min or its slope positive");
  return {.diff_focus = true,
          .q_weight = config.q_weight(),
          .policy_scale = config.pol_scale(),
          .alpha = config.slope(),
          .beta = config.min()};
}

StageBlock read_unpacker(const schema::ChunkUnpackerConfig& config, const Field& at) {
  // Below this, the loader would read over 10,000 games for each position, and seem to hang.
  constexpr float kMinRate = 1e-6F;
  const bool counts = config.has_position_count();
  UnpackerSpec unpacker = {.rate = config.position_sampling_rate(),
                           .weights = read_weights(config, counts ? nullptr : "position_count", at),
                           .uses_old_ply_counts = config.use_old_ply_counts()};
  if (config.has_diff_focus()) unpacker.focus = read_focus(config.diff_focus(), at / "diff_focus");
  if (counts && unpacker.focus)
    (at / "diff_focus").refuse("excludes position_count", "use position_sampling with that");
  refuse_unless(unpacker.rate >= kMinRate && unpacker.rate <= 1, unpacker.rate,
                at / "position_sampling_rate", "use 1e-6 to 1");
  if (counts)
    unpacker.count = (at / "position_count").positive(config.position_count(), kLargestCount);
  if (counts && config.has_position_sampling_rate()) {
    (at / "position_count").refuse("excludes position_sampling_rate", "remove one of the two");
  }

  StageBlock block = {.takes = {StageItem::kGames},
                      .outputs = read_threads_and_output(config, StageItem::kPositions, at)};
  if (config.has_prefetch_count() != config.has_prefetch_output()) {
    (at / (config.has_prefetch_count() ? "prefetch_count" : "prefetch_output"))
        .refuse("needs both prefetch_count and prefetch_output", "give both, or neither");
  } else if (config.has_prefetch_count() && unpacker.count != 1) {
    (at / "prefetch_count").refuse("needs position_count: 1", "add that, or remove the cache");
  }
  if (config.has_prefetch_output()) {
    unpacker.prefetch = std::min<int64_t>(config.prefetch_count(), kLargestCount);
    add_output(block, config.prefetch_output(), StageItem::kCacheRequests, at / "prefetch_output");
  }
  block.kind = unpacker;
  return block;
}

StageBlock read_sampler(const schema::ShufflingFrameSamplerConfig& config, const Field& at) {
  const int64_t threads = (at / "threads").positive(config.threads(), kMaxThreads);
  const int64_t each =
      (at / "reservoir_size_per_thread")
          .positive(config.reservoir_size_per_thread(), kLargestReservoir / threads);
  return {.kind = SamplerSpec{each * threads},
          .takes = {StageItem::kPositions},
          .outputs = {read_queue(config.output(), StageItem::kPositions, at / "output")}};
}

StageBlock read_batcher(const schema::TensorGeneratorConfig& config, const Field& at) {
  return {.kind = BatcherSpec{(at / "batch_size").positive(config.batch_size(), kLargestBatch),
                              config.mirror_files()},
          .takes = {StageItem::kPositions},
          .outputs = read_threads_and_output(config, StageItem::kBatches, at)};
}

std::vector<std::string> type_blocks(const schema::StageConfig& config) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  schema::StageConfig::GetReflection()->ListFields(config, &fields);
  std::vector<std::string> names;
  for (const auto* field : fields) {
    if (field->message_type() != nullptr) names.emplace_back(field->name());
  }
  return names;
}

}  // namespace

std::optional<StageBlock> read_stage_block(const schema::StageConfig& config, const Field& at) {
  const std::vector<std::string> types = type_blocks(config);
  if (types.size() != 1) {
    at.refuse(types.empty() ? "has no type block"
                            : fmt::format("has several type blocks: {}", fmt::join(types, ", ")),
              "give each stage exactly one, such as chunk_rescorer {}");
    return std::nullopt;
  }
  const Field block = at / types.front();
  if (config.has_file_path_provider()) return read_provider(config.file_path_provider(), block);
  if (config.has_chunk_source_loader()) {
    return read_source_loader(config.chunk_source_loader(), block);
  }
  if (config.has_chunk_source_splitter()) {
    return read_splitter(config.chunk_source_splitter(), block);
  }
  if (config.has_shuffling_chunk_pool()) return read_pool(config.shuffling_chunk_pool(), block);
  if (config.has_chunk_rescorer()) return read_rescorer(config.chunk_rescorer(), block);
  if (config.has_chunk_unpacker()) return read_unpacker(config.chunk_unpacker(), block);
  if (config.has_shuffling_frame_sampler()) {
    return read_sampler(config.shuffling_frame_sampler(), block);
  }
  if (config.has_tensor_generator()) return read_batcher(config.tensor_generator(), block);
  if (config.has_simple_chunk_extractor()) {
    return StageBlock{ExtractorSpec{},
                      {StageItem::kSources},
                      {read_queue(config.simple_chunk_extractor().output(), StageItem::kGames,
                                  block / "output")}};
  }
  return StageBlock{
      JoinSpec{},
      {StageItem::kPositions},
      {read_queue(config.join_positions().output(), StageItem::kPositions, block / "output")}};
}

}  // namespace tabiya::leela
