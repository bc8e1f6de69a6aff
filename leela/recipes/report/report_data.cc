#include "tabiya/leela/recipes/report/report_data.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/uci.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/play/board_view.h"
#include "tabiya/leela/play/move_text.h"
#include "tabiya/leela/recipes/dated_games.h"
#include "tabiya/leela/recipes/report/config_differences.h"
#include "tabiya/leela/recipes/report/verdict.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict::Figure, label, value, note)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict::Command, purpose, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, status, text, is_warning, figures, commands)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ConfigDifference, path, values)

namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using Rows = std::vector<std::pair<std::string, std::string>>;

constexpr uintmax_t kMaxLiveNetBytes = 16 << 20;

struct Sample {
  const char* title;
  const char* moves;
  const char* fen = nullptr;
};
constexpr Sample kSamples[] = {
    {"The start", ""},
    {"After 1. e4", "e4"},
    {"The Najdorf Sicilian", "e4 c5 Nf3 d6 d4 cxd4 Nxd4 Nf6 Nc3 a6"},
    {"A queen to take", "e4 d5 exd5 Qxd5 Nc3 Nf6"},
    {"Mate in one", "e4 e5 Bc4 Nc6 Qh5 Nf6"},
    {"The Lucena position", "", "1K1k4/1P6/8/8/8/8/r7/2R5 w - - 0 1"},
};

json positions_of(const fs::path& file) {
  const SingleThreaded alone;
  const Net net = load_net(file).net;
  const Predictor predictor(net.model, net.parameters);
  json positions = json::array();
  for (const Sample& sample : kSamples) {
    chess::History game(sample.fen == nullptr ? chess::Position::start()
                                              : chess::parse_fen(sample.fen));
    play_move_text(game, sample.moves);
    positions.push_back({{"title", sample.title},
                         {"position", position_view(game)},
                         {"evaluation", evaluation_view(predictor, game)}});
  }
  return positions;
}

/// A run that is being extended keeps its earlier measurement on disk until it has a new one.
std::optional<PersonalReport> current_personal_report(const StoredRun& run, int64_t step) {
  std::optional<PersonalReport> report = PersonalReport::read(run.folder);
  if (!report || report->step != step) return std::nullopt;
  const std::optional<DatedGames> games = DatedGames::of(run.config.loader);
  if (games && games->count != report->games) return std::nullopt;
  return report;
}

json personal_of(const PersonalReport& report) {
  json personal = json::parse(report.json());
  for (size_t i = 0; i < report.phases.size(); ++i)
    personal["phases"][i]["label"] = report.phases[i].label();
  for (size_t i = 0; i < report.repertoire.size(); ++i) {
    json& line = personal["repertoire"][i];
    chess::History game;
    for (const std::string& text : report.repertoire[i].moves) {
      const chess::Move move = chess::parse_uci(text, game.current());
      line["position"] = position_view(game);
      line["move"] = move_view(move, game.current());
      game.play(move);
    }
  }
  return personal;
}

json curves_of(const std::vector<Curve>& curves) {
  json all = json::array();
  for (const Curve& curve : curves) {
    json tags;
    for (const auto& [tag, series] : curve.tags) {
      std::vector<double> values = series.values;
      // Six digits make the file half as large.
      for (double& value : values)
        value = std::strtod(fmt::format("{:.6g}", value).c_str(), nullptr);
      tags[tag] = {{"steps", series.steps}, {"values", values}};
    }
    all.push_back({{"label", curve.label}, {"is_training", curve.is_training}, {"tags", tags}});
  }
  return all;
}

Rows model_rows(const ModelSpec& model) {
  std::vector<std::string> heads;
  heads.reserve(model.policy_heads.size() + model.value_heads.size() +
                model.movesleft_heads.size());
  for (const auto& head : model.policy_heads) heads.push_back("policy/" + head.name);
  for (const auto& head : model.value_heads) heads.push_back("value/" + head.name);
  for (const auto& head : model.movesleft_heads) heads.push_back("movesleft/" + head.name);
  return {{"Body",
           fmt::format("{}, {} of width {}", model.tower() != nullptr ? "ResNet" : "Transformer",
                       count_of(model.depth(), "block"), model.width())},
          {"Parameters", grouped(count_parameters(parameter_outline(model)))},
          {"Heads", fmt::to_string(fmt::join(heads, ", "))},
          {"Precision", std::string(name_of(model.compute_dtype))}};
}

Rows data_rows(const Config& config, int64_t step) {
  Rows rows;
  for (const StageSpec& stage : config.loader.stages) {
    if (const auto* files = std::get_if<ProviderSpec>(&stage.kind))
      rows.emplace_back("Folder", files->directory);
  }
  if (config.loader.stages.empty()) return rows;
  rows.emplace_back("Batch size", grouped(config.loader.batch_size()));
  rows.emplace_back("Steps × batch size", grouped(step * config.loader.batch_size()));
  return rows;
}

void add_game_counts(const fs::path& checkpoints, int64_t step, Rows& rows) {
  const std::string bytes =
      load_checkpoint(checkpoints, step, CheckpointParts::kLedger).game_ledger;
  if (bytes.empty()) return;
  GameLedger ledger({});
  ledger.restore(bytes, checkpoints);
  rows.emplace_back("Games trained on", grouped(static_cast<int64_t>(ledger.trained_games())));
}

/// Fills in `facts`, which hold the run, and returns the run's part of the report.
json run_data(RunFacts& facts) {
  const StoredRun& run = facts.run;
  const Config& config = run.config;
  json data = {{"config", config.text}, {"problems", json::array()}};
  const auto try_to = [&](const auto& read) {
    try {
      read();
    } catch (const std::exception& error) {
      data["problems"].push_back(error.what());
    }
  };
  try_to([&] { facts.curves = read_curves(run); });
  const std::optional<Checkpoint> latest = peek_latest_checkpoint(config.training.checkpoint_path);
  facts.step = latest ? latest->state.step : 0;
  facts.has_diverged = latest && latest->health == Health::kDiverged;
  double time = 0;
  for (const Curve& curve : facts.curves) {
    facts.step = std::max(facts.step, curve.last_step);
    time = std::max(time, curve.last_time);
  }
  try_to([&] {
    facts.personal = current_personal_report(run, facts.step);
    if (facts.personal) data["personal"] = personal_of(*facts.personal);
  });

  Rows model = model_rows(config.model);
  if (latest) model.emplace_back("Optimizer", latest->optimizer);
  if (!config.training.initial_weights.empty())
    model.emplace_back("Started from", config.training.initial_weights);
  try_to([&] {
    const std::optional<fs::path> net = run.net();
    if (!net) return;
    model.emplace_back("Net", *net);
    if (is_safetensors(*net)) return;
    facts.has_net = true;
    if (!facts.is_live || fs::file_size(*net) <= kMaxLiveNetBytes)
      data["positions"] = positions_of(*net);
  });
  Rows games = data_rows(config, facts.step);
  if (latest && !facts.is_live)
    try_to([&] { add_game_counts(config.training.checkpoint_path, latest->state.step, games); });
  data.update({{"time", time},
               {"verdict", verdict_of(facts)},
               {"curves", curves_of(facts.curves)},
               {"model", model},
               {"data", games}});
  return data;
}

/// A name that several runs share gets the folder above it, and if need be a number.
std::vector<std::string> distinct_names(const std::vector<StoredRun>& runs) {
  std::vector<std::string> names;
  for (const StoredRun& run : runs) {
    std::string name = run.name();
    if (std::ranges::count(runs, name, &StoredRun::name) > 1)
      name = run.path.parent_path().filename() / run.path.filename();
    if (std::ranges::count(names, name) > 0) name += fmt::format(" ({})", names.size() + 1);
    names.push_back(name);
  }
  return names;
}

}  // namespace

json report_data(const std::vector<StoredRun>& runs, bool is_live) {
  const std::vector<std::string> names = distinct_names(runs);
  std::vector<RunFacts> facts;
  std::vector<const StoredRun*> compared;
  json data;
  for (size_t i = 0; i < runs.size(); ++i) {
    facts.push_back({.run = runs[i], .is_live = is_live});
    data["runs"].emplace_back(run_data(facts.back()))["name"] = names[i];
    compared.push_back(&runs[i]);
  }
  if (runs.size() == 1) {
    data["verdict"] = data["runs"][0]["verdict"];
    return data;
  }
  Verdict verdict = {.status = fmt::format("{} runs", runs.size()),
                     .text = comparison_of(facts, names)};
  if (facts[0].has_net && facts[1].has_net) {
    verdict.commands.push_back(
        {fmt::format("Match {} against {}", names[0], names[1]),
         fmt::format("{} match {} {}", program_word(/*from_any_folder=*/true),
                     shell_word(runs[0].net().value()), shell_word(runs[1].net().value()))});
  }
  data["verdict"] = verdict;
  data["differences"] = config_differences(compared);
  return data;
}

}  // namespace tabiya::leela
