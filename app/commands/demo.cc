#include <filesystem>
#include <string_view>

#include "tabiya/app/training/session.h"
#include "tabiya/leela/loader/selection.h"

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

constexpr const char* kGamesName = "demo.tar";
constexpr double kSeconds = 60;
/// A fast machine stops sooner: these few games have no more to teach.
constexpr int64_t kMaxSteps = 4000;
constexpr int64_t kBatchSize = 64;

struct Demo : TrainingCommand {
  Output folder{*this, "--out", "DIR", "The folder to write to (default: demo-run)"};

  Demo() {
    flags = {&json,
             &folder,
             &machine.given_seed,
             &machine.threads,
             &machine.devices.device,
             &machine.devices.strict_f32};
  }

  Report run() override {
    const std::filesystem::path out = folder.value_or("demo-run");
    leela::PresetRequest request = {.name = "tiny",
                                    .data = out / "games",
                                    .out = out,
                                    .seconds = kSeconds,
                                    .max_steps = kMaxSteps,
                                    .batch_size = kBatchSize};
    const std::optional<std::filesystem::path> earlier_data = open_preset(request).stored_data();
    std::error_code missing;
    if (std::filesystem::exists(request.data / kGamesName, missing)) return train_preset(request);
    if (earlier_data && !leela::lies_in(*earlier_data, request.data)) {
      throw Error(out.string() + ": holds a run on the games in " + earlier_data->string(),
                  "use another --out");
    }
    outputs().check_folder(request.data, {});
    outputs().write(request.data / kGamesName, std::string_view(kDemoGames, kDemoGamesEnd));
    return train_preset(request, {kGamesName});
  }
};

}  // namespace

CommandInfo demo_command() {
  return {"demo", "Train a small net on 200 built-in games, for about a minute",
          "tabiya demo --out demo-run", create<Demo>};
}

}  // namespace tabiya::app
