#include "tabiya/leela/recipes/joined_net.h"

#include <stdexcept>

#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kMaxFilters = 256;
constexpr int64_t kMaxSeChannels = 128;  // lc0's CUDA backend takes no more.

/// Adds `factor * part` to the place of net `index` in the joined parameter. Only the last two
/// axes, the inputs and the outputs, may have grown. The outputs come in `groups` equal runs.
void add_part(const Tensor& part, int64_t index, int64_t groups, float factor, Tensor& whole) {
  const int64_t rows = part.rank() > 1 ? part.dim(-2) : 1;
  const int64_t all_rows = part.rank() > 1 ? whole.dim(-2) : 1;
  const int64_t columns = part.dim(-1) / groups;
  const int64_t all_columns = whole.dim(-1) / groups;
  const int64_t first_row = all_rows > rows ? index * rows : 0;
  const int64_t first_column = all_columns > columns ? index * columns : 0;

  const std::span<const float> from = part.values<float>();
  const std::span<float> to = whole.mutable_values<float>();
  for (int64_t run = 0; run < part.size() / columns; ++run) {
    const int64_t row = run / groups;
    const int64_t joined_row = row / rows * all_rows + first_row + row % rows;
    const int64_t start = (joined_row * groups + run % groups) * all_columns + first_column;
    for (int64_t i = 0; i < columns; ++i) to[start + i] += factor * from[run * columns + i];
  }
}

}  // namespace

bool can_join(const ModelSpec& model, int64_t count) {
  const TowerSpec* tower = model.tower();
  return tower != nullptr && model.policy_heads.front().kind == PolicyKind::kConvolution &&
         count * tower->filters <= kMaxFilters && count * tower->se_channels <= kMaxSeChannels;
}

Net joined_net(std::span<const Net> nets) {
  const int64_t count = std::ssize(nets);
  Net joined = nets.front();
  if (count == 1) return joined;
  if (!can_join(joined.model, count)) throw std::invalid_argument("such nets cannot be joined");
  joined.model.tower()->filters *= count;
  joined.model.tower()->se_channels *= count;

  for (const auto& [path, outline] : parameter_outline(joined.model)) {
    const bool is_first_alone = path.starts_with("value/") || path.starts_with("moves_left/");
    const float factor = path.starts_with("policy/") ? 1.0F / static_cast<float>(count) : 1;
    // This layer gives all channels' scales, and then all their shifts.
    const int64_t groups = path.find("/se/se/dense2/") != std::string::npos ? 2 : 1;
    Tensor whole = Tensor::zeros(outline.shape());
    for (int64_t i = 0; i < (is_first_alone ? 1 : count); ++i)
      add_part(nets[i].parameters.at(path), i, groups, factor, whole);
    joined.parameters.at(path) = std::move(whole);
  }
  return joined;
}

}  // namespace tabiya::leela
