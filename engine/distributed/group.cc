#include "tabiya/engine/distributed/group.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/distributed/launcher.h"

namespace tabiya::distributed {
namespace {

using namespace std::chrono_literals;

/// The dynamic loader looks in LD_LIBRARY_PATH, and then in ../lib from the program.
constexpr const char* kLibraryFile = "libtabiya_mpi.so";
/// Time is counted in the watchdog's own ticks, so a job that was suspended as a whole goes on.
constexpr auto kTick = 50ms;
constexpr int64_t kTicksUntilOverdue = 3s / kTick;

Open find_library() {
  // RTLD_GLOBAL is needed because Open MPI's plugins look for its symbols.
  void* const library = dlopen(kLibraryFile, RTLD_NOW | RTLD_GLOBAL);
  return library == nullptr ? nullptr : reinterpret_cast<Open>(dlsym(library, kOpenSymbol));
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

bool has_mpi() { return find_library() != nullptr; }

Group::Group(Options options) : options_(std::move(options)) {
  // NCCL's sums in an NVSwitch are not deterministic. This is set before MPI starts its threads.
  setenv("NCCL_NVLS_ENABLE", "0", /*replace=*/0);
  const Launch launch = find_launch();
  const std::string started =
      launch.size ? fmt::format("{} ranks were started", *launch.size)
                  : fmt::format("a launcher has started this as rank {}", launch.rank.value_or(0));
  constexpr const char* kSeparateRuns =
      "; if each process has a run of its own, add --single-process";
  const Open open = find_library();
  if (open == nullptr) {
    throw Error(fmt::format("{}, but this build cannot use MPI: {}", started, dlerror()),
                std::string("run make build MPI=ON") + kSeparateRuns);
  }
  transport_.reset(open());
  if (size() != launch.size.value_or(size()) || launch.rank.value_or(0) >= size()) {
    throw Error(
        fmt::format("{}, but MPI has joined {}", started, size()),
        std::string("use srun --mpi=pmix, or the mpirun of the Open MPI that this was built with") +
            kSeparateRuns);
  }
  hosts_ = exchange(host_name());
  watch_ = std::jthread([this](const std::stop_token& end) {
    try {
      watch(end);
    } catch (const std::exception& error) {
      options_.lost(fmt::format("{}: {}", name_of(rank()), error.what()));
    }
  });
}

Group::~Group() {
  if (transport_) together([] {});
}

std::string Group::name_of(int rank) const {
  return fmt::format("rank {} on {}", rank, hosts_.empty() ? host_name() : hosts_.at(rank));
}

void Group::broadcast(std::string& bytes) {
  if (transport_) together([&] { transport_->broadcast(bytes); });
}

std::vector<std::string> Group::gather(std::string_view bytes) {
  if (!transport_) return {std::string(bytes)};
  std::vector<std::string> all;
  together([&] { all = transport_->gather(bytes); });
  return all;
}

std::string Group::scatter(const std::vector<std::string>& all) {
  if (!transport_) return all.at(0);
  std::string own;
  together([&] { own = transport_->scatter(all); });
  return own;
}

void Group::sum(std::byte* data, int64_t count, DType dtype) {
  if (transport_) together([&] { transport_->sum(data, count, dtype); });
}

std::vector<std::string> Group::exchange(const std::string& line) {
  std::string text;
  for (const std::string& one : gather(line)) text += one + '\n';
  broadcast(text);
  std::istringstream lines(text);
  std::vector<std::string> all(size());
  for (std::string& one : all) std::getline(lines, one);
  return all;
}

void Group::together(FunctionRef<void()> work) {
  try {
    const auto start = std::chrono::steady_clock::now();
    for (; !transport_->all_have_come(); touch()) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited < 20ms) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(waited < 1s ? 200us : 2ms);
      }
    }
    touch();
    work();
  } catch (const std::exception& error) {
    options_.lost(fmt::format("{}: {}", name_of(rank()), error.what()));
  }
}

/// Rank 0 watches all others, and they watch rank 0. Each watches its own main thread.
void Group::watch(const std::stop_token& end) {
  const double seconds = options_.timeout.count();
  const auto max_ticks = static_cast<int64_t>(options_.timeout / kTick);
  std::vector<int64_t> silent_ticks(rank() == 0 ? size() : 1);
  for (int64_t stopped_ticks = 0; !end.stop_requested(); std::this_thread::sleep_for(kTick)) {
    while (const std::optional<Pulse> pulse = transport_->next_pulse()) {
      silent_ticks.at(pulse->from) = 0;
      if (pulse->wants_stop) stop_all();
    }
    if (*options_.stop && ++stopped_ticks > kTicksUntilOverdue) overdue_stop_ = true;
    for (int other = rank() == 0 ? 1 : 0; other < std::ssize(silent_ticks); ++other) {
      transport_->send_pulse(other, *options_.stop);
      if (++silent_ticks[other] <= max_ticks) continue;
      options_.lost(
          fmt::format("{} has not answered for {:g} s: it has died or hangs, or its link is cut",
                      name_of(other), seconds));
    }
    if (++idle_ticks_ > kTimeoutsForAStall * max_ticks) {
      options_.lost(fmt::format("{} hangs: it has not come back to the others for {:g} s",
                                name_of(rank()), kTimeoutsForAStall * seconds));
    }
  }
}

}  // namespace tabiya::distributed
