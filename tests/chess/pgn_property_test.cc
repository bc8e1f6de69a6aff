// Writes random games in random styles, with random damage. Each must come back exact or be skipped
// for a fault, and must leave its neighbours alone.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/pgn_play.h"
#include "tabiya/chess/san.h"
#include "tabiya/chess/uci.h"

namespace tabiya::chess {
namespace {

using Words = std::vector<std::string>;

struct Written {
  Position start = Position::start();
  std::vector<Move> moves;
  std::string result;
  Words tags;
  Words words;
  std::vector<size_t> move_words;  ///< Where each move stands among the words.
  std::string damage;              ///< It is empty if the game must come back.
};

class Writer {
 public:
  explicit Writer(uint32_t seed) : random_(seed) {}

  size_t below(size_t limit) { return random_() % limit; }
  bool one_in(size_t count) { return below(count) == 0; }
  std::string pick(const Words& choices) { return choices[below(choices.size())]; }

  Written game(int id) {
    Written game;
    const std::string fen = one_in(4)
                                ? pick({"rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNB1KBNR w KQkq - 0 1",
                                        "r3k2r/1P4p1/8/8/3pP3/8/1p4P1/R3K2R b KQkq e3 0 31",
                                        "7k/8/5K2/8/8/8/8/6Q1 w - - 0 60"})
                                : "";
    if (!fen.empty()) game.start = parse_fen(fen);
    const Position end = write_moves(game);
    game.result = !legal_moves(end).empty() ? pick({"1-0", "0-1", "1/2-1/2"})
                  : !end.in_check()         ? "1/2-1/2"
                  : end.to_move() == kBlack ? "1-0"
                                            : "0-1";
    game.words.push_back(game.result == "1/2-1/2"
                             ? pick({"1/2-1/2", "½-½", "1/2"})
                             : game.result[0] + pick({"-", "-", "–", ":"}) + game.result[2]);
    if (!one_in(4))
      game.tags.push_back(pick({"[Event \"Open \"A\" [2]\"]", "[Event Open]", "[Event “Open”]"}));
    game.tags.push_back(fmt::format("[White \"{}\"]", id));
    game.tags.push_back(fmt::format("[{} \"B\"]", pick({"Black", "BLACK", " black "})));
    if (!one_in(4)) game.tags.push_back(fmt::format("[Result \"{}\"]", game.result));
    if (!fen.empty()) game.tags.push_back(fmt::format("[{} \"{}\"]", pick({"FEN", "Fen"}), fen));
    return game;
  }

  /// Damage spares the last two moves, since nothing that follows them could show their loss.
  void damage(Written& game) {
    if (game.moves.size() < 6) return;
    const size_t ply = below(game.moves.size() - 4);
    const auto at = game.words.begin() + game.move_words[ply];
    game.damage = pick({"stray word", "lost move", "lost moves", "repeated move", "garbled move",
                        "no moves", "damaged tag", "wrong result"});
    if (game.damage == "stray word") {
      game.words.insert(at, pick({"1-0", "0-1", "*", "1/2-1/2", "{", "}", "(", ")", "[", "]",
                                  "oops", "Кф3", "--", "77.", "e9", std::string(9, '\0')}));
    } else if (game.damage == "lost move") {
      game.words.erase(at);
    } else if (game.damage == "lost moves") {
      game.words.erase(at, game.words.begin() + game.move_words[ply + 2]);
    } else if (game.damage == "repeated move") {
      game.words.insert(at, std::string(*at));
    } else if (game.damage == "garbled move") {
      *at = pick({"\uFFFD", "y", "?", "Ж"}) + at->substr(1);
    } else if (game.damage == "no moves") {
      game.words.clear();
    } else if (game.damage == "damaged tag") {
      std::string& tag = game.tags[below(game.tags.size())];
      tag.erase(one_in(2) ? tag.size() - 1 : tag.find_first_of(pick({"[", "\"]"})), 1);
    } else {
      game.tags.insert(game.tags.end(),
                       fmt::format("[Result \"{}\"]", game.result == "1-0" ? "0-1" : "1-0"));
    }
  }

  std::string text_of(const Written& game) {
    const std::string line_end = pick({"\n", "\r\n", "\r"});
    std::string text =
        pick({"", "", "", "Round 5 (rapid)\n\n", "-----\n", "[My games]\n\n", "; note\n"});
    for (const std::string& tag : game.tags) text += tag + line_end;
    if (one_in(2)) text += line_end;
    const size_t words_on_a_line = 1 + below(40);
    for (size_t i = 0; i < game.words.size(); ++i) {
      const bool is_glued = game.words[i].ends_with('.') && one_in(2) && game.damage.empty();
      text += game.words[i] + ((i + 1) % words_on_a_line == 0 ? line_end
                               : is_glued                     ? ""
                                                              : pick({" ", " ", "\t", "\u00A0"}));
    }
    return text + "\n" + (game.words.empty() || one_in(2) ? "\n" : "");
  }

 private:
  Position write_moves(Written& game) {
    Position position = game.start;
    const size_t notation = below(4);
    const bool numbers_black = one_in(3);
    const int offset = one_in(2) ? 1 - position.setup().move_number : 0;
    for (size_t plies = 1 + below(60); plies > 0; --plies) {
      const MoveList legal = legal_moves(position);
      if (legal.empty()) break;
      const Move move = legal[static_cast<int>(below(legal.size()))];
      const int number = position.setup().move_number + offset;
      if (position.to_move() == kWhite) {
        game.words.push_back(fmt::format("{}.", number));
      } else if (numbers_black || game.moves.empty()) {
        game.words.push_back(fmt::format("{}{}", number, pick({"...", "…", ". ..."})));
      }
      game.move_words.push_back(game.words.size());
      game.words.push_back(spelling_of(move, position, notation) + pick({"", "", "", "!", "?!"}));
      if (one_in(5)) {
        game.words.push_back(
            pick({"$14", "+-", "±", "{[%clk 0:01:00]}", "{Not 9. e4, or 1-0 (!)}",
                  "{a {nested} one}", "(9. e4 (9. d4 {x}) e5 0-1)", "; 9. e4 )\n"}));
      }
      game.moves.push_back(move);
      position = position.after(move);
    }
    return position;
  }

  static std::string spelling_of(Move move, const Position& position, size_t notation) {
    if (notation == 0) return to_standard_uci(move, position);
    std::string san = to_san(move, position);
    if (notation > 1) return san;
    const std::map<char, std::string> fancy = {{'K', "♔"}, {'Q', "♛"},      {'R', "♖"}, {'B', "♝"},
                                               {'N', "♘"}, {'O', "\u041E"}, {'-', "–"}, {'x', "×"}};
    std::string text;
    for (const char letter : san)
      text += fancy.contains(letter) ? fancy.at(letter) : std::string{letter};
    return text;
  }

  std::mt19937 random_;
};

TEST(PgnProperty, EachGameComesBackExactOrIsSkippedAndItsNeighboursAreUntouched) {
  constexpr int kGames = 400;  // These fill several blocks.
  std::map<std::string, int> reasons;
  for (uint32_t seed = 1; seed <= 10; ++seed) {
    Writer writer(seed);
    std::vector<Written> games;
    Words texts;
    std::string file;
    for (int id = 0; id < kGames; ++id) {
      games.push_back(writer.game(id));
      if (writer.one_in(3)) writer.damage(games.back());
      file += texts.emplace_back(writer.text_of(games.back()));
    }
    std::string_view unread = file;
    PgnReader reader([&] {
      const std::string_view piece = unread.substr(0, 1 + writer.below(5000));
      unread.remove_prefix(piece.size());
      return piece;
    });
    for (int id = 0; id < kGames; ++id) {
      SCOPED_TRACE(fmt::format("seed {}, {}:\n{}{}", seed, games[id].damage, texts[id],
                               id + 1 < kGames ? texts[id + 1] : ""));
      const std::optional<PgnGame> game = reader.next();
      ASSERT_TRUE(game);
      ASSERT_EQ(game->tags["White"], std::to_string(id));
      const auto outcome = play_pgn(*game);
      if (const auto* fault = std::get_if<PgnFault>(&outcome)) {
        ASSERT_NE(games[id].damage, "") << fault->reason << ": " << fault->particulars;
        ASSERT_NE(games[id].damage, "damaged tag") << fault->reason << ": " << fault->particulars;
        ++reasons[fault->reason];
      } else if (const auto& played = std::get<PlayedPgn>(outcome); games[id].words.empty()) {
        ASSERT_TRUE(played.moves.empty());
      } else {
        ASSERT_TRUE(played.history.position(0) == games[id].start);
        ASSERT_TRUE(played.moves == games[id].moves);
        ASSERT_EQ(played.result, games[id].result);
      }
    }
    ASSERT_FALSE(reader.next());
  }
  EXPECT_GE(reasons.size(), 10U);
}

}  // namespace
}  // namespace tabiya::chess
