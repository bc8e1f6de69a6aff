#pragma once

#include <vector>

#include "tabiya/app/cli/command.h"

namespace tabiya::app {

/// In the order of the help. Each has a file of its own in this folder.
std::vector<Command> all_commands();

}  // namespace tabiya::app
