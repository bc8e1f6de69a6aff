#include "tabiya/leela/records/planes.h"

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/records/policy_index.h"
#include "tabiya/leela/records/policy_map.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela {
namespace {

using chess::Move;
using chess::seen_by;

/// The inverse of policy_index(), without a transform.
Move policy_move(int index, const chess::Position& position) {
  const chess::Color mover = position.to_move();
  const int candidate = policy_map().at(index);
  if (const int promotion = candidate - kPairMoves; promotion >= 0) {
    return Move(seen_by(mover, chess::square_at(promotion / 24, 6)),
                seen_by(mover, chess::square_at(promotion % 24 / 3, 7)),
                static_cast<chess::Piece>(chess::kQueen - promotion % 3));
  }
  const chess::Square from = seen_by(mover, candidate / 64);
  const chess::Square to = seen_by(mover, candidate % 64);
  const bool promotes = chess::contains(position.board().pieces(mover, chess::kPawn), from) &&
                        chess::rank_of(seen_by(mover, from)) == 6 &&
                        chess::rank_of(seen_by(mover, to)) == 7;
  return promotes ? Move(from, to, chess::kKnight) : Move(from, to);
}

TEST(Planes, EachFillModeStandsInForTheUnknownPast) {
  const auto slots = [](const chess::Position& first, HistoryFill fill) {
    const InputPlanes planes = encode_planes(chess::History(first), 0, {}, fill);
    int used = 0;
    for (int slot = 0; slot < 8; ++slot) used += planes.masks[13 * slot + 5] != 0 ? 1 : 0;
    return used;
  };
  EXPECT_EQ(slots(chess::Position::start(), HistoryFill::kFenOnly), 1);
  EXPECT_EQ(slots(chess::Position::start(), HistoryFill::kAlways), 8);
  const chess::Position after_double_step = chess::parse_fen("4k3/8/8/8/P7/8/8/4K3 b - a3");
  EXPECT_EQ(slots(after_double_step, HistoryFill::kNo), 2);
  EXPECT_EQ(slots(after_double_step, HistoryFill::kFenOnly), 8);

  // Black sees the pawn on a5, and before that on a7.
  const InputPlanes planes =
      encode_planes(chess::History(after_double_step), 0, {}, HistoryFill::kNo);
  EXPECT_EQ(planes.masks[6], chess::bit(32));
  EXPECT_EQ(planes.masks[13 + 6], chess::bit(48));
}

TEST(PolicyIndex, EveryIndexIsOneMoveForEitherSide) {
  for (const char* fen : {"8/PPPPPPPP/8/k7/8/K7/8/8 w - -", "8/8/k7/8/K7/8/pppppppp/8 b - -"}) {
    const chess::Position position = chess::parse_fen(fen);
    for (int index = 0; index < kMoves; ++index) {
      ASSERT_EQ(policy_index(policy_move(index, position), position.to_move()), index);
    }
    EXPECT_EQ(policy_move(1401, position).promotion(), chess::kKnight);
  }
}

TEST(PolicyIndexGolden, NamesEveryMoveAsLc0Does) {
  SKIP_WITHOUT_SHARED();
  std::ifstream file(testing::shared_dir() / "data/golden/policy_index.txt");
  int index = 0;
  for (std::string name; file >> name; ++index) {
    ASSERT_EQ(chess::to_uci(policy_move(index, chess::Position::start())), name);
  }
  EXPECT_EQ(index, kMoves);
}

TEST(PlanesGolden, EveryFormatMatchesLc0) {
  SKIP_WITHOUT_SHARED();
  const std::map<std::string, HistoryFill> fills = {{"no", HistoryFill::kNo},
                                                    {"fen_only", HistoryFill::kFenOnly},
                                                    {"always", HistoryFill::kAlways}};
  const auto golden = nlohmann::json::parse(
      std::ifstream(testing::shared_dir() / "data/golden/lc0_eval/planes.json"));
  int cases = 0;
  for (const auto& entry : golden.at("positions")) {
    const InputFormat format = {entry.at("input_format")};
    ++cases;
    const std::string fill = entry.at("history_fill");
    SCOPED_TRACE(entry.at("name").get<std::string>() + ", fill " + fill + ", format " +
                 std::to_string(format.number));
    chess::History game(chess::parse_fen(entry.at("fen").get<std::string>()));
    for (const auto& move : entry.at("moves")) {
      game.play(chess::parse_uci(move.get<std::string>(), game.current()));
    }

    const InputPlanes planes = encode_planes(game, game.plies(), format, fills.at(fill));
    EXPECT_EQ(planes.transform.steps, entry.at("transform"));
    for (int plane = 0; plane < kPlanes; ++plane) {
      const std::string mask = entry.at("masks").at(plane);
      EXPECT_EQ(planes.masks[plane], std::stoull(mask, nullptr, 16)) << "plane " << plane;
      EXPECT_EQ(planes.values[plane], plane == 109 ? entry.at("plane109").get<float>() : 1);
    }

    using Indices = std::map<std::string, int>;
    Indices indices;
    for (const chess::Move move : chess::legal_moves(game.current())) {
      const int index = policy_index(move, game.current().to_move());
      indices[chess::to_uci(move)] =
          policy_index(move, game.current().to_move(), planes.transform.as_half_turn());
      EXPECT_TRUE(policy_move(index, game.current()) == move) << chess::to_uci(move);
    }
    EXPECT_EQ(indices, entry.at("policy_index").get<Indices>());
  }
  EXPECT_GT(cases, 0);
}

}  // namespace
}  // namespace tabiya::leela
