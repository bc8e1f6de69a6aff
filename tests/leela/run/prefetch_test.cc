// A run gives the same bytes whether or not another thread draws its batches.

#include <gmock/gmock.h>

#include <stdexcept>
#include <thread>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/run/run.h"
#include "tests/leela/loader/fixture.h"
#include "tests/leela/run/helpers.h"
#include "tests/leela/run/small_run.h"
#include "tests/support/gpu.h"

namespace tabiya::leela::run_testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;

/// Both outputs draw from one pool, so their batches show in which order they were drawn.
constexpr std::string_view kSharedPool = R"(
  data_loader {
    stage { name: "files" file_path_provider { directory: "GAMES" } }
    stage { name: "sources" input: "files" chunk_source_loader {} }
    stage { name: "pool" input: "sources" shuffling_chunk_pool { chunk_pool_size: 1000 } }
    stage { name: "positions" input: "pool" chunk_unpacker { position_sampling_rate: 1 } }
    stage { name: "train" input: "positions" tensor_generator { batch_size: 2 } }
    stage { name: "test" input: "positions" tensor_generator { batch_size: 2 } }
    output: "train" output: "test:test"
  }
  metrics { tensorboard_path: "METRICS" metric { name: "test" period: 4 dataloader_output: "test" } }
)";

/// Passes a source on, and counts or declines its prefetches.
struct Tap : BatchSource {
  Tap(BatchSource& tapped, bool allowed) : source(tapped), allows_prefetch(allowed) {}

  Batch next() override { return source.next(); }
  bool prefetch(Device device) override {
    prefetches += allows_prefetch ? 1 : 0;
    return allows_prefetch && source.prefetch(device);
  }
  void set_deadline(Deadline deadline) override { source.set_deadline(deadline); }
  std::string state() const override { return source.state(); }
  bool restore(const std::string& state) override { return source.restore(state); }

  BatchSource& source;
  bool allows_prefetch;
  int prefetches = 0;
};

/// The parameter says whether the steps run on the emulator.
class LoaderPrefetchRun : public testing::LoaderTest, public ::testing::WithParamInterface<bool> {
 protected:
  LoaderPrefetchRun() {
    set_thread_count(4);
    write_games(0, 40, 3);
  }
  ~LoaderPrefetchRun() override { set_thread_count(threads_before_); }

  struct Result {
    int64_t step = 0;
    int prefetches = 0;
    std::string bytes;  ///< The weights, the loader state and the ledger of the last checkpoint.
  };

  Result train(const std::string& name, bool prefetches, const Goal& goal) {
    std::string text = std::string(kConfig) + std::string(kSharedPool);
    text.replace(text.find("GAMES"), 5, folder.string());
    text.replace(text.find("METRICS"), 7, (dir / name / "metrics").string());
    Config config = parse_config(text, "test.textproto");
    config.training.checkpoint_path = dir / name / "checkpoints";
    GameLedger ledger({});
    options.ledger = &ledger;
    stop = false;
    Loader loader(config.loader, options);
    Tap source(loader.run_stream(), prefetches);
    RunOptions running = {.device = GetParam() ? tabiya::testing::stand_in_gpu() : Device{},
                          .stop = &stop,
                          .game_ledger = &ledger};
    running.other_outputs.next = std::bind_front(&Loader::try_next, &loader);
    heard.on_step = [&](const StepEvent& event) {
      loader.control({});  // The daemon asks this after each step.
      if (on_step) on_step(event.step);
    };
    Result result;
    {
      leela::Run run(config, running, source, heard);
      try {
        run.train(goal);
      } catch (const std::range_error&) {
        ++failures;
      }
      result = {run.step(), source.prefetches};
    }
    const Checkpoint saved = CheckpointWriter(config.training.checkpoint_path).load(result.step);
    result.bytes =
        serialize_safetensors(named_leaves(saved.state)) + saved.source_state + saved.game_ledger;
    return result;
  }

  Recorder heard;
  std::function<void(int64_t)> on_step;
  int failures = 0;

 private:
  int threads_before_ = thread_count();
};
INSTANTIATE_TEST_SUITE_P(Cpu, LoaderPrefetchRun, ::testing::Values(false));
INSTANTIATE_TEST_SUITE_P(StandIn, LoaderPrefetchRun, ::testing::Values(true));

TEST_P(LoaderPrefetchRun, NoBatchIsDrawnAheadOfValidationOrTheEnd) {
  const Result with = train("with", true, UntilStep{6});
  // The batches of steps 2, 3, 4 and 6 are prefetched.
  EXPECT_EQ(with.prefetches, 4);
  EXPECT_TRUE(with.bytes == train("without", false, UntilStep{6}).bytes);
}

TEST_P(LoaderPrefetchRun, AStopOrAFailureAtAnyStepSavesWhatHasBeenTrainedOn) {
  constexpr int64_t kEnd = 6;
  const Result whole = train("whole", false, UntilStep{kEnd});
  for (int64_t at = 1; at < kEnd; ++at) {
    for (const bool fails : {false, true}) {
      if (GetParam() && fails != (at == 1)) continue;  // The emulator is slow.
      const std::string name = std::to_string(at) + (fails ? "-failed" : "-stopped");
      on_step = [&](int64_t step) {
        if (step == at && fails) throw std::range_error("the listener failed");
        if (step == at) stop = true;
      };
      const Result cut = train(name, true, UntilStep{kEnd});
      on_step = {};
      EXPECT_EQ(std::exchange(failures, 0), fails ? 1 : 0) << name;
      EXPECT_LE(cut.step, at + (GetParam() ? 2 : 1)) << name;
      EXPECT_TRUE(cut.bytes == train(name + "-plain", false, UntilStep{cut.step}).bytes) << name;
      EXPECT_TRUE(train(name, true, UntilStep{kEnd}).bytes == whole.bytes) << name;
    }
  }
}

TEST_P(LoaderPrefetchRun, FewCpuThreadsDrawTheirOwnBatches) {
  set_thread_count(2);
  EXPECT_EQ(train("run", true, UntilStep{2}).prefetches, GetParam() ? 1 : 0);
}

class LoaderPrefetch : public testing::LoaderTest {};

TEST_F(LoaderPrefetch, MessagesComeOnTheCallersThread) {
  write_games(0, 3, 1);
  write("bad.gz", "no game");
  std::vector<std::thread::id> threads;
  options.notice =
      options.warning = [&](const std::string&) { threads.push_back(std::this_thread::get_id()); };
  Loader loader = open({.batch = 8});
  BatchSource& source = loader.run_stream();
  threads.clear();
  ASSERT_TRUE(source.prefetch({}));
  EXPECT_THROW(source.state(), std::logic_error);
  EXPECT_EQ(source.next().size(), 8);
  EXPECT_FALSE(threads.empty());
  EXPECT_THAT(threads, Each(std::this_thread::get_id()));
}

TEST_F(LoaderPrefetch, TheCountOfNewGamesDoesNotWaitForADraw) {
  write_games(0, 3, 1);
  write("bad.gz", "no game");
  int messages = 0;
  options.notice = options.warning = [&](const std::string&) { ++messages; };
  Loader loader = open({.batch = 8});
  BatchSource& source = loader.run_stream();
  const auto count = [&] { return loader.control({}).at(0).games_since_anchor; };
  const int64_t before = count();
  ASSERT_GT(before, 0);
  messages = 0;
  source.prefetch({});
  EXPECT_EQ(count(), before);
  EXPECT_EQ(messages, 0) << "a wait for the draw would deliver its message about the bad file";
  source.next();
  EXPECT_GT(messages, 0);

  loader.control({.reset = true});
  source.prefetch({});
  EXPECT_EQ(count(), 0);
}

TEST_F(LoaderPrefetch, ADeadlineOrAStopEndsAWaitForGamesAndLosesNoBatch) {
  write_games(0, 300, 1);
  Loader plain = open({.batch = 100});
  const testing::Seen want = testing::take(plain.run_stream(), 4);

  Loader loader = open({.batch = 100});
  BatchSource& source = loader.run_stream();
  source.set_deadline({});
  testing::Seen seen = testing::take(source, 1);  // A deadline ends no draw that has games.
  const fs::path away = dir / "away";
  fs::rename(folder, away);
  const auto draw_until_interrupted = [&] {
    while (seen.size() < want.size()) {
      source.prefetch({});
      testing::add_seen(source.next(), seen);
    }
  };
  EXPECT_THROW(draw_until_interrupted(), Interrupted);
  EXPECT_THAT(notices, Contains(HasSubstr("waiting until it is back")).Times(1));

  source.set_deadline(BatchSource::Deadline::max());
  stop = true;
  EXPECT_THROW(draw_until_interrupted(), Interrupted);
  stop = false;
  fs::rename(away, folder);
  draw_until_interrupted();
  EXPECT_EQ(seen, want);
}

TEST_F(LoaderPrefetch, ARunsTimeLimitEndsAWaitForGames) {
  fs::create_directories(folder);
  options.wait_for_games = true;
  Loader loader = open({.batch = 2});
  Config config = parse_config(kConfig, "test.textproto");
  config.training.checkpoint_path = dir / "checkpoints";
  constexpr std::chrono::milliseconds kTime(100);
  Recorder heard;
  const auto train = [&](const RunOptions& running, const Goal& goal) {
    return leela::Run(config, running, loader.run_stream(), heard).train(goal);
  };
  EXPECT_FALSE(train({}, ForDuration{kTime}).stopped);
  EXPECT_TRUE(train({.time_limit = kTime}, MoreSteps{1}).stopped);
}

}  // namespace
}  // namespace tabiya::leela::run_testing
