#include "tabiya/leela/train/dry_run.h"

#include <gtest/gtest.h>

#include "tabiya/engine/backends/cuda/profiler.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/train/trainer.h"
#include "tests/leela/gpu_configs.h"
#include "tests/support/gpu.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

struct Budget {
  const char* config;
  int64_t batch;
  int64_t launches;
  double gigabytes;
  double peak_mebibytes;
};

// A change that lowers a count lowers its figure here and in bench/gpu-tuning.md.
TEST(DryRun, TheBenchmarkStepsKeepTheirCounts) {
  for (const Budget& budget :
       {Budget{"bt4", 1024, 850, 184, 31'155}, Budget{"medium", 2048, 599, 66.5, 10'892},
        Budget{"tiny", 2048, 220, 5.49, 868}, Budget{"resnet-10x128", 1024, 573, 8.3, 981}}) {
    SCOPED_TRACE(budget.config);
    const Config config = testing::bf16_config(budget.config);
    const cuda::Workload work =
        count_gpu_step(config.model, config.training, synthetic_batch(budget.batch, 1));
    EXPECT_EQ(work.launches, budget.launches);
    EXPECT_NEAR(work.bytes / 1e9, budget.gigabytes, 0.01 * budget.gigabytes);
    EXPECT_NEAR(work.peak_bytes / 0x1p20, budget.peak_mebibytes, 0.01 * budget.peak_mebibytes);
    const double flops = static_cast<double>(training_flops_per_position(config.model));
    EXPECT_NEAR(static_cast<double>(work.flops) / static_cast<double>(budget.batch), flops,
                0.05 * flops);
  }
}

TEST(DryRun, MuonAddsFewLaunches) {
  Config config = testing::bf16_config("bt4");
  const auto launches = [&] {
    return count_gpu_step(config.model, config.training, synthetic_batch(8, 1)).launches;
  };
  const int64_t without = launches();
  config.training.optimizer.groups.push_back(
      {.selector = {.otherwise_include = true}, .rule = Muon{}});
  EXPECT_LT(launches() - without, 150);
}

TEST(DryRun, AModelThatWouldNotFitIsRefused) {
  Config config = testing::bf16_config("tiny");
  config.model.embedding()->embedding_size = config.model.encoder()->dff = 1 << 17;
  const auto count = [&] { count_gpu_step(config.model, config.training, synthetic_batch(1, 1)); };
  EXPECT_TRUE(testing::throws<Error>(count, "does not fit the GPU"));
}

// The dry run and the profile count launches by the same rules.
TEST(StandInCounts, TheCountedLaunchesAreThoseThatTheLibraryMakes) {
  const Device device = testing::stand_in_gpu();
  const auto launched = [] {
    const testing::StandInState& state = testing::stand_in_state();
    return state.launches + state.products + state.cudnn_calls;
  };
  for (const char* name : {"medium", "resnet-10x128"}) {
    for (const auto& [dtype, variants] :
         {std::pair(DType::kBF16, ""), {DType::kF32, ""}, {DType::kBF16, "epilogues=cutlass"}}) {
      const testing::WithVariants route(device, variants);
      Config config = testing::shrunken_config(name);
      config.model.compute_dtype = dtype;
      Trainer trainer(config.model, config.training,
                      {.parameters = initial_parameters(config.model, 1)}, device);
      wait_for(device);
      const int64_t before = launched();
      cuda::start_profile(device);
      trainer.step(synthetic_batch(2, 1));
      int64_t counted = 0;
      for (const auto& total : cuda::finish_profile(device).totals) counted += total.launches;
      EXPECT_EQ(counted, launched() - before) << name << " in " << name_of(dtype);
    }
  }
}

}  // namespace
}  // namespace tabiya::leela
