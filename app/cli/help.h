#pragma once

// What the help, the man page and the command reference say besides the commands' own summaries
// and flags. The texts are in help.txt.

#include <string>
#include <vector>

#include "tabiya/app/cli/command.h"

namespace tabiya::app {

/// The commands for one kind of task.
struct Task {
  struct Entry {
    CommandInfo command;
    std::string details;  ///< Paragraphs and lists, which may be empty.
  };

  std::string title;
  std::vector<Entry> entries;
};

/// Returns all commands but lczero-training's programs.
std::vector<Task> commands_by_task();

/// Returns what holds for every command.
std::string general_details();

struct FlagGroup {
  std::string title;
  std::vector<Flag*> flags;
};

/// Sorts a command's flags under headings. The first, "Options", keeps their order.
std::vector<FlagGroup> flag_groups(const Command& command);

}  // namespace tabiya::app
