#include "tabiya/app/cli/command.h"

// X(name) stands for the function `CommandInfo name_command()`, in a file of this folder. A command
// whose name has two words, as in "data sample" from data_sample_command(), is a subcommand.
#define TABIYA_COMMANDS(X) \
  X(demo)                  \
  X(train)                 \
  X(daemon)                \
  X(tui)                   \
  X(check)                 \
  X(init)                  \
  X(export)                \
  X(describe)              \
  X(eval)                  \
  X(position)              \
  X(report)                \
  X(play)                  \
  X(uci)                   \
  X(selfplay)              \
  X(match)                 \
  X(puzzles)               \
  X(migrate)               \
  X(backfill)              \
  X(overfit)               \
  X(tune_lr)               \
  X(weights_average)       \
  X(weights_graft)         \
  X(weights_convert)       \
  X(weights_diff)          \
  X(leela2jax)             \
  X(data_sample)           \
  X(data_from_pgn)         \
  X(data_check)            \
  X(data_rescore)          \
  X(data_dump)             \
  X(data_filter)           \
  X(data_results)          \
  X(data_openings)         \
  X(data_weights)          \
  X(data_graph)            \
  X(data_split)            \
  X(data_pack)             \
  X(data_unpack)           \
  X(data_prune)            \
  X(rescore_chunk)         \
  X(bench)                 \
  X(completion)            \
  X(man_page)

namespace tabiya::app {

#define TABIYA_DECLARE(name) CommandInfo name##_command();
TABIYA_COMMANDS(TABIYA_DECLARE)

/// Returns some of `commands` again, under the names and flags of lczero-training's programs. The
/// build links each name to this program.
std::vector<CommandInfo> upstream_names(const std::vector<CommandInfo>& commands);

#define TABIYA_CALL(name) name##_command(),
std::vector<CommandInfo> all_commands() {
  std::vector<CommandInfo> commands = {TABIYA_COMMANDS(TABIYA_CALL)};
  for (const CommandInfo& command : upstream_names(commands)) commands.push_back(command);
  return commands;
}

}  // namespace tabiya::app
