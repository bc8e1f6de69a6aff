#include "tabiya/leela/games/walk.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/games/stored_game.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr size_t kGamesPerThread = 16;

void load(StoredGame& game, const std::optional<Extent>& extent) {
  thread_local InflateBuffer buffer;
  if (FileStamp stamp; !game.file->is_packed()) {
    read_stored_game({game.file->path, extent}, game.bytes, stamp);
  } else {
    check_game_size(std::ssize(game.bytes));
  }
  game.records = parse_game(game.bytes, buffer, &game.version);
}

/// Makes a member's name safe, since it may point outside the output folder.
fs::path confined(const fs::path& name) {
  fs::path safe;
  for (const fs::path& part : name.relative_path()) {
    if (part != "." && part != ".." && !part.empty()) safe /= part;
  }
  return safe.empty() ? "game" : safe;
}

}  // namespace

std::string StoredGame::label() const {
  return file->is_tar() ? file->path.string() + ": " + member : file->path.string();
}

std::string StoredGame::gzipped() const { return is_gzip(bytes) ? bytes : gzip(bytes); }

void GameWalk::run(const Steps& steps) {
  for (const InputFile& file : files_) {
    all_bytes_ += std::max<int64_t>(FileStamp::of(file.path).size, 0);
  }
  Workers workers(options_.threads);
  for (const InputFile& file : files_) {
    if (!stopped_) add_file(file, steps, workers);
  }
  finish_until(0);
}

void GameWalk::add_file(const InputFile& file, const Steps& steps, Workers& workers) {
  int64_t index = 0;
  int64_t bytes_left = std::max<int64_t>(FileStamp::of(file.path).size, 0);
  const auto add_game = [&](std::string_view member, std::optional<Extent> extent,
                            std::string contents, int64_t bytes) {
    if (stopped_) return;
    StoredGame game = {.file = &file,
                       .index = index++,
                       .member = std::string(member),
                       .bytes = std::move(contents)};
    if (steps.needs_loose_names) game.loose_name = loose_name_for(game);
    auto work = [this, &steps, game = std::move(game), extent]() mutable -> Finish {
      try {
        load(game, extent);
        const int64_t positions = std::ssize(game.records);
        Finish finish = steps.work(game);
        game = {};
        return [this, positions, finish = std::move(finish)] {
          ++games_;
          positions_ += positions;
          if (finish) finish();
        };
      } catch (const BadGame& fault) {
        return [this, found = Fault{game.label(), fault.what()}] { note(found); };
      }
    };
    bytes_left -= bytes;
    pending_.push_back({.job = workers.start(std::move(work)), .bytes = bytes});
    finish_until(kGamesPerThread * options_.threads);
  };
  std::string problem;
  if (file.is_packed()) {
    int64_t counted = 0;
    problem = read_packed_games(
        file.path, [&](const std::string& member, std::string contents, int64_t read) {
          add_game(member, std::nullopt, std::move(contents), read - std::exchange(counted, read));
        });
  } else if (file.is_tar()) {
    problem = list_tar_games(file.path, [&](std::string_view member, Extent extent) {
      add_game(member, extent, {}, extent.size + 512);
    });
  } else {
    add_game("", std::nullopt, {}, bytes_left);
  }
  const auto after_file = [this, &steps, &file, problem, index] {
    if (!problem.empty()) {
      note({file.path, fmt::format("{} (whole games found in it: {})", problem, index)});
    }
    if (steps.after_file) steps.after_file(file);
  };
  pending_.push_back({.finish = after_file, .bytes = bytes_left});
}

/// A member keeps its name, beside its tar. If that is taken, it goes into a folder named after the
/// tar, and then into numbered ones.
std::string GameWalk::loose_name_for(const StoredGame& game) {
  const fs::path& outer = game.file->name;
  fs::path name = game.file->is_tar() ? confined(game.member) : outer.filename();
  if (!has_ending(name.native(), ".gz")) name += ".gz";
  fs::path folder = outer.parent_path();
  for (int64_t tries = 0; !loose_names_.insert(folder / name).second; ++tries) {
    const std::string stem = outer.stem();
    folder =
        outer.parent_path() / (tries == 0 ? stem : fmt::format("{}-{}", stem, game.index + tries));
  }
  return folder / name;
}

void GameWalk::note(Fault fault) {
  if (options_.warning) options_.warning(fault.game + ": " + fault.cause);
  faults_.push_back(std::move(fault));
}

void GameWalk::finish_until(size_t left) {
  for (; pending_.size() > left && !stopped_; pending_.pop_front()) {
    Pending& first = pending_.front();
    (first.job ? first.job->take() : first.finish)();
    done_bytes_ += first.bytes;
    const double share = static_cast<double>(done_bytes_) / std::max<double>(all_bytes_, 1);
    if (options_.progress) options_.progress(games_, std::min(share, 1.0));
  }
}

void GameWalk::require_a_game() const {
  if (games_ > 0) return;
  throw Error(files_.front().argument + (faults_.empty() ? ": has no games" : ": has no good game"),
              "name lc0's training data: .gz files of one game each, or .tar files of those");
}

}  // namespace tabiya::leela
