#include <fmt/core.h>

#include "tabiya/app/play/precision_flag.h"
#include "tabiya/app/training/profiling.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/infer/benchmark.h"
#include "tabiya/leela/model/compute_type.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/tools/run_tools.h"
#include "tabiya/leela/train/dry_run.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

/// getrusage() would also count the memory of the program that started this one.
double peak_rss_mb() {
  constexpr std::string_view kKey = "VmHWM:";
  const std::string status = read_file("/proc/self/status", 1 << 20);
  const size_t at = status.find(kKey);
  if (at == std::string::npos) throw Error("/proc/self/status: it gives no peak memory (VmHWM)");
  return std::stod(status.substr(at + kKey.size())) / 1024;
}

Report gpu_memory_report(int64_t peak_bytes) {
  const double mebibytes = static_cast<double>(peak_bytes) / (1 << 20);
  return {.text = fmt::format("GPU memory   {:.0f} MiB\n", mebibytes),
          .json = {{"peak_gpu_mb", mebibytes}}};
}

struct Bench : ConfigCommand {
  Number seconds{*this, "--seconds", duration("S"), "How long to time (default: 10)"};
  ProfileFlags profile{*this};
  Switch dry_run{*this, "--dry-run", "With --device cuda: count one step's GPU work, with no GPU",
                 excludes(seconds, profile.table, profile.trace)};
  Output calls{*this, "--calls", "FILE",
               "With --dry-run: write the step's distinct calls, for gpu_probe", needs(dry_run)};
  Overwrite overwrite{*this};
  Text net{*this, "--net", "NET",
           "Time this net's evaluation as a search calls it, by default in batches of 16",
           excludes(config_flags.file, config_flags.set, machine.given_seed, dry_run, profile.table,
                    profile.trace)};
  PrecisionFlag precision{*this, leela::Precision::kAuto, needs(net)};

  Bench() { hide({&config_flags.data}); }
  Report run() override { return net ? time_net() : dry_run ? count_step() : time_steps(); }
  Report time_net();
  Report count_step();
  Report time_steps();
};

Report Bench::time_net() {
  const Device device = machine.apply();
  const leela::Net loaded = read_net(*net);
  const leela::Predictor predictor(loaded.model, loaded.parameters,
                                   {.device = device, .precision = precision.get()});
  const auto batch_size = static_cast<int>(config_flags.batch_size.value_or(16));
  const leela::EvaluationSpeed speed =
      leela::time_evaluation(predictor, batch_size, seconds.value_or(10));
  warn_of_fallbacks(device);
  return {
      .text = fmt::format("speed        {:.1f} positions/s (batch {}, {})\n"
                          "arithmetic   {} on {}, {:.1f}% of the measured peak of {:.0f} GFLOP/s\n",
                          speed.positions_per_second, batch_size,
                          leela::count_of(speed.threads, "thread"), predictor.arithmetic(),
                          describe(device), 100 * speed.share_of_peak(), speed.peak_flops / 1e9),
      .json = {{"positions_per_s", speed.positions_per_second},
               {"dtype", predictor.arithmetic()},
               {"matmul_flops_per_position", speed.flops_per_position},
               {"share_of_peak", speed.share_of_peak()},
               {"peak_gflops", speed.peak_flops / 1e9},
               {"device", describe(device)},
               {"threads", speed.threads},
               {"batch", batch_size}}};
}

Report Bench::count_step() {
  if (machine.devices.choice().text() != "cuda") {
    throw UsageError("--dry-run counts the work of a GPU, and needs none", "add --device cuda");
  }
  machine.devices.device.emplace(leela::DeviceChoice{leela::DeviceChoice::Kind::kCpu});
  machine.apply();
  const leela::Config config = config_flags.read();
  calls.claim();
  const leela::Batch batch = leela::synthetic_batch(config.loader.batch_size(), machine.seed());
  const cuda::Workload work =
      leela::count_gpu_step(config.model, config.training, batch, machine.devices.strict_f32);
  if (calls) outputs().write(*calls, work.calls);

  const std::string dtype(name_of(config.model.compute_dtype));
  const double gigabytes = static_cast<double>(work.bytes) / 1e9;
  const double gigaflops = static_cast<double>(work.flops) / 1e9;
  Report report = {
      .text = fmt::format(
          "One step in {} with a batch of {}, counted for an {}:\n"
          "launches     {}, of which {} are estimated second kernels of cuBLASLt and cuDNN\n"
          "traffic      {:.4g} GB read and written\n"
          "arithmetic   {:.1f} GFLOP\n"
          "allocations  {}\n",
          dtype, batch.size(), work.gpu, work.launches, work.split_sum_launches, gigabytes,
          gigaflops, work.allocations),
      .json = {{"launches", work.launches},
               {"estimated_launches", work.split_sum_launches},
               {"gigabytes", gigabytes},
               {"gigaflops", gigaflops},
               {"allocations", work.allocations},
               {"dtype", dtype},
               {"batch", batch.size()}}};
  return report.append(gpu_memory_report(work.peak_bytes));
}

Report Bench::time_steps() {
  const Device device = machine.apply();
  profile.claim();
  const leela::Config config = config_flags.read();
  const leela::Batch batch = leela::synthetic_batch(config.loader.batch_size(), machine.seed());
  const DType dtype = machine.devices.announce(config.model.compute_dtype);

  const double start = seconds_since_start();
  const leela::StepTimes times =
      leela::time_steps(config, [&] { return leela::Batch(batch); },
                        {.device = device,
                         .seed = machine.seed(),
                         .warm_up_seconds = seconds.value_or(10) / 10,
                         .seconds = seconds.value_or(10),
                         .min_steps = 3,
                         .refuses_skipped_steps = true,
                         .after_warm_up = [&] { profile.start(device); }});
  warn_of_fallbacks(device);
  const Report fallbacks = fallback_report(device);
  const double memory = peak_rss_mb();
  const std::optional<DeviceMemory> gpu_memory = memory_of(device);
  const Report ops = profile.finish(device);
  const double peak = measure_peak_flops(device, dtype);
  const double rate = static_cast<double>(batch.size()) / times.median();
  const int64_t flops = leela::training_flops_per_position(config.model);
  const double share = rate * static_cast<double>(flops) / peak;

  Report report = {
      .text = fmt::format("speed        {:.1f} positions/s (median of {}, batch {})\n"
                          "arithmetic   {:.1f}% of the measured peak of {:.0f} GFLOP/s\n"
                          "first step   {:.2f} s after the start\n"
                          "peak memory  {:.0f} MiB\n",
                          rate, leela::count_of(times.seconds.size(), "step"), batch.size(),
                          100 * share, peak / 1e9, start + times.first_step, memory),
      .json = {{"positions_per_s", rate},
               {"first_step_s", start + times.first_step},
               {"peak_rss_mb", memory},
               {"matmul_flops_per_position", flops},
               {"share_of_peak", share},
               {"peak_gflops", peak / 1e9},
               {"dtype", std::string(name_of(dtype))},
               {"integer_matmuls", leela::uses_integer_matmuls(dtype, device)},
               {"device", describe(device)},
               {"threads", thread_count()},
               {"batch", batch.size()},
               {"steps", times.seconds.size()}}};
  if (gpu_memory) report.append(gpu_memory_report(gpu_memory->peak));
  return report.append(fallbacks).append(ops);
}

}  // namespace

CommandInfo bench_command() {
  return {"bench", "Time the training step on a fixed batch, or a net's evaluation",
          "tabiya bench --config configs/tiny.textproto --seconds 5", create<Bench>};
}

}  // namespace tabiya::app
