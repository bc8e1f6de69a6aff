#include "tabiya/leela/play/engine_process.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/words.h"
#include "tabiya/leela/util/stopwatch.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::leela {
namespace {

constexpr size_t kMaxLineBytes = 64 << 10;
constexpr size_t kMaxErrorBytes = 300;
constexpr double kSecondsToQuit = 0.5;

/// Unlike a pipe, a socket can be written without a SIGPIPE. Returns the child's end.
int connect_pair(std::optional<Descriptor>& ours) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error(fmt::format("cannot connect to an engine: {}", std::strerror(errno)));
  ours.emplace(ends[0]);
  return ends[1];
}

/// Returns false at the end of the stream.
bool append_from(const Descriptor& socket, std::string& text) {
  std::array<char, 4096> buffer;
  const ssize_t size = recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size > 0) text.append(buffer.data(), size);
  return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

}  // namespace

std::vector<std::string> command_words(const std::string& command) {
  std::error_code unknown;
  if (command.find('/') != std::string::npos && std::filesystem::is_regular_file(command, unknown))
    return {command};
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (const char letter : command) {
    const bool separates = quote == 0 && (letter == ' ' || letter == '\t');
    if (!separates && !is_in_word) words.emplace_back();
    is_in_word = !separates;
    if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else if (is_in_word) {
      words.back() += letter;
    }
  }
  if (quote != 0) throw Error(fmt::format("uci:{}: a quote is not closed", command));
  if (words.empty()) throw Error("uci: names no program", "write it as in uci:stockfish");
  return words;
}

EngineProcess::EngineProcess(const std::vector<std::string>& command) {
  const Descriptor stream(connect_pair(socket_));
  const Descriptor errors(connect_pair(error_socket_));
  const auto start = [&](const std::vector<std::string>& words) {
    child_ = spawn(words, {stream.get(), stream.get(), errors.get()}, /*detached=*/true,
                   "install the engine, or give its whole path");
  };
  try {
    start(command);
  } catch (const Error&) {
    // Debian installs chess engines in a folder that is not in every user's PATH.
    std::vector<std::string> in_games = command;
    in_games.front().insert(0, "/usr/games/");
    if (command.front().find('/') != std::string::npos ||
        access(in_games.front().c_str(), X_OK) != 0) {
      throw;
    }
    start(in_games);
  }
}

EngineProcess::~EngineProcess() {
  shutdown(socket_->get(), SHUT_WR);
  for (const Stopwatch watch; !has_ended_ && watch.elapsed().count() < kSecondsToQuit;)
    receive(kSecondsToQuit / 10);
  // The child leads its own process group, which holds whatever it has started.
  kill(-child_, SIGKILL);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void EngineProcess::send(const std::string& line) {
  const std::string text = line + '\n';
  ::send(socket_->get(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::optional<std::string> EngineProcess::receive(double seconds) {
  const Stopwatch watch;
  for (bool has_read = false;; has_read = true) {
    if (const size_t end = output_.find('\n'); end != std::string::npos) {
      std::string line = output_.substr(0, end);
      output_.erase(0, end + 1);
      return line;
    }
    if (output_.size() > kMaxLineBytes) output_.resize(kMaxLineBytes);
    const double left = seconds - watch.elapsed().count();
    if (has_ended_ || (has_read && left <= 0)) return std::nullopt;
    read_available(static_cast<int>(std::ceil(1000 * std::max(left, 0.0))));
  }
}

void EngineProcess::read_available(int milliseconds) {
  std::array<pollfd, 2> streams = {pollfd{socket_->get(), POLLIN, 0},
                                   pollfd{error_socket_ ? error_socket_->get() : -1, POLLIN, 0}};
  if (poll(streams.data(), streams.size(), milliseconds) <= 0) return;
  if (streams[1].revents != 0 && !append_from(*error_socket_, errors_)) error_socket_.reset();
  if (errors_.size() > kMaxErrorBytes) errors_.erase(0, errors_.size() - kMaxErrorBytes);
  if (streams[0].revents != 0) has_ended_ = !append_from(*socket_, output_);
}

std::string EngineProcess::last_error() const {
  const std::string_view text = trimmed(errors_);
  return std::string(text.substr(text.rfind('\n') + 1));
}

}  // namespace tabiya::leela
