#include "tabiya/leela/loader/unpacker.h"

#include <algorithm>
#include <utility>

namespace tabiya::leela {

std::vector<uint32_t> plies_of_use(RandomKey game, uint32_t plies, uint64_t use, double rate) {
  const double begin = static_cast<double>(use) * rate;
  const double end = static_cast<double>(use + 1) * rate;
  std::vector<uint32_t> taken;
  for (auto round = static_cast<uint64_t>(begin); static_cast<double>(round) < end; ++round) {
    const double low = begin - static_cast<double>(round);
    const double high = end - static_cast<double>(round);
    RandomStream draws(game.split(round));
    for (uint32_t ply = 0; ply < plies; ++ply) {
      const double number = draws.uniform();
      if (number >= low && number < high) taken.push_back(ply);
    }
  }
  return taken;
}

Position Unpacker::next() {
  while (pending_.empty()) {
    const Draw draw = pool_.next();
    const Game& game = *draw.game;
    for (const uint32_t ply : plies_of_use(catalog_.split(key_, draw.id),
                                           static_cast<uint32_t>(game.size()), draw.use, rate_)) {
      if (!game[ply].is_placeholder()) pending_.push_back(draw.position(ply));
    }
    std::ranges::reverse(pending_);
  }
  Position position = std::move(pending_.back());
  pending_.pop_back();
  return position;
}

}  // namespace tabiya::leela
