#include "tabiya/leela/play/contestant.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/engine_process.h"
#include "tabiya/leela/play/words.h"
#include "tabiya/leela/search/batched_search.h"
#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::leela {
namespace {

constexpr std::string_view kOutsidePrefix = "uci:";
/// Many games run at once, so each thread gets less than a lone engine does.
constexpr int64_t kDefaultHashMib = 256;
/// No time is lost between the search and the clock, unless the machine is busy.
constexpr int64_t kOverheadMs = 30;

EngineOptions net_options(const std::string& name, const std::vector<OptionSetting>& settings,
                          const ContestantDefaults& defaults, HumanLevel human_level = {}) {
  EngineOptions options = {.device = defaults.device,
                           .precision = defaults.precision,
                           .hash_mib = 0,
                           .nodes = defaults.nodes,
                           .move_overhead_ms = kOverheadMs,
                           .human_level = human_level};
  try {
    for (const OptionSetting& setting : settings) set_option(options, setting.name, setting.value);
    if (!options.weights_file.empty() || options.seed != 0 || options.may_ponder)
      throw Error("WeightsFile, Seed and Ponder apply only to tabiya uci", "leave them out");
    if (defaults.by_value && (defaults.has_clock || options.nodes > 0 || options.is_human ||
                              options.search != SearchOptions() || !options.syzygy_path.empty())) {
      throw Error("playing by value has no search, so it takes no nodes, clock or search option");
    }
    if (options.is_human) options.nodes = human_level.nodes;
    if (options.nodes == 0 && !defaults.has_clock) options.nodes = 1;
    const int64_t needed = hash_mib_for(options.nodes);
    if (options.hash_mib == 0) options.hash_mib = std::max(needed, kDefaultHashMib);
    if (options.hash_mib < needed) {
      throw Error(
          fmt::format("{} nodes do not fit into a Hash of {} MiB", options.nodes, options.hash_mib),
          fmt::format("set Hash={}", needed));
    }
  } catch (const Error& error) {
    throw UsageError(name + ": " + error.what());
  }
  return options;
}

Contestant outside_engine(const std::string& player, const std::vector<OptionSetting>& settings,
                          const ContestantDefaults& defaults) {
  Contestant engine = {.name = player,
                       .options = {.nodes = defaults.nodes},
                       .command = command_words(player.substr(kOutsidePrefix.size()))};
  for (const OptionSetting& setting : settings) {
    const std::string name = lowered(setting.name);
    if (name == "nodes" || name == "uci_chess960") {
      set_option(engine.options, setting.name, setting.value);
      continue;
    }
    if (name == "threads") engine.options.threads = whole_number(setting.value).value_or(1);
    engine.settings.push_back(setting);
  }
  if (engine.options.nodes > 0 || defaults.has_clock) return engine;
  throw UsageError(player + ": an outside engine needs a limit on its search",
                   "give a number of nodes or, in a match, a time control");
}

}  // namespace

Contestant Contestant::load(const std::string& player, const std::vector<OptionSetting>& settings,
                            const ContestantDefaults& defaults) {
  if (player.starts_with(kOutsidePrefix)) return outside_engine(player, settings, defaults);
  const bool searches = net_options(player, settings, defaults).nodes != 1;
  const LoadedNet loaded = load_player(player, searches || defaults.by_value);
  for (const std::string& warning : loaded.warnings) {
    if (defaults.on_warning) defaults.on_warning(warning);
  }
  return from_net(player, loaded.net, settings, defaults);
}

Contestant Contestant::from_net(const std::string& name, const Net& net,
                                const std::vector<OptionSetting>& settings,
                                const ContestantDefaults& defaults) {
  EngineOptions options =
      net_options(name, settings, defaults, net.human_level.value_or(HumanLevel()));
  open_tablebases(options, defaults.on_warning);
  return {.name = name,
          .predictor = predictor_for(net, options),
          .options = options,
          .by_value = defaults.by_value};
}

int Contestant::max_batched_games() const {
  if (!is_net() || options.threads != 0 || options.batch_size != 0 ||
      options.cache_entries != EngineOptions().cache_entries) {
    return 0;
  }
  return static_cast<int>(std::clamp<int64_t>(options.hash_mib / hash_mib_for(options.nodes), 1,
                                              BatchedSearch::games_at_once(options.device)));
}

}  // namespace tabiya::leela
