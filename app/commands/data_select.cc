// The commands that choose among games.

#include <fmt/core.h>

#include <charconv>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/data/game_flags.h"
#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/tools/game_tools.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

std::vector<uint64_t> parse_planes(const std::string& list) {
  std::vector<uint64_t> values;
  for (const std::string& item : split_list(list)) {
    std::string_view digits = item;
    const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
    digits.remove_prefix(is_hex ? 2 : 0);
    const auto [end, error] =
        std::from_chars(digits.begin(), digits.end(), values.emplace_back(), is_hex ? 16 : 10);
    if (error == std::errc{} && end == digits.end()) continue;
    throw Error(fmt::format("\"{}\" is not a number of 64 bits", item),
                "write them as in 0xff00,0x42");
  }
  return values;
}

struct Filter : GamesCommand {
  Output folder{*this, "--output", "DIR", "Where the games go", kRequired};
  Overwrite overwrite{*this};
  Value<std::vector<uint64_t>> planes{
      *this,
      "--plane-values",
      {"LIST", parse_planes},
      "A record's first planes, as `data dump` prints them; 12 fix a position",
      kRequired};

  Report run() override {
    leela::GameWalk walk = make_walk(folder);
    const Interruptible interruptible;
    const std::set<std::string> files = leela::filter_games(walk, outputs(), *folder, *planes);
    return walk_report(walk).append({fmt::format("matches    {}\n", files.size()),
                                     {{"matches", files.size()}, {"files", files}}});
  }
};

struct Split : GamesCommand {
  Output folder{*this, "--output", "DIR", "Where the folders train and test go", kRequired};
  Overwrite overwrite{*this};
  Integer percent{*this, "--train-percent", integer(1, 99),
                  "The percentage of games for training (default: 90)"};
  Integer window{*this, "--window", integer(1), "Take only the files that hold the newest N games"};
  Switch by_id{*this, "--by-id", "Split by the number in a game's name, and not by its moves"};

  Report run() override {
    std::vector<leela::InputFile> files = find_files(paths, folder);
    if (window) files = leela::files_in_window(std::move(files), *window);
    leela::GameWalk walk(std::move(files), walk_options());
    const Interruptible interruptible;
    const auto counts = leela::split_games(walk, outputs(), *folder,
                                           {static_cast<uint64_t>(percent.value_or(90)), by_id});
    Report report = walk_report(walk);
    for (size_t i = 0; i < counts.size(); ++i) {
      const char* share = leela::kSplitShares[i];
      report.text += fmt::format("{:<11}{} in {}\n", share, leela::count_of(counts[i], "game"),
                                 (std::filesystem::path(*folder) / share).string());
      report.json[share] = counts[i];
    }
    return report;
  }
};

struct Prune : GamesCommand {
  Integer keep{*this,
               "--keep",
               integer(1),
               "How many of the newest games stay, going by the files' names",
               {.required = true, .alias = "--window"}};
  Switch deletes{*this, "--delete", "Delete the files, and do not just list them"};

  Report run() override {
    const std::vector<std::string> files =
        leela::files_to_prune(find_files(paths), *keep, walk_options(), listener);
    // This is the one command that is told to delete what it has read.
    const leela::OutputOwner owner(leela::OutputOwner::Existing::kRefuse);
    Report report = {.json = {{"files", files}, {"deleted", bool{deletes}}}};
    for (const std::string& path : files) {
      if (deletes) owner.remove(path);
      for (const char letter : path) report.text += letter == '\n' ? "\\n" : std::string(1, letter);
      report.text += '\n';
    }
    log(fmt::format("{} {} from before the newest {}{}", deletes ? "deleted" : "found",
                    leela::count_of(files.size(), "file"), leela::count_of(*keep, "game"),
                    deletes || files.empty() ? "" : "; --delete deletes them"));
    return report;
  }
};

}  // namespace

CommandInfo data_filter_command() {
  return {"data filter", "Copy the games that reach a position",
          "tabiya data filter games --plane-values 0xff00,0x42 --output found", create<Filter>};
}

CommandInfo data_split_command() {
  return {"data split", "Split games into a train and a test folder",
          "tabiya data split games --output split --train-percent 90", create<Split>};
}

CommandInfo data_prune_command() {
  return {"data prune", "List the files that are older than a window of games, or delete them",
          "tabiya data prune games --keep 1000000 --delete", create<Prune>};
}

}  // namespace tabiya::app
