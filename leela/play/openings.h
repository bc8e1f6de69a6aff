#pragma once

#include <deque>
#include <span>
#include <unordered_set>
#include <vector>

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/play/book.h"

namespace tabiya::leela {

/// Deals out openings that all differ, since a repeated game would count as a new result. Each is a
/// line of the book, or `plies` moves from the start. It gets more moves until its position is new.
/// Moves are drawn from the mean of the nets' policies, or evenly if there is no net.
class Openings {
 public:
  struct Options {
    int64_t count = 1;  ///< How many will be asked for.
    std::span<const Opening> book;
    int plies = 8;
    uint64_t seed = 42;
  };

  /// The book and the nets must outlive this object.
  Openings(const Options& options, std::vector<const Predictor*> nets);

  chess::History next();

 private:
  void draw_more();
  bool is_complete(const chess::History& game);
  void extend(const std::vector<chess::History*>& games);

  Options options_;
  std::vector<const Predictor*> nets_;
  RandomStream draws_;
  std::unordered_set<uint64_t> seen_;
  int64_t drawn_ = 0;
  std::deque<chess::History> ready_;
};

}  // namespace tabiya::leela
