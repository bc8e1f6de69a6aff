#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace tabiya::app {

/// From now on SIGINT, SIGTERM and SIGHUP only set the returned flag, however often they come.
/// Under nohup, SIGHUP stays ignored.
const std::atomic<bool>& catch_stop_signals();

/// It also catches SIGUSR1, which a launcher forwards without killing anything.
std::atomic<bool>& catch_job_signals();

const std::atomic<bool>& stop_flag();
/// Sets that flag.
void request_stop();

/// From now on a stop is logged as soon as it is requested, since a step may take minutes.
void announce_stops();

/// From now on the returned flag is set whenever the program goes on after being suspended.
std::atomic<bool>& watch_for_pauses();

/// While it lives, SIGINT, SIGTERM and SIGHUP make throw_if_interrupted() throw, so that a command
/// removes its unfinished files and says so. A signal that is not noticed within seconds, as when
/// the command waits on a pipe, ends the program.
class Interruptible {
 public:
  Interruptible();
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

 private:
  std::array<struct sigaction, 3> previous_{};
};

void throw_if_interrupted();

}  // namespace tabiya::app
