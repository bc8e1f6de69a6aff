#include "tabiya/leela/tools/packs.h"

#include <fmt/ranges.h>

#include <utility>

#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::leela {

Packs::Packs(OutputOwner& outputs, std::filesystem::path folder, PackOptions options)
    : outputs_(outputs), folder_(std::move(folder)), options_(std::move(options)) {
  if (options_.prefix.starts_with('.') || options_.prefix.find('/') != std::string::npos) {
    throw UsageError("--prefix cannot start with a dot, or have a slash");
  }
  outputs_.check(next_pack());
}

void Packs::add_games(GameWalk& walk) {
  const auto work = [this](StoredGame& game) -> GameWalk::Finish {
    return [this, name = game.loose_name, bytes = game.gzipped()] { add(name, bytes); };
  };
  walk.run({.work = work, .needs_loose_names = true});
  finish();
  walk.require_a_game();
}

ImportCounts Packs::add_pgn(const ImportSpec& spec, RunListener& listener,
                            const std::function<void(const ImportCounts&)>& progress) {
  const auto add_game = [&](const std::string& bytes, const ImportCounts& so_far) {
    add(fmt::format("training.{}.gz", so_far.games_written), bytes);
  };
  const auto warn = [&](const std::string& line) { listener.warning(line); };
  ImportCounts counts = import_pgn(spec, {.game = add_game, .warning = warn, .progress = progress});
  finish();
  // Ctrl-C also ends the program that fills a pipe, which looks like the end of the games. So the
  // caller gets a last chance to throw.
  progress(counts);
  return counts;
}

void Packs::add(const std::string& name, std::string_view bytes) {
  if (!tar_) {
    packs_.push_back(next_pack());
    tar_ = std::make_unique<TarWriter>(outputs_.stage(packs_.back()));
  }
  tar_->add(name, bytes);
  if (++games_ % options_.games_per_pack == 0) close_pack();
}

void Packs::close_pack() {
  std::future<void> before = std::move(syncing_);
  if (tar_) syncing_ = std::async(std::launch::async, [tar = std::move(tar_)] { tar->commit(); });
  if (before.valid()) before.get();
}

void Packs::finish() {
  close_pack();
  if (syncing_.valid()) syncing_.get();
}

void Packs::warn_of_leftovers(RunListener& listener) const {
  if (games_ == 0 || !std::filesystem::exists(next_pack())) return;
  listener.warning(
      next_pack().string() +
      ": this pack and any later ones are from an earlier run, and may hold the same games\n"
      "  fix: delete them");
}

std::filesystem::path Packs::next_pack() const {
  return folder_ / fmt::format("{}-{:06}.tar", options_.prefix, packs_.size() + 1);
}

ConvertedPgn::ConvertedPgn(const ImportSpec& spec, RunListener& listener,
                           const std::function<void(const ImportCounts&)>& progress)
    : temporary_(std::filesystem::temp_directory_path() / "tabiya-pgn", Temporary::Kind::kFolder) {
  OutputOwner outputs(OutputOwner::Existing::kRefuseAll);
  counts_ = Packs(outputs, folder()).add_pgn(spec, listener, progress);
  require_converted(spec, counts_, listener);
  outputs.commit();
}

std::string skip_reasons(const ImportCounts& counts) {
  std::vector<std::string> reasons;
  reasons.reserve(counts.skipped.size());
  for (const auto& [reason, games] : counts.skipped)
    reasons.push_back(fmt::format("{}: {}", reason, games));
  return fmt::to_string(fmt::join(reasons, ", "));
}

void require_converted(const ImportSpec& spec, const ImportCounts& counts, RunListener& listener) {
  if (!counts.failures.empty()) {
    if (counts.games_written > 0)
      listener.notice(count_of(counts.games_written, "game") + " could be read");
    throw Error(fmt::to_string(fmt::join(counts.failures, "\n")));
  }
  const std::string name = spec.files.size() > 1     ? "the files"
                           : spec.files.at(0) == "-" ? "stdin"
                                                     : spec.files[0];
  if (counts.games_written == 0 && !counts.other_format.empty()) {
    throw Error(
        fmt::format("{}: no game was found, since it is {} and not PGN", name, counts.other_format),
        "download the games as a PGN file");
  }
  if (counts.games_read == 0)
    throw Error(name + ": no game was found", "name a file of games in PGN");
  if (counts.games_written > 0) {
    if (spec.uses_evals && counts.positions_with_eval == 0) {
      listener.warning(
          name +
          ": --evals found no evaluation, so the results are the only values\n"
          "  fix: export the games with evaluations, as in {[%eval 0.25]} or {+0.25/18}");
    }
    return listener.warn_of(counts.absent_players);
  }
  const bool has_only_faults = std::ssize(counts.faulty_games) == counts.games_read;
  if (!counts.absent_players.empty() && !has_only_faults)
    throw Error(fmt::format("{}: {}", name, fmt::join(counts.absent_players, "\n")));
  throw Error(fmt::format("{}: no game is left to write ({})", name, skip_reasons(counts)),
              has_only_faults ? "correct what the warnings above name"
                              : "use other games, or wider filters");
}

}  // namespace tabiya::leela
