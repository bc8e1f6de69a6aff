#include <fmt/core.h>

#include <utility>

#include "tabiya/app/cli/clock.h"
#include "tabiya/app/data/loader_metrics.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/leela/run/batches.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/util/endings.h"

namespace tabiya::app {
namespace {

/// A batch file is made in memory, and a position takes 36 KB of it.
constexpr int64_t kMaxSavedPositions = 65536;

void check_output(const std::string& path, int64_t positions) {
  if (!leela::has_ending(path, ".safetensors") && !leela::has_ending(path, ".npz")) {
    throw UsageError(path + ": is not the name of a batch file",
                     "end the name in .safetensors or .npz");
  }
  if (positions > kMaxSavedPositions) {
    throw UsageError(fmt::format("--output: {} positions are more than the limit of {}", positions,
                                 kMaxSavedPositions),
                     "lower --num-batches or --batch-size");
  }
}

struct Sample : ConfigCommand {
  Integer num_batches{*this,
                      "--num-batches",
                      integer(1, INT32_MAX),
                      "How many batches to draw",
                      {.required = true}};
  Output output{*this, "--output", "FILE",
                "Save them as a batch file, named *.safetensors or *.npz"};
  Overwrite overwrite{*this, {.needs = {&output}}};

  Report run() override;
};

Report Sample::run() {
  const int64_t count = *num_batches;
  machine.apply();
  const leela::Config config = config_flags.read(leela::ModelSection::kOptional);
  const int64_t size = config.loader.batch_size();
  if (output) check_output(*output, count * size);
  output.claim();

  const leela::Batches games({}, config.loader, {.seed = machine.seed()}, listener);
  leela::BatchSource& stream = games.stream();
  std::vector<leela::Batch> batches;
  double first = 0;
  for (int64_t i = 0; i < count; ++i) {
    leela::Batch batch = stream.next();
    if (i == 0) first = seconds_since_start();
    if (output) batches.push_back(std::move(batch));
  }
  // The first batch also pays for the scan and for filling the reservoir.
  const double rate =
      count == 1 ? static_cast<double>(size) / first
                 : static_cast<double>((count - 1) * size) / (seconds_since_start() - first);
  if (output) {
    outputs().write(*output, [&](const std::filesystem::path& file) {
      leela::save_batch_file(file, batches, config.loader.input_format);
    });
  }

  const leela::LoaderCounts counts = games.loader()->counts("");
  Report report = {
      .text = fmt::format("speed        {:.0f} positions/s\n"
                          "first batch  {:.2f} s after the start\n"
                          "games        {} in the window, {} found bad\n",
                          rate, first, counts.games, counts.bad_games),
      .json = {{"positions_per_s", rate},
               {"first_batch_s", first},
               {"batches", count},
               {"positions", count * size},
               {"games", counts.games},
               {"bad_games", counts.bad_games},
               {"stage_metrics", stage_metrics_json(games.loader()->metrics().total())}}};
  if (output) report.append({fmt::format("wrote        {}\n", *output), {{"output", *output}}});
  return report;
}

}  // namespace

CommandInfo data_sample_command() {
  return {"data sample", "Run the loader without training, to time it or to save its batches",
          "tabiya data sample --config configs/tiny.textproto --num-batches 100", create<Sample>};
}

}  // namespace tabiya::app
