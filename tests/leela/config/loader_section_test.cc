#include "tests/leela/config/example.h"

namespace tabiya::leela::example {
namespace {

using namespace ::testing;

/// A case that writes `fields` into the example's empty block of that type.
Case in_block(const std::string& type, const std::string& fields, const std::string& expected) {
  return {type + " {}", type + " { " + fields + " }", "]." + type + "." + expected};
}

Case splitter(const std::string& fields, const std::string& expected) {
  return {R"(stage { name: "pool" input: "sources")",
          R"(stage { name: "split" input: "sources" chunk_source_splitter { )" + fields +
              R"( } } stage { name: "pool" input: "split.a")",
          expected};
}

TEST(ConfigLoader, HasUpstreamsDefaults) {
  const LoaderSpec loader = parse(edited("sampler {}", "sampler { threads: 3 }")).loader;
  ASSERT_EQ(loader.stages.size(), 7U);
  EXPECT_EQ(std::get<ProviderSpec>(loader.stages[0].kind).directory, "games");
  EXPECT_EQ(std::get<PoolSpec>(loader.stages[2].kind).window, 100'000);
  EXPECT_EQ(std::get<RescorerSpec>(loader.stages[3].kind).short_term_decay, 5.0F / 6);
  EXPECT_EQ(std::get<UnpackerSpec>(loader.stages[4].kind).rate, 1);
  EXPECT_EQ(std::get<SamplerSpec>(loader.stages[5].kind).reservoir, 3'000'000);
  EXPECT_EQ(loader.batch_size(), 1024);
  EXPECT_EQ(loader.stages[2].place, "c:5:3");
}

TEST(ConfigLoader, WiresNamedOutputsAliasesAndLaterStages) {
  const LoaderSpec loader = parse(edited(R"(stage { name: "pool" input: "sources")", R"(
    output: "test:b.out"
    stage { name: "b" input: "u" tensor_generator { output { name: "out" } } }
    stage { name: "u" input: "p" chunk_unpacker {} }
    stage { name: "p" input: "split.test" shuffling_chunk_pool {} }
    stage { name: "split" input: "sources"
            chunk_source_splitter { output { name: "train" } output { name: "test" } weight: [9, 1] } }
    stage { name: "pool" input: "split.train")"))
                                .loader;
  EXPECT_THAT(loader.outputs,
              ElementsAre(Pair("", FieldsAre(10, 0)), Pair("test", FieldsAre(2, 0))));
  EXPECT_THAT(loader.stages[4].inputs, ElementsAre(FieldsAre(5, 1)));
  EXPECT_THAT(loader.stages[6].inputs, ElementsAre(FieldsAre(5, 0)));
  EXPECT_THAT(std::get<SplitterSpec>(loader.stages[5].kind).weights, ElementsAre(9, 1));
}

TEST(ConfigLoader, RefusesABrokenGraph) {
  const std::string output = "output: \"batches\"";
  const auto extra = [&](const std::string& text, const std::string& expected) {
    return Case{output, text + " " + output, expected};
  };
  expect_refusals({
      {"chunk_rescorer {}", "", "c:6:3: data_loader.stage[3]: has no type block"},
      {"chunk_rescorer {}", "chunk_rescorer {} chunk_unpacker {}",
       "c:6:3: data_loader.stage[3]: has several"},
      {"input: \"pool\"", "input: \"pol\"",
       "c:6:28: data_loader.stage[3].input[0]: no stage is named \"pol\"\n  fix: did you mean "
       "pool?"},
      {"input: \"pool\"", "input: \"pool.x\"",
       "c:6:28: data_loader.stage[3].input[0]: there is no output"},
      {"pool {}", "pool { output { name: \"x\" } }", "did you mean pool.x?"},
      {"input: \"pool\"", "input: \"files\"", "\"files\" gives paths, but games are needed"},
      {"input: \"pool\"", "",
       "c:6:3: data_loader.stage[3].input: this stage takes one input, not 0"},
      {"file_path", "input: \"pool\" file_path",
       "c:3:25: data_loader.stage[0].input: this stage takes no input"},
      {"input: \"rescorer\"", "input: \"pool\"", "nothing reads the output \"rescorer\""},
      extra(R"(stage { name: "x" join_positions {} })",
            "stage[7].input: this stage takes one input, not 0"),
      {output, "output: \"sampler\"", "c:10:3: data_loader.output[0]: \"sampler\" gives positions"},
      {output, "output: \"test:batches\"",
       "c:10:3: data_loader.output: there is no output without"},
      extra(output, "data_loader.output[1]: an earlier output also has the alias"),
      extra("stage { file_path_provider { directory: \"x\" } }",
            "c:10:3: data_loader.stage[7].name: is missing"),
      extra(R"(stage { name: "pool" file_path_provider { directory: "x" } })",
            "c:10:11: data_loader.stage[7].name: an earlier stage"),
      extra(R"(stage { name: "a.b" file_path_provider { directory: "x" } })", "has a dot"),
      extra(R"(stage { name: "x" file_path_provider { directory: "x" } })",
            "c:10:3: data_loader.stage[7]: nothing reads the output \"x\""),
      extra(
          R"(stage { name: "x" input: "y" chunk_rescorer {} } stage { name: "y" input: "x" chunk_rescorer {} })",
          "c:10:21: data_loader.stage[7].input: \"x\" is in a cycle"),
      splitter(R"(output { name: "a" } output { name: "b" } weight: [1, 1])",
               "nothing reads the output \"split.b\""),
      splitter(R"(output { name: "a" } weight: [1, 1])",
               "splitter.weight: got 2 weights for 1 output"),
      splitter(R"(output { name: "a" } weight: 0)", "splitter.weight: all weights are 0"),
      splitter(R"(output { name: "a" } weight: 18446744073709551615)", "is too large"),
      splitter(R"(output { name: "a" } output { name: "a" } weight: [1, 1])",
               "output[1].name: an earlier output"),
  });
}

TEST(ConfigLoader, RefusesSizesOutOfRange) {
  expect_refusals({
      {"\"games\"", "\"\"",
       "c:3:46: data_loader.stage[0].file_path_provider.directory: is missing"},
      in_block("chunk_source_loader", "threads: 0", "threads: is 0"),
      in_block("chunk_source_loader", "output { queue_capacity: 0 }",
               "output.queue_capacity: is 0"),
      in_block("shuffling_chunk_pool", "chunk_pool_size: 0", "chunk_pool_size: is 0"),
      in_block("shuffling_chunk_pool", "chunk_loading_threads: 0", "chunk_loading_threads: is 0"),
      in_block("chunk_rescorer", "st_q_theta: 2", "st_q_theta: 2 is out of range"),
      in_block("chunk_rescorer", "dist_temp: 0", "dist_temp: 0 is out of range"),
      in_block("chunk_rescorer", "dist_offset: -1", "dist_offset: -1 is out of range"),
      in_block("chunk_rescorer", "dtz_boost: nan", "dtz_boost: "),
      in_block("shuffling_chunk_pool", "hanse_sampling_threshold: 1 hanse_sampling_gamma: -1",
               "hanse_sampling_gamma: -1 is out"),
      in_block("chunk_unpacker", "position_count: 0", "position_count: is 0"),
      in_block("chunk_unpacker", "position_count: 1 position_sampling { default_weight: -1 }",
               "position_sampling.default_weight: -1"),
      in_block("chunk_unpacker", "position_sampling_rate: 0", "position_sampling_rate: 0 is out"),
      in_block("chunk_unpacker", "position_sampling_rate: 1.5", "position_sampling_rate: 1.5 is"),
      in_block("chunk_unpacker", "position_sampling { diff_focus_pol_scale: 0 }",
               "position_sampling: "),
      in_block("shuffling_frame_sampler", "reservoir_size_per_thread: 0",
               "reservoir_size_per_thread: is 0"),
      in_block("shuffling_frame_sampler",
               "threads: 4 reservoir_size_per_thread: 4611686018427387904",
               "reservoir_size_per_thread: 4611686018427387904 is too large"),
      in_block("tensor_generator", "batch_size: 0", "batch_size: is 0"),
  });
}

TEST(ConfigLoader, ACachesHitsMustRejoinItsMisses) {
  std::string text = edited(R"("sources" shuffling_chunk_pool {})", R"("sources" input: "unpacker.p"
      shuffling_chunk_pool { cachehit_output { name: "h" } position_cache_size: 9 })");
  text = edited("unpacker {}",
                R"(unpacker { position_count: 1 prefetch_count: 2 prefetch_output { name: "p" } })",
                text);
  const auto error_with = [&](const std::string& stages) {
    return error_of(edited(R"(stage { name: "batches" input: "sampler")",
                           stages + R"( stage { name: "batches" input: "last")", text));
  };
  EXPECT_EQ(error_with(R"(stage { name: "last" input: ["pool.h", "sampler"] join_positions {} })"),
            "");
  EXPECT_EQ(error_with(R"(stage { name: "x" input: "pool.h" shuffling_frame_sampler {} }
                          stage { name: "last" input: ["sampler", "x"] join_positions {} })"),
            "");
  EXPECT_THAT(error_with(R"(stage { name: "last" input: "pool.h" join_positions {} })"),
              HasSubstr("hits, but not its misses"));
  EXPECT_THAT(error_of(text), HasSubstr("nothing reads the output \"pool.h\""));
  EXPECT_THAT(error_of(edited(R"(input: "unpacker.p")", "", text)),
              HasSubstr("takes two inputs, not 1"));
}

TEST(ConfigLoader, RefusesByNameWhatItCannotDo) {
  expect_refusals({
      in_block("chunk_rescorer", "new_input_format: 3", "new_input_format: batches and models"),
      in_block("chunk_unpacker", "position_count: 1 position_sampling_rate: 1",
               "position_count: excludes"),
      in_block("chunk_unpacker", "position_count: 1 prefetch_count: 1",
               "prefetch_count: needs both"),
      {R"(input: "pool" chunk_rescorer {})",
       R"(input: "x" chunk_rescorer { syzygy_paths: "a" } }
          stage { name: "x" input: "pool" chunk_rescorer { syzygy_paths: "b" })",
       "stage[4].chunk_rescorer.syzygy_paths: differs from that of the stage \"rescorer\""},
  });
  EXPECT_EQ(error_of(edited("rescorer {}",
                            "rescorer { syzygy_paths: '' dist_temp: 1 new_input_format: -1 }")),
            "");
  EXPECT_EQ(error_of(edited("loader {}", "loader { frame_format: V7TrainingData }")), "");
}

TEST(ConfigLoader, WarnsOfFieldsThatHaveNoEffect) {
  expect_warnings(
      &Config::warnings,
      {
          in_block("shuffling_chunk_pool", "position_sampling {}",
                   "position_sampling: has no effect"),
          in_block("shuffling_chunk_pool", "hanse_sampling_gamma: 2",
                   "hanse_sampling_gamma: has no effect"),
          in_block("shuffling_chunk_pool", "position_cache_size: 2",
                   "position_cache_size: has no effect"),
          in_block("chunk_unpacker", "position_sampling {}", "position_sampling: has no effect"),
          in_block("chunk_unpacker", "position_count: 1 position_sampling { diff_focus_tau: 2 }",
                   "position_sampling.diff_focus_tau: has no effect"),
          in_block("chunk_rescorer", "dtz_boost: 1", "dtz_boost: has no effect"),
          in_block("chunk_rescorer", "deblunder_threshold: 1",
                   "deblunder_threshold: has no effect"),
          in_block("chunk_rescorer", "deblunder_width: 1", "deblunder_width: has no effect"),
      });
}

TEST(ConfigLoader, WarnsOfShortTermTargetsWithoutARescorer) {
  std::string text = edited("value {", "value { value_type: ST");
  EXPECT_THAT(parse(text).training_warnings, IsEmpty());
  text = edited(R"(stage { name: "rescorer" input: "pool" chunk_rescorer {} })", "", text);
  EXPECT_THAT(parse(edited("\"rescorer\"", "\"pool\"", text)).training_warnings,
              ElementsAre(StartsWith("c:2:1: data_loader: a loss has value_type ST")));
}

}  // namespace
}  // namespace tabiya::leela::example
