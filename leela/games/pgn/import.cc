#include "tabiya/leela/games/pgn/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "tabiya/chess/pgn/parser.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/games/pgn/seen_games.h"
#include "tabiya/leela/records/replay.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/text.h"
#include "tabiya/leela/util/unpacking_reader.h"
#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {
namespace {

using chess::PgnFault;
using chess::pgn::Block;

constexpr size_t kJobsPerThread = 4;
constexpr int64_t kMaxWarningsOfAKind = 10;

/// What became of one game.
struct Converted {
  std::optional<PgnFault> fault;
  std::string filtered;   ///< Why a filter left it out, if one did.
  int64_t open_line = 0;  ///< The line of its last move, if no result follows that.
  int64_t line = 0;
  std::string_view eval_doubt;
  GameIdentity identity;
  bool is_forfeit = false;
  int64_t positions = 0;
  int64_t positions_with_eval = 0;
  int64_t opponent_positions = 0;
  int64_t opening_positions = 0;
  std::string gzipped;
  chess::PgnTags tags;
};

/// Its lines count from the block's first.
struct ConvertedBlock {
  std::vector<Converted> games;
  int64_t lines = 0;
  GameFilter filter;  ///< It has seen this block's players.
};

Converted convert(const chess::PgnGame& game, GameFilter& filter, const ImportSpec& spec) {
  const auto choice = filter.choose(game);
  if (const auto* reason = std::get_if<std::string>(&choice)) {
    // The tags of a game that is damaged may not be those that the filter should have seen.
    return game.fault ? Converted{.fault = game.fault}
                      : Converted{.filtered = *reason, .line = game.line};
  }
  const Sides sides = std::get<Sides>(choice);
  const auto outcome =
      to_records(game, {sides, spec.skipped_plies, spec.uses_evals, spec.uses_forfeit_results});
  if (const auto* fault = std::get_if<PgnFault>(&outcome)) return {.fault = *fault};
  const auto& records = std::get<PlayedRecords>(outcome);
  Converted converted = {.open_line = game.last_word.empty() ? game.moves.back().line : 0,
                         .line = game.line,
                         .eval_doubt = spec.uses_evals ? game.eval_doubt : "",
                         .identity = identity_of(game.tags, records),
                         .is_forfeit = !records[0].record.has_result_target()};
  for (const PlayedRecord& played : records) {
    if (!sides[mover_of(played.record)]) {
      ++converted.opponent_positions;
    } else if (played.record.is_placeholder()) {
      ++converted.opening_positions;
    } else {
      ++converted.positions;
      converted.positions_with_eval += played.has_eval ? 1 : 0;
    }
  }
  converted.gzipped = spec.compress(records);
  return converted;
}

ConvertedBlock convert(const Block& block, bool ends_at_damage, GameFilter filter,
                       const ImportSpec& spec) {
  std::vector<Converted> games;
  chess::pgn::Parser parser(block);
  for (std::optional<chess::PgnGame> game = parser.next(), next; game; game = std::move(next)) {
    next = parser.next();
    if (ends_at_damage && !next && game->last_word.empty()) game->fault = {"cut short", game->line};
    games.push_back(convert(*game, filter, spec));
    if (games.back().positions > 0) games.back().tags = std::move(game->tags);
  }
  return {std::move(games), parser.last_line() - 1, std::move(filter)};
}

std::string other_format_of(std::string_view start) {
  const std::string text = lowered(start);
  const auto has = [&](const char* part) { return text.find(part) != std::string::npos; };
  if (has("<!doctype html") || has("<html")) return "a web page (HTML)";
  if (std::ranges::count_if(text, [](char byte) { return byte > 0 && byte < '\t'; }) > 3)
    return "binary data";
  return has("{\"") ? "JSON" : "";
}

/// Its own thread unpacks and decodes the text, cuts it into blocks, and takes the results in
/// order. The workers parse, filter and play the games.
class Import {
 public:
  Import(const ImportSpec& spec, const ImportListener& listener)
      : spec_(spec), listener_(listener), filter_(spec.filter), workers_(spec.threads) {}

  ImportCounts run() {
    for (const std::string& file : spec_.files) read_file(file);
    for (const auto& [kind, count] : warnings_) {
      if (count > kMaxWarningsOfAKind)
        listener_.warning(
            fmt::format("{}: {} more are not shown", kind, count - kMaxWarningsOfAKind));
    }
    counts_.absent_players = filter_.absent_players();
    return counts_;
  }

 private:
  void read_file(const std::string& file) {
    std::optional<UnpackingReader> stream;
    try {
      stream.emplace(file);
    } catch (const Error& error) {
      counts_.failures.emplace_back(error.what());
      return;
    }
    const std::string outer = file == "-" ? "stdin" : file;
    while (stream->next_member()) {
      const std::string& member = stream->member();
      name_ = member.empty() ? outer : outer + ": " + member;
      if (member.empty() || has_pgn_ending(member)) {
        read_member(*stream);
      } else {
        warn("members of archives that are not .pgn files", name_ + ": skipped: not a .pgn file");
      }
    }
    if (const std::string hidden = stream->hidden_members(); !hidden.empty())
      warn("archives with hidden files", outer + ": hidden files are skipped: " + hidden);
    if (const std::string damage = stream->take_damage(); !damage.empty()) {
      counts_.failures.push_back(fmt::format(
          "{}: cannot read all of it: {}\n  fix: copy or download the file again", outer, damage));
    }
  }

  void read_member(UnpackingReader& stream) {
    constexpr size_t kStartBytes = 512;
    games_in_file_ = faults_in_file_ = lines_in_file_ = 0;
    TextDecoder decoder(spec_.encoding);
    chess::pgn::Blocks blocks([&] {
      while (true) {
        const std::string_view bytes = stream.next();
        const std::string_view text = decoder.decode(bytes, bytes.empty());
        if (!text.empty() || bytes.empty()) return text;
      }
    });
    std::optional<Block> block = blocks.next();
    const std::string start = block ? block->text.substr(0, kStartBytes) : "";
    std::string damage = block ? "" : stream.take_damage();
    for (std::optional<Block> next; block; block = std::move(next)) {
      next = blocks.next();
      if (!next) damage = stream.take_damage();
      jobs_.push_back(
          workers_.start([&spec = spec_, block = *std::move(block), is_cut = !damage.empty(),
                          filter = filter_] { return convert(block, is_cut, filter, spec); }));
      finish_until(kJobsPerThread * spec_.threads);
    }
    finish_until(0);

    if (!damage.empty()) {
      counts_.failures.push_back(
          fmt::format("{}: cannot read beyond game {}: {}\n  fix: copy or download the file again; "
                      "if it is whole but damaged, earlier games may be wrong too",
                      name_, games_in_file_, damage));
    } else if (games_in_file_ == faults_in_file_) {
      const std::string format = other_format_of(start);
      if (counts_.other_format.empty()) counts_.other_format = format;
      if (games_in_file_ == 0 && (spec_.files.size() > 1 || !stream.member().empty())) {
        warn("files without a game",
             name_ + ": has no game" + (format.empty() ? "" : "; it is " + format));
      }
    }
    warn_of_bytes(decoder, blocks);
  }

  void warn_of_bytes(const TextDecoder& decoder, const chess::pgn::Blocks& blocks) {
    constexpr const char* kKind = "files whose encoding is in doubt";
    if (blocks.has_utf16()) {
      warn(kKind, name_ +
                      ": some or all of the text is UTF-16 with no byte-order mark; its games are "
                      "read, but names that are not ASCII may be wrong\n  fix: if all of it is, "
                      "give --encoding utf-16le or utf-16be; otherwise keep the parts in "
                      "separate files");
    } else if (const auto doubt = decoder.doubt()) {
      warn(kKind, fmt::format("{}: {}\n  fix: {}", name_, doubt->cause, doubt->fix));
    }
    if (blocks.has_holes()) {
      warn("files with NUL bytes",
           name_ +
               ": has NUL bytes, as an unfinished download does, so games may be missing\n"
               "  fix: copy or download the file again");
    }
  }

  void finish_until(size_t left) {
    for (; jobs_.size() > left; jobs_.pop_front()) {
      const ConvertedBlock block = jobs_.front().take();
      for (const Converted& game : block.games) finish(game);
      lines_in_file_ += block.lines;
      filter_.merge(block.filter);
      listener_.progress(counts_);
    }
  }

  void finish(const Converted& game) {
    ++counts_.games_read;
    ++games_in_file_;
    if (game.fault) {
      const auto& [reason, line, particulars] = *game.fault;
      ++counts_.skipped[reason];
      ++faults_in_file_;
      if (counts_.faulty_games.size() < ImportCounts::kMaxFaultyGames)
        counts_.faulty_games.push_back({name_, games_in_file_, lines_in_file_ + line, reason});
      warn("games skipped for \"" + reason + '"',
           fmt::format("{}: skipped: {}{}", place_of(line), reason,
                       particulars.empty() ? "" : " (" + particulars + ")"));
    } else if (!game.filtered.empty()) {
      ++counts_.skipped[game.filtered];
      if (game.filtered == kAmbiguousTimeControl) {
        warn("games skipped for \"" + game.filtered + '"',
             place_of(game.line) +
                 ": skipped: nothing shows whether its time control is in seconds or minutes\n"
                 "  fix: to keep it, also give --time-control what the tag says, as in 90+30");
      }
    } else if (game.positions == 0) {
      ++counts_.skipped["no position to train on"];
    } else if (!seen_.add(game.identity)) {
      ++counts_.skipped["duplicate"];
    } else {
      keep(game);
    }
  }

  void keep(const Converted& game) {
    if (game.open_line > 0) {
      warn("games with no result after their moves",
           place_of(game.open_line) + ": no result follows the last move, so it may be cut short");
    }
    if (!game.eval_doubt.empty()) {
      warn("games whose evaluations are not used",
           fmt::format("{}: its evaluations are not used: {}", place_of(game.line),
                       game.eval_doubt));
    }
    ++counts_.games_written;
    counts_.positions += game.positions;
    counts_.positions_with_eval += game.positions_with_eval;
    counts_.opponent_positions += game.opponent_positions;
    counts_.opening_positions += game.opening_positions;
    counts_.forfeits += game.is_forfeit ? 1 : 0;
    if (listener_.tags) listener_.tags(game.tags);
    listener_.game(game.gzipped, counts_);
  }

  std::string place_of(int64_t line_in_block) const {
    return fmt::format("{}: game {}, line {}", name_, games_in_file_,
                       lines_in_file_ + line_in_block);
  }

  void warn(const std::string& kind, const std::string& line) {
    if (++warnings_[kind] <= kMaxWarningsOfAKind) listener_.warning(line);
  }

  const ImportSpec& spec_;
  const ImportListener& listener_;
  GameFilter filter_;
  SeenGames seen_;
  ImportCounts counts_;
  std::map<std::string, int64_t> warnings_;  ///< How many of each kind there were.
  std::string name_;
  int64_t games_in_file_ = 0;
  int64_t faults_in_file_ = 0;
  int64_t lines_in_file_ = 0;
  Workers workers_;
  std::deque<Job<ConvertedBlock>> jobs_;
};

}  // namespace

ImportCounts import_pgn(const ImportSpec& spec, const ImportListener& listener) {
  return Import(spec, listener).run();
}

}  // namespace tabiya::leela
