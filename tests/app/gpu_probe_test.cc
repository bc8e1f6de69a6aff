// gpu_probe, on the emulator.

#include <set>

#include "tabiya/engine/io/file.h"
#include "tests/app/stand_in_program.h"

namespace tabiya::app::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

class StandInProbe : public StandInProgram {
 protected:
  void record(const Words& model, const std::string& file = "step.calls") const {
    json_of(Words{"bench", "--dry-run", "--calls", file} + cuda + model);
  }
  Outcome probe(const Words& words) const {
    const auto program = std::filesystem::path(TABIYA_PROGRAM).replace_filename("gpu_probe");
    return Process(dir.path(), words, {}, program).finish();
  }
  /// Returns the rows, after checking the exit status.
  nlohmann::json rows_of(const Words& words, int status) const {
    const Outcome outcome = probe(words + Words{"--seconds", "600", "--json", "rows.json"});
    EXPECT_EQ(outcome.status, status) << outcome.out << outcome.err;
    return nlohmann::json::parse(bytes_of("rows.json"))["rows"];
  }

  const Words transformer = config + Words{"--batch-size", "1"};
};

TEST_F(StandInProbe, EveryCallOfEachBodyPassesOnEveryRoute) {
  record(transformer + bf16 +
             Words{"--set", "model.encoder.d_model=32", "--set", "model.encoder.heads=2"},
         "bf16.calls");
  record(transformer, "f32.calls");
  record(small_resnet + bf16, "resnet.calls");
  std::set<std::string> kinds, variants, algorithms;
  double lost = HUGE_VAL;
  for (const auto& row : rows_of({"bf16.calls", "f32.calls", "resnet.calls"}, 0)) {
    EXPECT_EQ(row["status"], "ok") << row;
    EXPECT_GT(row["floor_us"], 0) << row;
    EXPECT_LE(row["lost_us"], std::exchange(lost, row["lost_us"])) << "the rows are sorted";
    if (row["variant"] == "matmul=cublaslt2") algorithms.insert(row["algorithm"]);
    const std::string call = row["call"];
    kinds.insert(call.substr(0, call.find(" [")));
    variants.insert(row["variant"]);
  }
  EXPECT_THAT(algorithms, ::testing::Each(::testing::EndsWith("-1-0")))
      << "the emulator notes the rank";
  EXPECT_THAT(kinds, IsSupersetOf({"attention backward", "softmax backward", "update",
                                   "convolution, weight gradient", "scale channels"}));
  EXPECT_THAT(variants, IsSupersetOf({"matmul=plain", "matmul=cublaslt8", "vectors=plain",
                                      "convolution=cudnn4"}));
}

TEST_F(StandInProbe, TheCallsOfCutlassPassEachWay) {
  {
    const ScopedVariable variant("TABIYA_CUDA_VARIANTS", "epilogues=cutlass");
    record(transformer + bf16);
  }
  std::set<std::string> kinds;
  for (const auto& row : rows_of({"step.calls", "--kind", "matmul with mish"}, 0)) {
    EXPECT_EQ(row["status"], "ok") << row;
    const std::string call = row["call"];
    kinds.insert(call.substr(0, call.find(" [")));
  }
  EXPECT_THAT(kinds, ::testing::ElementsAre("matmul with mish", "matmul with mish, backward"));
}

TEST_F(StandInProbe, AWrongResultIsFoundAndAFaultCostsOnlyItsOwnRow) {
  record(transformer + bf16);
  const ScopedVariable wrong("TABIYA_STAND_IN_WRONG_CHOICE", "2");
  const ScopedVariable faulting("TABIYA_STAND_IN_FAULTING_CHOICE", "8");
  int wrong_rows = 0, faults = 0;
  for (const auto& row : rows_of({"step.calls"}, 1)) {
    if (row["variant"] == "matmul=cublaslt8") {
      EXPECT_THAT(row["status"].get<std::string>(), HasSubstr("the GPU failed")) << row;
      ++faults;
    } else if (row["variant"] == "matmul=cublaslt2") {
      wrong_rows += row["status"] == "out is wrong" ? 1 : 0;
    } else {
      EXPECT_EQ(row["status"], "ok") << row;
    }
  }
  EXPECT_GT(faults, 10);
  EXPECT_EQ(wrong_rows, faults);
}

TEST_F(StandInProbe, AFallbackFailsIt) {
  record(small_resnet + bf16);
  const ScopedVariable refusing("TABIYA_STAND_IN_CUDNN_STATUS", "3009");
  std::string id;
  for (const auto& row : rows_of({"step.calls"}, 1)) {
    const bool is_convolution = row["call"].get<std::string>().starts_with("convolution");
    EXPECT_EQ(row["status"] != "ok", is_convolution) << row;
    if (is_convolution) id = row["id"];
  }
  const auto rows = rows_of({"step.calls", "--only", id}, 1);
  ASSERT_EQ(rows.size(), 1);
  EXPECT_THAT(rows[0]["status"].get<std::string>(), HasSubstr("fell back: cuDNN answered"));
}

TEST_F(StandInProbe, ADamagedFileIsRefused) {
  record(transformer);
  const std::string whole = bytes_of("step.calls");
  for (const std::string& bytes : {whole.substr(0, whole.size() / 2), std::string(), "x" + whole}) {
    write_file(dir.path() / "bad.calls", bytes);
    const Outcome outcome = probe({"bad.calls"});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("bad.calls: this is not a whole file of calls"));
  }
}

TEST_F(StandInProbe, TheInventoryNamesEachLibrarysFileAndTheVariants) {
  const auto inventory = nlohmann::json::parse(probe({"--inventory"}).out);
  const auto& cudnn = inventory["libraries"][3];
  EXPECT_EQ(cudnn["name"], "cuDNN");
  EXPECT_EQ(cudnn["version"], "9.0.0");
  EXPECT_THAT(cudnn["path"].get<std::string>(), HasSubstr("stand-in/"));
  EXPECT_EQ(inventory["variants"][0]["default"], "cublaslt1");
}

}  // namespace
}  // namespace tabiya::app::testing
