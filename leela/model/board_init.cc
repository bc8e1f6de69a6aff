#include "tabiya/leela/model/board_init.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <span>
#include <vector>

#include "tabiya/chess/attacks.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {
namespace {

using chess::Bitboard;
using chess::Square;

// Each board of the history has the mover's six kinds of piece, the opponent's, and a repetition
// plane. The mover plays up the board, as White does.
constexpr int kOurs = 0;
constexpr int kTheirs = chess::kPieceKinds;
constexpr int kPiecePlanes = 2 * chess::kPieceKinds;
constexpr int kBoardPlanes = kPiecePlanes + 1;

// The standard deviations of the first layer's weights, and of the squares' embeddings.
constexpr float kPieceDeviation = 0.28F;
constexpr float kMoveDeviation = 0.24F;
constexpr float kSquareDeviation = 0.35F;
constexpr float kEdgeDeviation = 0.2F;

constexpr float kUsualPliesLeft = 50;

int distance(Square a, Square b) {
  return std::max(std::abs(chess::file_of(a) - chess::file_of(b)),
                  std::abs(chess::rank_of(a) - chess::rank_of(b)));
}

/// Returns row `index` of a tensor whose last axis is the columns.
std::span<float> row_of(Tensor& tensor, int64_t index) {
  return tensor.mutable_values<float>().subspan(index * tensor.dim(-1), tensor.dim(-1));
}

/// Adds a random direction, which only the key decides, to a row.
void add_direction(std::span<float> row, RandomKey key, float factor) {
  const Tensor direction = random_normal(key, {std::ssize(row)});
  std::ranges::transform(row, direction.values<float>(), row.begin(),
                         [&](float sum, float x) { return sum + factor * x; });
}

/// Replaces the 112 rows from `first` on, which read the input planes. A square then starts out
/// seeing its piece, that piece's side, and what the last two moves changed there. Random rows
/// would bury the present board under the seven that came before it.
void read_the_present(Tensor& kernel, int64_t first, float scale, RandomKey key) {
  const auto row = [&](int plane) { return row_of(kernel, first + plane); };
  for (int plane = 0; plane < kPlanes; ++plane) std::ranges::fill(row(plane), 0.0F);
  for (int plane = 0; plane < kPiecePlanes; ++plane) {
    add_direction(row(plane), key.split("piece").split(plane), scale * kPieceDeviation);
    add_direction(row(plane), key.split("side").split(plane / kTheirs), scale * kPieceDeviation);
  }
  // These are the opponent's move, what it captured, and the mover's move before it.
  for (const int after : {kTheirs, kOurs, kBoardPlanes + kOurs}) {
    const RandomKey change = key.split("change").split(after);
    for (int plane = after; plane < after + chess::kPieceKinds; ++plane) {
      add_direction(row(plane), change, scale * kMoveDeviation);
      add_direction(row(plane + kBoardPlanes), change, -scale * kMoveDeviation);
    }
  }
}

constexpr int kAttackFeatures = 8;

/// Returns what a piece of `plane` on `from` adds to each attack feature of the square `to`. The
/// layer is linear and cannot see blockers, so a slider's attack fades with the distance.
std::array<float, kAttackFeatures> attack_features(int plane, Square from, Square to) {
  constexpr float kChanceOfAnEmptySquare = 0.7F;
  const auto reaches = [&](Bitboard attacks) { return chess::contains(attacks, to) ? 1.0F : 0.0F; };
  const auto is_open = static_cast<float>(std::pow(kChanceOfAnEmptySquare, distance(from, to) - 1));
  const float diagonal = is_open * reaches(chess::bishop_attacks(from, 0));
  const float straight = is_open * reaches(chess::rook_attacks(from, 0));
  const float jump = reaches(chess::knight_attacks(from));
  const float step = reaches(chess::king_attacks(from));

  enum Feature : uint8_t {
    kTheirPawns,
    kTheirLeapers,
    kTheirDiagonals,
    kTheirLines,
    kOurPawns,
    kOurPieces,
    kKnightForks,
    kLineChecks
  };
  std::array<float, kAttackFeatures> features{};
  const auto piece = static_cast<chess::Piece>(plane % kTheirs);
  const bool is_theirs = plane >= kTheirs;
  if (piece == chess::kPawn) {
    features[is_theirs ? kTheirPawns : kOurPawns] =
        reaches(chess::pawn_attacks(is_theirs ? chess::kBlack : chess::kWhite, from));
    return features;
  }
  const float leaps = piece == chess::kKnight ? jump : piece == chess::kKing ? step : 0;
  const float diagonals = piece == chess::kBishop || piece == chess::kQueen ? diagonal : 0;
  const float lines = piece == chess::kRook || piece == chess::kQueen ? straight : 0;
  if (!is_theirs) {
    features[kOurPieces] = 0.7F * (leaps + diagonals + lines);
    return features;
  }
  features[kTheirLeapers] = leaps;
  features[kTheirDiagonals] = diagonals;
  features[kTheirLines] = lines;
  constexpr std::array<float, chess::kPieceKinds> kWorthForking = {0, 0, 0, 0.5F, 0.7F, 1};
  features[kKnightForks] = kWorthForking[piece] * jump;
  if (piece == chess::kKing) features[kLineChecks] = diagonal - straight;
  return features;
}

/// The first of each square's features count the attacks on it. Any others stay random.
void count_attacks(Embedding& embedding, RandomKey key) {
  Tensor& kernel = embedding.preprocess.kernel;
  const int64_t features = kernel.dim(1) / kSquares;
  const int64_t count = std::min<int64_t>(features, kAttackFeatures);
  for (Square from = 0; from < kSquares; ++from) {
    for (int plane = 0; plane < kPiecePlanes; ++plane) {
      const std::span<float> row = row_of(kernel, from * kPiecePlanes + plane);
      for (Square to = 0; to < kSquares; ++to)
        std::copy_n(attack_features(plane, from, to).begin(), count, &row[to * features]);
    }
  }
  for (int64_t feature = 0; feature < count; ++feature) {
    const std::span<float> row = row_of(embedding.embedding.kernel, kPlanes + feature);
    std::ranges::fill(row, 0.0F);
    add_direction(row, key.split(feature), kPieceDeviation);
  }
}

/// Squares of one rank start out alike, and so do those of mirrored files.
void locate_squares(Tensor& offsets, RandomKey key) {
  for (Square square = 0; square < kSquares; ++square) {
    const std::span<float> row = row_of(offsets, square);
    const int file = chess::file_of(square);
    add_direction(row, key.split("rank").split(chess::rank_of(square)), kSquareDeviation);
    add_direction(row, key.split("file").split(std::min(file, 7 - file)), 0.8F * kSquareDeviation);
    add_direction(row, key.split("wing"), (static_cast<float>(file) - 3.5F) / 4 * kSquareDeviation);
  }
}

constexpr int kAttentionPatterns = 8;

/// Returns the attention logit of `to` for the query `from`. Each pattern looks along one or two
/// rays, nearest squares first, or at a leaper's moves. Most pieces that matter are ahead.
float attention_bias(int pattern, Square from, Square to) {
  constexpr float kNearest = 8;
  constexpr float kFadePerSquare = 0.8F;
  constexpr float kItself = 1;  // A square whose rays are all off the board attends to itself.
  if (from == to) return kItself;
  const int files = chess::file_of(to) - chess::file_of(from);
  const int ranks = chess::rank_of(to) - chess::rank_of(from);
  const bool is_jump = chess::contains(chess::knight_attacks(from), to);
  const std::array<bool, kAttentionPatterns> is_seen = {files == 0 && ranks > 0,
                                                        files == ranks && ranks > 0,
                                                        files == -ranks && ranks > 0,
                                                        is_jump,
                                                        ranks == 0,
                                                        std::abs(files) == -ranks,
                                                        files == 0 && ranks < 0,
                                                        distance(from, to) == 1};
  if (!is_seen[pattern]) return 0;
  return kNearest - (is_jump ? 0 : kFadePerSquare * static_cast<float>(distance(from, to) - 1));
}

/// The generator's first rows become the patterns, and the bias of smolgen's last norm gives one to
/// each head. Of every 16 heads, counted through the blocks, the last 8 see the whole board.
void aim_heads(std::vector<EncoderBlock>& blocks) {
  constexpr float kSelected = 2;
  if (blocks.empty() || !blocks.front().mha.smolgen) return;
  Tensor& generator = blocks.front().mha.smolgen->generator->kernel;
  const int64_t size = generator.dim(0);
  const int64_t patterns = std::min<int64_t>(size, kAttentionPatterns);
  generator = Tensor::zeros(generator.shape());
  for (int pattern = 0; pattern < patterns; ++pattern) {
    const std::span<float> row = row_of(generator, pattern);
    for (int pair = 0; pair < kSquares * kSquares; ++pair)
      row[pair] = attention_bias(pattern, pair / 64, pair % 64) / kSelected;
  }
  int64_t heads_before = 0;
  for (EncoderBlock& block : blocks) {
    block.mha.q.kernel = 0.5 * block.mha.q.kernel;
    LayerNorm& norm = block.mha.smolgen->ln2;
    for (int64_t head = 0; head < block.mha.heads; ++head) {
      std::ranges::fill(norm.scale.mutable_values<float>().subspan(head * size, patterns), 0.0F);
      const int64_t pattern = heads_before++ % (int64_t{2} * kAttentionPatterns);
      if (pattern < patterns) norm.bias.mutable_values<float>()[head * size + pattern] = kSelected;
    }
  }
}

/// Makes a summary's layer a mean over the squares, so that a piece's worth is learned only once.
/// Its inputs for two neighbouring channels of one square lie `channel_step` apart.
void pool_squares(Tensor& kernel, int64_t channel_step, float deviation, RandomKey key) {
  const int64_t channels = kernel.dim(0) / kSquares;
  kernel = Tensor::zeros(kernel.shape());
  for (int64_t input = 0; input < kernel.dim(0); ++input) {
    add_direction(row_of(kernel, input), key.split(input / channel_step % channels),
                  deviation / kSquares);
  }
}

void pool_squares(BoardSummary& summary, RandomKey key) {
  summary.embed.kernel = 0.1 * summary.embed.kernel;
  pool_squares(summary.dense1.kernel, 1, 1, key);
}

void pool_squares(SingleSummary& summary, RandomKey key) {
  pool_squares(summary.dense1.kernel, kSquares, 0.3F, key);
  summary.dense2.kernel = 0.1 * summary.dense2.kernel;
}

void shape(Transformer& body, NamedHeads& heads, const ModelSpec& model, RandomKey key) {
  read_the_present(body.embedding.embedding.kernel, 0, 1, key.split("planes"));
  count_attacks(body.embedding, key.split("attacks"));
  locate_squares(body.embedding.gating.offset, key.split("squares"));
  aim_heads(body.blocks);
  for (const PolicyHeadSpec& spec : model.policy_heads) {
    PolicyHead& head = heads.policy.at(spec.name);
    head.q.kernel = 0.3 * head.q.kernel;
    head.promotion.kernel = Tensor::zeros(head.promotion.kernel.shape());
  }
  for (const ValueHeadSpec& spec : model.value_heads)
    pool_squares(heads.value.at(spec.name).summary, key.split("value").split(spec.name));
  for (const MovesLeftHeadSpec& spec : model.movesleft_heads) {
    MovesLeftHead& head = heads.movesleft.at(spec.name);
    pool_squares(head.summary, key.split("movesleft").split(spec.name));
    head.out.bias = Tensor::full({1}, kUsualPliesLeft);
  }
}

/// A convolution has the board's geometry already. The batch norm after it cancels its scale, which
/// so decides only how fast it learns. The first one is large and slow, since most of its weights
/// read the history and get noisy gradients. The others are small and fast.
void shape(Tower& body, SingleHeads& heads, RandomKey key) {
  constexpr int kTaps = 9;
  for (int tap = 0; tap < kTaps; ++tap) {
    const float scale = tap == kTaps / 2 ? 2.5F : 0.5F;
    read_the_present(body.input.kernel, tap * kPlanes, scale, key.split("planes").split(tap));
    // The last plane is all ones, and the padding is zeros, so it shows the board's edges.
    add_direction(row_of(body.input.kernel, (tap + 1) * kPlanes - 1), key.split("edges").split(tap),
                  kEdgeDeviation);
  }
  const auto halve = [](ConvBlock& block) { block.kernel = 0.5 * block.kernel; };
  for (Residual& block : body.blocks) {
    halve(block.conv1);
    halve(block.conv2);
  }
  if (heads.policy.hidden) {
    halve(*heads.policy.hidden);
    heads.policy.kernel = 0.1 * heads.policy.kernel;
  }
  pool_squares(heads.value, key.split("value"));
  if (heads.moves_left) {
    pool_squares(*heads.moves_left, key.split("movesleft"));
    heads.moves_left->dense2.bias = Tensor::full({1}, kUsualPliesLeft);
  }
}

}  // namespace

bool has_board_aware_init(const ModelSpec& model) {
  return !std::holds_alternative<EarlyTransformerSpec>(model.body);
}

NamedTensors board_aware_parameters(const ModelSpec& model, uint64_t seed) {
  Network network = Network::from(model, initial_parameters(model, seed));
  const RandomKey key = RandomKey(seed).split("board");
  if (auto* tower = std::get_if<Tower>(&network.body)) {
    shape(*tower, std::get<SingleHeads>(network.heads), key);
  } else {
    shape(std::get<Transformer>(network.body), std::get<NamedHeads>(network.heads), model, key);
  }
  return named_leaves(network);
}

}  // namespace tabiya::leela
