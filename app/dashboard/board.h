#pragma once

#include <deque>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tabiya/app/dashboard/curve.h"
#include "tabiya/app/dashboard/screen.h"

namespace tabiya::app {

/// What the dashboard knows of its daemon, as the lines of each pane.
class Board {
 public:
  /// Takes a line of the daemon's stdout. One that is not a status goes to the log, and gives
  /// false.
  bool take_message(const std::string& line);
  void take_log(const std::string& line);
  /// Records that the daemon has ended. Its last metrics stay, except those that show it as
  /// working.
  void take_end();

  Line header() const;
  std::vector<Line> pipeline(int width) const;
  std::vector<Line> schedule(int width) const;
  const char* training_title() const { return elo_.empty() ? "Loss" : "Elo against the first net"; }
  std::vector<Line> training(int width, int height) const;
  std::vector<Line> log(int width) const;

 private:
  nlohmann::json status_;
  Curves curves_;
  Curves elo_;  ///< A self-play run shows this in place of the losses.
  std::deque<std::string> log_;
};

/// Scroll offsets in lines, from the pipeline's top and from the log's end.
struct Scrolling {
  int pipeline = 0;
  int log = 0;
};

/// Draws one frame, and brings the scrolling within range.
void draw(Screen& screen, const Board& board, Scrolling& scrolling, const Line& footer);

}  // namespace tabiya::app
