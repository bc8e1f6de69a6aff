#include "tabiya/leela/records/replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/chess/error.h"
#include "tabiya/chess/moves.h"
#include "tabiya/leela/records/planes.h"
#include "tabiya/leela/records/policy_index.h"
#include "tabiya/leela/util/first_line.h"

namespace tabiya::leela {
namespace {

using chess::Bitboard;
using chess::Color;
using chess::Move;
using chess::Position;
using chess::Wing;

constexpr int kTheirPawns = chess::kPieceKinds;
constexpr int kTheirPawnsBefore = kTheirPawns + 13;
constexpr const char* kNoPosition = "does not start from a possible position";

/// A stored plane on the real board.
Bitboard squares_of(const Record& record, int plane, Color us) {
  const Bitboard seen = flip_files(record.planes[plane]);
  const Transform transform = transform_of(record);
  return chess::all_seen_by(us, transform.steps == 0 ? seen : transform.undo(seen));
}

chess::Board board_of(const Record& record, Color us) {
  chess::Board board;
  int plane = 0;
  for (const Color color : {us, chess::opponent(us)}) {
    for (int piece = 0; piece < chess::kPieceKinds; ++piece) {
      board.put(color, static_cast<chess::Piece>(piece), squares_of(record, plane++, us));
    }
  }
  return board;
}

Bitboard castling_rooks_of(const Record& record, const chess::Board& board, Color us) {
  Bitboard rooks = 0;
  const uint8_t* right = record.castling.data();
  for (const Color color : {us, chess::opponent(us)}) {
    for (const Wing wing : {Wing::kQueenside, Wing::kKingside}) {
      const uint8_t files = *right++;
      if (files == 0) continue;
      if (InputFormat{record.input_format}.names_castling_rooks()) {
        rooks |= chess::all_seen_by(color, files);
      } else if (const auto rook = chess::outermost_rook(board, color, wing)) {
        rooks |= chess::bit(*rook);
      } else {
        throw BadGame(kNoPosition, "a castling right has no rook");
      }
    }
  }
  return rooks;
}

std::optional<chess::Square> passed_square_of(const Record& record, Color us) {
  Bitboard files = 0;
  if (InputFormat{record.input_format}.is_canonical()) {
    files = record.side_to_move_or_enpassant;
    if (transform_of(record).has(Transform::kFlip)) files = flip_files(files);
  } else if (const Bitboard before = flip_files(record.planes[kTheirPawnsBefore]); before != 0) {
    const Bitboard now = flip_files(record.planes[kTheirPawns]);
    const Bitboard origin = before & ~now;
    if (std::has_single_bit(origin) && (now & ~before) == origin >> 16) files = origin >> 48 & 255;
  }
  if (files == 0) return std::nullopt;
  return chess::seen_by(us, chess::square_at(chess::lowest(files), 5));
}

/// The legal move after which the pieces stand as in `next`.
std::optional<Move> move_to(const Position& position, const Record& next) {
  const Color us = position.to_move();
  const chess::Board& before = position.board();
  const chess::Board after = board_of(next, chess::opponent(us));
  const Bitboard left = before.pieces(us) & ~after.pieces(us);
  const Bitboard reached = after.pieces(us) & ~before.pieces(us);
  // In Chess960 the king may castle and stay, or take the place of its rook.
  const Bitboard castler = position.setup().castling_rooks == 0 ? 0 : before.pieces(chess::kKing);
  const bool is_plain = std::has_single_bit(left) && (left & before.pieces(chess::kRook)) == 0;
  for (const Move move : chess::legal_moves(position, is_plain ? left : left | castler)) {
    const bool fits = left == chess::bit(move.from()) && reached == chess::bit(move.to());
    if ((fits || position.is_castling(move)) && position.after(move).board() == after) return move;
  }
  return std::nullopt;
}

/// Counts the record's legal and played moves whose indices do not match that transform.
int misplaced_moves(const Record& record, const Replay& replayed, int ply, Transform transform) {
  const Position& position = replayed.history.position(ply);
  const auto index_of = [&](Move move) {
    return policy_index(move, position.to_move(), transform);
  };
  int count = 0;
  for (const Move move : chess::legal_moves(position)) {
    count += record.policy.at(index_of(move)) >= 0 ? 0 : 1;
  }
  if (record.visits > 0 && ply < std::ssize(replayed.moves)) {
    count += index_of(replayed.moves[ply]) == record.played_idx ? 0 : 1;
  }
  return count;
}

/// One record may fit both mappings, but one program wrote the whole game, so the majority decides.
bool uses_half_turn(const Game& game, const Replay& replayed) {
  int lead = 0;
  for (int ply = 0; ply < std::ssize(game); ++ply) {
    const Transform transform = transform_of(game[ply]);
    if (!transform.has(Transform::kTranspose)) continue;
    lead += misplaced_moves(game[ply], replayed, ply, transform) -
            misplaced_moves(game[ply], replayed, ply, transform.as_half_turn());
  }
  return lead > 0;
}

/// Writes the bytes that all input formats have.
void describe_position(const Position& position, InputFormat format, Record& record) {
  record.input_format = format.number;
  const Color us = position.to_move();
  uint8_t* right = record.castling.data();
  for (const Color color : {us, chess::opponent(us)}) {
    for (const Wing wing : {Wing::kQueenside, Wing::kKingside}) {
      const auto rook =
          position.setup().castling_rooks == 0 ? std::nullopt : position.castling_rook(color, wing);
      *right++ = !rook ? 0 : format.names_castling_rooks() ? 1 << chess::file_of(*rook) : 1;
    }
  }
  record.invariance_info &= ~(Transform::kAll | Record::kBlackToMove);
  record.side_to_move_or_enpassant = us;
}

}  // namespace

Transform transform_of(const Record& record) {
  if (!InputFormat{record.input_format}.is_canonical()) return {};
  return {static_cast<uint8_t>(record.invariance_info & Transform::kAll)};
}

Color mover_of(const Record& record) {
  const bool is_black = InputFormat{record.input_format}.is_canonical()
                            ? record.has_flag(Record::kBlackToMove)
                            : record.side_to_move_or_enpassant != 0;
  return is_black ? chess::kBlack : chess::kWhite;
}

Position position_of(const Record& record) {
  const Color us = mover_of(record);
  const chess::Board board = board_of(record, us);
  try {
    return Position({.board = board,
                     .to_move = us,
                     .castling_rooks = castling_rooks_of(record, board, us),
                     .en_passant = passed_square_of(record, us),
                     .rule50 = record.rule50_count,
                     // The real move number is lost, so this is the smallest possible one.
                     .move_number = std::max(1, (record.rule50_count + 2 - us) / 2)});
  } catch (const chess::Error& error) {
    throw BadGame(kNoPosition, first_line(error.what()));
  }
}

Replay replay(Game& game) {
  Replay replayed = {.history = chess::History(position_of(game.at(0)))};
  replayed.history.reserve(std::ssize(game));
  replayed.moves.reserve(game.size());
  for (size_t ply = 1; ply < game.size(); ++ply) {
    const std::optional<Move> move = move_to(replayed.history.current(), game[ply]);
    if (!move) {
      throw BadGame("is not a sequence of legal moves",
                    fmt::format("none leads from record {} to the next", ply - 1));
    }
    replayed.history.play(*move);
    replayed.moves.push_back(*move);
  }
  if (uses_half_turn(game, replayed)) {
    for (int ply = 0; ply < std::ssize(game); ++ply) {
      const Transform transform = transform_of(game[ply]);
      renumber_moves(game[ply], replayed.history.position(ply), transform.as_half_turn(),
                     transform);
    }
  }
  return replayed;
}

InputFormat plain_format_for(const Position& position) {
  for (const Color color : {chess::kWhite, chess::kBlack}) {
    for (const Wing wing : {Wing::kQueenside, Wing::kKingside}) {
      const std::optional<chess::Square> rook = position.castling_rook(color, wing);
      if (rook && rook != chess::outermost_rook(position.board(), color, wing)) return {2};
    }
  }
  return {1};
}

void encode_position(const chess::History& history, int ply, InputFormat format, Record& record) {
  const InputPlanes planes = encode_planes(history, ply, format, HistoryFill::kNo);
  std::transform(planes.masks.begin(), planes.masks.begin() + record.planes.size(),
                 record.planes.begin(), flip_files);
  const Position& position = history.position(ply);
  const Color us = position.to_move();
  describe_position(position, format, record);
  if (!format.is_canonical()) return;
  record.invariance_info |=
      planes.transform.steps | (us == chess::kBlack ? Record::kBlackToMove : 0);
  const std::optional<chess::Square> passed = position.en_passant();
  record.side_to_move_or_enpassant =
      passed ? 1 << chess::file_of(planes.transform.square(*passed)) : 0;
}

void encode_after(const Record& before, const chess::History& history, Record& record) {
  constexpr size_t kSide = chess::kPieceKinds;
  constexpr size_t kSlot = 2 * kSide + 1;
  const Position& position = history.current();
  const Color us = position.to_move();
  for (size_t piece = 0; piece < kSide; ++piece) {
    const Bitboard both = position.board().pieces(static_cast<chess::Piece>(piece));
    const Bitboard stored = flip_files(chess::all_seen_by(us, both));
    record.planes[piece] = stored & flip_files(chess::all_seen_by(us, position.board().pieces(us)));
    record.planes[kSide + piece] = stored ^ record.planes[piece];
  }
  record.planes[2 * kSide] = history.repetitions(history.plies()) > 0 ? ~Bitboard{0} : 0;
  // The other side saw the earlier positions from the far end of the board.
  for (size_t slot = kSlot; slot < record.planes.size(); slot += kSlot) {
    const Bitboard* const theirs = &before.planes[slot - kSlot];
#pragma GCC unroll 6
    for (size_t piece = 0; piece < kSide; ++piece) {
      record.planes[slot + piece] = chess::all_seen_by(chess::kBlack, theirs[kSide + piece]);
      record.planes[slot + kSide + piece] = chess::all_seen_by(chess::kBlack, theirs[piece]);
    }
    record.planes[slot + 2 * kSide] = theirs[2 * kSide];
  }
  describe_position(position, {before.input_format}, record);
}

void renumber_moves(Record& record, const Position& position, Transform from, Transform to) {
  if (from == to) return;
  const uint16_t played = record.played_idx;
  const uint16_t best = record.best_idx;
  SparsePolicy policy;
  for (const Move move : chess::legal_moves(position)) {
    const int before = policy_index(move, position.to_move(), from);
    const auto after = static_cast<uint16_t>(policy_index(move, position.to_move(), to));
    policy.entries.push_back({after, record.policy.at(before)});
    if (record.visits > 0 && before == played) record.played_idx = after;
    if (record.visits > 0 && before == best) record.best_idx = after;
  }
  std::ranges::sort(policy.entries, {}, [](SparsePolicy::Entry entry) { return +entry.move; });
  policy.entries.shrink_to_fit();
  record.policy = std::move(policy);
}

void convert_format(Game& game, const Replay& replayed, InputFormat format) {
  for (int ply = 0; ply < std::ssize(game); ++ply) {
    Record& record = game[ply];
    const Transform before = transform_of(record);
    encode_position(replayed.history, ply, format, record);
    renumber_moves(record, replayed.history.position(ply), before, transform_of(record));
  }
}

void add_twins(Game& game, const Replay& replayed, InputFormat format) {
  for (int ply = 0; ply < std::ssize(game); ++ply) {
    Record twin = {.rule50_count = game[ply].rule50_count};
    encode_position(replayed.history, ply, format, twin);
    const Position& position = replayed.history.position(ply);
    for (const Move move : chess::legal_moves(position)) {
      const auto index_in = [&](const Record& record) {
        return policy_index(move, position.to_move(), transform_of(record));
      };
      twin.policy.entries.push_back(
          {static_cast<uint16_t>(index_in(twin)), static_cast<float>(index_in(game[ply]))});
    }
    game[ply].twin = std::make_shared<const Record>(std::move(twin));
  }
}

}  // namespace tabiya::leela
