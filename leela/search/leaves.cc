#include "tabiya/leela/search/leaves.h"

#include <cmath>

#include "tabiya/chess/ending.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/records/policy_index.h"

namespace tabiya::leela {
namespace {

constexpr int kMaxMoves = NodeEvaluation::kMaxMoves;

/// Sorts by counting the larger keys of each, which vectorizes and has no branch to mispredict.
void sort_into(NodeEvaluation& evaluation, const chess::Move* moves, const float* priors) {
  constexpr int kLanes = 8;
  const int count = evaluation.move_count;
  // A positive float's bits order as an integer's do. The last byte makes the keys distinct.
  std::array<int32_t, kMaxMoves + kLanes> keys;
  for (int i = 0; i < count; ++i) keys[i] = (std::bit_cast<int32_t>(priors[i]) | 0xff) - i;
  std::fill_n(&keys[count], kLanes, 0);
  for (int first = 0; first < count; first += kLanes) {
    std::array<int32_t, kLanes> ranks{};
    for (int other = 0; other < count; ++other) {
      for (int lane = 0; lane < kLanes; ++lane)
        ranks[lane] += keys[other] > keys[first + lane] ? 1 : 0;
    }
    for (int i = first; i < std::min(first + kLanes, count); ++i)
      evaluation.edges[ranks[i - first]] = Edge(moves[i], priors[i]);
  }
}

}  // namespace

void LeafWalker::start(const Search& search) {
  game_ = search.game();
  root_ply_ = game_.plies();
  twofold_draws_ = search.options().twofold_draws;
  drawing_repetitions_ = search.options().any_repetition_draws ? 1 : 2;
  tablebases_ = search.tablebases();
}

std::optional<LeafResult> LeafWalker::walk(const Descent& descent) {
  const int depth = static_cast<int>(descent.path.size()) - 1;
  const int walked = game_.plies() - root_ply_;
  int shared = 0;
  while (shared < std::min(depth, walked) &&
         game_.move(root_ply_ + shared) == descent.path[shared + 1]->move) {
    ++shared;
  }
  game_.undo(walked - shared);
  for (int ply = shared; ply < depth; ++ply) game_.play(descent.path[ply + 1]->move);

  const chess::Position& position = game_.current();
  moves_ = chess::legal_moves(position);
  if (depth == 0) return std::nullopt;
  if (moves_.empty()) return LeafResult{position.in_check() ? NodeState::kLost : NodeState::kDrawn};
  if (game_.repetitions(game_.plies()) >= drawing_repetitions_ || position.rule50() >= 100 ||
      chess::cannot_mate(position.board())) {
    return LeafResult{NodeState::kDrawn};
  }
  const int cycle = game_.repetition_distance(game_.plies());
  if (twofold_draws_ && cycle > 0 && cycle <= depth)
    return LeafResult{NodeState::kRepetition, cycle};
  if (tablebases_ == nullptr || position.rule50() != 0) return std::nullopt;
  const std::optional<int> result = tablebases_->result(position);
  if (!result) return std::nullopt;
  // A win that the 50-move rule spoils is a draw.
  return LeafResult{*result == 2    ? NodeState::kWon
                    : *result == -2 ? NodeState::kLost
                                    : NodeState::kDrawn,
                    Node::kTableDistance};
}

LeafBatch::LeafBatch(const Predictor& predictor, int max_size)
    : evaluator_(predictor, max_size),
      format_{predictor.model().input_format},
      has_moves_left_(!predictor.model().movesleft_heads.empty()) {}

void LeafBatch::add(const chess::History& game, const chess::MoveList& moves, HistoryFill fill) {
  const InputPlanes planes = encode_planes(game, game.plies(), format_, fill);
  const chess::Color mover = game.current().to_move();
  const int count = std::min(moves.size(), kMaxMoves);
  std::array<uint16_t, kMaxMoves> indices;
  for (int i = 0; i < count; ++i)
    indices[i] = static_cast<uint16_t>(policy_index(moves[i], mover, planes.transform));
  evaluator_.add(planes, std::span(indices).first(count));
  first_moves_.push_back(moves_.size());
  moves_.insert(moves_.end(), moves.begin(), moves.begin() + count);
}

void LeafBatch::read(int index, float policy_temperature, NodeEvaluation& evaluation) const {
  const BatchEvaluator::Result output = evaluator_.result(index);
  const int count = static_cast<int>(output.logits.size());
  const float largest = std::ranges::max(output.logits);
  const float sharpness = 1 / policy_temperature;
  std::array<float, kMaxMoves> priors;
  float total = 0;
  for (int i = 0; i < count; ++i)
    total += priors[i] = std::exp((output.logits[i] - largest) * sharpness);
  if (!std::isfinite(total + output.q + output.d + output.moves_left))
    throw Error("the net's outputs are not finite", "use a net whose training has not diverged");
  for (int i = 0; i < count; ++i) priors[i] /= total;

  evaluation.value = {output.q, output.d, output.moves_left};
  evaluation.move_count = count;
  sort_into(evaluation, &moves_[first_moves_[index]], priors.data());
}

void LeafBatch::clear() {
  evaluator_.clear();
  moves_.clear();
  first_moves_.clear();
}

}  // namespace tabiya::leela
