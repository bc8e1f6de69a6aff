#include "tabiya/app/training/profiling.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "tabiya/engine/backends/cuda/profiler.h"
#include "tabiya/engine/base/profile.h"
#include "tabiya/leela/records/batch_source.h"

namespace tabiya::app {
namespace {

constexpr double kMinShareToList = 0.005;

Report table_of(const Profile& profile) {
  const double all = profile.seconds * profile.threads;
  std::string text = fmt::format("{:<44} {:>9} {:>9} {:>14} {:>7}\n", "op", "calls", "thread-s",
                                 "GFLOP/s/thread", "share");
  const auto add_line = [&](const std::string& label, const std::string& calls, double seconds,
                            const std::string& rate) {
    text += fmt::format("{:<44} {:>9} {:>9.3f} {:>14} {:>6.1f}%\n", label, calls, seconds, rate,
                        100 * seconds / all);
  };

  Json::array_t ops;
  double waiting = 0;
  double unlisted = 0;
  double outside = all;
  for (const auto& [activity, calls, seconds] : profile.totals) {
    outside -= seconds;
    if (std::string_view(activity.name) == leela::kWaitingForData) {
      waiting += seconds;
      continue;
    }
    const double gflops = static_cast<double>(activity.flops) / seconds / 1e9;
    ops.emplace_back(Json{{"op", activity.name},
                          {"sizes", Json::array_t(activity.sizes.begin(), activity.sizes.end())},
                          {"calls", calls},
                          {"thread_seconds", seconds},
                          {"gflops_per_thread", gflops},
                          {"share", seconds / all}});
    if (seconds < kMinShareToList * all) {
      unlisted += seconds;
    } else {
      add_line(activity.label(), std::to_string(calls), seconds,
               activity.flops > 0 ? fmt::format("{:.1f}", gflops) : "");
    }
  }
  add_line("smaller ops", "", unlisted, "");
  add_line("between ops, idle or saving", "", std::max(outside, 0.0), "");
  add_line(leela::kWaitingForData, "", waiting, "");
  return {.text = text,
          .json = {{"profile", Json{{"seconds", profile.seconds},
                                    {"threads", profile.threads},
                                    {"data_wait_share", waiting / all},
                                    {"ops", ops}}}}};
}

/// The host's profile gives the time that it waited for data.
Report table_of(const cuda::GpuProfile& profile, const Profile& host) {
  constexpr const char* kRow = "{:<52} {:>8} {:>9} {:>9} {:>7} {:>8} {:>8} {:>6}\n";
  std::string text =
      fmt::format(kRow, "call", "calls", "GPU us", "host us", "GB/s", "TFLOP/s", "GPU s", "share");
  const auto share = [&](double seconds) {
    return fmt::format("{:.1f}%", 100 * seconds / profile.seconds);
  };
  const auto add_sum = [&](const char* label, double seconds) {
    text += fmt::format(kRow, label, "", "", "", "", "", fmt::format("{:.3f}", seconds),
                        share(seconds));
  };

  Json::array_t ops;
  double unlisted = 0;
  double queueing = 0;
  for (const auto& [activity, calls, launches, bytes, seconds, host_seconds] : profile.totals) {
    queueing += host_seconds;
    ops.emplace_back(Json{{"op", activity.name},
                          {"sizes", Json::array_t(activity.sizes.begin(), activity.sizes.end())},
                          {"calls", calls},
                          {"launches", launches},
                          {"bytes", bytes},
                          {"flops", activity.flops},
                          {"gpu_seconds", seconds},
                          {"host_seconds", host_seconds},
                          {"share", seconds / profile.seconds}});
    if (seconds < kMinShareToList * profile.seconds) {
      unlisted += seconds;
      continue;
    }
    text += fmt::format(
        kRow, activity.label(), calls, fmt::format("{:.1f}", 1e6 * seconds / calls),
        fmt::format("{:.1f}", 1e6 * host_seconds / calls),
        fmt::format("{:.0f}", bytes / seconds / 1e9),
        activity.flops > 0 ? fmt::format("{:.1f}", activity.flops / seconds / 1e12) : "",
        fmt::format("{:.3f}", seconds), share(seconds));
  }
  add_sum("smaller calls", unlisted);
  add_sum("idle or transferring", profile.idle_seconds);
  double waiting = 0;
  for (const Profile::Total& total : host.totals) {
    if (std::string_view(total.activity.name) != leela::kWaitingForData) continue;
    waiting += total.thread_seconds / host.threads;
  }
  text += fmt::format("The host spent {} of the time queueing calls, and {} waiting for data.\n",
                      share(queueing), share(waiting));
  return {.text = text,
          .json = {{"profile", Json{{"seconds", profile.seconds},
                                    {"idle_share", profile.idle_seconds / profile.seconds},
                                    {"host_share", queueing / profile.seconds},
                                    {"data_wait_share", waiting / profile.seconds},
                                    {"ops", ops}}}}};
}

}  // namespace

void ProfileFlags::claim() const {
  if (trace && std::filesystem::path(*trace).extension() != ".json") {
    throw UsageError(fmt::format("--trace: {} is not a name for a trace", *trace),
                     "give one such as trace.json");
  }
  trace.claim();
}

void ProfileFlags::start(Device device) const {
  if (!table && !trace) return;
  // The GPU's profile waits for it, so both then count from the same moment.
  if (device.kind == Device::Kind::kCuda) cuda::start_profile(device);
  start_profile();
}

Report ProfileFlags::finish(Device device) const {
  if (!table && !trace) return {};
  std::optional<cuda::GpuProfile> gpu;
  if (device.kind == Device::Kind::kCuda) gpu = cuda::finish_profile(device);
  Profile profile = finish_profile();
  if (gpu) profile.events.insert(profile.events.end(), gpu->events.begin(), gpu->events.end());
  if (trace) {
    command.outputs().write(*trace, profile.trace_json());
    log(fmt::format("wrote the trace {}; ui.perfetto.dev opens it", *trace));
  }
  if (!table) return {};
  return gpu ? table_of(*gpu, profile) : table_of(profile);
}

}  // namespace tabiya::app
