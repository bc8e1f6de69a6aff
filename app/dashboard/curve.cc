#include "tabiya/app/dashboard/curve.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace tabiya::app {
namespace {

constexpr size_t kMaxPoints = 512;
constexpr int kLabelWidth = 7;
constexpr std::array kCurveStyles = {Style::kGreen, Style::kYellow, Style::kCyan, Style::kMagenta};

struct Range {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void add(double value) { *this = {std::min(low, value), std::max(high, value)}; }
  double share_of(double value) const { return high > low ? (value - low) / (high - low) : 0.5; }
};

/// A character has two columns of four dots.
class Dots {
 public:
  Dots(int width, int height) : width_(width), height_(height), cells_(width * height) {}

  /// Both coordinates run from 0 to 1, from the bottom left.
  void set(double across, double up, Style style) {
    constexpr std::array<uint8_t, 8> kBits = {0x01, 0x02, 0x04, 0x40, 0x08, 0x10, 0x20, 0x80};
    const auto x = std::lround(across * (2 * width_ - 1));
    const auto y = std::lround((1 - up) * (4 * height_ - 1));
    Cell& cell = cells_[y / 4 * width_ + x / 2];
    cell = {static_cast<uint8_t>(cell.bits | kBits[x % 2 * 4 + y % 4]), style};
  }

  void append_row(int row, Line& line) const {
    for (int column = 0; column < width_; ++column) {
      const auto [bits, style] = cells_[row * width_ + column];
      const std::string braille = {'\xe2', static_cast<char>(0xa0 | bits >> 6),
                                   static_cast<char>(0x80 | (bits & 63))};
      line.push_back({bits == 0 ? " " : braille, style});
    }
  }

 private:
  struct Cell {
    uint8_t bits = 0;
    Style style = Style::kPlain;
  };

  int width_;
  int height_;
  std::vector<Cell> cells_;
};

}  // namespace

void Curve::add(int64_t step, double loss) {
  if (static_cast<double>(step) <= latest_.step || !std::isfinite(loss)) return;
  latest_ = {static_cast<double>(step), loss};
  if (in_last_point_ % per_point_ != 0) {
    const double share = 1 / static_cast<double>(++in_last_point_);
    Point& last = points_.back();
    last = {std::lerp(last.step, latest_.step, share), std::lerp(last.loss, loss, share)};
    return;
  }
  if (points_.size() == kMaxPoints) {
    for (size_t i = 0; i < kMaxPoints; i += 2) {
      points_[i / 2] = {(points_[i].step + points_[i + 1].step) / 2,
                        (points_[i].loss + points_[i + 1].loss) / 2};
    }
    points_.resize(kMaxPoints / 2);
    per_point_ *= 2;
  }
  points_.push_back(latest_);
  in_last_point_ = 1;
}

std::vector<Line> plot(const Curves& curves, int width, int height) {
  std::vector<Line> lines(1);
  Range steps;
  Range losses;
  size_t color = 0;
  for (const auto& [name, curve] : curves) {
    const Piece entry = {fmt::format("{} {:.4f}  ", name, curve.latest()),
                         kCurveStyles[color++ % kCurveStyles.size()]};
    if (!lines.back().empty() && width_of(lines.back()) + width_of(entry.text) - 2 > width)
      lines.emplace_back();
    lines.back().push_back(entry);
    for (const auto [step, loss] : curve.points()) {
      steps.add(step);
      losses.add(loss);
    }
  }
  const int rows = height - static_cast<int>(lines.size());
  if (steps.low > steps.high || rows < 2 || width <= kLabelWidth) return lines;

  Dots dots(width - kLabelWidth, rows);
  color = 0;
  for (const auto& [name, curve] : curves) {
    const std::vector<Curve::Point>& points = curve.points();
    for (size_t i = 0; i < points.size(); ++i) {
      const Curve::Point& from = points[i == 0 ? 0 : i - 1];
      const std::array across = {steps.share_of(from.step), steps.share_of(points[i].step)};
      const std::array up = {losses.share_of(from.loss), losses.share_of(points[i].loss)};
      const int parts = 1 + static_cast<int>(2 * width * (across[1] - across[0]) +
                                             4 * rows * std::abs(up[1] - up[0]));
      for (int part = 1; part <= parts; ++part) {
        const double share = static_cast<double>(part) / parts;
        dots.set(std::lerp(across[0], across[1], share), std::lerp(up[0], up[1], share),
                 kCurveStyles[color % kCurveStyles.size()]);
      }
    }
    ++color;
  }
  for (int row = 0; row < rows; ++row) {
    const std::string label = row == 0          ? fmt::format("{:.3g}", losses.high)
                              : row == rows - 1 ? fmt::format("{:.3g}", losses.low)
                                                : "";
    dots.append_row(row, lines.emplace_back(
                             Line{{fmt::format("{:>{}} ", label, kLabelWidth - 1), Style::kDim}}));
  }
  return lines;
}

}  // namespace tabiya::app
