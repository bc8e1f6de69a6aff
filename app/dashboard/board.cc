#include "tabiya/app/dashboard/board.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

using JsonValue = nlohmann::json;

constexpr int kIndent = 2;
constexpr int kQueueBar = 6;

/// Protobuf writes 64-bit integers as strings, and leaves out what is not set. A number that is
/// not finite is null.
double number(const JsonValue& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return 0;
  return found->is_string() ? std::stod(found->get<std::string>()) : found->get<double>();
}

std::string total_of(const JsonValue& object, const char* key) {
  return total_text(static_cast<int64_t>(number(object, key)));
}

std::string name_of(const JsonValue& object) { return printable(object.value("name", "")); }

const JsonValue& list(const JsonValue& object, const char* key) {
  static const JsonValue kNone = JsonValue::array();
  return object.contains(key) ? object.at(key) : kNone;
}

const JsonValue& item(const JsonValue& object, const char* key, size_t index) {
  static const JsonValue kNone = JsonValue::object();
  return index < list(object, key).size() ? list(object, key)[index] : kNone;
}

double mean_of(const JsonValue& numbers) {
  return number(numbers, "sum") / std::max(number(numbers, "count"), 1.0);
}

std::string statistics_text(const JsonValue& numbers) {
  if (number(numbers, "count") == 0) return "none";
  return fmt::format("{:.4g} ({:.4g} to {:.4g}, of {})", mean_of(numbers), number(numbers, "min"),
                     number(numbers, "max"), total_of(numbers, "count"));
}

Line queue_item(const JsonValue& second, const JsonValue& total) {
  const double rate = number(second, "get_count");
  const double length = mean_of(second.value("queue_fullness", JsonValue::object()));
  Line line = {
      {fmt::format("→ {} ", name_of(total).empty() ? "output" : name_of(total)), Style::kCyan},
      {rate_text(rate) + "/s", rate == 0 ? Style::kYellow : Style::kPlain},
      {fmt::format(" ({}) ", total_of(total, "get_count"))}};
  for (const Piece& piece : bar(length, number(total, "queue_capacity"), kQueueBar))
    line.push_back(piece);
  line.push_back({fmt::format(" {:.1f}/{}", length, total_of(total, "queue_capacity"))});
  if (number(total, "drop_count") > 0)
    line.push_back({" dropped " + total_of(total, "drop_count"), Style::kAlarm});
  return line;
}

std::vector<Line> items_of(const JsonValue& second, const JsonValue& total) {
  std::vector<Line> items;
  const auto add = [&](const std::string& name, const std::string& text) {
    items.push_back({{name + " ", Style::kDim}, {text}});
  };
  const auto each = [&](const char* key, const auto& visit) {
    for (size_t i = 0; i < list(total, key).size(); ++i)
      visit(item(second, key, i), item(total, key, i));
  };
  each("queue_metrics",
       [&](const JsonValue& now, const JsonValue& all) { items.push_back(queue_item(now, all)); });
  each("load_metrics", [&](const JsonValue& now, const JsonValue& all) {
    add(name_of(all),
        fmt::format("{:.2f}/{:.1f} s", number(now, "load_seconds"), number(now, "total_seconds")));
  });
  each("count_metrics", [&](const JsonValue& now, const JsonValue& all) {
    add(name_of(all),
        fmt::format("{}/s ({} total)", rate_text(number(now, "count")), total_of(all, "count")));
  });
  each("gauge_metrics", [&](const JsonValue&, const JsonValue& all) {
    add(name_of(all),
        total_of(all, "value") + (all.contains("capacity") ? "/" + total_of(all, "capacity") : ""));
  });
  each("statistics_metrics", [&](const JsonValue& now, const JsonValue& all) {
    if (number(all, "count") == 0) return;
    add(name_of(all), statistics_text(now));
    add("in total", statistics_text(all));
  });
  for (const auto& [label, key] : {std::pair("last", "last_chunk_key"), {"anchor", "anchor"}}) {
    if (!total.value(key, "").empty()) add(label, printable(total.value(key, "")));
  }
  return items;
}

/// Lays out the stages of two DataLoaderMetricsProto, for the last second and in total.
std::vector<Line> pipeline_lines(const JsonValue& second, const JsonValue& total, int width) {
  std::vector<Line> lines;
  for (size_t i = 0; i < list(total, "stage_metrics").size(); ++i) {
    const JsonValue& stage = item(total, "stage_metrics", i);
    lines.push_back({{name_of(stage), Style::kBold}});
    for (const Line& next : items_of(item(second, "stage_metrics", i), stage)) {
      if (width_of(lines.back()) + kIndent + width_of(next) > width) lines.emplace_back();
      lines.back().push_back({std::string(kIndent, ' ')});
      lines.back().insert(lines.back().end(), next.begin(), next.end());
    }
  }
  return lines;
}

constexpr size_t kMaxLogLines = 1000;

int64_t integer(const JsonValue& object, const char* key) {
  return static_cast<int64_t>(number(object, key));
}

Line gauge(const std::string& label, double value, double total, const std::string& figures,
           int width) {
  Line line = {{fmt::format("{:<9}", label)}};
  for (const Piece& piece : bar(value, total, width - 10 - std::max(width_of(figures), 13)))
    line.push_back(piece);
  line.push_back({" " + figures});
  return line;
}

/// The rows and columns that a pane's border takes.
constexpr int kBorderRows = 2;
constexpr int kBorderColumns = 4;
/// The schedule's lines with their border.
constexpr int kMinMiddle = 9;

int hidden_lines(const std::vector<Line>& lines, int pane_height) {
  return std::max(static_cast<int>(lines.size()) - std::max(pane_height - kBorderRows, 0), 0);
}

}  // namespace

bool Board::take_message(const std::string& line) {
  JsonValue message = JsonValue::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!message.is_object() || message["type"] != "training_status") {
    take_log(line);
    return false;
  }
  if (!message["payload"].contains("training")) return true;
  status_ = std::move(message["payload"]);
  const JsonValue& now = status_.at("training");
  if (now.contains("loss")) curves_["training"].add(integer(now, "step"), number(now, "loss"));
  for (const JsonValue& stream : now.at("streams")) {
    const std::string name = printable(stream.value("name", ""));
    if (stream.at("loss").is_null()) continue;
    curves_[name == "training" ? "training (metric)" : name].add(integer(stream, "step"),
                                                                 number(stream, "loss"));
  }
  if (const auto round = now.find("selfplay"); round != now.end())
    elo_["Elo"].add(integer(*round, "round"), number(*round, "elo"));
  return true;
}

void Board::take_log(const std::string& line) {
  log_.push_back(printable(line));
  if (log_.size() > kMaxLogLines) log_.pop_front();
}

void Board::take_end() {
  if (status_.is_null()) return;
  JsonValue& now = status_.at("training");
  now["stage"] = status_.at("training_schedule")["current_stage"] = "ENDED";
  now.erase("positions_per_s");
  now.erase("seconds_left");
}

Line Board::header() const {
  if (status_.is_null()) return {{" tabiya  starting", Style::kHeader}};
  const JsonValue& now = status_.at("training");
  std::string text =
      fmt::format(" {}  step {}", now.value("stage", ""), total_text(integer(now, "step")));
  if (now.contains("positions_per_s"))
    text += fmt::format("  {} positions/s", rate_text(number(now, "positions_per_s")));
  if (number(now, "seconds_left") > 0)
    text += fmt::format("  {} left", time_text(number(now, "seconds_left")));
  return {{text + "  " + printable(now.value("name", "")), Style::kHeader}};
}

std::vector<Line> Board::pipeline(int width) const {
  if (status_.is_null()) return {};
  return pipeline_lines(status_.at("dataloader_1_second"), status_.at("dataloader_total"), width);
}

std::vector<Line> Board::schedule(int width) const {
  if (status_.is_null()) return {};
  const JsonValue& cycle = status_.at("training_schedule");
  const JsonValue& now = status_.at("training");
  const auto count = [&](const char* label, int64_t value, int64_t total) {
    return gauge(label, static_cast<double>(value), static_cast<double>(total),
                 total_text(value) + "/" + (total > 0 ? total_text(total) : "--"), width);
  };
  const auto time = [&](const char* label, const char* current, const char* previous) {
    return gauge(label, number(cycle, current), number(cycle, previous),
                 time_text(number(cycle, current)) + "/" + time_text(number(cycle, previous)),
                 width);
  };
  std::vector<Line> lines = {
      {{fmt::format("Up {}  ", time_text(number(cycle, "total_uptime_seconds")))},
       {cycle.value("current_stage", ""), Style::kBold}},
      {{fmt::format("Completed epochs: {}", integer(cycle, "completed_epochs_since_start"))}},
      count("Games", integer(cycle, "new_chunks_since_training_start"),
            integer(cycle, "chunks_to_wait")),
      count("Steps", integer(now, "step_in_epoch"), integer(now, "steps_per_network")),
      time("Training", "current_training_time_seconds", "previous_training_time_seconds"),
      time("Cycle", "current_cycle_time_seconds", "previous_cycle_time_seconds"),
      {{"Limited by: "}, {printable(now.value("limited_by", "")), Style::kBold}}};
  if (const int64_t skipped = integer(now, "skipped_steps"); skipped > 0) {
    lines[1].push_back({fmt::format("  {} skipped", skipped), Style::kAlarm});
  }
  return lines;
}

std::vector<Line> Board::training(int width, int height) const {
  if (!elo_.empty()) {
    const JsonValue& round = status_.at("training").at("selfplay");
    std::vector<Line> lines = plot(elo_, width, height - 1);
    lines.push_back(
        {{fmt::format("95%: {:+.0f} to {:+.0f}  {:.0f} plies  {:.0f}% drawn",
                      number(round, "elo_low"), number(round, "elo_high"),
                      number(round, "game_length"), 100 * number(round, "draw_share"))}});
    return lines;
  }
  if (curves_.empty()) return {{{"No step yet", Style::kDim}}};
  const JsonValue& now = status_.at("training");
  std::vector<Line> lines = plot(curves_, width, height - 1);
  lines.push_back({{fmt::format("lr {:.3g}  grad norm {:.3g}  data wait {:.0f}%", number(now, "lr"),
                                number(now, "grad_norm"), 100 * number(now, "data_wait_share"))}});
  return lines;
}

std::vector<Line> Board::log(int width) const {
  std::vector<Line> lines;
  for (const std::string& entry : log_) {
    const Style style = entry.starts_with("error")     ? Style::kAlarm
                        : entry.starts_with("warning") ? Style::kYellow
                                                       : Style::kPlain;
    for (const std::string& row : wrapped(entry, width)) lines.push_back({{row, style}});
  }
  return lines;
}

void draw(Screen& screen, const Board& board, Scrolling& scrolling, const Line& footer) {
  const Screen::Area whole = screen.begin_frame();
  const int width = whole.width;
  const int rows = whole.height - 2;
  const std::vector<Line> stages = board.pipeline(width - kBorderColumns);
  const int min_middle = std::min(kMinMiddle, rows);
  const int min_log = std::min(std::max(rows / 5, 5), rows - min_middle);
  const int top = std::min(static_cast<int>(stages.size()) + kBorderRows,
                           (rows - min_middle - min_log) * (rows > 30 ? 3 : 4) / 4);
  const int middle = min_middle + (rows - top - min_middle - min_log) * 2 / 3;
  const int bottom = rows - top - middle;
  const int left = std::min(width * 9 / 20, 48);

  screen.put(0, 0, width, board.header());
  const int hidden_stages = hidden_lines(stages, top);
  scrolling.pipeline = std::clamp(scrolling.pipeline, 0, hidden_stages);
  screen.put_pane({1, 0, top, width},
                  hidden_stages == 0 ? "Data pipeline"
                                     : fmt::format("Data pipeline, {} above and {} below",
                                                   leela::count_of(scrolling.pipeline, "line"),
                                                   hidden_stages - scrolling.pipeline),
                  std::span(stages).subspan(scrolling.pipeline));
  screen.put_pane({1 + top, 0, middle, left}, "Training schedule",
                  board.schedule(left - kBorderColumns));
  screen.put_pane({1 + top, left, middle, width - left}, board.training_title(),
                  board.training(width - left - kBorderColumns, middle - kBorderRows));
  const std::vector<Line> log = board.log(width - kBorderColumns);
  const int hidden_log = hidden_lines(log, bottom);
  scrolling.log = std::clamp(scrolling.log, 0, hidden_log);
  screen.put_pane({1 + top + middle, 0, bottom, width},
                  scrolling.log == 0
                      ? "Log"
                      : fmt::format("Log, {} back", leela::count_of(scrolling.log, "line")),
                  std::span(log).subspan(hidden_log - scrolling.log));
  screen.put(whole.height - 1, 0, width, footer);
  screen.end_frame();
}

}  // namespace tabiya::app
