// The model and the step against upstream's.

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "tabiya/engine/io/file.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/trainer.h"
#include "tabiya/leela/util/gzip.h"
#include "tests/leela/on_device.h"
#include "tests/leela/train/tolerances.h"
#include "tests/support/shared_data.h"
#include "tests/support/small_integer_matmuls.h"
#include "tests/support/temp_dir.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxFileBytes = 1 << 20;

std::string read_gzipped(const fs::path& file) {
  InflateBuffer buffer;
  return std::string(gunzip(read_file(file, kMaxFileBytes), file.native(), kMaxFileBytes, buffer));
}

/// Batches are mostly zeros, so the repository keeps them gzipped.
std::vector<Batch> load_batches(const fs::path& folder) {
  const fs::path gzipped = folder / "batches.safetensors.gz";
  if (!fs::exists(gzipped)) return load_batch_file(folder / gzipped.stem());
  const testing::TempDir temp;
  write_file(temp / gzipped.stem(), read_gzipped(gzipped));
  return load_batch_file(temp / gzipped.stem());
}

/// Returns the folders of the repository's cases, and of any others in the reference data, by name.
std::map<std::string, fs::path> case_folders() {
  std::map<std::string, fs::path> folders;
  for (const fs::path& root :
       {testing::fixture("golden/model"), testing::shared_dir() / "data/golden/model"}) {
    if (!fs::exists(root)) continue;
    for (const fs::path& folder : fs::directory_iterator(root)) {
      if (fs::exists(folder / "config.textproto")) folders.emplace(folder.filename(), folder);
    }
  }
  return folders;
}

struct Case {
  fs::path folder;
  Device device;
  Config config = load_config(folder / "config.textproto");
  NamedTensors parameters = tensors("params");
  std::vector<Batch> batches = load_batches(folder);
  nlohmann::json expected =
      nlohmann::json::parse(read_file(folder / "expected.json", kMaxFileBytes));

  NamedTensors tensors(const std::string& name) const {
    return load_safetensors(folder / (name + ".safetensors"));
  }
  Evaluator evaluator() const { return {config.model, config.training.losses, parameters, device}; }
};

class ModelGolden : public testing::OnDevice {
 protected:
  /// Runs `check` on every transformer case; on the CPU with one worker, with even shards and with
  /// uneven ones. The stand-in is slow, and takes only the case that has every head and loss,
  /// where that is present.
  void for_each_case(FunctionRef<void(Case&)> check) const {
    const auto folders = case_folders();
    ASSERT_FALSE(folders.empty());
    const bool only_full = GetParam() == testing::Where::kStandIn && folders.contains("full");
    for (const auto& [name, folder] : folders) {
      if (only_full && name != "full") continue;
      Case golden{folder, device};
      for (int threads = 1; threads <= (device == Device{} ? 3 : 1); ++threads) {
        SCOPED_TRACE(name + ", threads: " + std::to_string(threads));
        const testing::ScopedThreads scope(threads);
        check(golden);
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, ModelGolden, ::testing::Values(testing::Where::kCpu));
INSTANTIATE_ON_GPUS(ModelGolden);

TEST(CommittedGoldens, EqualTheReferenceData) {
  SKIP_WITHOUT_SHARED();
  const fs::path root = testing::fixture("golden");
  int count = 0;
  for (const fs::path& file : fs::recursive_directory_iterator(root)) {
    if (fs::is_directory(file) || file.extension() == ".md") continue;
    const bool is_gzipped = file.extension() == ".gz";
    fs::path original = testing::shared_dir() / "data/golden" / file.lexically_relative(root);
    if (is_gzipped) original.replace_extension();
    const std::string bytes = is_gzipped ? read_gzipped(file) : read_file(file, kMaxFileBytes);
    EXPECT_TRUE(bytes == read_file(original, kMaxFileBytes)) << file;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST_P(ModelGolden, HasTheSameParameters) {
  for_each_case([](Case& golden) {
    const NamedTensors outline = parameter_outline(golden.config.model);
    EXPECT_THAT(differences(golden.parameters, outline), ::testing::IsEmpty());
    EXPECT_EQ(count_parameters(outline), golden.expected["parameter_count"].get<int64_t>());
  });
}

TEST_P(ModelGolden, OutputsAndLosses) {
  for_each_case([](Case& golden) {
    expect_outputs(golden.evaluator().outputs(golden.batches[0]), golden.tensors("forward"), 2e-5);
  });
}

TEST_P(ModelGolden, Gradients) {
  for_each_case([](Case& golden) {
    const NamedTensors got = golden.evaluator().gradients(golden.batches[0]);
    const NamedTensors want = golden.tensors("grads");
    expect_gradients(got, want);
  });
}

TEST_P(ModelGolden, AnEpochOfSteps) {
  for_each_case([](Case& golden) {
    Trainer trainer(golden.config.model, golden.config.training,
                    {.step = golden.expected["start_step"], .parameters = golden.parameters},
                    golden.device);
    const nlohmann::json& steps = golden.expected["steps"];
    for (size_t i = 0; i < steps.size(); ++i) {
      const nlohmann::json& want = steps[i];
      const StepResult got = trainer.step(golden.batches.at(i));
      EXPECT_EQ(trainer.step_count(), want["step"].get<int64_t>());
      expect_scalar(got.rate, want["lr_used"], "rate");
      expect_scalar(got.scores.loss, want["loss"], "loss");
      expect_scalar(got.gradient_norm, want["grad_norm"], "gradient norm");
      EXPECT_EQ(got.scores.terms.size(), want["unweighted_losses"].size());
      for (const auto& [key, value] : got.scores.terms) {
        expect_scalar(value, want["unweighted_losses"].at(key), key);
      }
    }
    const TrainingState state = trainer.state();
    expect_trained(state.parameters, golden.tensors("params_after"), golden.parameters);
    if (!fs::exists(golden.folder / "swa_after.safetensors")) return;
    expect_trained(state.average, golden.tensors("swa_after"), golden.parameters);
    expect_scalar(state.average_count, golden.expected["swa_num_averages"], "averages");
  });
}

TEST_P(ModelGolden, HalfPrecision) {
  // On a CPU without bf16 this tests the integer matmuls, though the cases are small.
  const testing::SmallIntegerMatmuls any_size;
  for_each_case([](Case& golden) {
    for (const DType dtype : {DType::kBF16, DType::kF16}) {
      SCOPED_TRACE(name_of(dtype));
      golden.config.model.compute_dtype = dtype;
      const Evaluator evaluator = golden.evaluator();
      const Batch& batch = golden.batches[0];
      expect_outputs(evaluator.outputs(batch), golden.tensors("forward"), 5e-2);
      const double loss = golden.expected["steps"][0]["loss"];
      EXPECT_NEAR(evaluator.score(batch).loss, loss, 2e-3 * loss);

      const NamedTensors got = evaluator.gradients(batch);
      double error = 0;
      double whole = 0;
      for (const auto& [path, tensor] : golden.tensors("grads")) {
        error += distance(got.at(path), tensor).squares;
        whole += size_of(tensor).squares;
      }
      EXPECT_LE(std::sqrt(error), 0.1 * std::sqrt(whole));
      EXPECT_GT(std::sqrt(error), 1e-5 * std::sqrt(whole)) << "it ran in f32";
    }
  });
}

}  // namespace
}  // namespace tabiya::leela
