#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "tabiya/leela/records/game.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {

struct InputFile {
  std::filesystem::path path;
  /// The path within the folder that was named, or else the bare file name. If two files would then
  /// share a name, all names include one more folder. Every archive's name ends in .tar, as its
  /// copies do.
  std::filesystem::path name;
  std::string argument;  ///< The path, as the user named it, through which it was found.

  bool is_tar() const { return has_ending(name.native(), ".tar"); }
  bool is_packed() const { return has_packed_ending(path.native()); }
};

struct StoredGame {
  const InputFile* file = nullptr;
  int64_t index = 0;   ///< Its index among the file's games.
  std::string member;  ///< Its name in the tar, if it is in one.
  /// A safe, unique, relative name for the game as a loose file. It is set only on request.
  std::string loose_name;

  std::string bytes;  ///< The bytes as they are stored.
  Game records;
  uint32_t version = 0;  ///< The stored version. `records` have been upgraded from it.

  /// Returns the game's name for messages.
  std::string label() const;
  std::string gzipped() const;
};

struct WalkOptions {
  int threads = 1;
  /// These two are called on the caller's thread, and may be empty or throw. `warning` gets a line
  /// for each fault. `progress` gets the good games so far, and the share of the bytes that is
  /// done.
  std::function<void(const std::string&)> warning;
  std::function<void(int64_t games, double share)> progress;
};

/// Goes through games on several threads, and names and counts the bad ones.
class GameWalk {
 public:
  /// It runs on the caller's thread, in the games' order.
  using Finish = std::function<void()>;
  struct Steps {
    /// Runs on any thread, for each game that has whole records. It may throw BadGame.
    std::function<Finish(StoredGame&)> work;
    std::function<void(const InputFile&)> after_file;
    bool needs_loose_names = false;
  };
  struct Fault {
    std::string game;  ///< The name of the game, or of a damaged tar.
    std::string cause;
  };

  GameWalk(std::vector<InputFile> files, WalkOptions options)
      : files_(std::move(files)), options_(std::move(options)) {}

  const std::vector<InputFile>& files() const { return files_; }
  void run(const Steps& steps);
  /// Call it from a Finish, and no further ones are called.
  void stop() { stopped_ = true; }

  int64_t games() const { return games_; }  ///< Counts only good games.
  int64_t positions() const { return positions_; }
  const std::vector<Fault>& faults() const { return faults_; }
  /// Throws an Error if there was no good game.
  void require_a_game() const;

 private:
  struct Pending {
    std::optional<Job<Finish>> job;  ///< Without a job, `finish` is called directly.
    Finish finish;
    int64_t bytes = 0;
  };

  void add_file(const InputFile& file, const Steps& steps, Workers& workers);
  std::string loose_name_for(const StoredGame& game);
  void note(Fault fault);
  void finish_until(size_t left);

  std::vector<InputFile> files_;
  WalkOptions options_;
  std::deque<Pending> pending_;
  std::unordered_set<std::string> loose_names_;
  bool stopped_ = false;

  int64_t games_ = 0;
  int64_t positions_ = 0;
  std::vector<Fault> faults_;
  int64_t all_bytes_ = 0;
  int64_t done_bytes_ = 0;
};

}  // namespace tabiya::leela
