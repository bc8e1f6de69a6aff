#include "tabiya/leela/recipes/selfplay_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <set>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/play/engine.h"
#include "tabiya/leela/recipes/selfplay_config.h"
#include "tabiya/leela/run/run_setup.h"
#include "tabiya/leela/util/checksum.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRoundPrefix = "round-";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string name_of_round(int64_t round) { return fmt::format("{}{:06}", kRoundPrefix, round); }

SelfPlaySettings first_settings(const PresetRequest& request) {
  if (request.from) return {.nodes = 16, .search = SelfPlaySearch::kReview};
  // A young net's values differ by noise alone. Stretched in full, they teach the policy that
  // noise, and the games stop exploring.
  return {.min_value_range = 0.2F};
}

}  // namespace

bool has_selfplay_run(const fs::path& out) { return is_there(out / SelfPlayState::kFileName); }

SelfPlayFolder::SelfPlayFolder(const PresetRequest& request, uint64_t seed,
                               const std::function<SelfPlaySettings(SelfPlaySettings)>& change,
                               OutputOwner& outputs)
    : outputs_(outputs), path_(path_for_config("--out", request.out)) {
  outputs.lock(request.out);
  const std::string start = request.from ? file_checksum(*request.from) : request.name;
  const std::optional<SelfPlayState> stored = SelfPlayState::read(path_);
  state = stored.value_or(
      SelfPlayState{.start = start, .seed = seed, .settings = first_settings(request)});
  if (state.start != start && !(request.from && resolved_path(*request.from) == net_of(0))) {
    throw Error(fmt::format("{}: holds a self-play run that started from another net or preset",
                            request.out.string()),
                "to go on with it, repeat its first command; otherwise use another --out");
  }
  if (!stored && (has_preset_run(path_) || !entry_names(path_ / "games").empty() ||
                  is_there(path_ / kFirstNetName))) {
    throw Error(request.out.string() + ": holds games or a run that did not come from self-play",
                "use another --out");
  }
  state.settings = change(state.settings);
  if (state.settings.nodes == 1)
    throw Error("--nodes 1 has no search, so the policy would learn only itself", "use 16 or more");
  if (stored && stored->settings.reviews() != state.settings.reviews()) {
    throw Error(request.out.string() + ": the run's losses were chosen for another --search",
                "remove that flag, or start a run in another folder --from the newest net");
  }
  if (!request.from && state.settings.reviews())
    throw Error("--search review needs a net that plays already",
                "remove it, or start --from a net");
  plan(request);
  check_config();
}

void SelfPlayFolder::plan(const PresetRequest& request) {
  const fs::path file = path_ / kPresetConfigName;
  ConfigOverrides overrides = request.overrides;
  if (!is_there(file) || !is_there(net_of(0))) {
    const Net net =
        request.from
            ? load_player(*request.from, /*needs_value=*/true).net
            : neutral_net(preset_config({.name = request.name, .data = path_}).model, state.seed);
    if (!is_there(net_of(0))) first_net_ = gzip(encode_net(net));
    if (!is_there(file)) {
      new_config_ = selfplay_config_text({net.model, !request.from, state.settings.reviews(), path_,
                                          request.device, thread_count(), request.job.ranks(),
                                          request.batch_size});
    }
  }
  if (new_config_.empty()) {
    config_ = load_config(file, overrides);
    return;
  }
  if (!overrides.assignments.empty() || overrides.learning_rate)
    new_config_ =
        editable_text(with_absolute_paths(parse_config(new_config_, file, overrides).text));
  config_ = parse_config(new_config_, file);
}

void SelfPlayFolder::check_config() const {
  const auto require = [&](bool holds, const char* field, const std::string& need) {
    if (holds) return;
    throw Error(fmt::format("{}: {}: self-play needs {}", config_.source, field, need),
                "correct it; if the run's folder was moved or copied, correct all paths there");
  };
  const auto is_own = [&](const fs::path& path, const char* name) {
    return resolved_path(path) == resolved_path(path_ / name);
  };
  require(
      !config_.loader.stages.empty() && is_own(provider_of(config_.loader, "").directory, "games"),
      "file_path_provider.directory", "the folder " + (path_ / "games").string());
  require(is_own(config_.training.checkpoint_path, "checkpoints"), "training.checkpoint.path",
          "the folder " + (path_ / "checkpoints").string());
  require(config_.training.max_uses_per_position > 0, "training.schedule.max_uses_per_position",
          "a positive number");
  const std::vector<std::string>& nets = config_.exports.destinations;
  require(!nets.empty() && names_a_message(nets[0]) && net_of(1) != net_of(2) &&
              nets[0].find("{datetime") == std::string::npos,
          "export.destination_filename", "a net's name with {step} and no {datetime} first");
  // Older nets are deleted, and those of another folder may be another run's.
  require(lies_in(net_of(1), path_) || lies_in(net_of(1), path_ / "nets"),
          "export.destination_filename", "its first name to lie in " + path_.string());
  require(!config_.exports.upload, "export.upload_training_run", "it to be absent");
}

void SelfPlayFolder::begin(RunListener& listener) {
  check_before_run(config_, listener);
  const std::vector<int64_t> saved = survey_folder(config_.training.checkpoint_path).steps;
  const auto later = std::ranges::find_if(state.rounds, [&](const SelfPlayRound& round) {
    return saved.empty() || round.step > saved.back();
  });
  const int64_t kept = later - state.rounds.begin();
  if (later != state.rounds.end()) {
    const fs::path aside = unused_subfolder(path_ / "checkpoints/trash/selfplay");
    state.write(aside);
    for (const int64_t round : stored_rounds()) {
      if (round > kept + 1) move_entry(order_for(round).folder, aside / name_of_round(round));
    }
    listener.notice(fmt::format("the checkpoints end with round {}; the later rounds are now in {}",
                                kept, aside.string()));
    state.rounds.resize(kept);
  }
  // The state comes first, since it marks the other files as this run's.
  state.write(path_);
  if (!first_net_.empty()) outputs_.write(net_of(0), std::exchange(first_net_, ""));
  if (!new_config_.empty()) {
    outputs_.write(config_.source, std::exchange(new_config_, ""));
    listener.notice("wrote the config " + short_path(config_.source));
  }
  thin_out_nets();
}

fs::path SelfPlayFolder::net_of(int64_t step) const {
  if (step == 0) return path_ / kFirstNetName;
  return expand_destination(config_.exports.destinations.front(), step);
}

GameOrder SelfPlayFolder::order_for(int64_t round) const {
  return {.net = net_of(state.last().net_step),
          .settings = state.settings,
          .seed = RandomKey(state.seed).split("games").split(round).bits(),
          .folder = path_ / "games" / name_of_round(round),
          .prefix = fmt::format("game-{:06}-", round)};
}

std::vector<int64_t> SelfPlayFolder::stored_rounds() const {
  std::vector<int64_t> rounds;
  for (const std::string& name : entry_names(path_ / "games")) {
    if (!name.starts_with(kRoundPrefix)) continue;
    int64_t round = 0;
    std::from_chars(name.data() + kRoundPrefix.size(), name.data() + name.size(), round);
    if (name == name_of_round(round)) rounds.push_back(round);
  }
  return rounds;
}

void SelfPlayFolder::retire_games_before(int64_t round) const {
  for (const int64_t old : stored_rounds()) {
    if (old >= round) continue;
    const GameOrder order = order_for(old);
    const fs::path folder = order.folder;
    for (const std::string& name : entry_names(folder)) {
      if (!name.starts_with(order.prefix)) continue;
      if (state.keeps_games) {
        move_entry(folder / name, path_ / "old-games" / folder.filename() / name);
      } else {
        outputs_.remove(folder / name);
      }
    }
    std::error_code not_empty;
    fs::remove(folder, not_empty);
  }
}

void SelfPlayFolder::add(const SelfPlayRound& round) {
  state.rounds.push_back(round);
  state.write(path_);
  thin_out_nets();
}

/// The nets that stay are those of the checkpoints, the references, and rounds 1, 2, 4, 8 and so
/// on.
void SelfPlayFolder::thin_out_nets() const {
  const std::vector<int64_t> saved = survey_folder(config_.training.checkpoint_path).steps;
  std::set<int64_t> kept = {0, state.last().net_step};
  for (int64_t number = 1; number <= std::ssize(state.rounds); ++number) {
    const SelfPlayRound round = state.round(number);
    if (std::has_single_bit(static_cast<uint64_t>(number)) || round.reference == number ||
        std::ranges::binary_search(saved, round.step)) {
      kept.insert(round.net_step);
    }
  }
  for (const SelfPlayRound& round : state.rounds) {
    if (!kept.contains(round.net_step) && is_there(net_of(round.net_step)))
      outputs_.remove(net_of(round.net_step));
  }
}

}  // namespace tabiya::leela
