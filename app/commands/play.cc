#include <fcntl.h>
#include <fmt/core.h>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/play/engine_flags.h"
#include "tabiya/app/web/pages.h"
#include "tabiya/app/web/report_file.h"
#include "tabiya/app/web/server.h"
#include "tabiya/chess/error.h"
#include "tabiya/engine/io/descriptor.h"
#include "tabiya/leela/play/board_session.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::app {
namespace {

constexpr int kUsualPort = 8064;

/// A wrong move is an ordinary answer, since a browser logs any other status as an error.
WebServer::Answer answer_of(leela::BoardSession& session, const std::string& body) {
  constexpr const char* kJson = "application/json";
  try {
    return {json_line(session.answer(nlohmann::json::parse(body))), kJson};
  } catch (const chess::Error& error) {
    return {json_line({{"error", error.what()}}), kJson};
  } catch (const nlohmann::json::exception& error) {
    return {json_line({{"error", error.what()}}), kJson, 400};
  }
}

void open_browser(const std::string& address) {
  const Descriptor nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
  try {
    leela::spawn({"xdg-open", address}, {nothing.get(), nothing.get(), nothing.get()},
                 /*detached=*/true, "");
  } catch (const Error&) {
    log("no browser could be started, so open that address yourself");
  }
}

struct Play : Command {
  Text given{*this, "NET", "NET", "A net, or a run's folder for its best net", kRequired};
  Integer port{*this, "--port", integer(0, 65535),
               "The port; 0 takes a free one (default: 8064, or a free one if that is taken)"};
  Switch no_browser{*this, "--no-browser", "Only print the address"};
  Switch human{*this, "--human", "Start in human mode, as a personal net does anyway"};
  PrecisionFlag precision{*this, leela::Precision::kAuto};
  MachineFlags machine{*this};

  Play() {
    machine.given_seed.help = "Seeds the moves of human mode (default: a new one each time)";
  }

  Report run() override {
    std::optional<leela::StoredRun> stored;
    if (leela::StoredRun::may_name_a_run(*given)) stored = leela::StoredRun::open(*given);
    const std::optional<std::filesystem::path> file =
        stored ? stored->net() : std::filesystem::path(*given);
    if (!file)
      throw Error(*given + ": the run has no net yet",
                  "let it train, or stop it with Ctrl-C to export one");
    const leela::LoadedNet loaded = leela::load_player(*file, /*needs_value=*/true);
    warn(loaded.warnings);
    const std::string name = stored ? stored->name() : file->filename().string();
    const std::atomic<bool>& stop = catch_stop_signals();
    leela::BoardSession session(loaded.net, name,
                                {.device = machine.apply(),
                                 .precision = precision.get(),
                                 .threads = machine.threads.value_or(0),
                                 .seed = machine.given_seed.value_or(0)},
                                &stop);
    const std::string page =
        web_page("play.html", {{"name", name},
                               {"file", file->filename().string()},
                               {"is_human", human || loaded.net.human_level.has_value()},
                               {"has_report", stored.has_value()}});

    WebServer server;
    server.get("/", [&](const std::string&) { return WebServer::Answer{page}; });
    server.post("/game", [&](const std::string& body) { return answer_of(session, body); });
    if (stored)
      server.get("/report",
                 [&](const std::string&) { return WebServer::Answer{report_page({*stored})}; });
    if (!server.bind(static_cast<int>(port.value_or(kUsualPort))) && (port || !server.bind(0))) {
      throw Error(fmt::format("cannot listen on port {}", port.value_or(0)),
                  "choose another, or take a free one with --port 0");
    }
    const std::string address = server.address();
    print_result((json ? json_line({{"url", address}, {"net", file->string()}}) : address) + '\n');
    log(fmt::format("playing with {}; Ctrl-C ends it", file->string()));
    if (!no_browser) open_browser(address);
    server.serve(stop);
    throw Exit{};
  }
};

}  // namespace

CommandInfo play_command() {
  return {"play", "Play a net on a board in the browser", "tabiya play demo-run", create<Play>};
}

}  // namespace tabiya::app
