#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/recipes/report/curves.h"
#include "tabiya/leela/recipes/report/report_data.h"
#include "tabiya/leela/run/personal_report.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

class Report : public ::testing::Test {
 protected:
  fs::path make_run(const std::string& name, int64_t batch_size = 32) const {
    const fs::path out = fs::canonical(dir.path()) / name;
    write_file(out / kPresetConfigName, preset_config_text({.name = "tiny",
                                                            .data = "games",
                                                            .out = out,
                                                            .games = 200,
                                                            .holds_out = true,
                                                            .batch_size = batch_size,
                                                            .steps = 300}));
    fs::create_directories(out / "checkpoints");
    return out;
  }

  /// The records are 100 steps apart.
  static void write_held_out(const fs::path& out, const std::vector<double>& losses,
                             int is_held_out = 1) {
    std::string lines;
    for (size_t i = 0; i < losses.size(); ++i) {
      lines += fmt::format(R"({{"step":{},"time":1,"loss":{},"is_held_out":{}}})", 100 * i,
                           losses[i], is_held_out) +
               '\n';
    }
    write_file(out / "metrics/tiny-held_out-sample/metrics.jsonl", lines);
  }

  json data() const { return report_data({StoredRun::open(run)}); }
  std::string verdict() const { return data()["verdict"]["text"]; }

  testing::TempDir dir;
  const fs::path run = make_run("run");
};

TEST_F(Report, TheVerdictTellsLearningFromOverfitting) {
  EXPECT_THAT(verdict(), HasSubstr("no loss"));
  write_held_out(run, {5, 4, 3.5, 3});
  EXPECT_EQ(verdict(), "The held-out loss fell from 5.000 to 3.000.");
  EXPECT_EQ(data()["verdict"]["status"], "Finished at step 300");
  write_held_out(run, {5, 3, 3.5, 4});
  EXPECT_THAT(verdict(), HasSubstr("lower at step 100 (3.000)"));
  EXPECT_EQ(data()["verdict"]["is_warning"], true);
  write_held_out(run, {5, 6});
  EXPECT_THAT(verdict(), HasSubstr("has not lowered"));
  write_held_out(run, {5, 4}, /*is_held_out=*/0);
  EXPECT_THAT(verdict(), Not(HasSubstr("held-out")));
  EXPECT_EQ(data()["verdict"]["commands"][0]["line"],
            "tabiya train --preset tiny --data games --out " + run.string());
}

TEST_F(Report, AGainIsClaimedOnlyIfItsIntervalExcludesZero) {
  for (const auto& [low, high, claim] :
       {std::tuple(5, 95, "stronger"), {-5, 95, "may be chance"}, {-95, -5, "weaker"}}) {
    write_file(run / "metrics/selfplay/metrics.jsonl", json{{"step", 0},
                                                            {"time", 1},
                                                            {"elo", (low + high) / 2},
                                                            {"elo_low", low},
                                                            {"elo_high", high}}
                                                           .dump());
    EXPECT_THAT(verdict(), HasSubstr(claim));
  }
  for (const auto& [low, claim] :
       {std::pair(0.01, "too large to be chance"), {-0.01, "may be chance"}}) {
    const PersonalReport personal = {
        .phases = {{.name = "all", .positions = 1234, .move_match = {0.5, 0.54, low, 0.07}}},
        .repertoire = {{.moves = {"e2e4", "c7c5"}}}};
    write_file(run / kPersonalReportName, personal.json());
    EXPECT_THAT(verdict(), HasSubstr("54.0% of 1,234 held-out positions, against 50.0%"));
    EXPECT_THAT(verdict(), HasSubstr(claim));
  }
  const json line = data()["runs"][0]["personal"]["repertoire"][0];
  EXPECT_EQ(line["move"]["san"], "c5");
  EXPECT_EQ(line["position"]["last"]["san"], "e4");
}

TEST_F(Report, APersonalNetIsFinishedOnlyWithACurrentMeasurement) {
  PresetPlan plan = {.name = kFineTuning,
                     .start = {{"base.pb.gz", StoredRun::open(run).config.model}},
                     .dated = {{"games", 200, true}},
                     .data = "games",
                     .out = run,
                     .games = 200,
                     .steps = 300};
  write_file(run / kPresetConfigName, preset_config_text(plan));
  write_file(run / "metrics/fine-tuned-held_out-sample/metrics.jsonl",
             R"({"step":300,"time":1,"loss":3,"is_held_out":1})");
  const auto expect_unfinished = [&] {
    EXPECT_EQ(data()["verdict"]["status"], "At step 300");
    EXPECT_THAT(verdict(), HasSubstr("yet to be blended"));
    EXPECT_THAT(data()["verdict"]["commands"][0].dump(), HasSubstr("Finish the run"));
    EXPECT_FALSE(data()["runs"][0].contains("personal"));
  };
  expect_unfinished();
  const auto measure = [&](int64_t step, int64_t games) {
    const PersonalReport personal = {
        .step = step, .trained_share = 0, .games = games, .phases = {{.name = "all"}}};
    write_file(run / kPersonalReportName, personal.json());
  };
  measure(200, 200);
  expect_unfinished();
  measure(300, 150);
  expect_unfinished();
  measure(300, 200);
  EXPECT_EQ(data()["verdict"]["status"], "Finished at step 300");
  EXPECT_THAT(verdict(), HasSubstr("it has the base net's weights"));
}

TEST_F(Report, ALongRunKeepsItsEndsAndItsShapeInFewPoints) {
  constexpr int64_t kSteps = 40'000;
  const std::string padding(500, ' ');  // The file is then so large that it is sampled.
  std::string lines;
  for (int64_t step = 1; step <= kSteps; ++step)
    lines +=
        fmt::format("{{\"step\":{0},\"time\":1,\"loss\":{0},\"lr\":null}}{1}\n", step, padding);
  write_file(run / "metrics/train/metrics.jsonl", lines + R"({"step":40001,"ti)");
  const std::vector<Curve> curves = read_curves(StoredRun::open(run));
  ASSERT_EQ(curves.size(), 1);
  EXPECT_FALSE(curves[0].tags.contains("lr"));
  const Series& loss = curves[0].tags.at("loss");
  ASSERT_EQ(loss.steps.size(), kMaxCurvePoints);
  EXPECT_EQ(loss.steps.front(), 1);
  EXPECT_EQ(loss.steps.back(), kSteps);
  for (size_t i = 0; i < loss.steps.size(); ++i) EXPECT_NEAR(loss.values[i], loss.steps[i], 0.5);
}

TEST_F(Report, ACopiedFolderShowsItsOwnFiles) {
  for (const char* net : {"tiny-00000900.pb.gz", "tiny-00001000.pb.gz", "zebra.pb.gz"})
    write_file(run / "nets" / net, "");
  write_held_out(run, {5, 3});
  fs::copy(run, dir / "copy", fs::copy_options::recursive);
  write_held_out(run, {5, 4});
  const StoredRun copy = StoredRun::open(dir / "copy");
  EXPECT_EQ(read_curves(copy).at(0).tags.at("loss").last(), 3);
  EXPECT_THAT(copy.net().value(), EndsWith("copy/nets/tiny-00001000.pb.gz"));
  fs::remove(dir / "copy/checkpoints");
  EXPECT_THAT(StoredRun::open(dir / "copy").net().value(), HasSubstr("copy/nets/"));
  write_file(dir / "copy" / kBestNetName, "");
  EXPECT_THAT(copy.net().value(), EndsWith("copy/best.pb.gz"));
  for (const char* no_run : {"nets", "nets/zebra.pb.gz"})
    EXPECT_THROW(StoredRun::open(run / no_run), Error);
}

TEST_F(Report, ADamagedPartIsNamedAndTheRestIsShown) {
  write_held_out(run, {5, 3});
  write_file(run / kPersonalReportName, "{");
  write_file(run / kBestNetName, "not a net");
  EXPECT_EQ(data()["runs"][0]["problems"].size(), 2);
  EXPECT_THAT(verdict(), HasSubstr("fell"));
}

TEST_F(Report, ALeadInPuzzlesWithinTheIntervalsMayBeChance) {
  const fs::path other = make_run("other");
  const auto rate = [](const fs::path& out, int rating) {
    const json record = {{"step", 0},
                         {"time", 1},
                         {"rating", rating},
                         {"rating_low", rating - 50},
                         {"rating_high", rating + 50}};
    write_file(out / "metrics/puzzles/metrics.jsonl", record.dump() + '\n');
  };
  const auto comparison = [&] {
    const json both = report_data({StoredRun::open(run), StoredRun::open(other)});
    return both["verdict"]["text"].get<std::string>();
  };
  rate(run, 1000);
  rate(other, 1060);
  EXPECT_THAT(comparison(), HasSubstr("may be chance"));
  rate(other, 1080);
  EXPECT_EQ(comparison(), "other has the highest puzzle rating, 1080, against 1000 for run.");
}

TEST_F(Report, AComparisonListsOnlyTheFieldsThatDiffer) {
  const fs::path other = make_run("other/run", 64);
  write_held_out(run, {5, 4});
  write_held_out(other, {5, 3});
  const json both = report_data({StoredRun::open(run), StoredRun::open(other)});
  EXPECT_THAT(both["verdict"]["text"].get<std::string>(),
              ::testing::StartsWith("other/run has the lowest held-out loss, 3.000"));
  std::map<std::string, json> fields;
  for (const json& each : both["differences"]) fields[each["path"]] = each["values"];
  EXPECT_EQ(fields["data_loader.stage[batches].tensor_generator.batch_size"], json({"32", "64"}));
  EXPECT_FALSE(fields.contains("training.checkpoint.path"));
  EXPECT_FALSE(fields.contains("name"));
}

}  // namespace
}  // namespace tabiya::leela
