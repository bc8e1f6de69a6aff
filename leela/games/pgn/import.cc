#include "tabiya/leela/games/pgn/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "tabiya/chess/error.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/games/pgn/seen_games.h"
#include "tabiya/leela/util/text.h"
#include "tabiya/leela/util/unpacking_reader.h"
#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {
namespace {

using chess::PgnFault;

/// The number of moves and tags in one job.
constexpr size_t kItemsAtOnce = 2048;
constexpr size_t kJobsPerThread = 4;
constexpr int64_t kGamesBetweenReports = 4096;

struct Chosen {
  chess::PgnGame game;
  Sides sides;
};

struct Converted {
  int64_t number = 0;
  std::optional<PgnFault> fault;
  uint64_t identity = 0;
  int64_t positions = 0;
  std::string gzipped;
};

Converted convert(const Chosen& chosen, const ImportSpec& spec) {
  Converted converted = {.number = chosen.game.number};
  const auto outcome = to_records(chosen.game, {chosen.sides, spec.skipped_plies, spec.uses_evals});
  if (const auto* fault = std::get_if<PgnFault>(&outcome)) {
    converted.fault = *fault;
    return converted;
  }
  const auto& records = std::get<PlayedRecords>(outcome);
  converted.identity = identity_of(chosen.game.tags, records);
  for (const PlayedRecord& played : records)
    converted.positions += played.record.is_placeholder() ? 0 : 1;
  converted.gzipped = spec.compress(records);
  return converted;
}

/// Its own thread reads the text and applies the filter. The workers play the moves.
class Import {
 public:
  Import(const ImportSpec& spec, const ImportListener& listener)
      : spec_(spec), listener_(listener), filter_(spec.filter), workers_(spec.threads) {}

  ImportCounts run() {
    for (const std::string& file : spec_.files) {
      name_ = file == "-" ? "stdin" : file;
      read(file);
      hand_over();
      finish_until(0);
    }
    counts_.absent_players = filter_.absent_players();
    return counts_;
  }

 private:
  void read(const std::string& file) {
    std::optional<UnpackingReader> stream;
    try {
      stream.emplace(file);
    } catch (const Error& error) {
      counts_.failures.emplace_back(error.what());
      return;
    }
    TextDecoder decoder;
    chess::PgnReader reader([&] {
      const std::string_view bytes = stream->next();
      return decoder.decode(bytes, bytes.empty());
    });
    int64_t games = 0;
    int64_t open_line = 0;
    try {
      while (std::optional<chess::PgnGame> game = reader.next()) {
        if (!stream->damage().empty() && game->last_word.empty())
          game->fault = {"cut short", game->line};
        games = game->number;
        open_line = game->last_word.empty() && !game->fault && !game->moves.empty()
                        ? game->moves.back().line
                        : 0;
        add(*std::move(game));
      }
    } catch (const chess::Error& error) {
      counts_.failures.push_back(name_ + ": " + error.what());
    }
    if (open_line > 0) {
      listener_.fault(fmt::format(
          "{}: game {}, line {}: no result follows the file's last move, so it may be cut short",
          name_, games, open_line));
    }
    if (stream->damage().empty()) return;
    counts_.failures.push_back(
        fmt::format("{}: cannot read beyond game {}: {}\n  fix: copy or download the file again; "
                    "if it is whole but damaged, earlier games may be wrong too",
                    name_, games, stream->damage()));
  }

  void add(chess::PgnGame game) {
    if (++counts_.games_read % kGamesBetweenReports == 0) listener_.progress(counts_);
    const auto choice = filter_.choose(game.tags);
    if (const auto* reason = std::get_if<std::string>(&choice)) {
      ++counts_.skipped[*reason];
      return;
    }
    items_ += 1 + game.moves.size() + game.tags.all.size();
    chosen_.push_back({std::move(game), std::get<Sides>(choice)});
    if (items_ >= kItemsAtOnce) hand_over();
  }

  void hand_over() {
    items_ = 0;
    jobs_.push_back(workers_.start([this, games = std::exchange(chosen_, {})] {
      std::vector<Converted> all;
      all.reserve(games.size());
      for (const Chosen& chosen : games) all.push_back(convert(chosen, spec_));
      return all;
    }));
    finish_until(kJobsPerThread * spec_.threads);
  }

  void finish_until(size_t left) {
    for (; jobs_.size() > left; jobs_.pop_front()) {
      for (const Converted& game : jobs_.front().take()) finish(game);
    }
  }

  void finish(const Converted& game) {
    if (game.fault) {
      const auto& [reason, line, particulars] = *game.fault;
      ++counts_.skipped[reason];
      listener_.fault(fmt::format("{}: game {}, line {}: skipped: {}{}", name_, game.number, line,
                                  reason, particulars.empty() ? "" : " (" + particulars + ")"));
    } else if (game.positions == 0) {
      ++counts_.skipped["no position to train on"];
    } else if (!seen_.add(game.identity)) {
      ++counts_.skipped["duplicate"];
    } else {
      ++counts_.games_written;
      counts_.positions += game.positions;
      listener_.game(game.gzipped, counts_);
    }
  }

  const ImportSpec& spec_;
  const ImportListener& listener_;
  GameFilter filter_;
  SeenGames seen_;
  ImportCounts counts_;
  std::string name_;
  std::vector<Chosen> chosen_;
  size_t items_ = 0;
  Workers workers_;
  std::deque<Job<std::vector<Converted>>> jobs_;
};

}  // namespace

ImportCounts import_pgn(const ImportSpec& spec, const ImportListener& listener) {
  return Import(spec, listener).run();
}

}  // namespace tabiya::leela
