#include <regex>

#include "tests/leela/config/example.h"
#include "tests/leela/config/yaml_example.h"

namespace tabiya::leela {
namespace {

using example::edited;
using example::kYaml;
using example::parse;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(YamlConfig, BecomesATextprotoThatSaysTheSame) {
  const Config config = parse(kYaml);
  EXPECT_THAT(config.warnings, ElementsAre());
  EXPECT_THAT(config.training_warnings, ElementsAre());
  EXPECT_EQ(config.training.checkpoint_path, "networks/v1.5");
  EXPECT_THAT(config.exports.destinations, ElementsAre("networks/v1.5/v1.5-{step}.pb.gz"));
  EXPECT_EQ(config.loader.batch_size("test"), 4);
  EXPECT_EQ(parse(config.text).text, config.text);
}

TEST(YamlConfig, IsTheSameHoweverItIsSaved) {
  const auto with_all = [](const char* from, const char* to) {
    return std::regex_replace(kYaml, std::regex(from), to);
  };
  for (const std::string& text :
       {with_all("\n", "\r\n"), with_all("\n", " \t\n\n"), with_all("\n", "  # caf\xe9\n"),
        with_all("'", "\""), with_all(" ", "\u00a0"), "\xEF\xBB\xBF" + kYaml,
        "%YAML 1.2\n---\n" + kYaml + "...\n", edited("0.002", "2e-3", kYaml),
        edited("chunks: 20", "chunks: 2_0", kYaml), edited("'data/'", "['data/']", kYaml)}) {
    EXPECT_EQ(parse(text).text, parse(kYaml).text) << text;
  }
}

TEST(YamlConfig, TakesAChoiceInAnyLetterCase) {
  EXPECT_EQ(parse(edited("gpu: 0", "gpu: ALL", kYaml) + "  policy: Classical\n").text,
            parse(edited("gpu: 0", "gpu: all", kYaml) + "  policy: classical\n").text);
}

TEST(YamlConfig, NamesAnEmptyFileAndAMarkdownFence) {
  EXPECT_THAT(example::error_of("---\n# nothing\n"), HasSubstr("c: the file has no keys"));
  EXPECT_THAT(example::error_of("```yaml\n" + kYaml + "```\n"), HasSubstr("Markdown"));
}

TEST(YamlConfig, NamesEachMistakeWithItsLine) {
  const std::vector<example::Case> cases = {
      {"batch_size", "batch_sise",
       "c:8:3: training: unknown key \"batch_sise\"\n  fix: did you mean batch_size?"},
      {"filters: 4", "filters: many", "c:21:3: model.filters: \"many\" is not a number"},
      {"se_ratio: 2", "se_ratio: 3", "c:23:3: model.se_ratio: 3 does not divide"},
      {"se_ratio: 2", "se_ratio: 2\n  se_ratio: 2", "c:24:3: model.se_ratio: is given twice"},
      {"se_ratio: 2", "se_ratio: 2\n  policy: atention", "did you mean attention?"},
      {"  test_steps: 3\n", "", "training.test_steps: is missing"},
      {"test_steps: 3", "test_steps: 0", "c:10:3: training.test_steps:"},
      {"0.02, ", "", "c:13:3: training.lr_values: the boundaries need 2 rates, not 1"},
      {"  path", "\tpath", "c:19:"},
      {"gpu: 0", "gpu: first", "c:2:1: gpu: \"first\" names no GPU"}};
  for (const auto& [from, to, expected] : cases)
    EXPECT_THAT(example::error_of(edited(from, to, kYaml)), HasSubstr(expected));
  EXPECT_THAT(parse(kYaml + "  encoder_heads: 4\n").warnings,
              ElementsAre(HasSubstr("c:24:3: model.encoder_heads: has no effect without")));
}

TEST(YamlConfig, APolicyHeadThatCrashesLc0IsUnplayableUnlessThatIsAllowed) {
  const std::string wide = kYaml + "  policy: 'attention'\n  pol_embedding_size: 128\n";
  EXPECT_THAT(parse(wide).unplayable,
              ::testing::Contains(HasSubstr("BLAS (Eigen) backend may crash")));
  EXPECT_THAT(parse(wide, {.assignments = {"export.allow_unplayable=true"}}).unplayable,
              ElementsAre());
}

TEST(YamlConfig, RatesWarmUpAndStartAgainWithEachRun) {
  const RateSchedule schedule =
      parse(kYaml, {.assignments = {"training.warmup_steps=2"}}).training.schedule;
  std::vector<float> rates;
  for (const int64_t step : {0, 1, 3, 4, 5, 6, 10}) rates.push_back(schedule.at(step));
  EXPECT_THAT(rates, ElementsAre(0.01F, 0.02F, 0.02F, 0.002F, 0.002F, 0.02F, 0.002F));
}

TEST(YamlConfig, FlagsTakeItsOwnKeysAndThoseOfATextproto) {
  const Config config = parse(
      kYaml,
      {.assignments = {"model.filters=8", "model.defaults.compute_dtype=BF16"}, .batch_size = 6});
  EXPECT_EQ(config.model.tower()->filters, 8);
  EXPECT_EQ(config.model.compute_dtype, DType::kBF16);
  EXPECT_EQ(config.loader.batch_size(), 6);
  const std::string apart = edited("input:", "input_test: 'old/'\n  input_train:", kYaml);
  EXPECT_EQ(parse(apart, {.data_directory = "new"}).text,
            parse(kYaml, {.data_directory = "new"}).text);
}

}  // namespace
}  // namespace tabiya::leela
