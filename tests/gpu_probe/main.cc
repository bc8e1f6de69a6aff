// Replays the calls of training steps on a GPU, and checks and times each. See bench/gpu-tuning.md.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <deque>
#include <filesystem>
#include <functional>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/backends/cuda/discovery.h"
#include "tabiya/engine/io/file.h"
#include "tests/gpu_probe/report.h"

namespace tabiya::probe {
namespace {

/// A replay that takes this long, or a third of the time limit if that is longer, has hung.
constexpr std::chrono::seconds kMinPatience{30};

struct Options {
  std::vector<std::string> files;
  int seconds = 60;
  std::string json_file;
  size_t rows = 30;
  std::string only;
  std::string kind;
};

Json inventory() {
  Json libraries = Json::array();
  for (const auto& [name, path, version, error] : cuda::find_dependencies()) {
    libraries.push_back(error.empty() ? Json{{"name", name}, {"path", path}, {"version", version}}
                                      : Json{{"name", name}, {"error", error}});
  }
  Json variants = Json::array();
  const bool has_epilogues = cuda::backend_at(0).gpu().properties().has_epilogues;
  for (const cuda::SwitchInfo& info : cuda::kSwitches) {
    std::vector choices(info.choices.begin(), info.choices.end());
    if (info.id == cuda::Switch::kEpilogues && !has_epilogues) choices.resize(1);
    variants.push_back({{"name", info.name},
                        {"choices", choices},
                        {"default", info.choices[info.default_choice]}});
  }
  return {{"gpu", describe(Device{Device::Kind::kCuda})},
          {"libraries", libraries},
          {"variants", variants}};
}

/// Estimates the time that a job's call takes in a step, in the bytes that a GPU could move in it.
int64_t weight_of(const Job& job) {
  constexpr int64_t kFlopsPerByte = 250;
  const cuda::CallCost cost = cuda::cost_of(job.call->call(), /*multiprocessors=*/1);
  // The plain matmul takes far longer than all other routes together, and never wins.
  if (cost.activity.flops > 0 && !job.route.uses_library) return 0;
  return job.call->times_in_step * std::max(cost.bytes(), cost.activity.flops / kFlopsPerByte);
}

/// In case the time runs out, every call's default route comes first, and then the other routes of
/// the calls that matter most.
std::vector<Job> plan_jobs(const Options& options,
                           const std::deque<std::deque<cuda::StoredCall>>& steps) {
  const cuda::Variants defaults = cuda::Variants::from_environment();
  std::vector<Job> jobs;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::string step = std::filesystem::path(options.files[i]).stem();
    for (size_t number = 0; number < steps[i].size(); ++number) {
      const cuda::StoredCall& call = steps[i][number];
      const std::string id = fmt::format("{}:{}", step, number + 1);
      if (!cuda::cost_of(call.call(), /*multiprocessors=*/1).label().starts_with(options.kind))
        continue;
      std::vector<Route> routes = routes_of(call.call(), defaults);
      if (!options.only.empty()) routes.resize(id == options.only ? 1 : 0);
      for (const Route& route : routes) {
        jobs.push_back({step, id, &call, route, &route == routes.data()});
      }
    }
  }
  if (jobs.empty())
    throw Error("there is no call to replay",
                "give --only an id from the table, or --kind the start of a call");
  const auto others = std::ranges::stable_partition(jobs, &Job::is_default);
  std::ranges::stable_sort(others, std::greater(), weight_of);
  return jobs;
}

/// Gives the jobs from `next` on to one worker, until it fails or the time is up. Returns the first
/// job that is left. Throws an Error if the worker cannot start.
size_t run_worker(std::span<const Job> jobs, size_t next, Clock::time_point end,
                  Clock::duration patience, Report& report, const std::function<void()>& save) {
  Worker worker{jobs.subspan(next)};
  bool has_started = false;
  for (bool has_ended = false; !has_ended && next < jobs.size(); save()) {
    // Loading the libraries from a cold disk may take long.
    std::vector<Json> messages =
        worker.receive(has_started ? std::min(end, Clock::now() + patience) : end);
    if (messages.empty() && Clock::now() >= end) break;
    if (messages.empty()) messages.push_back({{"status", "it crashed or hung"}, {"ended", true}});
    for (Json& message : messages) {
      has_ended = message.erase("ended") > 0;
      if (std::exchange(has_started, true)) {
        report.set_result(next++, message);
      } else if (has_ended) {
        throw Error("the GPU cannot be measured: " + message.value("status", ""));
      } else {
        report.set_machine(message);
      }
    }
  }
  return next;
}

int probe(const Options& options) {
  const Clock::time_point end = Clock::now() + std::chrono::seconds(options.seconds);
  const auto patience = std::max(kMinPatience, std::chrono::seconds(options.seconds / 3));
  std::deque<std::deque<cuda::StoredCall>> steps;
  for (const std::string& file : options.files) steps.push_back(cuda::read_calls(file));
  const std::vector<Job> jobs = plan_jobs(options, steps);
  Report report(jobs);
  const auto save = [&] {
    if (!options.json_file.empty()) write_file(options.json_file, report.json().dump() + "\n");
  };
  save();

  size_t next = 0;
  try {
    while (next < jobs.size() && Clock::now() < end) {
      next = run_worker(jobs, next, end, patience, report, save);
    }
  } catch (const Error&) {
    if (next > 0) fmt::print("{}", report.table(options.rows));
    throw;
  }
  fmt::print("{}", report.table(options.rows));
  return report.passed() ? 0 : 1;
}

}  // namespace
}  // namespace tabiya::probe

int main(int argc, char** argv) {
  tabiya::probe::Options options;
  CLI::App app("Replays each distinct call of a training step on the GPU, and checks and times it");
  auto* const files =
      app.add_option("files", options.files, "Files from tabiya bench --dry-run --calls");
  app.add_option("--seconds", options.seconds, "The time limit (default: 60)")
      ->check(CLI::Range(1, 86'400));
  app.add_option("--json", options.json_file, "Keep every row in this file, as the rows come");
  app.add_option("--rows", options.rows, "How many rows to print (default: 30)");
  app.add_option("--only", options.only,
                 "Replay the call with this id alone, on its default route");
  app.add_option("--kind", options.kind, "Replay only the calls whose description starts so");
  bool wants_inventory = false;
  app.add_flag("--inventory", wants_inventory, "Print the GPU, its libraries and the variants")
      ->excludes(files);
  CLI11_PARSE(app, argc, argv);
  try {
    if (wants_inventory) {
      fmt::print("{}\n", tabiya::probe::inventory().dump());
      return 0;
    }
    if (options.files.empty()) return app.exit(CLI::RequiredError("A file of calls"));
    return tabiya::probe::probe(options);
  } catch (const std::exception& failure) {
    fmt::print(stderr, "error: {}\n", failure.what());
    return 1;
  }
}
