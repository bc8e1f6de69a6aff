#include "tabiya/leela/loader/game_reader.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "tabiya/leela/loader/descriptor.h"
#include "tabiya/leela/loader/stop.h"

namespace tabiya::leela {
namespace {

constexpr size_t kListLookAhead = 64;

class UnreadableGame : public BadGame {
 public:
  explicit UnreadableGame(const std::string& reason) : BadGame("cannot be read: " + reason) {}
  explicit UnreadableGame(int error) : UnreadableGame(std::generic_category().message(error)) {}
};

void read_bytes(const GameLocation& location, std::string& bytes) {
  const ReadDescriptor file(location.file);
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) throw UnreadableGame(errno);
  const Extent extent = location.extent.value_or(Extent{0, status.st_size});
  if (extent.size > kMostGameBytes) {
    throw BadGame(fmt::format("is larger than the limit of {} bytes", kMostGameBytes));
  }
  bytes.resize(extent.size);
  for (int64_t done = 0; done < extent.size;) {
    const ssize_t count =
        ::pread(file.get(), bytes.data() + done, extent.size - done, extent.offset + done);
    if (count == 0) throw UnreadableGame("the file has become shorter");
    if (count < 0 && errno != EINTR) throw UnreadableGame(errno);
    done += std::max<ssize_t>(count, 0);
  }
}

struct Buffers {
  std::string stored;
  InflateBuffer inflated;
};

GameRead read_game(const GameLocation& location, const std::vector<RescoreOptions>& rescorers,
                   Buffers& buffers) {
  try {
    read_bytes(location, buffers.stored);
    Game game = parse_game(buffers.stored, buffers.inflated);
    check_trainable(game);
    for (const RescoreOptions& rescorer : rescorers) rescore(game, rescorer);
    return {.game = std::make_shared<const Game>(std::move(game))};
  } catch (const UnreadableGame& fault) {
    return {.fault = fault, .may_recover = true};
  } catch (const BadGame& fault) {
    return {.fault = fault};
  }
}

/// A mount that has gone leaves an empty folder, or one that cannot be listed.
bool has_vanished(const std::filesystem::path& folder) {
  std::error_code error;
  return std::filesystem::is_empty(folder, error) || error;
}

}  // namespace

GameReader::GameReader(const Catalog& catalog, std::vector<RescoreOptions> rescorers,
                       const LoaderOptions& options)
    : catalog_(catalog), rescorers_(std::move(rescorers)), options_(options) {}

GameReader::~GameReader() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  requested_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void GameReader::request(GameId game) {
  if (std::ssize(threads_) < options_.threads && threads_.size() <= jobs_.size()) {
    threads_.emplace_back([this] { work(); });
  }
  jobs_.push_back(std::make_unique<Job>(Job{.game = game, .location = catalog_.locate(game)}));
  {
    const std::lock_guard lock(mutex_);
    unstarted_.push_back(jobs_.back().get());
  }
  requested_.notify_one();
}

GameRead GameReader::take() {
  Job& job = *jobs_.front();
  {
    std::unique_lock lock(mutex_);
    do {
      throw_if_stopped(options_);
    } while (!finished_.wait_for(lock, kStopPoll, [&] { return job.done; }));
  }
  if (job.failure) std::rethrow_exception(job.failure);
  if (job.result.may_recover && has_read_a_game_) retry(job);
  has_read_a_game_ = has_read_a_game_ || job.result.game;
  GameRead result = std::move(job.result);
  jobs_.pop_front();
  return result;
}

void GameReader::retry(Job& job) {
  const std::string folder = catalog_.folder();
  Buffers buffers;
  bool has_waited = false;
  // The job may have failed in an outage that is over, so it is read again in any case.
  for (bool was_there = false; job.result.may_recover;) {
    if (has_vanished(folder)) {
      if (!std::exchange(has_waited, true)) {
        options_.notice(folder +
                        ": the folder of games is gone or empty; waiting until it is back");
      }
      was_there = false;
      pause_before_retry(options_);
    } else if (std::exchange(was_there, true)) {
      break;
    } else {
      job.result = read_game(job.location, rescorers_, buffers);
    }
  }
  if (has_waited) options_.notice(folder + ": the folder of games is back");
}

void GameReader::read_each(const std::vector<GameId>& games,
                           FunctionRef<bool(GameId, const GameRead&)> visit) {
  size_t requested = 0;
  for (const GameId game : games) {
    while (requested < games.size() && pending() < kListLookAhead) request(games[requested++]);
    if (!visit(game, take())) return;
  }
}

void GameReader::work() {
  Buffers buffers;
  std::unique_lock lock(mutex_);
  while (true) {
    requested_.wait(lock, [&] { return closing_ || !unstarted_.empty(); });
    if (closing_) return;
    Job& job = *unstarted_.front();
    unstarted_.pop_front();
    lock.unlock();
    try {
      job.result = read_game(job.location, rescorers_, buffers);
    } catch (...) {
      job.failure = std::current_exception();
    }
    lock.lock();
    job.done = true;
    finished_.notify_one();
  }
}

}  // namespace tabiya::leela
