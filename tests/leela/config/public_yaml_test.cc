// YAML configs of the kinds that Maia and forks of the TensorFlow trainer publish.

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/loader/selection.h"
#include "tests/leela/config/example.h"
#include "tests/leela/config/yaml_example.h"
#include "tests/support/shared_data.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::example {
namespace {

using namespace ::testing;

Config load(const std::string& name, const ConfigOverrides& overrides = {}) {
  return load_config(testing::fixture("configs/" + name), overrides);
}

std::string text_of(const std::string& name) {
  return read_file(testing::fixture("configs/" + name), 1 << 20);
}

const ProviderSpec& provider_of(const Config& config, const std::string& alias) {
  return std::get<ProviderSpec>(config.loader.stage_before<ProviderSpec>(alias)->kind);
}

TEST(MaiaConfig, TakesAllGamesTheFilesNameAndNoMovesLeftHead) {
  const Config config = load("yaml-maia.yaml");
  EXPECT_THAT(config.warnings, IsEmpty());
  EXPECT_EQ(config.name, "yaml-maia");
  EXPECT_EQ(config.training.checkpoint_path, "models/configs/yaml-maia");
  EXPECT_THAT(config.model.movesleft_heads, IsEmpty());
  for (const auto& [alias, folder] : {std::pair("", "split/train/"), {"test", "split/test/"}}) {
    EXPECT_EQ(provider_of(config, alias).directory, folder);
    EXPECT_EQ(provider_of(config, alias).selection->newest_games, 0);
  }
  EXPECT_EQ(provider_of(load("yaml-maia.yaml", {.data_directory = "mine"}), "test").directory,
            "mine");
}

TEST(MaiaConfig, PatternsMatchFoldersOfGamesAndANameIsKept) {
  const testing::TempDir dir;
  for (const char* file : {"train/a/1.gz", "train/b/2.gz", "train/3.gz", "test/4.gz", "test2.gz"})
    write_file(dir / file, "");
  std::string text = edited("gpu: 0", "name: Maia-2200", text_of("yaml-maia.yaml"));
  text = edited("split/test/*", dir / "test", edited("split/train/*", dir / "train/*", text));
  const Config config = parse(text);
  EXPECT_EQ(config.name, "Maia-2200");
  EXPECT_THAT(select_files(provider_of(config, ""), {}).sources,
              UnorderedElementsAre("a/1.gz", "b/2.gz", "3.gz"));
  EXPECT_THAT(select_files(provider_of(config, "test"), {}).sources, ElementsAre("4.gz"));
}

TEST(MaiaConfig, AnotherConfigThatLacksTheMovesLeftWeightIsTold) {
  const std::string text = edited("  moves_left_loss_weight: 1.0\n", "", kYaml);
  EXPECT_THAT(parse(text).warnings, ElementsAre(HasSubstr("has no moves-left head")));
  EXPECT_THAT(error_of(text + "  moves_left: v1\n"),
              HasSubstr("moves_left_loss_weight: is missing"));
}

TEST(YamlRates, ABoundaryPastTheEndNeedsNoRate) {
  const RateSchedule schedule = load("yaml-lr-count.yaml").training.schedule;
  for (const int64_t step : {0, 39, 40, 900'000, 900'001}) EXPECT_EQ(schedule.at(step), 0.05F);
}

TEST(YamlRates, FollowTheCountOfBoundariesThatTheStepHasReached) {
  constexpr int kTotalSteps = 6;
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<int> boundaries(random() % 4);
    for (int& boundary : boundaries) boundary = static_cast<int>(random() % 9);
    std::vector<int> rates(1 + random() % 5);
    std::iota(rates.begin(), rates.end(), 1);
    const std::string text =
        edited("[0.02, 0.002]\n  lr_boundaries:\n    - 4",
               fmt::format("{}\n  lr_boundaries: {}", rates, boundaries), kYaml);
    SCOPED_TRACE(text);
    const auto reached = [&](int step) {
      return std::ranges::count_if(boundaries, [&](int at) { return at <= step % kTotalSteps; });
    };
    if (reached(kTotalSteps - 1) >= std::ssize(rates)) {
      EXPECT_THAT(error_of(text), HasSubstr("the boundaries need"));
      continue;
    }
    const Config config = parse(text);
    EXPECT_EQ(config.warnings.empty(), rates.size() == boundaries.size() + 1);
    for (int step = 0; step < 2 * kTotalSteps; ++step)
      EXPECT_EQ(config.training.schedule.at(step), rates[reached(step)]);
  }
}

TEST(ForkKeys, ThoseThatAreOffGetAWarningEach) {
  const Config config = load("yaml-fork-keys.yaml");
  for (const char* key :
       {":22:3: training: unknown key \"reset_opt\"", "\"weight_decay\"", "\"glu\""})
    EXPECT_THAT(config.warnings, Contains(HasSubstr(key)));
  const std::string text = text_of("yaml-fork-keys.yaml");
  EXPECT_THAT(parse(edited("reset_opt: false", "warmup_offset: 8444000", text)).warnings,
              Contains(HasSubstr("the warm-up counts from step 0")));
  EXPECT_THAT(error_of(edited("glu: false", "glu: true", text)), HasSubstr("unknown key \"glu\""));
  EXPECT_THAT(error_of(edited("decay: 0.0", "decay: 0.01", text)), HasSubstr("\"weight_decay\""));
}

TEST(ForkKeys, OnlyThoseThatChangeNothingAreAccepted) {
  for (const char* line : {"talking_heads: False", "use_rpe_q: no", "policy_next: false",
                           "value_q: off", "new_thing:", "new_size: 0", "embedding_style: 'old'",
                           "policy_embedding_size: 4", "quantize_weight_bits: 8"}) {
    const Config config = parse(kYaml + "  " + line + "\n");
    EXPECT_EQ(config.text, parse(kYaml).text) << line;
    EXPECT_THAT(config.warnings, ElementsAre(StartsWith("c:24:3: model: unknown key"))) << line;
  }
  // The last three are misspellings of keys that are on by default.
  for (const char* line :
       {"talking_heads: yes", "embedding_style: new", "policy_embedding_size: 8", "heads: [0]",
        "arc_encodng: false", "moves_lft: none", "pol_encoder_layer: 0"}) {
    EXPECT_THAT(error_of(kYaml + "  " + line + "\n"), StartsWith("c:24:3: model: unknown key"))
        << line;
  }
}

TEST(MaiaIndividualConfig, GetsOneRefusalWithTheCommandForTheSameJob) {
  EXPECT_THAT(error_of(text_of("yaml-maia-individual.yaml")),
              AllOf(StartsWith("c: is a config of maia-individual"), Not(HasSubstr("unknown key")),
                    EndsWith("`tabiya train --from base-net.pb.gz --pgn GAMES.pgn --player "
                             "player-one --out models/c --steps 40 --batch-size 16`")));
}

TEST(MaiaIndividualConfig, ItsCommandQuotesNamesAndMarksWhatIsMissing) {
  const std::string text = "dataset:\n  path: x\n  name: A; b\nmodel:\n  keep_weights: false\n";
  EXPECT_THAT(error_of(text),
              EndsWith("--from NET.pb.gz --pgn GAMES.pgn --player 'A; b' --out models/c`"));
}

}  // namespace
}  // namespace tabiya::leela::example
