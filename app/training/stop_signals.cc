#include "tabiya/app/training/stop_signals.h"

#include <csignal>

namespace tabiya::app {
namespace {

std::atomic<bool> stop = false;
static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler sets it");

void stop_at(int signal) {
  struct sigaction action = {};
  action.sa_handler = [](int) { request_stop(); };
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

const std::atomic<bool>& catch_stop_signals() {
  stop_at(SIGINT);
  stop_at(SIGTERM);
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) stop_at(SIGHUP);
  return stop;
}

std::atomic<bool>& catch_job_signals() {
  catch_stop_signals();
  stop_at(SIGUSR1);
  return stop;
}

const std::atomic<bool>& stop_flag() { return stop; }
void request_stop() { stop = true; }

}  // namespace tabiya::app
