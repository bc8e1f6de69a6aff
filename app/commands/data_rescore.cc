#include <fmt/core.h>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/data/game_flags.h"
#include "tabiya/leela/tools/game_tools.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

/// The fields of the loader's rescorer, except st_q_theta.
struct RescoreFlags {
  Command& command;
  Text syzygy{command, "--syzygy-paths", "DIRS",
              "Folders of Syzygy tables, separated by colons or commas"};
  Text gaviota{command, "--gaviota-paths", "DIRS", "Folders of Gaviota tables",
               alias("--gaviotatb-paths")};
  Number temperature{command, "--dist-temp", number("T", 0.001, 100),
                     "The policy's temperature (default: 1)", alias("--temperature")};
  Number offset{command, "--dist-offset", number("P", -0.999, 1),
                "Added to each legal move's probability (default: 0)"};
  Number boost{command, "--dtz-boost", number("P", 0, 1),
               "Probability added to the tables' fastest wins (default: 0)",
               alias("--dtz-policy-boost")};
  // For these three, -1 is the same as leaving the flag out.
  Integer input_format{command, "--new-input-format", integer(-1, 255),
                       fmt::format("Convert to format {}", leela::InputFormat::kListed)};
  Number deblunder_threshold{
      command, "--deblunder-threshold", number("Q", -1, 2),
      "Before a move that loses this much value, the search's value replaces the result",
      alias("--deblunder-q-blunder-threshold")};
  Number deblunder_width{command, "--deblunder-width", number("Q", -1, 2),
                         "The width of the ramp around that threshold; give both or neither",
                         alias("--deblunder-q-blunder-width")};

  /// Says which tables it uses. Throws an Error if a list of folders has none.
  leela::Rescorer rescorer(std::optional<double> short_term_decay = {}) const;
};

leela::Rescorer RescoreFlags::rescorer(std::optional<double> short_term_decay) const {
  leela::RescoreOptions options = {
      .syzygy_paths = syzygy.value_or(""),
      .gaviota_paths = gaviota.value_or(""),
      .policy_temperature = static_cast<float>(temperature.value_or(1)),
      .policy_offset = static_cast<float>(offset.value_or(0)),
      .policy_boost = static_cast<float>(boost.value_or(0))};
  if (short_term_decay) options.short_term_decay = static_cast<float>(*short_term_decay);
  if (options.policy_boost != 0 && !syzygy) throw UsageError("--dtz-boost requires --syzygy-paths");
  if (const int64_t format = input_format.value_or(-1); format >= 0) {
    options.input_format = format;
    if (!leela::InputFormat{*options.input_format}.is_known()) {
      throw UsageError(fmt::format("--new-input-format: there is no format {}", format),
                       fmt::format("use {}", leela::InputFormat::kListed));
    }
  }
  const auto threshold = static_cast<float>(deblunder_threshold.value_or(-1));
  const auto width = static_cast<float>(deblunder_width.value_or(-1));
  if ((threshold == -1) != (width == -1) || (threshold != -1 && std::min(threshold, width) < 0)) {
    throw UsageError("--deblunder-threshold and --deblunder-width go together, each from 0 to 2",
                     "give both, as in --deblunder-threshold 0.1 --deblunder-width 0.06");
  }
  if (threshold >= 0) options.deblunder = {threshold, width};

  leela::Rescorer rescorer(options, [](const std::string& message) { log(message); });
  for (const std::string& line : rescorer.missing_tables()) {
    throw Error(line, "name the folders that hold the files; subfolders are not searched");
  }
  for (const std::string& line : rescorer.tables_in_use()) log(line);
  return rescorer;
}

struct Rescore : GamesCommand {
  Output folder{*this, "--output", "DIR", "Where the games go, under the same names", kRequired};
  Overwrite overwrite{*this};
  RescoreFlags fields{*this};
  Integer version{*this, "--record-version", Format<int64_t>{"6|7", integer(6, 7).parse},
                  "6 for lc0's tools (default), or 7 as the loader gives"};
  Number theta{*this, "--st-q-theta", number("X", 0, 1),
               "The decay of V7's short-term value (default: 0.8333)"};
  Switch drops_placeholders{*this, "--drop-placeholders",
                            "Leave out the records that are not for training"};
  Text substitutions{*this, "--policy-substitutions", "PATH",
                     "Games whose policies replace those of the same lines"};
  Output plain_file{*this, "--nnue-plain-file", "FILE",
                    "Also write the positions as Stockfish's plain text"};
  Switch best_move{*this, "--nnue-best-move",
                   "In the plain file, give the best move and not the one played",
                   needs(plain_file)};
  Switch played_score{*this, "--no-nnue-best-score",
                      "In the plain file, give the score of the move played", needs(plain_file)};

  Report run() override {
    leela::RescoreJob job = {.version = static_cast<uint32_t>(version.value_or(6)),
                             .drops_placeholders = drops_placeholders,
                             .plain_text_file = plain_file,
                             .plain_text = {.best_move = best_move, .best_score = !played_score}};
    if (job.version == 6 && theta)
      warn("--st-q-theta has no effect on V6 records\n  fix: add --record-version 7");
    const leela::Rescorer rescorer = fields.rescorer(theta);
    leela::GameWalk walk = make_walk(folder);
    std::optional<leela::GameWalk> donors;
    if (substitutions)
      job.substitutions = &donors.emplace(find_files(substitutions), walk_options());
    const Interruptible interruptible;
    const int64_t v7_games =
        leela::rescore_games(walk, outputs(), *folder, rescorer, job, listener);
    if (v7_games > 0 && theta) {
      warn(
          fmt::format("--st-q-theta has no effect on the games that were V7 already ({})\n"
                      "  fix: rescore them to V6 first",
                      v7_games));
    }
    return walk_report(walk).append(output_report(*folder));
  }
};

struct RescoreChunk : Command {
  Text chunk{*this, "--chunk-path", "FILE", "The game", kRequired};
  Overwrite overwrite{*this};
  RescoreFlags fields{*this};

  Report run() override {
    const std::filesystem::path input = *chunk;
    const leela::Rescorer rescorer = fields.rescorer();
    const std::filesystem::path output =
        input.parent_path() / (input.stem().string() + "_rescored.gz");
    outputs().claim(output);
    const leela::Game game = leela::rescored_game(input, rescorer);
    outputs().write(output, leela::game_file(game, 6));
    return {
        fmt::format("wrote {} to {}\n", leela::count_of(game.size(), "record"), output.string()),
        {{"positions", std::ssize(game)}, {"output", output.string()}}};
  }
};

}  // namespace

CommandInfo data_rescore_command() {
  return {"data rescore", "Improve games' targets from tablebases and the search, or convert them",
          "tabiya data rescore games --output rescored --syzygy-paths syzygy", create<Rescore>};
}

CommandInfo rescore_chunk_command() {
  return {"rescore_chunk", "Rescore one game into NAME_rescored.gz beside it",
          "rescore_chunk --chunk_path training.1.gz --syzygy_paths syzygy", create<RescoreChunk>,
          /*is_upstream=*/true};
}

}  // namespace tabiya::app
