#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "tabiya/engine/io/descriptor.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/config/config.h"
#include "tests/app/program.h"

namespace tabiya::app::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

struct Pipe {
  static std::array<int, 2> open() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    return ends;
  }
  explicit Pipe(std::array<int, 2> ends = open())
      : reader(std::in_place, ends[0]), writer(ends[1]) {}

  std::optional<Descriptor> reader;
  Descriptor writer;
};

class Daemon : public ProgramTest {
 protected:
  Daemon() {
    add_games(0, 4);
    json_of(Words{"init"} + config);
  }

  void start(const Words& flags) {
    process.emplace(dir.path(), Words{"daemon"} + flags,
                    Process::Streams{.in = input.reader->get()});
  }
  void send(const std::string& line) const {
    ASSERT_EQ(write(input.writer.get(), (line + '\n').data(), line.size() + 1), line.size() + 1);
  }
  void force() const {
    send(R"({"type": "start_training_immediately", "payload": {"unknown": 1}})");
  }
  /// The first status in which it waits after that many epochs.
  nlohmann::json await_epochs(int count) {
    nlohmann::json found;
    eventually([&] {
      std::istringstream lines(process->out());
      for (std::string line; std::getline(lines, line) && !lines.eof();) {
        const auto message = nlohmann::json::parse(line);
        EXPECT_EQ(message.at("type"), "training_status");
        found = message.at("payload");
        if (!found.empty() && found["training_schedule"]["completed_epochs_since_start"] == count &&
            found["training"]["stage"] == "WAITING FOR DATA") {
          return true;
        }
      }
      return false;
    });
    return found;
  }
  Outcome stop() {
    process->signal(SIGTERM);
    Outcome outcome = process->finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  Pipe input;
  std::optional<Process> process;
  const Words pace = {"--set", "training.schedule.chunks_per_network=3"};
};

TEST_F(Daemon, WaitsUntilEachNewPositionWouldBeUsedFewEnoughTimes) {
  const int64_t trained = 8 * leela::load_config(dir / "run.textproto").loader.batch_size();
  start(config + Words{"--set", "training.schedule.max_uses_per_position=" +
                                    std::to_string(static_cast<double>(trained) / 79)});
  // Ten games of 8 positions are enough, and four are there.
  EXPECT_EQ(await_epochs(0)["training_schedule"]["chunks_to_wait"], 10);
  add_games(4, 10);
  await_epochs(1);
  stop();
  EXPECT_TRUE(exists("nets/8.pb.gz"));
  EXPECT_FALSE(exists("nets/16.pb.gz"));
}

TEST_F(Daemon, KeepsUpstreamsPaceAcrossARestart) {
  const auto wanted = [](const nlohmann::json& status) {
    return status["training_schedule"]["chunks_to_wait"];
  };
  start(pace);
  send(R"({"type": "start_training", "payload": {"config_filepath": "run.textproto"}})");
  const nlohmann::json first = await_epochs(1);
  EXPECT_EQ(wanted(first), 2);
  EXPECT_EQ(first["training_schedule"]["current_stage"], "WAITING FOR DATA");
  EXPECT_EQ(first["training"]["step"], 8);
  EXPECT_GT(first["training"]["positions_per_s"], 0);
  const nlohmann::json& sources = first["dataloader_total"]["stage_metrics"][1];
  EXPECT_EQ(sources["count_metrics"].dump(), R"([{"count":"0","name":"skipped_files"}])");
  EXPECT_FALSE(sources.contains("gauge_metrics"));
  EXPECT_THAT(stop().out, ::testing::StartsWith(R"({"type":"training_status","payload":{}})"));

  add_games(4, 5);
  start(config + pace);
  const nlohmann::json resumed = await_epochs(0);
  EXPECT_EQ(wanted(resumed), 2);
  EXPECT_EQ(resumed["training_schedule"]["new_chunks_since_training_start"], 1);
  add_games(5, 6);
  EXPECT_EQ(wanted(await_epochs(1)), 3);
  force();
  EXPECT_EQ(wanted(await_epochs(2)), 3);
  stop();
  for (const char* net : {"nets/8.pb.gz", "nets/16.pb.gz", "nets/24.pb.gz"})
    EXPECT_TRUE(exists(net));
}

TEST_F(Daemon, KeepsItsCountAfterAKillALateMountAndAChangeOfStages) {
  namespace fs = std::filesystem;
  const auto expect_waiting = [&] {
    process->await("waiting for new games: 0 of 2");
    process->signal(SIGKILL);
    EXPECT_THAT(process->finish().err, Not(HasSubstr("from step 8")));
  };
  fs::create_directory(dir / "mount");
  fs::rename(dir / "data", dir / "mount/data");
  const Words flags = config + pace + Words{"--data", "mount"};
  start(flags);
  process->await("exported step 8");
  expect_waiting();

  fs::rename(dir / "mount/data", dir / "data");
  start(flags);
  process->await("waiting for games");
  fs::rename(dir / "data", dir / "mount/data");
  expect_waiting();

  start(flags + Words{"--set",
                      "data_loader.stage[4]={ name: 'sampler' input: 'unpacker' "
                      "shuffling_frame_sampler { reservoir_size_per_thread: 8 } }",
                      "--set",
                      "data_loader.stage[5]={ name: 'batches' input: 'sampler' tensor_generator { "
                      "batch_size: 4 } }"});
  process->await("starts afresh");
  expect_waiting();
}

TEST_F(Daemon, PrefetchingChangesNoByte) {
  const auto state_after = [&](const Words& flags) {
    json_of(Words{"init", "--overwrite"} + config);
    start(config + pace + flags +
          Words{"--threads", "4", "--set", "training.schedule.steps_per_network=6"});
    await_epochs(1);
    stop();
    return bytes_of("checkpoints/6/manifest.json");
  };
  // No batch is drawn ahead of a checkpoint.
  EXPECT_EQ(state_after({}), state_after({"--save-every-steps", "1"}));
}

TEST_F(Daemon, RehearsesWithNoUpload) {
  start(config + pace +
        Words{"--no-upload", "--set", "export.upload_training_run=1", "--set",
              "export.upload_url=http://127.0.0.1:1/"});
  await_epochs(1);
  EXPECT_THAT(stop().err, Not(HasSubstr("uploaded")));
  EXPECT_FALSE(exists("checkpoints/uploads"));
}

TEST_F(Daemon, TrainsOnWhileNobodyReadsItsLog) {
  const Pipe log;
  const std::string filling(fcntl(log.writer.get(), F_SETPIPE_SZ, 4096), 'x');
  ASSERT_EQ(write(log.writer.get(), filling.data(), filling.size()), filling.size());
  process.emplace(dir.path(), Words{"daemon"} + config + pace,
                  Process::Streams{.err = log.writer.get()});
  await_epochs(1);
  stop();
}

TEST_F(Daemon, FinishesAStoppedEpochWithoutWaitingAndExportsOnlyWholeOnes) {
  const Words patient = config + Words{"--set", "training.schedule.chunks_per_network=100", "--set",
                                       "log_filename=logs/run.log"};
  start(patient + Words{"--set", "training.schedule.steps_per_network=1000000"});
  process->await("waiting for new games: 4 of 100");
  force();
  process->await("step 1 ");
  stop();
  EXPECT_FALSE(exists("nets"));
  start(patient);
  await_epochs(1);
  stop();
  EXPECT_TRUE(exists("nets"));
  EXPECT_THAT(bytes_of("logs/run.log"),
              AllOf(HasSubstr(" waiting for new games"), HasSubstr(" finishing the epoch")));
}

TEST_F(Daemon, ReportsAndSkipsBadLines) {
  start(pace);
  for (const std::string& line :
       {std::string("{"), std::string(" \r"), std::string(R"({"type": "stop", "payload": {}})"),
        std::string(R"({"type": "start_training"})"),
        std::string(R"({"type": "start_training", "payload": {}})"), std::string(70'000, 'x'),
        std::string(30'000, '[') + std::string(30'000, ']')}) {
    send(line);
  }
  force();
  for (int i = 0; i < 2; ++i)
    send("{\"type\": \"start_training\", \"payload\": {\"config_filepath\": \"run.textproto\"}}\r");
  await_epochs(1);
  EXPECT_THAT(stop().err,
              AllOf(HasSubstr("stdin:1: is not JSON"), Not(HasSubstr("stdin:2:")),
                    HasSubstr("stdin:3: \"stop\""), HasSubstr("stdin:4: is not of the form"),
                    HasSubstr("stdin:5: its payload"),
                    HasSubstr("stdin:6: is longer than the limit of 65536"), HasSubstr("stdin:7:"),
                    HasSubstr("stdin:8: the run is not set up"),
                    HasSubstr("stdin:10: the daemon has a config")));
}

TEST_F(Daemon, WaitsForTheFirstGamesAndStopsWhenItsReaderLeaves) {
  std::filesystem::create_directory(dir / "empty");
  Pipe output;
  Process daemon(dir.path(), Words{"daemon", "--data", "empty"} + config,
                 {.out = output.writer.get()});
  daemon.await("waiting for games");
  std::filesystem::rename(dir / "data", dir / "empty/data");
  daemon.await("exported step 16");
  output.reader.reset();
  EXPECT_THAT(daemon.finish(),
              AllOf(::testing::Field(&Outcome::status, 0),
                    ::testing::Field(&Outcome::err, HasSubstr("stopped at step"))));
}

TEST_F(Daemon, NeverStartsARunAndNeedsAPoolToWait) {
  const Words uploading = {"--set", "export.upload_training_run=1", "--set",
                           "export.upload_url=http://127.0.0.1:1/"};
  const Words elsewhere = config + Words{"--set", "training.checkpoint.path=unmounted"};
  for (const Words& command : {Words{"daemon"},
                               {"tui"},
                               {"lc0-daemon"},
                               {"lc0-train"},
                               {"lc0-describe"},
                               Words{"train"} + uploading}) {
    const Outcome outcome = run(command + elsewhere);
    EXPECT_EQ(outcome.status, 1) << command[0];
    EXPECT_THAT(outcome.err, HasSubstr("tabiya init"));
  }
  EXPECT_FALSE(exists("unmounted"));
  json_of(Words{"train", "--no-upload"} + uploading + elsewhere);
  const Words extractor = {
      "--set", "data_loader.stage[2]={ name: 'pool' input: 'sources' simple_chunk_extractor {} }"};
  EXPECT_THAT(run(Words{"daemon"} + config + pace + extractor).err,
              HasSubstr("would wait for ever"));
}

}  // namespace
}  // namespace tabiya::app::testing
