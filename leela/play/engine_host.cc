#include "tabiya/leela/play/engine_host.h"

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/endings.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

fs::path newest_net_in(const std::vector<fs::path>& folders) {
  for (const fs::path& folder : folders) {
    std::vector<std::pair<fs::file_time_type, fs::path>> nets;
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      const std::string name = entry.path().filename();
      if (!name.starts_with('.') && has_ending(name, ".pb.gz"))
        nets.emplace_back(entry.last_write_time(ignored), entry.path());
    }
    if (!nets.empty()) return std::ranges::max(nets).second;
  }
  throw Error("there is no net to play with",
              "set the option WeightsFile, or put a .pb.gz file beside the program");
}

}  // namespace

EngineHost::EngineHost(EngineOptions options, std::vector<fs::path> net_folders,
                       std::function<void(const std::string&)> on_message)
    : options_(std::move(options)),
      net_folders_(std::move(net_folders)),
      on_message_(std::move(on_message)) {}

EngineHost::~EngineHost() { stop(); }

void EngineHost::set_option(std::string_view name, std::string_view value) {
  const EngineOptions old = options_;
  leela::set_option(options_, name, value);
  needs_net_ |= options_.weights_file != old.weights_file || options_.precision != old.precision;
  needs_tablebases_ |= options_.syzygy_path != old.syzygy_path;
}

void EngineHost::prepare() {
  if (is_searching_) return;
  stop();
  if (std::exchange(needs_tablebases_, false)) load_tablebases();
  try {
    if (needs_net_) load_net();
    if (!engine_) engine_.emplace(predictor_, options_);
    engine_->set_options(options_);
  } catch (const std::bad_alloc&) {
    engine_.reset();
    on_message_("there is not enough memory\n  fix: lower the option Hash");
  } catch (const std::exception& error) {
    engine_.reset();
    on_message_(error.what());
  }
}

void EngineHost::load_tablebases() {
  // Only one set of tables can be open, so the engine must first let go of its own.
  if (options_.search.tablebases != nullptr) engine_.reset();
  try {
    open_tablebases(options_, on_message_);
  } catch (const std::exception& error) {
    on_message_(error.what());
  }
}

void EngineHost::load_net() {
  engine_.reset();
  predictor_.reset();
  const fs::path path =
      options_.weights_file.empty() ? newest_net_in(net_folders_) : fs::path(options_.weights_file);
  const LoadedNet loaded = load_player(path, /*needs_value=*/true);
  for (const std::string& warning : loaded.warnings) on_message_(warning);
  predictor_ = predictor_for(loaded.net, options_);
  options_.human_level = loaded.net.human_level.value_or(HumanLevel());
  needs_net_ = false;
  if (options_.weights_file.empty()) on_message_("playing with " + path.string());
}

void EngineHost::new_game() {
  stop();
  if (engine_) engine_->new_game();
}

void EngineHost::go(const std::optional<chess::History>& game, const GoRequest& request,
                    Engine::OnProgress on_progress,
                    std::function<void(const SearchResult&)> on_result) {
  stop();
  // The GUI's clock is running, so loading counts as part of the search.
  control_.emplace(request.ponders);
  prepare();
  is_searching_ = true;
  job_ = thread_.start([this, game, request, on_progress = std::move(on_progress),
                        on_result = std::move(on_result)] {
    SearchResult result;
    try {
      if (engine_ && game) result = engine_->search(*game, request.limits, *control_, on_progress);
    } catch (const std::exception& error) {
      on_message_(error.what());
    }
    if (result.is_memory_full)
      on_message_("the search has filled its memory\n  fix: raise the option Hash");
    const bool waits = request.is_infinite || control_->is_pondering();
    if (waits && !control_->is_stopped() && result.visits > 0 && on_progress) on_progress(result);
    control_->wait_for_release(request.is_infinite);
    is_searching_ = false;
    on_result(result);
  });
}

void EngineHost::stop() {
  if (!job_) return;
  control_->stop();
  std::exchange(job_, std::nullopt)->take();
}

void EngineHost::ponder_hit() {
  if (job_) control_->ponder_hit();
}

}  // namespace tabiya::leela
