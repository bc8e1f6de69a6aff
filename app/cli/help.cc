#include "tabiya/app/cli/help.h"

#include <algorithm>
#include <sstream>
#include <string_view>

asm(".pushsection .rodata\nkHelpText: .incbin \"" TABIYA_HELP_TEXT "\"\n.byte 0\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char kHelpText[];

namespace tabiya::app {
namespace {

/// A command has each of these groups whose first flag it has.
const std::vector<std::pair<std::string, std::vector<std::string>>> kFlagGroups = {
    {"Games in PGN",
     {"--player", "--min-elo", "--max-elo", "--time-control", "--min-date", "--max-date",
      "--termination", "--skip-plies", "--evals", "--forfeit-results"}},
    {"Self-play and distillation",
     {"--selfplay", "--teacher", "--rounds", "--keep-games", "--nodes", "--search", "--book",
      "--chess960", "--opening-plies", "--syzygy-paths", "--resign", "--precision"}},
    {"Checkpoints", {"--save-every", "--save-every-steps", "--from-step", "--resume-only"}},
    {"Hardware",
     {"--device", "--threads", "--strict-f32", "--rank-timeout", "--single-process", "--profile",
      "--trace"}}};

}  // namespace

// help.txt has the general details, then "# TITLE" before each task and "## NAME" before each of
// its commands. A command that it leaves out joins the last task.
std::vector<Task> commands_by_task() {
  std::vector<CommandInfo> commands = all_commands();
  std::erase_if(commands, [](const CommandInfo& command) { return command.is_upstream; });
  std::vector<Task> tasks;
  std::istringstream text(kHelpText);
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("# ")) {
      tasks.push_back({.title = line.substr(2)});
    } else if (line.starts_with("## ")) {
      const auto found = std::ranges::find(commands, line.substr(3), &CommandInfo::name);
      if (found == commands.end()) throw Error("help.txt describes no command in " + line);
      tasks.back().entries.push_back({.command = *found});
      commands.erase(found);
    } else if (!tasks.empty() && !tasks.back().entries.empty()) {
      tasks.back().entries.back().details += line + '\n';
    }
  }
  for (const CommandInfo& command : commands) tasks.back().entries.push_back({.command = command});
  return tasks;
}

std::string general_details() {
  const std::string_view text = kHelpText;
  return std::string(text.substr(0, text.find("\n# ")));
}

std::vector<FlagGroup> flag_groups(const Command& command) {
  std::vector<FlagGroup> groups = {{"Options", command.flags}};
  for (const auto& [title, names] : kFlagGroups) {
    std::vector<Flag*>& rest = groups.front().flags;
    if (std::ranges::count(rest, names.front(), &Flag::name) == 0) continue;
    FlagGroup group = {.title = title};
    for (const std::string& name : names) {
      const auto found = std::ranges::find(rest, name, &Flag::name);
      if (found == rest.end()) continue;
      group.flags.push_back(*found);
      rest.erase(found);
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace tabiya::app
