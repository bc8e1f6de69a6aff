// The commands that train without saving.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/leela/recipes/trials.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/run_setup.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::app {
namespace {

constexpr int64_t kMaxSweepSteps = 100'000;

using Row = leela::SweepRow;
using leela::SweepRates;

struct TrialCommand : ConfigCommand {
  Text batch_file{*this, "--batches", "FILE", "Take the batches from this file",
                  instead_of_games()};
  Overwrite overwrite{*this};

  leela::Batches open(const leela::Config& config) {
    return {batch_file, config.loader, {.seed = machine.seed(), .stop = &stop_flag()}, listener};
  }
};

std::string cells_of(const std::string& batch, const leela::Scores& scores) {
  return fmt::format("{},{},{}", batch, scores.loss, csv_text(json_line(scores.terms)));
}

struct Overfit : TrialCommand {
  Integer steps{*this, "--num-steps", integer(1, kMaxStep), "How many steps to train on each batch",
                kRequired};
  Switch flips{*this, "--coin-flip", "Train on one batch and then a second, and measure the other"};
  Output file{*this, "--csv-file", "FILE", "Write each step's losses to this file"};

  Report run() override;
};

Report Overfit::run() {
  file.claim();
  leela::OverfitOptions options = {
      .steps_per_batch = *steps, .device = machine.apply(), .seed = machine.seed()};
  const leela::Config config = config_flags.read();
  const leela::Batches source = open(config);
  options.first = source.stream().next();
  if (flips && source.file_batches() == 1) {
    throw Error(*batch_file + ": has one batch, and --coin-flip needs two",
                "use a file with more, or the config's games");
  }
  if (flips) options.second = source.stream().next();

  machine.devices.announce(config.model.compute_dtype);
  options.stop = &catch_stop_signals();
  std::string table =
      "step,train_batch,train_loss,train_unweighted,eval_batch,eval_loss,eval_unweighted\n";
  std::vector<double> losses;
  ProgressLine line;
  leela::overfit(config, options, [&](const leela::OverfitStep& step) {
    losses.push_back(step.trained.loss);
    const char* name = !flips ? "single" : step.is_on_second ? "B" : "A";
    const char* other = step.is_on_second ? "A" : "B";
    if (file)
      table += fmt::format("{},{},{}\n", losses.size(), cells_of(name, step.trained),
                           flips ? cells_of(other, *step.other) : ",,");
    if (losses.size() > 1 && !line.is_due()) return;
    line.show(fmt::format("step {}  {} loss {:.4f}", losses.size(), name, step.trained.loss) +
              (flips ? fmt::format("  {} loss {:.4f}", other, step.other->loss) : ""));
  });
  if (file) outputs().write(*file, table);
  return {fmt::format("The loss went from {:.4f} to {:.4f} in {}\n", losses.front(), losses.back(),
                      leela::count_of(losses.size(), "step")),
          {{"steps", std::ssize(losses)}, {"first_loss", losses.front()}, {"loss", losses.back()}}};
}

std::string csv_of(const std::vector<Row>& rows, bool has_tests) {
  std::string table = has_tests ? "lr,train_loss,val_loss\n" : "lr,train_loss\n";
  for (const Row& row : rows) {
    table += fmt::format("{},{}{}\n", row.rate, row.loss,
                         row.test_loss ? fmt::format(",{}", *row.test_loss) : "");
  }
  return table;
}

/// Returns the plot's bytes, in the image format of the file's extension.
std::string plot_of(std::span<const Row> rows, const std::string& file) {
  const char* terminal = leela::has_ending(file, ".png")   ? "pngcairo size 900,560"
                         : leela::has_ending(file, ".pdf") ? "pdfcairo"
                         : leela::has_ending(file, ".svg") ? "svg size 900,560 background 'white'"
                                                           : nullptr;
  if (terminal == nullptr)
    throw UsageError("--plot-output " + file + ": is not a .png, .svg or .pdf file",
                     "end it in .png, .svg or .pdf");
  std::string script = "$rows << END\n";
  for (const Row& row : rows)
    script += fmt::format("{} {} {}\n", row.rate, row.loss, row.test_loss.value_or(NAN));
  const auto [low, high] = std::ranges::minmax(rows, {}, &Row::rate);
  // Past divergence the loss would flatten all the rest.
  const double least = std::ranges::min(rows, {}, &Row::loss).loss;
  const double top = std::min(std::ranges::max(rows, {}, &Row::loss).loss, 3 * rows.front().loss);
  const double margin = 0.05 * (top - least) + 0.01 * std::abs(top) + 1e-9;
  script += fmt::format(
      "END\nset terminal {}\nset logscale x\nset format x '%g'\nset grid\nset key above\n"
      "set xlabel 'learning rate'\nset ylabel 'loss'\n"
      "plot [{}:{}] [{}:{}] $rows using 1:2 with lines title 'training'{}\n",
      terminal, low.rate / 1.01, high.rate * 1.01, least - margin, top + margin,
      rows.front().test_loss ? ", $rows using 1:3 with lines title 'test'" : "");
  return leela::filter_through({"gnuplot", "--default-settings"}, script,
                               "install the package gnuplot-nox, or leave out --plot-output");
}

struct TuneLr : TrialCommand {
  Integer steps{*this, "--num-steps", integer(1, kMaxSweepSteps), "How many learning rates to try",
                kRequired};
  Number start{*this, "--start-lr", number("RATE", SweepRates::kMin, SweepRates::kMax),
               "The first learning rate", kRequired};
  Number multiplier{*this, "--multiplier", number("X", 0.001, 1000),
                    "The factor by which the learning rate grows at each step (default: 1.01)"};
  Integer warm_up_steps{*this, "--warmup-steps", integer(0, kMaxSweepSteps),
                        "Steps at a fixed learning rate before the sweep"};
  Number warm_up_rate{*this, "--warmup-lr", number("RATE", 0, SweepRates::kMax),
                      "The learning rate of those warm-up steps"};
  Integer test_count{*this, "--num-test-batches", integer(0, 10'000),
                     "Measure the first N batches after each step"};
  Output csv{*this, "--csv-output", "FILE",
             "Write each step's learning rate and losses to this file"};
  Output plot{*this, "--plot-output", "FILE",
              "Draw the losses against the learning rate, as .png, .svg or .pdf"};

  Report run() override;
};

Report TuneLr::run() {
  const int64_t warm_up = warm_up_steps.value_or(0);
  if (warm_up > 0 && !warm_up_rate) throw UsageError("--warmup-steps needs --warmup-lr");
  if (warm_up == 0 && warm_up_rate) warn("--warmup-lr has no effect without --warmup-steps");
  const SweepRates rates = {*start, multiplier.value_or(1.01), *steps, warm_up_rate.value_or(0),
                            warm_up};
  csv.claim();
  plot.claim();
  // Fail now, and not after a sweep that may take hours.
  if (plot) plot_of(std::array{Row{1, 1}}, *plot);
  leela::SweepOptions options = {
      .rates = rates.list(), .device = machine.apply(), .seed = machine.seed()};
  leela::Config config = config_flags.read();
  leela::require_checkpoint(config);
  const leela::Batches source = open(config);
  std::vector<leela::Batch>& tests = options.tests;
  while (std::ssize(tests) < test_count.value_or(0)) tests.push_back(source.stream().next());

  config.model.compute_dtype = machine.devices.announce(config.model.compute_dtype);
  ProgressLine line;
  options.stop = &catch_stop_signals();
  options.on_step = [&](std::span<const Row> done) {
    if (done.size() > 1 && !line.is_due()) return;
    line.show(fmt::format("step {}/{}  lr {:.3g}  loss {:.4f}", done.size(), options.rates.size(),
                          done.back().rate, done.back().loss));
  };
  const std::vector<Row> rows = leela::sweep_rates(config, source.stream(), options, listener);
  if (csv) outputs().write(*csv, csv_of(rows, !tests.empty()));
  if (std::ssize(rows) <= warm_up)
    throw Error("the sweep has ended before its first step", "lower --warmup-lr");
  const std::span<const Row> sweep = std::span(rows).subspan(warm_up);
  if (plot) outputs().write(*plot, plot_of(sweep, *plot));
  const Row best = std::ranges::min(sweep, {}, &Row::score);
  const double loss = best.score();
  return {
      fmt::format("The {} loss was lowest ({:.4f}) at the learning rate {:.3g}\n",
                  tests.empty() ? "training" : "test", loss, best.rate),
      {{"steps", std::ssize(rows)}, {"least_loss", loss}, {"lr_of_least_loss", double{best.rate}}}};
}

}  // namespace

CommandInfo overfit_command() {
  return {"overfit", "Train fresh weights on one batch, to see that the loss falls",
          "tabiya overfit --config run.textproto --num-steps 200 --csv-file overfit.csv",
          create<Overfit>};
}

CommandInfo tune_lr_command() {
  return {
      "tune-lr", "Try rising learning rates on the latest checkpoint, and save nothing",
      "tabiya tune-lr --config run.textproto --start-lr 1e-5 --num-steps 700 --plot-output lr.png",
      create<TuneLr>};
}

}  // namespace tabiya::app
