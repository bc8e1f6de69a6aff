#include <fmt/core.h>
#include <sys/wait.h>

#include <cstring>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/daemon/channel.h"
#include "tabiya/app/dashboard/board.h"
#include "tabiya/app/dashboard/child.h"
#include "tabiya/app/training/run_command.h"
#include "tabiya/leela/run/export.h"

namespace tabiya::app {
namespace {

constexpr double kSecondsToStop = 20;
constexpr int kPageLines = 3;
constexpr size_t kLastLines = 8;

struct Tui : RunCommand {
  /// These are the flags so far, which the daemon has too.
  const std::vector<Flag*> shared = flags;
  Output log_file{*this, "--logfile", "FILE", "Append the daemon's log to this file"};
  Output io_dump{*this, "--io-dump", "FILE", "Append each line of the protocol to this file"};
  Flag more{*this, "--daemon-flag", "ARG",
            "Pass this on, as in --daemon-flag=--no-upload; repeatable", kRepeatable};

  Report run() override;

  std::vector<std::string> daemon_flags() const {
    std::vector<std::string> words = more.given;
    for (const Flag* flag : shared) {
      if (flag == &config_flags.file) continue;
      for (const std::string& value : flag->given)
        words.push_back(flag->placeholder.empty() ? flag->name : flag->name + "=" + value);
    }
    return words;
  }
};

std::optional<LogFile> log_of(const Output& flag) {
  if (!flag) return std::nullopt;
  LogFile file(*flag);
  file.append(fmt::format("======= {} =======\n", local_time()));
  return file;
}

class Dashboard {
 public:
  explicit Dashboard(const Tui& command)
      : log_file_(log_of(command.log_file)),
        io_dump_(log_of(command.io_dump)),
        daemon_(command.daemon_flags()) {
    send("start_training", {{"config_filepath", *command.config_flags.file}});
  }

  /// Runs until the user quits. Returns the daemon's exit status, unless it is still running.
  std::optional<int> run() {
    while (!quit_at_ || (!end_ && seconds_since_start() < *quit_at_ + kSecondsToStop)) {
      const Key key = stop_flag() && !quit_at_ ? Key::kQuit : screen_.read_key();
      obey(key);
      if (listen() || key != Key::kNone) draw(screen_, board_, scrolling_, footer());
    }
    daemon_.signal(SIGTERM);
    return daemon_.status();
  }

  const std::deque<std::string>& last_lines() const { return last_lines_; }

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
      board_.take_message(line);
    }
    for (const std::string& line : lines) note(line);
    if (status) {
      end_ = WIFSIGNALED(*status)
                 ? fmt::format("The daemon was killed by signal {} ({})", WTERMSIG(*status),
                               strsignal(WTERMSIG(*status)))
                 : fmt::format("The daemon has ended with status {}", WEXITSTATUS(*status));
      note(*end_);
      board_.take_end();
    }
    return status || !messages.empty() || !lines.empty();
  }

  void obey(Key key) {
    if (key == Key::kNone) return;
    if ((key == Key::kStart || (key == Key::kEnter && shows_menu_)) && !end_)
      send("start_training_immediately");
    shows_menu_ = key == Key::kMenu;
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
    return {{" q save and quit   s start now   ↑↓ pipeline   PgUp PgDn log", Style::kDim}};
  }

  std::optional<LogFile> log_file_;
  std::optional<LogFile> io_dump_;
  Screen screen_;
  DaemonChild daemon_;
  Board board_;
  Scrolling scrolling_;
  bool shows_menu_ = false;
  std::optional<double> quit_at_;
  std::optional<std::string> end_;
  std::deque<std::string> last_lines_;
};

Report Tui::run() {
  if (json) throw UsageError("--json has no effect on the dashboard", "use `tabiya daemon`");
  if (!config_flags.file) throw UsageError("--config is required");
  // These flags may change the config, so then only the daemon can judge it.
  if (more.given.empty()) {
    const leela::Config config = leela::load_config(*config_flags.file, config_flags.overrides());
    leela::require_checkpoint(config);
    outputs().add_inputs(config);
  }
  if (log_file) outputs().claim_for_update(*log_file);
  if (io_dump) outputs().claim_for_update(*io_dump);
  follow_all_gpus();  // The daemon gets its config too late for that.
  catch_stop_signals();
  std::optional<Dashboard> dashboard(std::in_place, *this);
  const std::optional<int> status = dashboard->run();
  const std::deque<std::string> lines = dashboard->last_lines();
  dashboard.reset();
  for (const std::string& line : lines) log(line);
  if (!status) log("the daemon is still finishing its step, and will save and end by itself");
  if (status.value_or(0) != 0) throw Error("the daemon has failed");
  return {};
}

}  // namespace

CommandInfo tui_command() {
  return {"tui", "Run the daemon under a dashboard", "tabiya tui --config run.textproto",
          create<Tui>};
}

}  // namespace tabiya::app
