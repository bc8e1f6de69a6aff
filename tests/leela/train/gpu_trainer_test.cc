#include <gmock/gmock.h>

#include <cmath>

#include "tabiya/leela/model/gpu_budget.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/objective.h"
#include "tabiya/leela/train/trainer.h"
#include "tests/leela/gpu_configs.h"
#include "tests/leela/on_device.h"
#include "tests/leela/small_model.h"
#include "tests/support/temp_dir.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

/// |got - want| / |want|, over all leaves.
double relative_error(const NamedTensors& got, const NamedTensors& want) {
  double error = 0;
  double whole = 0;
  for (const auto& [path, tensor] : want) {
    const auto left = testing::doubles(got.at(path));
    const auto right = testing::doubles(tensor);
    for (size_t i = 0; i < right.size(); ++i) {
      error += std::pow(left.at(i) - right[i], 2);
      whole += std::pow(right[i], 2);
    }
  }
  return std::sqrt(error / whole);
}

class GpuTrainer : public testing::OnDevice {
 protected:
  Trainer trainer(Device on) const {
    return {model, training, {.parameters = initial_parameters(model, 1)}, on};
  }
  NamedTensors gradients(Device on, const Batch& batch) const {
    return Evaluator(model, training.losses, initial_parameters(model, 1), on).gradients(batch);
  }

  ModelSpec model = testing::small_model();
  TrainingSpec training{.steps_per_epoch = 100,
                        .schedule = {{{.rates = {0.01F}}}},
                        .optimizer = {.rule = NAdam{}},
                        .losses = default_losses(model)};
};
INSTANTIATE_ON_GPUS(GpuTrainer);

// The reference cases' heads are too small for the fused attention kernel.
TEST_P(GpuTrainer, EachPrecisionGivesTheGradientOfTheCpuWithHeadsOf16) {
  model.encoder()->num_blocks = 1;
  model.encoder()->d_model = 32;
  const Batch batch = synthetic_batch(2, 1);
  const NamedTensors want = gradients({}, batch);
  EXPECT_LT(relative_error(gradients(device, batch), want), 1e-4);
  set_strict_f32(device, false);
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
    model.compute_dtype = dtype;
    EXPECT_LT(relative_error(gradients(device, batch), want), dtype == DType::kBF16 ? 0.1 : 0.02)
        << name_of(dtype);
  }
}

TEST_P(GpuTrainer, ASmallGpuTakesABatchInShards) {
  const Batch batch = synthetic_batch(3, 1);
  const Network network = Network::from(model, initial_parameters(model, 1), device);
  BatchGradient gradient(training.losses.heads, GpuBudget(model, 2, {.total = 1}));
  EXPECT_EQ(gradient.compute(network, batch, {}).size(), 3);
  const NamedTensors got = named_leaves(gradient.buffers()[0].as_tree(network));
  EXPECT_LT(relative_error(got, gradients({}, batch)), 1e-4);
}

TEST_P(GpuTrainer, TheLossScaleIsDividedOutBeforeL2AndTheNorm) {
  training.losses.l2 = {{.key = "l2", .weight = 0.1F, .selector = {.otherwise_include = true}}};
  const Batch batch = synthetic_batch(2, 1);
  const StepResult want = trainer({}).step(batch);
  model.compute_dtype = DType::kF16;
  Trainer scaled(model, training, {.parameters = initial_parameters(model, 1), .loss_scale = 64},
                 device);
  const StepResult got = scaled.step(batch);
  EXPECT_NEAR(got.scores.loss, want.scores.loss, 2e-3 * want.scores.loss);
  EXPECT_NEAR(got.gradient_norm, want.gradient_norm, 0.02 * want.gradient_norm);
  EXPECT_EQ(scaled.state().loss_scale, 64);
}

TEST_P(GpuTrainer, AModelThatCannotFitIsRefusedBeforeItTakesMemory) {
  model.embedding()->embedding_size = model.encoder()->dff = 1 << 17;
  const NamedTensors outline = parameter_outline(model);
  const auto train = [&] { Trainer(model, training, {.parameters = outline}, device); };
  for (const char* words : {"does not fit the GPU: it needs", "are free", "num_blocks"}) {
    EXPECT_TRUE(testing::throws<Error>(train, words));
  }
  EXPECT_TRUE(testing::throws<Error>([&] { Evaluator(model, {}, outline, device); }, "not fit"));
}

TEST_P(GpuTrainer, EachRouteTrainsAlikeAndResumesExactly) {
  for (const char* name : {"medium", "resnet-10x128"}) {
    Config config = testing::shrunken_config(name);
    config.model.compute_dtype = DType::kF32;
    const TrainingState start = {.parameters = initial_parameters(config.model, 1)};
    const auto train = [&](const char* variants, const TrainingState& from, int64_t until) {
      const testing::WithVariants route(device, variants);
      Trainer steps(config.model, config.training, from, device);
      while (steps.step_count() < until) steps.step(synthetic_batch(2, steps.step_count()));
      return steps.state();
    };
    const TrainingState usual = train("", start, 8);
    const int64_t graphs = testing::stand_in_state().graph_launches;
    EXPECT_EQ(relative_error(train("graphs=replayed", start, 8).parameters, usual.parameters), 0)
        << name;
    EXPECT_TRUE(!testing::is_stand_in(device) || testing::stand_in_state().graph_launches > graphs)
        << name;
    const TrainingState plain = train("fusion=plain,sequences=plain", start, 3);
    const TrainingState before = train("", start, 3);
    EXPECT_LT(relative_error(plain.slots.at("first_moment"), before.slots.at("first_moment")), 1e-3)
        << name;
    EXPECT_EQ(relative_error(train("", before, 8).parameters, usual.parameters), 0) << name;
  }
}

TEST_P(GpuTrainer, MishInEpiloguesTrainsAlikeAndResumesExactly) {
  if (!testing::has_epilogues(device)) GTEST_SKIP() << "it needs CUTLASS and an sm_90 GPU";
  const Config config = testing::shrunken_config("medium");
  const TrainingState start = {.parameters = initial_parameters(config.model, 1)};
  const auto train = [&](const char* variants, const TrainingState& from, int64_t until) {
    const testing::WithVariants route(device, variants);
    Trainer steps(config.model, config.training, from, device);
    while (steps.step_count() < until) steps.step(synthetic_batch(2, steps.step_count()));
    return steps.state();
  };
  const TrainingState first = train("epilogues=cutlass", start, 1);
  const double error =
      relative_error(first.slots.at("first_moment"), train("", start, 1).slots.at("first_moment"));
  EXPECT_GT(error, 0) << "the epilogue spares the gradient a rounding";
  EXPECT_LT(error, 0x1p-6);
  EXPECT_EQ(relative_error(train("epilogues=cutlass", first, 4).parameters,
                           train("epilogues=cutlass,graphs=replayed", start, 4).parameters),
            0);
}

TEST(StandInTrainer, ATeachersTargetsAreMixedWithoutAWait) {
  const testing::TempDir dir;
  const ModelSpec model = testing::small_model();
  save_weights(dir / "teacher.pb", {model, initial_parameters(model, 2)});
  const TrainingSpec training{
      .schedule = {{{.rates = {0.01F}}}},
      .optimizer = {.rule = NAdam{}},
      .losses = default_losses(model),
      .teacher = TeacherSpec{.net = dir / "teacher.pb", .policy_share = 0.5F, .value_share = 0.5F}};
  const auto first_loss = [&](Device device) {
    Trainer trainer(model, training, {.parameters = initial_parameters(model, 1)}, device);
    const auto before = testing::stand_in_state();
    trainer.step_ahead(synthetic_batch(2, 1));
    EXPECT_EQ(testing::stand_in_state().stream_waits, before.stream_waits);
    EXPECT_EQ(testing::stand_in_state().event_waits, before.event_waits);
    return trainer.finish().scores.loss;
  };
  const double want = first_loss({});
  EXPECT_NEAR(first_loss(testing::stand_in_gpu()), want, 2e-3 * want);
}

TEST(StandInTrainer, AStepWaitsForNothingButTheResultsOfTheOneBefore) {
  for (const DType dtype : {DType::kF32, DType::kF16}) {
    ModelSpec model = testing::small_model();
    model.compute_dtype = dtype;
    const TrainingSpec training{.schedule = {{{.rates = {0.01F}}}},
                                .optimizer = {.rule = NAdam{}},
                                .losses = default_losses(model),
                                .swa = SwaSpec{}};
    Trainer trainer(model, training, {.parameters = initial_parameters(model, 1)},
                    testing::stand_in_gpu());
    const Batch batch = synthetic_batch(1, 1);
    trainer.step_ahead(batch);

    const auto before = testing::stand_in_state();
    auto finished = before;
    trainer.step_ahead(batch, {}, [&](const StepResult&) { finished = testing::stand_in_state(); });
    const auto after = testing::stand_in_state();
    EXPECT_EQ(after.stream_waits, before.stream_waits);
    EXPECT_EQ(finished.event_waits, before.event_waits + 1);
    EXPECT_EQ(after.event_waits, finished.event_waits);
    EXPECT_EQ(after.downloads, before.downloads + 1);
    EXPECT_EQ(finished.uploads, before.uploads + 6) << "the batch's tensors, and no constant";
  }
}

TEST(StandInTrainer, AGradientFitsInItsEstimateAndNotInAThirdOfIt) {
  const Device device = testing::stand_in_gpu();
  const ModelSpec model = testing::small_model();
  const Network network = Network::from(model, initial_parameters(model, 1), device);
  const Batch batch = synthetic_batch(2, 1);
  BatchGradient gradient(default_losses(model).heads, GpuBudget::on(device, model, 2));
  gradient.compute(network, batch, {});  // It takes the buffer and the products' workspace.

  int64_t& total = testing::stand_in_state().total_bytes;
  const int64_t usual = total;
  const int64_t used = usual - memory_of(device)->free;
  const int64_t estimate = batch.size() * training_bytes_per_position(model);
  total = used + estimate;
  EXPECT_NO_THROW(gradient.compute(network, batch, {}));
  total = used + estimate / 3;
  EXPECT_THROW(gradient.compute(network, batch, {}), OutOfDeviceMemory);
  total = usual;
}

}  // namespace
}  // namespace tabiya::leela
