#include "tabiya/leela/play/engine_options.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/play/words.h"
#include "tabiya/leela/search/search.h"
#include "tabiya/leela/util/cache.h"
#include "tabiya/leela/util/nearest.h"

namespace tabiya::leela {
namespace {

using Type = UciOption::Type;

/// `field` is a pointer to a member of the options, or of their search options.
template <class Owner, class Field>
auto& field_of(auto& options, Field Owner::* field) {
  if constexpr (std::is_same_v<Owner, SearchOptions>) {
    return options.search.*field;
  } else {
    return options.*field;
  }
}

[[noreturn]] void refuse(const std::string& name, std::string_view value,
                         const std::string& wanted) {
  throw Error(fmt::format("{}: \"{}\" is not {}", name, excerpt(value), wanted));
}

UciOption check(const std::string& name, auto field) {
  return {.name = name,
          .type = Type::kCheck,
          .get = [=](const EngineOptions& all) { return field_of(all, field) ? "true" : "false"; },
          .set =
              [=](EngineOptions& all, std::string_view text) {
                const std::string word = lowered(text);
                if (word != "true" && word != "false") refuse(name, text, "true or false");
                field_of(all, field) = word == "true";
              }};
}

UciOption spin(const std::string& name, int64_t EngineOptions::* field, int64_t min, int64_t max) {
  return {.name = name,
          .type = Type::kSpin,
          .min = min,
          .max = max,
          .get = [=](const EngineOptions& all) { return std::to_string(all.*field); },
          .set =
              [=](EngineOptions& all, std::string_view text) {
                const std::optional<int64_t> number = whole_number(text);
                if (!number || *number < min || *number > max)
                  refuse(name, text, fmt::format("a whole number from {} to {}", min, max));
                all.*field = *number;
              }};
}

/// UCI has no type for fractions, so they travel as strings.
UciOption fraction(const std::string& name, auto field, float min, float max) {
  return {.name = name,
          .get = [=](const EngineOptions& all) { return fmt::format("{}", field_of(all, field)); },
          .set =
              [=](EngineOptions& all, std::string_view text) {
                std::string with_point(text);
                std::ranges::replace(with_point, ',', '.');
                const auto number = static_cast<float>(real_number(with_point).value_or(min - 1));
                if (number < min || number > max)
                  refuse(name, text, fmt::format("a number from {} to {}", min, max));
                field_of(all, field) = number;
              }};
}

UciOption path(const std::string& name, std::string EngineOptions::* field) {
  static constexpr std::string_view kEmpty = "<empty>";
  return {.name = name,
          .get =
              [=](const EngineOptions& all) {
                return (all.*field).empty() ? std::string(kEmpty) : all.*field;
              },
          .set = [=](EngineOptions& all,
                     std::string_view text) { all.*field = text == kEmpty ? "" : text; }};
}

UciOption precision() {
  return {.name = "Precision",
          .type = Type::kCombo,
          .choices = {"auto", "f32"},
          .get =
              [](const EngineOptions& all) {
                return all.precision == Precision::kAuto ? "auto" : "f32";
              },
          .set =
              [](EngineOptions& all, std::string_view text) {
                const std::string word = lowered(text);
                if (word != "auto" && word != "f32") refuse("Precision", text, "auto or f32");
                all.precision = word == "auto" ? Precision::kAuto : Precision::kF32;
              }};
}

}  // namespace

const std::vector<UciOption>& uci_options() {
  constexpr int64_t kMaxOverheadMs = 100'000'000;
  static const std::vector<UciOption> options = {
      path("WeightsFile", &EngineOptions::weights_file),
      spin("Threads", &EngineOptions::threads, 0, kMaxEngineThreads),
      spin("Hash", &EngineOptions::hash_mib, 1, kMaxHashMib),
      spin("MultiPV", &EngineOptions::lines, 1, 500),
      check("Ponder", &EngineOptions::may_ponder),
      spin("Move Overhead", &EngineOptions::move_overhead_ms, 0, kMaxOverheadMs),
      spin("MoveOverheadMs", &EngineOptions::move_overhead_ms, 0, kMaxOverheadMs),
      path("SyzygyPath", &EngineOptions::syzygy_path),
      check("UCI_Chess960", &EngineOptions::is_chess960),
      check("UCI_ShowWDL", &EngineOptions::shows_wdl),
      check("UCI_AnalyseMode", &EngineOptions::is_analysing),
      spin("Nodes", &EngineOptions::nodes, 0, kMaxSearchNodes),
      check("Human", &EngineOptions::is_human),
      fraction("Temperature", &SearchOptions::temperature, 0, 100),
      fraction("PolicyTemperature", &SearchOptions::policy_temperature, 0.1F, 10),
      fraction("CPuct", &SearchOptions::cpuct, 0, 100),
      fraction("FpuValue", &SearchOptions::fpu_reduction, -100, 100),
      fraction("SmartPruningFactor", &EngineOptions::smart_pruning_factor, 0, 10),
      check("Gumbel", &SearchOptions::gumbel),
      spin("MinibatchSize", &EngineOptions::batch_size, 0, 1024),
      spin("NNCacheSize", &EngineOptions::cache_entries, 0, 999'999'999),
      precision(),
      spin("Seed", &EngineOptions::seed, 0, INT32_MAX),
      check("VerboseMoveStats", &EngineOptions::shows_move_stats)};
  return options;
}

void set_option(EngineOptions& options, std::string_view name, std::string_view value) {
  std::vector<std::string> names;
  for (const UciOption& option : uci_options()) {
    if (lowered(option.name) == lowered(name)) return option.set(options, value);
    names.push_back(option.name);
  }
  throw Error(fmt::format("there is no option \"{}\"", excerpt(name)),
              suggestion(excerpt(name), names));
}

OptionSetting OptionSetting::parse(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || text.find_first_of("\r\n") != std::string_view::npos)
    throw Error(fmt::format("\"{}\" is not NAME=VALUE", excerpt(text)), "write it as in Nodes=100");
  return {std::string(trimmed(text.substr(0, equals))),
          std::string(trimmed(text.substr(equals + 1)))};
}

void open_tablebases(EngineOptions& options,
                     const std::function<void(const std::string&)>& notice) {
  options.search.tablebases = nullptr;
  for (const std::string& folder : chess::Syzygy::empty_folders(options.syzygy_path)) {
    if (notice) notice(fmt::format("SyzygyPath: {} has no Syzygy tables", folder));
  }
  options.search.tablebases = chess::Syzygy::open(
      options.syzygy_path,
      {.cache = sound_tables_cache(), .threads = usable_cores(), .notice = notice});
}

int64_t hash_mib_for(int64_t nodes) {
  // The cache may take a quarter.
  const int64_t mib = (nodes * Tree::kBytesPerNode * 4 / 3 >> 20) + 1;
  const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE) >> 20;
  if (mib <= installed) return mib;
  throw Error(fmt::format("a search of {} nodes needs {} MiB, and this machine has {}", nodes, mib,
                          installed),
              "search fewer nodes");
}

}  // namespace tabiya::leela
