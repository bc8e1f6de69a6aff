#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "tabiya/app/cli/command.h"

namespace tabiya::app {

/// A line of the daemon's protocol.
std::string message_line(const std::string& type, const Json& payload);

/// The daemon's end of the protocol, on a thread of its own: commands from stdin, and a status to
/// stdout every 1.1 seconds and at the end. A reader that falls behind misses statuses, and holds
/// up nothing. It calls request_stop() if the output loses its reader.
class Channel {
 public:
  /// `status` is called on that thread.
  Channel(std::function<Json()> status, bool has_config);

  /// The config of the first start_training. Nothing if the stop comes first.
  std::optional<std::string> await_config();
  /// Until this is called, forced starts are ignored.
  void set_ready() { is_ready_ = true; }

  std::atomic<bool> force = false;

 private:
  void run(const std::stop_token& stop);
  /// Returns false at the end of the input.
  bool read_commands();
  void obey(const std::string& line);
  void send_some();

  std::function<Json()> status_;
  std::atomic<bool> is_ready_ = false;

  std::mutex mutex_;  ///< Guards the next two.
  std::optional<std::string> config_;
  bool has_config_;

  // Only the channel's thread uses these.
  std::string line_;
  int64_t line_number_ = 0;
  std::string unsent_;
  std::jthread thread_;
};

}  // namespace tabiya::app
