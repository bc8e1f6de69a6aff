#include "tabiya/app/training/profiling.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/engine/base/profile.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/train/batch_source.h"

namespace tabiya::app {
namespace {

constexpr double kLeastShareToList = 0.005;

std::string label_of(const Activity& activity) {
  if (activity.sizes == Activity().sizes) return activity.name;
  return fmt::format("{} [{}]", activity.name, fmt::join(activity.sizes, ", "));
}

Report table_of(const Profile& profile) {
  const double all = profile.seconds * profile.threads;
  std::string text = fmt::format("{:<44} {:>9} {:>9} {:>14} {:>7}\n", "op", "calls", "thread-s",
                                 "GFLOP/s/thread", "share");
  const auto add_line = [&](const std::string& label, const std::string& calls, double seconds,
                            const std::string& rate) {
    text += fmt::format("{:<44} {:>9} {:>9.3f} {:>14} {:>6.1f}%\n", label, calls, seconds, rate,
                        100 * seconds / all);
  };

  Json::Array ops;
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
    ops.emplace_back(
        Json::Object{{"op", std::string(activity.name)},
                     {"sizes", Json::Array(activity.sizes.begin(), activity.sizes.end())},
                     {"calls", calls},
                     {"thread_seconds", seconds},
                     {"gflops_per_thread", gflops},
                     {"share", seconds / all}});
    if (seconds < kLeastShareToList * all) {
      unlisted += seconds;
    } else {
      add_line(label_of(activity), std::to_string(calls), seconds,
               activity.flops > 0 ? fmt::format("{:.1f}", gflops) : "");
    }
  }
  add_line("smaller ops", "", unlisted, "");
  add_line("between ops, idle or saving", "", std::max(outside, 0.0), "");
  add_line(leela::kWaitingForData, "", waiting, "");
  return {.text = text,
          .json = {{"profile", Json::Object{{"seconds", profile.seconds},
                                            {"threads", profile.threads},
                                            {"data_wait_share", waiting / all},
                                            {"ops", ops}}}}};
}

}  // namespace

Flags profile_flags() {
  return {{"--profile", "", "Also report the time, GFLOP/s and share of each op"},
          {"--trace", "FILE", "Write each thread's first ops as a .json trace for Perfetto"}};
}

Profiling::Profiling(const Arguments& arguments, Device device)
    : wants_table_(arguments.has("--profile")), trace_file_(arguments.text("--trace")) {
  if ((wants_table_ || trace_file_) && device.kind != Device::Kind::kCpu) {
    throw UsageError(fmt::format("{} does not work on a GPU, where it would time only the launches",
                                 wants_table_ ? "--profile" : "--trace"),
                     "leave it out, and run the command under `nsys profile`");
  }
  if (!trace_file_) return;
  const std::filesystem::path path = *trace_file_;
  if (path.extension() != ".json" || path.filename() == "manifest.json") {
    throw UsageError(fmt::format("--trace: {} is not a name for a trace", *trace_file_),
                     "give one such as trace.json");
  }
}

void Profiling::start() const {
  // A file that cannot be written is refused before the work, not after it.
  if (trace_file_) write_file(*trace_file_, Profile().trace_json());
  if (wants_table_ || trace_file_) start_profile();
}

Report Profiling::finish() const {
  if (!wants_table_ && !trace_file_) return {};
  const Profile profile = finish_profile();
  if (trace_file_) {
    write_file(*trace_file_, profile.trace_json());
    log(fmt::format("wrote the trace {}; ui.perfetto.dev opens it", *trace_file_));
  }
  return wants_table_ ? table_of(profile) : Report();
}

}  // namespace tabiya::app
