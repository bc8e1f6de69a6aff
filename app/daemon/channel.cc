#include "tabiya/app/daemon/channel.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <utility>

#include "tabiya/app/cli/signals.h"

namespace tabiya::app {
namespace {

constexpr size_t kLongestLine = 1 << 16;
constexpr double kStatusSeconds = 1.1;
constexpr int kPollMilliseconds = 50;

bool is_ready(int descriptor, short events, int milliseconds) {
  pollfd stream = {.fd = descriptor, .events = events};
  return poll(&stream, 1, milliseconds) > 0;
}

}  // namespace

std::string message_line(const std::string& type, const Json& payload) {
  return json_line({{"type", type}, {"payload", payload}}) + '\n';
}

Channel::Channel(std::function<Json()> status, bool has_config)
    : status_(std::move(status)), has_config_(has_config) {
  // Otherwise a daemon in a shell's background would be suspended by its first read.
  std::signal(SIGTTIN, SIG_IGN);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

std::optional<std::string> Channel::await_config() {
  for (; !stop_flag(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    const std::lock_guard lock(mutex_);
    if (config_) return config_;
  }
  return std::nullopt;
}

void Channel::run(const std::stop_token& stop) {
  int input = STDIN_FILENO;
  for (double due = 0; !stop.stop_requested();) {
    if (seconds_since_start() >= due) {
      due = seconds_since_start() + kStatusSeconds;
      if (unsent_.empty()) unsent_ = message_line("training_status", status_());
    }
    send_some();
    if (output_closed()) request_stop();
    if (is_ready(input, POLLIN, kPollMilliseconds) && !read_commands()) input = -1;
  }
  unsent_ += message_line("training_status", status_());
  send_some();
}

bool Channel::read_commands() {
  std::array<char, 1 << 14> bytes;
  const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return true;
  if (count <= 0) {
    obey(line_);
    const std::lock_guard lock(mutex_);
    if (!has_config_)
      warn("stdin has ended without a start_training\n  fix: start the daemon with --config");
    return false;
  }
  for (const char letter : std::string_view(bytes.data(), count)) {
    if (letter == '\n') {
      obey(std::exchange(line_, ""));
    } else if (line_.size() <= kLongestLine) {
      line_ += letter;
    }
  }
  return true;
}

void Channel::obey(const std::string& line) {
  ++line_number_;
  const auto skip = [&](const std::string& cause) {
    warn(fmt::format("stdin:{}: {}; the line is skipped", line_number_, cause));
  };
  if (line.size() > kLongestLine)
    return skip(fmt::format("is longer than the limit of {} bytes", kLongestLine));
  if (line.find_first_not_of(" \t\r") == std::string::npos) return;
  if (line.find('\0') != std::string::npos) return skip("is UTF-16 or not text, and must be UTF-8");
  nlohmann::json message = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (message.is_discarded()) return skip("is not JSON");
  if (!message.is_object() || !message["type"].is_string() || !message["payload"].is_object()) {
    return skip(R"(is not of the form {"type": NAME, "payload": {...}})");
  }
  const auto type = message["type"].get<std::string>();
  if (type == "start_training_immediately") {
    if (!is_ready_) return skip("the run is not set up yet");
    force = true;
    return log("the next epoch will not wait for games");
  }
  if (type != "start_training") {
    return skip(fmt::format("\"{:.100}\" is neither start_training nor start_training_immediately",
                            printable(type)));
  }
  const nlohmann::json& path = message["payload"]["config_filepath"];
  if (!path.is_string()) return skip("its payload has no config_filepath");
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_config_, true)) return skip("the daemon has a config already");
  config_ = path.get<std::string>();
}

/// A pipe with any room takes PIPE_BUF bytes without waiting.
void Channel::send_some() {
  while (!unsent_.empty() && is_ready(STDOUT_FILENO, POLLOUT, 0)) {
    const ssize_t count =
        ::write(STDOUT_FILENO, unsent_.data(), std::min<size_t>(unsent_.size(), PIPE_BUF));
    if (count <= 0) return;
    unsent_.erase(0, count);
  }
}

}  // namespace tabiya::app
