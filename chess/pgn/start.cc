#include "tabiya/chess/pgn/start.h"

#include <cctype>
#include <vector>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/pgn/words.h"

namespace tabiya::chess::pgn {
namespace {

enum class Variant : uint8_t { kUnnamed, kStandard, kOtherStart, kChess960, kOther };

Variant variant_of(const PgnTags& tags) {
  std::string name;
  for (const unsigned char letter : tags["Variant"]) {
    if (letter >= 0x80 || std::isalnum(letter) != 0)
      name += static_cast<char>(std::tolower(letter));
  }
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (name.empty()) return Variant::kUnnamed;
  if (is_any({"standard", "chess", "classical", "normal", "fromposition"}))
    return Variant::kStandard;
  if (is_any({"chess960", "960", "frc", "dfrc", "fischerandom", "fischerrandom",
              "fischerrandomchess", "wildfr", "freestyle", "freestylechess"})) {
    return Variant::kChess960;
  }
  // The wild ones are the chess servers' other starting positions.
  return is_any({"odds", "oddschess", "handicap", "thematic", "setup", "custom", "customposition",
                 "shuffle", "nocastle", "wildcastle", "wild0", "wild1", "wild2", "wild3", "wild4",
                 "wild5", "wild7", "wild8", "wild8a"})
             ? Variant::kOtherStart
             : Variant::kOther;
}

std::vector<std::string_view> fields_of(std::string_view fen) {
  std::vector<std::string_view> fields;
  for (skip_space(fen); !fen.empty() && fields.size() < 6; skip_space(fen))
    fields.push_back(take_word(fen));
  return fields;
}

/// Whether both sides have all their pieces on the back rank, in the same order.
bool is_shuffled_start(const Board& board) {
  for (int file = 0; file < 8; ++file) {
    const auto piece = board.piece_on(square_at(file, 0));
    if (!piece || piece != board.piece_on(square_at(file, 7))) return false;
  }
  return true;
}

bool castles(const PgnGame& game, bool moves_first) {
  for (size_t ply = moves_first ? 0 : 1; ply < game.moves.size(); ply += 2) {
    if (ByteSet("Oo0")(game.moves[ply].text[0])) return true;
  }
  return false;
}

/// Returns the rook that a castling right stands for, or no square if the right is stale.
Bitboard castling_rook(char right, const Setup& setup, const PgnGame& game, Variant variant) {
  const Color color = right < 'a' ? kWhite : kBlack;
  const int letter = std::tolower(right);
  const Board& board = setup.board;
  if (!contains(back_rank(color), board.king(color))) return 0;
  const Bitboard rooks = board.pieces(color, kRook);
  if (letter <= 'h') return rooks & bit(seen_by(color, square_at(letter - 'a', 0)));
  const Bitboard corner = rooks & bit(seen_by(color, square_at(letter == 'k' ? 7 : 0, 0)));
  if (file_of(board.king(color)) == 4 && corner != 0) return corner;
  const bool is_chess960 = variant == Variant::kChess960 ||
                           (variant == Variant::kUnnamed && is_shuffled_start(board)) ||
                           (variant == Variant::kUnnamed && file_of(board.king(color)) != 4 &&
                            castles(game, color == setup.to_move));
  const auto rook =
      outermost_rook(board, color, letter == 'k' ? Wing::kKingside : Wing::kQueenside);
  return is_chess960 && rook ? bit(*rook) : 0;
}

/// Throws an Error.
Position parse_start(const PgnGame& game, Variant variant) {
  const std::string_view fen = game.tags["FEN"];
  std::vector<std::string_view> fields = fields_of(fen);
  if (fields.size() < 2) return parse_fen(fen);
  fields.resize(std::max<size_t>(fields.size(), 4), "-");
  if (ByteSet("KQkqABCDEFGHabcdefgh-").span_of(fields[2]) < fields[2].size()) return parse_fen(fen);
  std::string plain = std::string(fields[0]) + ' ' + std::string(fields[1]) + " - -";
  for (size_t i = 4; i < fields.size() && kDigit.span_of(fields[i]) == fields[i].size(); ++i)
    plain += ' ' + std::string(fields[i]);
  Setup setup = parse_fen(plain).setup();
  for (const char right : fields[2]) {
    if (right != '-') setup.castling_rooks |= castling_rook(right, setup, game, variant);
  }
  const Position without_en_passant(setup);
  setup.en_passant = parse_square(fields[3]);
  try {
    return Position(setup);
  } catch (const Error&) {
    return without_en_passant;
  }
}

}  // namespace

bool has_chess_rules(const PgnTags& tags) { return variant_of(tags) != Variant::kOther; }

std::variant<Position, PgnFault> start_of(const PgnGame& game) {
  const Variant variant = variant_of(game.tags);
  if (trimmed(game.tags["FEN"]).empty()) {
    if (variant != Variant::kOtherStart && game.tags["SetUp"] != "1") return Position::start();
    return PgnFault{"bad FEN", game.line,
                    "the SetUp or Variant tag calls for one, and there is none"};
  }
  try {
    return parse_start(game, variant);
  } catch (const Error& error) {
    return PgnFault{"bad FEN", game.line, std::string(first_line_of(error.what()))};
  }
}

}  // namespace tabiya::chess::pgn
