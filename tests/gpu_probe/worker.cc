#include "tests/gpu_probe/worker.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <optional>
#include <system_error>
#include <utility>

#include "tests/gpu_probe/replay.h"

namespace tabiya::probe {
namespace {

constexpr double kMicro = 1e6;

void replay_jobs(std::span<const Job> jobs, const auto& send) {
  Machine machine;
  send({{"gpu", machine.backend.gpu().properties().name},
        {"copy_gb_per_s", machine.copy_bytes_per_second / 1e9},
        {"bf16_matmul_tflops", machine.matmul_flops(DType::kBF16) / 1e12},
        {"host_launch_us", machine.launch_seconds * kMicro},
        {"host_allocation_us", machine.allocation_seconds * kMicro}});
  std::optional<Replay> replay;
  const cuda::StoredCall* current = nullptr;
  for (const Job& job : jobs) {
    if (std::exchange(current, job.call) != job.call) replay.emplace(machine, job.call->call());
    const double floor = machine.floor_seconds(replay->cost(), job.call->strict_f32);
    machine.backend.set_strict_f32(job.call->strict_f32);
    const Measurement result = replay->measure(job.route);
    send({{"status", result.status},
          {"us", result.seconds * kMicro},
          {"floor_us", floor * kMicro},
          {"ratio", result.seconds / floor},
          {"lost_us", (result.seconds - floor) * kMicro * job.call->times_in_step},
          {"error", result.error},
          {"algorithm", result.algorithm}});
  }
}

[[noreturn]] void work(std::span<const Job> jobs, int pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const auto send = [&](const Json& message) {
    dprintf(pipe, "%s\n", message.dump(-1, ' ', true, Json::error_handler_t::replace).c_str());
  };
  try {
    replay_jobs(jobs, send);
  } catch (const std::exception& failure) {
    send({{"status", failure.what()}, {"ended", true}});
  }
  _exit(0);
}

}  // namespace

Worker::Worker(std::span<const Job> jobs) {
  int ends[2];
  if (pipe(ends) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  child_ = fork();
  if (child_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child_ == 0) work(jobs, ends[1]);
  close(ends[1]);
  pipe_ = ends[0];
}

Worker::~Worker() {
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
  close(pipe_);
}

std::vector<Json> Worker::receive(Clock::time_point deadline) {
  std::vector<Json> messages;
  while (messages.empty()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd wanted = {.fd = pipe_, .events = POLLIN};
    if (left.count() <= 0 || poll(&wanted, 1, static_cast<int>(left.count())) <= 0) break;
    char bytes[1 << 16];
    const ssize_t count = read(pipe_, bytes, sizeof bytes);
    if (count <= 0) break;
    unread_.append(bytes, count);
    for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos;
         unread_.erase(0, end + 1)) {
      messages.push_back(Json::parse(unread_.substr(0, end)));
    }
  }
  return messages;
}

}  // namespace tabiya::probe
