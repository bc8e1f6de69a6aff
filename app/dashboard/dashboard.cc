#include "tabiya/app/dashboard/dashboard.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstring>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/daemon/channel.h"
#include "tabiya/app/dashboard/board.h"
#include "tabiya/app/dashboard/child.h"

namespace tabiya::app {
namespace {

constexpr double kSecondsToStop = 20;
constexpr int kPageLines = 3;
constexpr size_t kLastLines = 8;

std::optional<LogFile> log_of(const std::optional<std::string>& flag) {
  if (!flag) return std::nullopt;
  LogFile file(*flag);
  file.append(fmt::format("======= {} =======\n", local_time()));
  return file;
}

class Dashboard {
 public:
  explicit Dashboard(const DashboardOptions& options)
      : log_file_(log_of(options.log_file)),
        io_dump_(log_of(options.io_dump)),
        is_daemon_(options.daemon_config.has_value()),
        daemon_(options.command) {
    if (is_daemon_) send("start_training", {{"config_filepath", *options.daemon_config}});
  }

  /// Runs until the user quits. Returns the daemon's exit status, unless it is still running.
  std::optional<int> run() {
    while (!quit_at_ || (!end_ && seconds_since_start() < *quit_at_ + kSecondsToStop)) {
      const Key key = stop_flag() && !quit_at_ ? Key::kQuit : screen_.read_key();
      obey(key);
      if (end_ && !is_daemon_ && daemon_.status() == 0) break;
      if (listen() || key != Key::kNone) draw(screen_, board_, scrolling_, footer());
    }
    daemon_.signal(SIGTERM);
    return daemon_.status();
  }

  const std::deque<std::string>& last_lines() const { return last_lines_; }
  const std::string& result() const { return result_; }
  const char* child() const { return is_daemon_ ? "daemon" : "run"; }

 private:
  void send(const std::string& type, const Json& payload = Json::object()) {
    const std::string line = message_line(type, payload);
    if (io_dump_) io_dump_->append("> " + line);
    daemon_.send(line);
  }

  void note(const std::string& line) {
    board_.take_log(line);
    if (log_file_) log_file_->append(line + '\n');
    last_lines_.push_back(line);
    if (last_lines_.size() > kLastLines) last_lines_.pop_front();
  }

  /// Reads the daemon's output, and returns whether there was any news.
  bool listen() {
    if (end_) return false;
    const std::optional<int> status = daemon_.status();
    const std::vector<std::string> messages = daemon_.messages();
    const std::vector<std::string> lines = daemon_.log();
    for (const std::string& line : messages) {
      if (io_dump_) io_dump_->append("< " + line + '\n');
      if (!board_.take_message(line)) result_ += line + '\n';
    }
    for (const std::string& line : lines) note(line);
    if (status) {
      end_ = WIFSIGNALED(*status)
                 ? fmt::format("The {} was killed by signal {} ({})", child(), WTERMSIG(*status),
                               strsignal(WTERMSIG(*status)))
                 : fmt::format("The {} has ended with status {}", child(), WEXITSTATUS(*status));
      note(*end_);
      board_.take_end();
    }
    return status || !messages.empty() || !lines.empty();
  }

  void obey(Key key) {
    if (key == Key::kNone) return;
    if ((key == Key::kStart || (key == Key::kEnter && shows_menu_)) && !end_ && is_daemon_)
      send("start_training_immediately");
    shows_menu_ = key == Key::kMenu && is_daemon_;
    scrolling_.pipeline += key == Key::kDown ? 1 : key == Key::kUp ? -1 : 0;
    scrolling_.log += key == Key::kPageUp ? kPageLines : key == Key::kPageDown ? -kPageLines : 0;
    if (key != Key::kQuit || quit_at_) return;
    quit_at_ = seconds_since_start();
    daemon_.signal(SIGINT);
  }

  Line footer() const {
    if (end_) return {{" " + *end_ + ". Press q", Style::kAlarm}};
    if (quit_at_) return {{" Finishing the step and saving", Style::kHeader}};
    if (shows_menu_) return {{" Enter: Start training immediately", Style::kHeader}};
    return {{fmt::format(" q save and quit   {}↑↓ pipeline   PgUp PgDn log",
                         is_daemon_ ? "s start now   " : ""),
             Style::kDim}};
  }

  std::optional<LogFile> log_file_;
  std::optional<LogFile> io_dump_;
  bool is_daemon_;
  Screen screen_;
  DaemonChild daemon_;
  Board board_;
  Scrolling scrolling_;
  bool shows_menu_ = false;
  std::optional<double> quit_at_;
  std::optional<std::string> end_;
  std::deque<std::string> last_lines_;
  std::string result_;
};

}  // namespace

Report run_dashboard(const DashboardOptions& options) {
  catch_stop_signals();
  std::optional<Dashboard> dashboard(std::in_place, options);
  const std::optional<int> status = dashboard->run();
  const std::deque<std::string> lines = dashboard->last_lines();
  const std::string child = dashboard->child();
  Report report = {dashboard->result()};
  dashboard.reset();
  for (const std::string& line : lines) log(line);
  if (!status)
    log("the " + child + " is still finishing its step, and will save and end by itself");
  if (status.value_or(0) != 0) throw Error("the " + child + " has failed");
  return report;
}

std::vector<std::string> words_of(const std::vector<Flag*>& flags, const Flag& left_out) {
  std::vector<std::string> words;
  for (const Flag* flag : flags) {
    if (flag == &left_out) continue;
    for (const std::string& value : flag->given)
      words.push_back(flag->placeholder.empty() ? flag->name : flag->name + "=" + value);
  }
  return words;
}

}  // namespace tabiya::app
