// The commands that count what games hold.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "tabiya/app/data/game_flags.h"
#include "tabiya/app/data/record_text.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/games/result_check.h"
#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/records/policy_index.h"
#include "tabiya/leela/records/replay.h"
#include "tabiya/leela/records/weights.h"
#include "tabiya/leela/tools/game_tools.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

using leela::GameWalk;
using leela::StoredGame;

Report tally_report(const std::string& key, const std::string& label,
                    const std::map<uint32_t, int64_t>& games) {
  std::string text;
  Json json = Json::object();
  for (const auto& [number, count] : games) {
    text += fmt::format("{:<11}{}\n", fmt::format("{} {}", label, number),
                        leela::count_of(count, "game"));
    json.push_back({std::to_string(number), count});
  }
  return {text, {{key, json}}};
}

struct DataCheck : GamesCommand {
  Report run() override {
    leela::WalkOptions options = walk_options();
    options.warning = nullptr;  // The bad games are the result.
    GameWalk walk(find_files(paths), options);
    std::map<uint32_t, int64_t> versions;
    std::map<uint32_t, int64_t> formats;
    leela::GameHashSet seen;
    int64_t duplicates = 0;
    walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
      leela::check_trainable(game.records);
      leela::check_results(game.records, leela::validate(game.records));
      return [&, version = game.version, format = game.records.front().input_format,
              hash = leela::hash_game(game.records)] {
        duplicates += seen.insert(hash) ? 0 : 1;
        ++versions[version];
        ++formats[format];
      };
    }});
    Report report;
    Json::array_t bad;
    for (const auto& [game, cause] : walk.faults()) {
      report.text += fmt::format("{}: {}\n", game, cause);
      bad.emplace_back(Json{{"game", game}, {"cause", cause}});
    }
    report.append(walk_report(walk));
    report.append({fmt::format("duplicates {}\n", duplicates), {{"duplicates", duplicates}}});
    report.append(tally_report("versions", "version", versions));
    report.append(tally_report("input_formats", "format", formats));
    report.json.push_back({"bad", bad});
    return report;
  }
};

/// A command whose result is a table. That is the report's text, unless --output takes it.
struct TableCommand : GamesCommand {
  Output output{*this, "--output", "FILE", "Write the table there, as CSV (default: stdout)"};
  Overwrite overwrite{*this, needs(output)};

  Report table_report(const GameWalk& walk, const std::string& table, const Json& rows) {
    walk.require_a_game();
    Report report = walk_report(walk);
    report.json["rows"] = rows;
    if (!output) return {table, report.json};
    outputs().write(*output, table);
    return report.append(output_report(*output));
  }
};

struct Results : TableCommand {
  Report run() override {
    GameWalk walk = make_walk(output);
    output.claim();
    const auto rows = leela::count_results(walk);
    std::string table;
    Json::array_t list;
    for (const auto& [name, counts] : rows) {
      table += fmt::format("{},{},{},{}\n", csv_text(name), counts[0], counts[1], counts[2]);
      list.emplace_back(Json{{"file", name},
                             {"white_wins", counts[0]},
                             {"draws", counts[1]},
                             {"black_wins", counts[2]}});
    }
    return table_report(walk, table, list);
  }
};

/// In the order of lczero-training's table.
constexpr std::array kFirstMoves = {"g2g4", "f2f3", "b1a3", "g1h3", "h2h4", "f2f4", "b2b4",
                                    "a2a4", "d2d3", "a2a3", "c2c3", "b1c3", "h2h3", "b2b3",
                                    "e2e4", "e2e3", "g2g3", "c2c4", "g1f3", "d2d4"};

struct Openings : TableCommand {
  Report run() override {
    GameWalk walk = make_walk(output);
    output.claim();
    std::string table = "file,index";
    std::vector<int> indices;
    for (const char* move : kFirstMoves) {
      table += fmt::format(",{}", move);
      indices.push_back(
          leela::policy_index(chess::parse_uci(move, chess::Position::start()), chess::kWhite));
    }
    table += '\n';

    Json::array_t rows;
    walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
      const leela::Record& first = game.records.front();
      if (!leela::is_start_position(first)) return {};
      return [&, name = game.file->name.string(), index = game.index, policy = first.policy] {
        table += fmt::format("{},{}", csv_text(name), index);
        for (const int move : indices) table += fmt::format(",{:.6g}", policy.at(move));
        table += '\n';
        if (!json) return;
        Json& row = rows.emplace_back(Json{{"file", name}, {"index", index}});
        for (size_t i = 0; i < indices.size(); ++i)
          row.push_back({kFirstMoves[i], policy.at(indices[i])});
      };
    }});
    return table_report(walk, table, rows);
  }
};

constexpr size_t kBars = 50;
constexpr int64_t kLongestBar = 40;

struct Heaviest {
  float weight = -1;
  std::string game;
  int64_t entry = 0;
  uint32_t version = 0;
  leela::Record record;
};

Report percentile_report(const std::vector<float>& sorted) {
  std::string text = "\nPercentiles\n";
  Json::array_t json;
  for (size_t percent = 0; percent <= 100; ++percent) {
    const float weight = sorted[(sorted.size() - 1) * percent / 100];
    text += fmt::format("  {:3}%  {:.6f}\n", percent, weight);
    json.emplace_back(weight);
  }
  return {text, {{"percentiles", json}}};
}

Report histogram_report(const std::vector<float>& sorted) {
  const double least = sorted.front();
  const double width = (sorted.back() - least) / kBars;
  std::array<int64_t, kBars> counts{};
  for (const float weight : sorted) {
    ++counts[width > 0 ? std::min(static_cast<size_t>((weight - least) / width), kBars - 1) : 0];
  }
  std::string text = "\nHistogram\n";
  for (size_t bar = 0; bar < kBars; ++bar) {
    const double low = least + width * static_cast<double>(bar);
    text += fmt::format("  {:.6f} to {:.6f}  {:>9}  {}\n", low, low + width, counts[bar],
                        std::string(kLongestBar * counts[bar] / std::ranges::max(counts), '#'));
  }
  return {text, {{"histogram", counts}}};
}

struct Weights : GamesCommand {
  Number q_weight{*this, "--q-weight", number("X", 0, 1e6),
                  "The config's diff_focus_q_weight (default: 6)"};
  Number policy_scale{*this, "--pol-scale", number("X", 0, 1e6),
                      "The config's diff_focus_pol_scale (default: 3.5)"};

  Report run() override;
};

Report Weights::run() {
  const leela::PositionWeights focus = {
      .diff_focus = true,
      .q_weight = static_cast<float>(q_weight.value_or(6)),
      .policy_scale = static_cast<float>(policy_scale.value_or(3.5))};
  if (focus.q_weight + focus.policy_scale == 0) {
    throw UsageError("--q-weight and --pol-scale sum to 0, and their sum is a divisor",
                     "make the sum positive");
  }
  GameWalk walk = make_walk();
  std::vector<float> all;
  Heaviest heaviest;
  walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
    std::vector<float> found;
    found.reserve(game.records.size());
    for (const leela::Record& record : game.records) found.push_back(focus.of(record));
    const int64_t entry = std::ranges::max_element(found) - found.begin();
    Heaviest own = {found[entry], game.label(), entry, game.version, game.records[entry]};
    return [&, found = std::move(found), own = std::move(own)] {
      all.insert(all.end(), found.begin(), found.end());
      if (own.weight > heaviest.weight) heaviest = own;
    };
  }});
  walk.require_a_game();
  std::ranges::sort(all);
  const double mean =
      std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(all.size());

  Report report = walk_report(walk);
  report.append({fmt::format("mean       {:.6f}\nleast      {:.6f}\ngreatest   {:.6f}\n", mean,
                             all.front(), all.back()),
                 {{"mean", mean}, {"min", all.front()}, {"max", all.back()}}});
  report.append(percentile_report(all));
  report.append(histogram_report(all));
  Json record = {{"game", heaviest.game}, {"entry", heaviest.entry}};
  record.update(record_json(heaviest.record, heaviest.version));
  report.append({fmt::format("\nThe heaviest is in {}\nEntry {}:\n{}", heaviest.game,
                             heaviest.entry, record_text(heaviest.record, heaviest.version, {})),
                 {{"heaviest", record}}});
  return report;
}

}  // namespace

CommandInfo data_check_command() {
  return {"data check", "Count games, versions, formats and duplicates, and name every bad game",
          "tabiya data check games", create<DataCheck>};
}

CommandInfo data_results_command() {
  return {"data results", "Count White's wins, the draws and Black's wins in each tar or folder",
          "tabiya data results games --output results.csv", create<Results>};
}

CommandInfo data_openings_command() {
  return {"data openings",
          "List the policy of the first move, for each game from the start position",
          "tabiya data openings games --output openings.csv", create<Openings>};
}

CommandInfo data_weights_command() {
  return {"data weights", "Show how diff focus, which favours hard positions, would weigh them",
          "tabiya data weights games --q-weight 6 --pol-scale 3.5", create<Weights>};
}

}  // namespace tabiya::app
