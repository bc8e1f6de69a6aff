// `make soak` runs these. They take minutes, and the last needs an idle machine.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <fstream>

#include "tabiya/leela/run/metrics/record_formats.h"
#include "tabiya/leela/util/folders.h"
#include "tests/app/selfplay_fixture.h"

namespace tabiya::app::testing {
namespace {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest's prefix.
using DISABLED_Soak = ProgramTest;

struct Held {
  double megabytes = 0;
  size_t descriptors = 0;
  size_t threads = 0;
};

Held held_by(pid_t id) {
  const std::filesystem::path folder = fmt::format("/proc/{}", id);
  double all_pages = 0;
  double resident_pages = 0;
  std::ifstream(folder / "statm") >> all_pages >> resident_pages;
  return {resident_pages * 4096 / 1e6, leela::entry_names(folder / "fd").size(),
          leela::entry_names(folder / "task").size()};
}

TEST_F(DISABLED_Soak, AHundredRoundsOfSelfPlayTakeNoMoreMemoryOrDisk) {
  // The window reaches this cap before round 25. It would otherwise keep growing slowly.
  const Words window = {"--set", "data_loader.stage[3].shuffling_chunk_pool.chunk_pool_size=50"};
  const Process loop(dir.path(), short_selfplay(dir.path()) + window + Words{"--out", "run"}, {});
  std::vector<Held> held;
  std::vector<size_t> files;
  for (const int round : {25, 50, 75, 100}) {
    loop.await(fmt::format("round {}  Elo", round));
    loop.signal(SIGSTOP);
    held.push_back(held_by(loop.id()));
    files.push_back(products_of(dir / "run").size());
    loop.signal(SIGCONT);
    fmt::print("round {}: {:.2f} MB, {} games and nets\n", round, held.back().megabytes,
               files.back());
  }
  EXPECT_LT(held.back().megabytes, 1.1 * held.front().megabytes);
  EXPECT_LT(files.back(), files.front() + 30);
}

TEST_F(DISABLED_Soak, FiveHundredEpochsTakeNoMoreMemoryOrDescriptors) {
  constexpr int kGames = 4;
  add_games(0, kGames);
  extend_config(R"(metrics {
    tensorboard_path: "tb"
    metric { name: "train" training_batch {} }
    metric { name: "weights" period: 4 weights { rms: true } }
    metric { name: "file" period: 8 use_swa_model: true npz_filename: "batches.safetensors" }
  })");
  json_of(Words{"init"} + config);
  Process daemon(dir.path(),
                 Words{"daemon", "--set", "training.schedule.chunks_per_network=4", "--set",
                       "training.checkpoint.max_to_keep=3", "--save-every-steps", "3"} +
                     config,
                 {});
  std::vector<Held> held;
  for (int epoch = 1; epoch <= 500; ++epoch) {
    daemon.await(fmt::format("exported step {} ", 8 * epoch));
    if (epoch % 100 == 0) {
      held.push_back(held_by(daemon.id()));
      fmt::print("epoch {}: {:.2f} MB, {} descriptors, {} threads\n", epoch, held.back().megabytes,
                 held.back().descriptors, held.back().threads);
    }
    if (epoch < 500) add_games(kGames * epoch, kGames * (epoch + 1));
  }
  daemon.signal(SIGINT);
  EXPECT_THAT(daemon.finish().err, ::testing::Not(::testing::HasSubstr("save again")));
  EXPECT_EQ(recorded_steps("tb/train").size(), 4000);
  // Each file that was ever seen keeps about 200 bytes, and the saver's thread may still be ending.
  EXPECT_LT(held.back().megabytes, held.front().megabytes + 2);
  EXPECT_LE(held.back().descriptors, held.front().descriptors + 2);
  EXPECT_LE(held.back().threads, held.front().threads + 1);
}

TEST_F(DISABLED_Soak, ACheckpointOfMediumCostsLessThanAStep) {
  constexpr int64_t kSteps = 10;
  add_games(0, 12);
  json_of({"train", "--config", std::string(TABIYA_CONFIGS) + "/medium.textproto", "--data", "data",
           "--steps", "50", "--save-every-steps", "10", "--set", "training.checkpoint.path=run",
           "--set", "metrics={ tensorboard_path: 'tb' }", "--set", "export={}"});
  std::vector<double> times;
  std::ifstream lines(dir / "tb/train/metrics.jsonl");
  while (const auto record = leela::read_json_line(lines)) times.push_back(record->time);
  ASSERT_EQ(times.size(), 50);
  // The five steps after a checkpoint, against the five before it.
  for (int64_t step = kSteps; step < 50; step += kSteps) {
    const double before = times[step - 1] - times[step - 6];
    const double after = times[step + 4] - times[step - 1];
    fmt::print("step {}: a step takes {:.2f} s, and the checkpoint adds {:.2f} s\n", step,
               before / 5, after - before);
    EXPECT_LT(after - before, before / 5);
  }
}

}  // namespace
}  // namespace tabiya::app::testing
