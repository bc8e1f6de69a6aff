#include "tabiya/app/commands/commands.h"

// X(name) stands for the function `Command name_command()`, in name.cc. A command whose
// name has two words, as in "data sample" from data_sample_command(), is a sub-command.
#define TABIYA_COMMANDS(X) \
  X(train)                 \
  X(init)                  \
  X(export)                \
  X(describe)              \
  X(eval)                  \
  X(bench)

namespace tabiya::app {

#define TABIYA_DECLARE(name) Command name##_command();
TABIYA_COMMANDS(TABIYA_DECLARE)

#define TABIYA_CALL(name) name##_command(),
std::vector<Command> all_commands() { return {TABIYA_COMMANDS(TABIYA_CALL)}; }

}  // namespace tabiya::app
