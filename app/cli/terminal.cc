#include "tabiya/app/cli/terminal.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <optional>

#include "tabiya/leela/util/text.h"

namespace tabiya::app {
namespace {

using Clock = std::chrono::steady_clock;

// No clock of ours runs while the shared libraries are linked, so processor time is used instead.
const double kLinkingSeconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
const Clock::time_point kStart = Clock::now();

constexpr size_t kMaxEarlyBytes = 1 << 16;
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::mutex mutex;
bool status_shown = false;
std::optional<LogFile> log_file;
std::string early_lines;
std::string own_rank;
bool waits_for_stderr = true;
int64_t lost_lines = 0;

bool is_printable(char32_t code) {
  return code == '\n' || (code >= 0x20 && code < 0x7f) || code >= 0xa0;
}

bool put(std::FILE* stream, std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), stream) == bytes.size() &&
         std::fflush(stream) == 0;
}

bool print(std::FILE* stream, std::string_view text) {
  const std::scoped_lock lock(mutex);
  if (status_shown) put(stderr, kEraseLine);
  status_shown = false;
  return put(stream, printable(text));
}

/// A pipe with any room takes PIPE_BUF bytes without waiting.
void offer_line(std::string line) {
  constexpr int kPatienceMilliseconds = 200;
  if (lost_lines > 0) {
    line.insert(0,
                fmt::format("warning: {} lines are missing, since nobody read them\n", lost_lines));
  }
  pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
  for (size_t at = 0; at < line.size(); at += PIPE_BUF) {
    if (poll(&stream, 1, lost_lines > 0 ? 0 : kPatienceMilliseconds) <= 0) {
      ++lost_lines;
      return;
    }
    put(stderr, std::string_view(line).substr(at, PIPE_BUF));
  }
  lost_lines = 0;
}

bool lost_reader(int descriptor) {
  pollfd stream{.fd = descriptor};
  return poll(&stream, 1, 0) > 0 && (stream.revents & (POLLERR | POLLHUP)) != 0;
}

void write_line(std::string_view line) {
  const std::string whole = fmt::format("{}{}", line, line.ends_with('\n') ? "" : "\n");
  if (waits_for_stderr) print(stderr, whole);
  const std::scoped_lock lock(mutex);
  if (!waits_for_stderr) offer_line(printable(whole));
  if (log_file) {
    log_file->append(local_time() + " " + printable(whole));
  } else if (early_lines.size() < kMaxEarlyBytes) {
    early_lines += local_time() + " " + printable(whole);
  }
}

bool has_status_line() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void show_status(std::string_view line) {
  std::string text = printable(line);
  winsize size{};
  // A line that wraps could not be erased.
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    text = text.substr(0, size.ws_col - 1);
  }
  const std::scoped_lock lock(mutex);
  put(stderr, std::string(kEraseLine) + text);
  status_shown = true;
}

}  // namespace

double seconds_since_start() {
  return kLinkingSeconds + std::chrono::duration<double>(Clock::now() - kStart).count();
}

std::string local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return fmt::format("{:%F %T}", local);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto is_plain = [](unsigned char byte) { return byte < 0x80 && is_printable(byte); };
    const std::string_view plain(text.begin(), std::ranges::find_if_not(text, is_plain));
    result += plain;
    text.remove_prefix(plain.size());
    if (text.empty()) break;
    const auto [code, bytes] = leela::take_character(text);
    if (code && is_printable(*code)) {
      result += bytes;
    } else {
      for (const unsigned char byte : bytes) result += fmt::format("\\x{:02x}", byte);
    }
  }
  return result;
}

void prepare_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);  // Takes the lowest free one.
  }
}

bool print_result(std::string_view text) {
  return print(stdout, text) || lost_reader(STDOUT_FILENO);
}

void mark_lines_as_from(const std::string& rank) { own_rank = rank + ": "; }

void log(std::string_view line) {
  if (own_rank.empty()) write_line(line);
}

void log_error(std::string_view message) { write_line(fmt::format("error: {}", message)); }

void never_wait_for_stderr() { waits_for_stderr = false; }

void log_also_to(const std::string& file) {
  const std::scoped_lock lock(mutex);
  if (!file.empty() && !log_file) log_file.emplace(file).append(early_lines);
}

void warn(std::string_view line) { write_line(fmt::format("warning: {}{}", own_rank, line)); }

void warn(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) warn(line);
}

ProgressLine::ProgressLine() : started_at_(seconds_since_start()), shown_at_(started_at_) {}

double ProgressLine::elapsed() const { return seconds_since_start() - started_at_; }

bool ProgressLine::is_due() const {
  static const bool kRedraws = has_status_line();
  return seconds_since_start() - shown_at_ >=
         (kRedraws ? 0.25 : std::clamp(elapsed() / 10, 5.0, 60.0));
}

void ProgressLine::show(const std::string& line) {
  shown_at_ = seconds_since_start();
  has_status_line() ? show_status(erasable_ = line) : log(line);
}

void ProgressLine::keep() {
  if (!erasable_.empty()) log(erasable_);
}

bool output_closed() { return lost_reader(STDOUT_FILENO) || lost_reader(STDERR_FILENO); }

}  // namespace tabiya::app
