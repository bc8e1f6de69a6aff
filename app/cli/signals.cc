#include "tabiya/app/cli/signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <thread>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/engine/base/error.h"

namespace tabiya::app {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
constexpr unsigned kSecondsToNotice = 5;

std::atomic<bool> stop = false;
std::atomic<bool> is_interrupted = false;
std::atomic<bool> was_paused = false;
static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler sets it");

/// Wakes the announcer. A signal handler may post to a semaphore, but may not log.
struct Semaphore {
  Semaphore() { sem_init(&handle, 0, 0); }
  sem_t handle{};
} stop_event;

void announce_stop(const std::stop_token& exiting) {
  const std::stop_callback wake(exiting, [] { sem_post(&stop_event.handle); });
  while (!stop && !exiting.stop_requested()) sem_wait(&stop_event.handle);
  if (!exiting.stop_requested()) log("stopping: the step in progress is finished and saved first");
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

void stop_at(int signal) {
  handle(signal, [](int) { request_stop(); });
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

void request_stop() {
  stop = true;
  sem_post(&stop_event.handle);
}

void announce_stops() { static const std::jthread kAnnouncer(announce_stop); }

std::atomic<bool>& watch_for_pauses() {
  handle(SIGCONT, [](int) { was_paused = true; });
  return was_paused;
}

Interruptible::Interruptible() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &previous_[i]);
    if (previous_[i].sa_handler != SIG_DFL) continue;
    handle(kSignals[i], [](int) {
      if (!is_interrupted.exchange(true)) ::alarm(kSecondsToNotice);
    });
  }
}

Interruptible::~Interruptible() {
  for (size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &previous_[i], nullptr);
  ::alarm(0);
}

void throw_if_interrupted() {
  if (!is_interrupted) return;
  ::alarm(0);
  throw Error("stopped by a signal, so the unfinished output is removed");
}

}  // namespace tabiya::app
