#include <filesystem>
#include <string_view>

#include "tabiya/app/training/preset_run.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/engine/io/file.h"

// The games are part of the program, so that it finds them wherever it is.
asm(".pushsection .rodata\n"
    "kDemoGames: .incbin \"" TABIYA_DEMO_GAMES
    "\"\n"
    "kDemoGamesEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char kDemoGames[];
extern "C" [[gnu::visibility("hidden")]] const char kDemoGamesEnd[];

namespace tabiya::app {
namespace {

constexpr double kSeconds = 60;
/// A fast machine stops sooner: these few games have no more to teach.
constexpr int64_t kMostSteps = 4000;
constexpr int64_t kBatchSize = 64;

Report demo(const Arguments& arguments) {
  apply_settings(arguments);
  const std::filesystem::path out = arguments.text("--out").value_or("demo-run");
  const std::filesystem::path games = out / "games" / "demo.tar";
  std::error_code ignored;
  if (!std::filesystem::exists(games, ignored)) {
    write_file(games, std::string_view(kDemoGames, kDemoGamesEnd));
  }
  return train_preset(arguments, {.name = "tiny",
                                  .data = games.parent_path(),
                                  .out = out,
                                  .seconds = kSeconds,
                                  .most_steps = kMostSteps,
                                  .batch_size = kBatchSize});
}

}  // namespace

Command demo_command() {
  return {
      .name = "demo",
      .summary = "Train a small net on 200 built-in games, for about a minute",
      .example = "tabiya demo --out demo-run",
      .flags =
          Flags{{"--out", "DIR", "The folder to write to (default: demo-run)"}} + machine_flags(),
      .run = demo,
  };
}

}  // namespace tabiya::app
