#include "tabiya/leela/config/stage_block.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

namespace tabiya::leela {
namespace {

constexpr int64_t kAny = std::numeric_limits<int64_t>::max();
constexpr int64_t kMostThreads = 4096;
constexpr int64_t kLargestWindow = int64_t{1} << 62;
constexpr int64_t kLargestReservoir = int64_t{1} << 32;
constexpr int64_t kLargestBatch = 1 << 20;
constexpr uint64_t kLargestShare = uint64_t{1} << 40;

void refuse_unsupported(const std::string& what, const Field& at,
                        const std::string& fix = "remove it") {
  at.refuse(what + " is not supported yet", fix);
}

void warn_unused(const std::string& needed, const Field& at) {
  at.warn("has no effect without " + needed, "remove it");
}

/// Returns the output's name.
std::string read_queue(const schema::QueueConfig& config, const Field& at) {
  (at / "queue_capacity").positive(config.queue_capacity(), kAny);
  if (config.overflow_behavior() != schema::QueueConfig::BLOCK) {
    refuse_unsupported("a queue that drops items", at / "overflow_behavior", "use BLOCK");
  }
  return config.name();
}

/// For the stages that have `threads` and one output.
std::vector<std::string> read_threads_and_output(const auto& config, const Field& at) {
  (at / "threads").positive(config.threads(), kMostThreads);
  return {read_queue(config.output(), at / "output")};
}

void check_position_sampling(const auto& stage, const std::string& needed, const Field& at) {
  if (!stage.has_position_sampling()) return;
  const schema::PositionSamplingConfig& config = stage.position_sampling();
  if (config.diff_focus_q_weight() + config.diff_focus_pol_scale() == 0) {
    (at / "position_sampling")
        .refuse("diff_focus_q_weight and diff_focus_pol_scale sum to 0, and their sum is a divisor",
                "make the sum positive");
  }
  warn_unused(needed, at / "position_sampling");
}

StageBlock read_provider(const schema::FilePathProviderConfig& config, const Field& at) {
  if (config.directory().empty()) {
    (at / "directory").refuse("is missing", "name the folder of games, here or with --data");
  }
  (at / "directory").check_path(config.directory());
  return {.kind = ProviderSpec{config.directory()},
          .gives = StageItem::kPaths,
          .outputs = {read_queue(config.output(), at / "output")}};
}

StageBlock read_source_loader(const schema::ChunkSourceLoaderConfig& config, const Field& at) {
  return {.kind = SourceLoaderSpec{},
          .takes = StageItem::kPaths,
          .gives = StageItem::kSources,
          .outputs = read_threads_and_output(config, at)};
}

StageBlock read_splitter(const schema::ChunkSourceSplitterConfig& config, const Field& at) {
  const std::vector<uint64_t> weights(config.weight().begin(), config.weight().end());
  if (config.output().empty()) {
    (at / "output")
        .refuse("is missing", R"(add one for each share, as in output { name: "test" })");
  } else if (config.weight_size() != config.output_size()) {
    (at / "weight")
        .refuse(
            fmt::format("{} weights do not fit {} outputs", weights.size(), config.output_size()),
            "give one weight for each output");
  } else if (const uint64_t largest = std::ranges::max(weights);
             largest == 0 || largest > kLargestShare) {
    (at / "weight")
        .refuse(largest == 0 ? "all weights are 0" : fmt::format("{} is too large", largest),
                "give the outputs' shares, as in [95, 5]");
  }
  StageBlock block = {
      .kind = SplitterSpec{weights}, .takes = StageItem::kSources, .gives = StageItem::kSources};
  std::set<std::string> names;
  for (int i = 0; i < config.output_size(); ++i) {
    const Field output = (at / "output")[i];
    block.outputs.push_back(read_queue(config.output(i), output));
    if (!names.insert(block.outputs.back()).second) {
      (output / "name")
          .refuse("an earlier output is also named " + in_quotes(block.outputs.back()),
                  "give each output a name of its own");
    }
  }
  return block;
}

std::optional<StageBlock> read_pool(const schema::ShufflingChunkPoolConfig& config,
                                    const Field& at) {
  (at / "source_ingestion_threads").positive(config.source_ingestion_threads(), kMostThreads);
  (at / "chunk_loading_threads").positive(config.chunk_loading_threads(), kMostThreads);
  (at / "caching_threads").positive(config.caching_threads(), kMostThreads);
  if (config.hanse_sampling_threshold() > 0) {
    refuse_unsupported("Hanse sampling", at / "hanse_sampling_threshold",
                       "remove it, and give the unpacker a position_sampling_rate");
  }
  if (config.hanse_sampling_gamma() != 1) {
    warn_unused("Hanse sampling", at / "hanse_sampling_gamma");
  }
  if (config.position_cache_size() > 0) warn_unused("cachehit_output", at / "position_cache_size");
  check_position_sampling(config, "Hanse sampling", at);
  StageBlock block = {
      .kind = PoolSpec{(at / "chunk_pool_size").positive(config.chunk_pool_size(), kLargestWindow)},
      .takes = StageItem::kSources,
      .gives = StageItem::kGames,
      .outputs = {read_queue(config.output(), at / "output")}};
  if (!config.has_cachehit_output()) return block;
  refuse_unsupported("the position cache", at / "cachehit_output");
  return std::nullopt;
}

StageBlock read_rescorer(const schema::ChunkRescorerConfig& config, const Field& at) {
  if (!config.syzygy_paths().empty())
    refuse_unsupported("tablebase rescoring", at / "syzygy_paths");
  if (!config.gaviota_paths().empty()) {
    refuse_unsupported("tablebase rescoring", at / "gaviota_paths");
  }
  if (config.dist_temp() != 1) refuse_unsupported("changing the policy", at / "dist_temp");
  if (config.dist_offset() != 0) refuse_unsupported("changing the policy", at / "dist_offset");
  if (config.dtz_boost() != 0) refuse_unsupported("changing the policy", at / "dtz_boost");
  if (config.new_input_format() != -1) {
    refuse_unsupported("changing the input format", at / "new_input_format");
  }
  if (config.has_deblunder_threshold() && config.has_deblunder_width()) {
    refuse_unsupported("deblundering", at / "deblunder_threshold", "remove it and deblunder_width");
  } else if (config.has_deblunder_threshold()) {
    warn_unused("deblunder_width", at / "deblunder_threshold");
  } else if (config.has_deblunder_width()) {
    warn_unused("deblunder_threshold", at / "deblunder_width");
  }
  const float decay = config.st_q_theta();
  if (decay < 0 || decay > 1) {
    (at / "st_q_theta").refuse(fmt::format("{} is out of range", decay), "use 0 to 1");
  }
  return {.kind = RescorerSpec{decay},
          .takes = StageItem::kGames,
          .gives = StageItem::kGames,
          .outputs = read_threads_and_output(config, at)};
}

std::optional<StageBlock> read_unpacker(const schema::ChunkUnpackerConfig& config,
                                        const Field& at) {
  const float rate = config.position_sampling_rate();
  if (rate <= 0 || rate > 1) {
    (at / "position_sampling_rate")
        .refuse(fmt::format("{} is out of range", rate), "use more than 0 and at most 1");
  }
  if (config.has_position_count()) {
    refuse_unsupported("sampling by count", at / "position_count", "use position_sampling_rate");
  }
  if (config.has_prefetch_count()) refuse_unsupported("the position cache", at / "prefetch_count");
  check_position_sampling(config, "position_count", at);
  StageBlock block = {.kind = UnpackerSpec{rate},
                      .takes = StageItem::kGames,
                      .gives = StageItem::kPositions,
                      .outputs = read_threads_and_output(config, at)};
  if (!config.has_prefetch_output()) return block;
  refuse_unsupported("the position cache", at / "prefetch_output");
  return std::nullopt;
}

StageBlock read_sampler(const schema::ShufflingFrameSamplerConfig& config, const Field& at) {
  const int64_t threads = (at / "threads").positive(config.threads(), kMostThreads);
  const int64_t each =
      (at / "reservoir_size_per_thread")
          .positive(config.reservoir_size_per_thread(), kLargestReservoir / threads);
  return {.kind = SamplerSpec{each * threads},
          .takes = StageItem::kPositions,
          .gives = StageItem::kPositions,
          .outputs = {read_queue(config.output(), at / "output")}};
}

StageBlock read_batcher(const schema::TensorGeneratorConfig& config, const Field& at) {
  return {.kind = BatcherSpec{(at / "batch_size").positive(config.batch_size(), kLargestBatch)},
          .takes = StageItem::kPositions,
          .gives = StageItem::kBatches,
          .outputs = read_threads_and_output(config, at)};
}

std::vector<std::string> type_blocks(const schema::StageConfig& config) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  schema::StageConfig::GetReflection()->ListFields(config, &fields);
  std::vector<std::string> names;
  for (const auto* field : fields) {
    if (field->message_type() != nullptr) names.push_back(field->name());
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
  refuse_unsupported("this stage", block,
                     config.has_simple_chunk_extractor() ? "use a shuffling_chunk_pool"
                                                         : "use a single stream of positions");
  return std::nullopt;
}

}  // namespace tabiya::leela
