#include "tabiya/leela/tools/game_tools.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "tabiya/leela/games/rescoring/substitutions.h"
#include "tabiya/leela/games/stored_game.h"
#include "tabiya/leela/games/tar_writer.h"
#include "tabiya/leela/loader/file_age.h"
#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/loader/splitter.h"
#include "tabiya/leela/records/replay.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/stopwatch.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

/// Throws an Error if two inputs would have one name in an output folder.
void require_distinct_names(const std::vector<InputFile>& files) {
  std::map<std::string, const InputFile*> owners;
  for (const InputFile& file : files) {
    const auto [first, is_first] = owners.emplace(file.name, &file);
    if (is_first) continue;
    throw Error(fmt::format("{} and {} would have the same output", first->second->path.string(),
                            file.path.string()),
                "name a folder that holds both, or take them one at a time");
  }
}

/// Stages games in a tar like the one that they came from, which the caller commits. One with no
/// game is not written.
class TarCopy {
 public:
  TarCopy(OutputOwner& outputs, std::filesystem::path folder)
      : outputs_(outputs), folder_(std::move(folder)) {}

  void add(const InputFile& file, const std::string& member, std::string_view bytes) {
    if (!tar_) tar_.emplace(outputs_.stage(folder_ / file.name));
    tar_->add(member, bytes);
  }

  /// Call it after each file. It keeps the file's LICENSE. Returns false if it had no game to
  /// write.
  bool finish(const InputFile& file) {
    if (!tar_) return false;
    if (file.is_packed()) {
      read_packed_licences(file.path, [&](const std::string& name, std::string&& text, int64_t) {
        tar_->add(name, text);
      });
    } else {
      list_tar_licences(file.path, [&](std::string_view name, Extent extent) {
        if (extent.size > kMaxGameBytes) return;
        std::string text;
        FileStamp stamp;
        read_stored_game({file.path, extent}, text, stamp);
        tar_->add(std::string(name), text);
      });
    }
    tar_->commit();
    tar_.reset();
    return true;
  }

 private:
  OutputOwner& outputs_;
  std::filesystem::path folder_;
  std::optional<TarWriter> tar_;
};

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

/// Stages games as files of their own. Syncing each would take a hundred times as long as writing
/// it, so the file system is synced once, before any of them gets its name. Threads may add games.
class LooseGames {
 public:
  LooseGames(OutputOwner& outputs, fs::path folder)
      : outputs_(outputs), folder_(std::move(folder)) {}

  void add(const fs::path& file, std::string_view bytes) { write(outputs_.stage(file), bytes); }

  void link_or_copy(const StoredGame& game, const fs::path& target) {
    if (is_same_file(game.file->path, target)) return;
    const fs::path staged = outputs_.stage(target);
    std::error_code ignored;
    fs::create_directories(staged.parent_path(), ignored);
    if (::linkat(AT_FDCWD, game.file->path.c_str(), AT_FDCWD, staged.c_str(), AT_SYMLINK_FOLLOW) !=
        0)
      write(staged, game.bytes);
  }

  /// Commits all that the owner has staged.
  void commit() {
    if (has_written_ && ::syncfs(opened_.get()) != 0) fail_on_file(folder_, "write", errno);
    outputs_.commit();
  }

 private:
  /// A file that cannot be written whole is removed, so that it is not committed.
  void write(const fs::path& staged, std::string_view bytes) {
    const auto create = [&] {
      return ::open(staged.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    };
    int descriptor = create();
    if (std::error_code ignored; descriptor < 0 && errno == ENOENT) {
      fs::create_directories(staged.parent_path(), ignored);
      descriptor = create();
    }
    const Descriptor file(descriptor);
    if (descriptor < 0) fail_on_file(staged, "write", errno);
    has_written_ = true;
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
      if (const int code = errno; written < 0 && code != EINTR) {
        ::unlink(staged.c_str());
        fail_on_file(staged, "write", code);
      }
      if (written > 0) bytes.remove_prefix(written);
    }
  }

  OutputOwner& outputs_;
  fs::path folder_;
  /// syncfs() reports the failures of writes since this was opened.
  Descriptor opened_{::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  std::atomic<bool> has_written_ = false;
};

/// The last two digits of the last number in the game's name.
uint64_t lot_by_id(const StoredGame& game) {
  const std::string name =
      (game.file->is_tar() ? fs::path(game.member) : game.file->name).filename();
  const size_t last = name.find_last_of("0123456789");
  if (last == std::string::npos) throw BadGame("has no number in its name, which --by-id needs");
  const bool has_tens = last > 0 && name[last - 1] >= '0' && name[last - 1] <= '9';
  return (has_tens ? 10 * (name[last - 1] - '0') : 0) + (name[last] - '0');
}

PolicySubstitutions read_substitutions(GameWalk& walk, RunListener& listener) {
  PolicySubstitutions substitutions;
  walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
    Replay replayed = validate(game.records);
    return [&, records = std::move(game.records), replayed = std::move(replayed)] {
      substitutions.add(records, replayed);
    };
  }});
  walk.require_a_game();
  listener.notice("substituting the policies of " + count_of(walk.games(), "game"));
  return substitutions;
}

struct Rescored {
  std::string file;
  std::string plain_text;
  bool lost_placeholders = false;
  bool was_deblundered = false;
  bool was_v7 = false;
};

Rescored rescore_game(Game game, const Rescorer& rescorer, const PolicySubstitutions& substitutions,
                      const RescoreJob& job) {
  Rescored result = {.was_deblundered = is_deblundered(game), .was_v7 = game.front().version == 7};
  const Replay replayed = validate(game);
  substitutions.apply(game, replayed);
  rescorer.improve(game, replayed);
  if (job.version == 7) rescorer.add_v7_fields(game);
  check_trainable(game);
  if (job.plain_text_file) result.plain_text = stockfish_plain_text(game, replayed, job.plain_text);
  if (job.drops_placeholders)
    result.lost_placeholders = std::erase_if(game, std::mem_fn(&Record::is_placeholder)) > 0;
  result.file = game_file(std::move(game), job.version);
  return result;
}

/// The files that hold the newest games, and what they say about the older ones.
class Kept {
 public:
  void add(const InputFile& file) {
    newest_.add(file.path);
    std::error_code broken;
    if (fs::is_symlink(file.path, broken)) linked_.insert(fs::canonical(file.path, broken));
  }

  /// Returns null if there is no reason to keep the file.
  const char* reason_to_keep(const InputFile& file) const {
    std::error_code broken;
    if (!linked_.empty() && linked_.contains(fs::canonical(file.path, broken))) {
      return "a newer link points to it";
    }
    if (file.path != file.argument && !lies_in(file.path.parent_path(), file.argument)) {
      return "a link leads to its folder";
    }
    return newest_.evidence_of_newer(file.path);
  }

 private:
  NewestFiles newest_;
  std::set<fs::path> linked_;
};

/// Returns 0 if White won, 1 for a draw, and 2 if Black won.
size_t outcome_of(const Record& first) {
  const auto is = [](float value, float wanted) { return std::abs(value - wanted) <= 1e-6F; };
  if (is(first.result.d, 1)) return 1;
  if (!is(std::abs(first.result.q), 1)) {
    throw BadGame("has a result that is not a win, draw or loss",
                  fmt::format("result_q is {}", first.result.q));
  }
  return (first.result.q > 0) == (mover_of(first) == chess::kWhite) ? 0 : 2;
}

}  // namespace

void unpack_games(GameWalk& walk, OutputOwner& outputs, const fs::path& folder) {
  outputs.lock(folder);
  LooseGames loose(outputs, folder);
  walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
              loose.add(folder / game.loose_name, game.gzipped());
              return {};
            },
            .needs_loose_names = true});
  walk.require_a_game();
  loose.commit();
}

std::set<std::string> filter_games(GameWalk& walk, OutputOwner& outputs, const fs::path& folder,
                                   const std::vector<uint64_t>& planes) {
  if (planes.empty() || planes.size() > Record().planes.size())
    throw UsageError(fmt::format("--plane-values takes 1 to 104 values, not {}", planes.size()));
  require_distinct_names(walk.files());
  outputs.lock(folder);
  LooseGames loose(outputs, folder);
  std::set<std::string> written;
  walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
    const auto match = std::ranges::find_if(game.records, [&](const Record& record) {
      return std::equal(planes.begin(), planes.end(), record.planes.begin());
    });
    if (match == game.records.end()) return {};
    const fs::path& name = game.file->name;
    const std::string stem =
        fmt::format("{}_{}_{}", (folder / name.parent_path() / name.stem()).string(), game.index,
                    match - game.records.begin());
    return [&, stem, bytes = game.gzipped()] {
      // A game and a tar may have one stem.
      const std::string path = stem + (written.contains(stem + ".gz") ? "_2.gz" : ".gz");
      loose.add(path, bytes);
      written.insert(path);
    };
  }});
  walk.require_a_game();
  loose.commit();
  return written;
}

std::array<int64_t, 2> split_games(GameWalk& walk, OutputOwner& outputs, const fs::path& folder,
                                   const SplitOptions& options) {
  const uint64_t percent = options.train_percent;
  require_distinct_names(walk.files());
  outputs.lock(folder);
  for (const InputFile& file : walk.files()) {
    for (const char* share : kSplitShares) {
      // An earlier run's link is left alone, so that the command can be repeated as games arrive.
      const fs::path target = folder / share / file.name;
      if (file.is_tar() || !is_same_file(file.path, target)) outputs.check(target);
    }
  }

  std::array tars = {TarCopy(outputs, folder / kSplitShares[0]),
                     TarCopy(outputs, folder / kSplitShares[1])};
  LooseGames loose(outputs, folder);
  std::array<int64_t, 2> counts{};
  const ContentShare training =
      ContentShare::of({{.weights = {percent, 100 - percent}, .by_content = true}});
  const auto work = [&](StoredGame& game) -> GameWalk::Finish {
    const InputFile* file = game.file;
    const bool trains =
        options.by_id ? lot_by_id(game) < percent : training.contains(hash_game(game.records));
    const size_t share = trains ? 0 : 1;
    if (const fs::path other = folder / kSplitShares[1 - share] / file->name;
        !file->is_tar() && fs::exists(other)) {
      throw Error(other.string() + ": an earlier split gave this game to the other share",
                  "split as before, or into a new folder");
    }
    if (!file->is_tar()) loose.link_or_copy(game, folder / kSplitShares[share] / file->name);
    return [&, file, share, member = game.member, bytes = std::move(game.bytes)] {
      if (file->is_tar()) tars[share].add(*file, member, bytes);
      ++counts[share];
    };
  };
  std::vector<fs::path> outdated;
  walk.run({.work = work, .after_file = [&](const InputFile& file) {
              const std::array written = {tars[0].finish(file), tars[1].finish(file)};
              // An earlier split's tar would hold games that now belong to the other share.
              if (written[0] != written[1])
                outdated.push_back(folder / kSplitShares[written[0] ? 1 : 0] / file.name);
            }});
  walk.require_a_game();
  loose.commit();
  for (const fs::path& tar : outdated) outputs.remove(tar);
  return counts;
}

int64_t rescore_games(GameWalk& walk, OutputOwner& outputs, const fs::path& folder,
                      const Rescorer& rescorer, const RescoreJob& job, RunListener& listener) {
  require_distinct_names(walk.files());
  outputs.lock(folder);
  for (const InputFile& file : walk.files()) outputs.check(folder / file.name);
  std::optional<FileWriter> plain_file;
  if (const std::optional<std::string>& path = job.plain_text_file) {
    outputs.claim(*path);
    const fs::path name = fs::relative(fs::absolute(*path), fs::absolute(folder));
    if (std::ranges::count(walk.files(), name, &InputFile::name) > 0) {
      throw UsageError("--nnue-plain-file " + *path + ": a game goes there", "name another file");
    }
    plain_file.emplace(outputs.stage(*path));
  }
  const PolicySubstitutions substitutions = job.substitutions != nullptr
                                                ? read_substitutions(*job.substitutions, listener)
                                                : PolicySubstitutions();

  TarCopy tars(outputs, folder);
  LooseGames loose(outputs, folder);
  int64_t games_with_gaps = 0;
  int64_t deblundered_games = 0;
  int64_t v7_games = 0;
  const auto work = [&](StoredGame& game) -> GameWalk::Finish {
    Rescored result = rescore_game(std::move(game.records), rescorer, substitutions, job);
    return [&, file = game.file, member = game.member, result = std::move(result)] {
      file->is_tar() ? tars.add(*file, member, result.file)
                     : loose.add(folder / file->name, result.file);
      if (plain_file) plain_file->append(result.plain_text);
      games_with_gaps += result.lost_placeholders ? 1 : 0;
      deblundered_games += result.was_deblundered ? 1 : 0;
      v7_games += result.was_v7 ? 1 : 0;
    };
  };
  Stopwatch since_commit;
  const auto after_file = [&](const InputFile& file) {
    if (tars.finish(file)) outputs.commit(folder / file.name);
    // A commit of everything would end the staging of the plain file too.
    if (file.is_tar() || plain_file || since_commit.elapsed() < std::chrono::seconds(2)) return;
    loose.commit();
    since_commit = {};
  };
  try {
    walk.run({.work = work, .after_file = after_file});
  } catch (const Error&) {
    loose.commit();  // The finished games are kept, like the finished tars.
    throw;
  }
  walk.require_a_game();
  if (plain_file) plain_file->commit();
  loose.commit();
  if (games_with_gaps > 0) {
    listener.warning(
        fmt::format("placeholders were dropped from {}, which a rescorer can no longer replay\n"
                    "  fix: train on them without a chunk_rescorer stage",
                    count_of(games_with_gaps, "game")));
  }
  if (deblundered_games > 0) {
    listener.notice(fmt::format("the results and plies left stay in {} deblundered before",
                                count_of(deblundered_games, "game")));
  }
  return v7_games;
}

Game rescored_game(const fs::path& input, const Rescorer& rescorer) {
  const std::string bytes = read_file(input, kMaxGameBytes);
  Game game;
  try {
    InflateBuffer buffer;
    const std::string_view records =
        is_gzip(bytes) ? gunzip(bytes, input.native(), kMaxGameBytes, buffer) : bytes;
    if (!records.empty()) {
      InflateBuffer unused;
      game = parse_game(records, unused);
      rescorer.improve(game, validate(game));
    }
  } catch (const BadGame& fault) {
    throw Error(input.string() + ": " + fault.what(),
                "name one game; `tabiya data rescore` also takes tars and folders");
  }
  return game;
}

std::string game_file(Game game, uint32_t version) {
  for (Record& record : game) record.version = version;
  return gzip(serialize_game(game));
}

std::vector<std::string> files_to_prune(std::vector<InputFile> files, int64_t window,
                                        const WalkOptions& options, RunListener& listener) {
  std::erase_if(files, [&](const InputFile& file) {
    if (file.is_packed())
      listener.notice(file.path.string() +
                      ": is kept and not counted, since training does not read it");
    return file.is_packed();
  });
  files = oldest_first(std::move(files));
  std::ranges::reverse(files);
  GameWalk walk(std::move(files), options);
  Kept kept;
  std::vector<std::string> paths;
  int64_t games = 0;
  size_t faults = 0;
  const auto judge = [&](const InputFile& file) {
    const bool is_all_games = walk.games() > games && walk.faults().size() == faults;
    if (games < window) {
      kept.add(file);
    } else if (const char* reason =
                   is_all_games ? kept.reason_to_keep(file) : "it is not all games") {
      listener.notice(fmt::format("{}: is kept, since {}", file.path.string(), reason));
    } else {
      paths.push_back(file.path);
    }
    games = walk.games();
    faults = walk.faults().size();
  };
  walk.run({.work = [](StoredGame&) { return GameWalk::Finish(); }, .after_file = judge});
  std::ranges::reverse(paths);
  return paths;
}

ResultRows count_results(GameWalk& walk) {
  ResultRows rows;
  std::map<std::string, size_t> row_numbers;
  const auto row_of = [&](const InputFile& file) -> auto& {
    const auto [row, is_new] =
        row_numbers.emplace(file.is_tar() ? file.path.string() : file.argument, rows.size());
    const bool is_in_folder = !file.is_tar() && file.path != file.argument;
    const fs::path own_name = file.name.parent_path() / file.path.filename();
    if (is_new) rows.push_back({is_in_folder ? file.argument : own_name.string(), {}});
    return rows[row->second].second;
  };
  walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
              return [&, file = game.file, outcome = outcome_of(game.records.front())] {
                ++row_of(*file)[outcome];
              };
            },
            .after_file = row_of});
  return rows;
}

bool is_start_position(const Record& record) {
  // These are the pieces, and enough of the history to show that there is none.
  constexpr int kComparedPlanes = 16;
  Record start;
  encode_position(chess::History(), 0, {}, start);
  return std::equal(start.planes.begin(), start.planes.begin() + kComparedPlanes,
                    record.planes.begin());
}

}  // namespace tabiya::leela
