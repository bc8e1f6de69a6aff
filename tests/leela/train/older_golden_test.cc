// ResNets and the early transformer against the TensorFlow trainer's.

#include <nlohmann/json.hpp>

#include "tabiya/engine/io/file.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/softmax.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/reports.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/trainer.h"
#include "tests/leela/on_device.h"
#include "tests/leela/train/tolerances.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

fs::path cases_folder() { return testing::shared_dir() / "data/golden/model"; }

/// As the reference data stores them.
NamedTensors thinned(NamedTensors tensors) {
  for (auto& [path, tensor] : tensors) {
    const std::vector<float> all = tensor.to_vector<float>();
    std::vector<float> kept;
    for (size_t i = 0; i < all.size(); i += all.size() > 20'000 ? 17 : 1) kept.push_back(all[i]);
    tensor = Tensor::from(kept, {std::ssize(kept)});
  }
  return tensors;
}

struct Case {
  explicit Case(const fs::path& folder)
      : expected(nlohmann::json::parse(read_file(folder / "expected.json", 1 << 20))),
        config(load_config(folder / "config.yaml")),
        parameters(load_weights(folder / "net.pb.gz", config.model).net.parameters),
        results(load_safetensors(folder / "results.safetensors")) {
    // TensorFlow's import leaves these as they are in a new model.
    for (const auto& [path, fresh] : initial_parameters(config.model, 0)) {
      if (path.find("/renorm_") != std::string::npos) parameters.at(path) = fresh;
    }
  }

  /// Flat, and without the one statistic that we derive from another.
  NamedTensors wanted(const std::string& prefix) const {
    NamedTensors found;
    for (const auto& [name, tensor] : results) {
      if (name.starts_with(prefix) && !name.ends_with("moving_stddev"))
        found[name.substr(prefix.size())] = reshape(tensor, {-1});
    }
    return found;
  }

  nlohmann::json expected;
  Config config;
  NamedTensors parameters;
  NamedTensors results;
  std::vector<Batch> batches = load_batch_file(cases_folder() / "minimal/batches.safetensors");
};

class OlderGolden : public testing::OnDevice {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SHARED();
    OnDevice::SetUp();
  }

  /// The stand-in is slow, and takes only one ResNet.
  void for_each_case(FunctionRef<void(Case&)> check) const {
    int count = 0;
    for (const fs::path& folder : fs::directory_iterator(cases_folder())) {
      if (!fs::exists(folder / "config.yaml")) continue;
      if (GetParam() == testing::Where::kStandIn && folder.filename() != "legacy_conv") continue;
      SCOPED_TRACE(folder.filename());
      Case golden(folder);
      check(golden);
      ++count;
    }
    EXPECT_GT(count, 0);
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, OlderGolden, ::testing::Values(testing::Where::kCpu));
INSTANTIATE_ON_GPUS(OlderGolden);

TEST_P(OlderGolden, OutputsAndGradients) {
  for_each_case([&](Case& golden) {
    const Evaluator evaluator(golden.config.model, golden.config.training.losses, golden.parameters,
                              device);
    NamedTensors outputs = evaluator.outputs(golden.batches[0]);
    NamedTensors got = {
        {"policy", outputs.at("policy/vanilla")},
        {"value", outputs.at(golden.config.model.value_heads[0].is_scalar ? "value/winner/score"
                                                                          : "value/winner/wdl")}};
    if (outputs.contains("movesleft/main")) got["moves_left"] = outputs["movesleft/main"];
    expect_outputs(thinned(got), golden.wanted("infer/"), 2e-5);
    const Scalars tags =
        test_tags(golden.config, test_scores(golden.config, evaluator, golden.batches[0]));
    for (const auto& [tag, want] : golden.expected.at("test_metrics").items())
      expect_scalar(tags.at(tag), want, tag);
    expect_gradients(thinned(evaluator.gradients(golden.batches[0])), golden.wanted("grad/"));
  });
}

TEST_P(OlderGolden, ThreeSteps) {
  for_each_case([&](Case& golden) {
    // There, an imported net counts as the first of the average.
    Trainer trainer(
        golden.config.model, golden.config.training,
        {.parameters = golden.parameters, .average = golden.parameters, .average_count = 1},
        device);
    for (const auto& step : golden.expected.at("steps")) {
      const StepResult got = trainer.step(golden.batches.at(trainer.step_count()));
      Scalars tags = training_tags(golden.config, got.scores);
      tags.insert(
          {{"step", trainer.step_count()}, {"LR", got.rate}, {"Gradient norm", got.gradient_norm}});
      for (const auto& [tag, want] : step.items()) expect_scalar(tags.at(tag), want, tag);
    }
    const NamedTensors start = thinned(golden.parameters);
    expect_trained(thinned(trainer.state().parameters), golden.wanted("after/"), start);
    if (golden.config.training.swa)
      expect_trained(thinned(trainer.state().average), golden.wanted("swa/"), start);
  });
}

TEST(MaiaGolden, EvaluatesABatchAsLc0Does) {
  SKIP_WITHOUT_SHARED();
  const Net net = load_net(testing::shared_dir() / "data/nets/maia-1900.pb.gz").net;
  const NamedTensors outputs =
      Evaluator(net.model, {}, net.parameters)
          .outputs(load_batch_file(cases_folder() / "minimal/batches.safetensors")[0]);
  const Tensor wdl = softmax(outputs.at("value/winner/wdl"));
  expect_outputs({{"policy/vanilla", outputs.at("policy/vanilla")},
                  {"value/winner/d", pick(wdl, 1, 1)},
                  {"value/winner/q", pick(wdl, 1, 0) - pick(wdl, 1, 2)}},
                 load_safetensors(cases_folder() / "legacy_maia/lc0.safetensors"), 2e-5);
}

}  // namespace
}  // namespace tabiya::leela
