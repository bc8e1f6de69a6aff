// What a GUI sends to the engine, and the files of puzzles and openings.

#include <cstdlib>
#include <sstream>

#include "tabiya/chess/moves.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/book.h"
#include "tabiya/leela/play/puzzle_file.h"
#include "tabiya/leela/play/uci_parser.h"
#include "tabiya/leela/search/leaves.h"
#include "tests/fuzz/targets.h"

namespace tabiya::fuzz {
namespace {

using namespace leela;

/// Searches a few nodes with even priors in place of a net. The move must be legal.
void run_go(std::string_view arguments, const chess::History& game, Search& search) {
  std::vector<std::string> problems;
  const SearchLimits limits = parse_uci_go(arguments, game.current(), problems).limits;
  if (limits.clock) {
    const double budget = TimeManager().budget(game.current(), *limits.clock, 0.2);
    if (!(budget >= 0 && budget <= limits.clock->remaining)) std::abort();
  }
  search.start(game,
               {.nodes = std::min<int64_t>(limits.nodes.value_or(4), 64), .moves = limits.moves});
  LeafWalker walker;
  walker.start(search);
  for (Descent descent; search.can_descend();) {
    if (search.descend(descent, /*has_moves_left=*/true) != Descent::End::kNewLeaf) continue;
    if (const std::optional<LeafResult> result = walker.walk(descent)) {
      search.finish(descent, *result);
      continue;
    }
    NodeEvaluation even = {.move_count =
                               std::min(walker.moves().size(), NodeEvaluation::kMaxMoves)};
    for (int i = 0; i < even.move_count; ++i)
      even.edges[i] = Edge(walker.moves()[i], 1 / static_cast<float>(even.move_count));
    search.finish(descent, even);
  }
  const SearchResult result = search.result();
  const chess::MoveList legal = chess::legal_moves(game.current());
  if (legal.empty() ? !result.moves.empty() : !legal.contains(result.played_move().move))
    std::abort();
}

void run_uci(std::string_view bytes) {
  std::istringstream lines{std::string(bytes)};
  EngineOptions options;
  chess::History game;
  Search search({}, 1 << 20);
  for (std::string line; std::getline(lines, line);) {
    const UciCommand command = UciCommand::parse(line);
    try {
      if (command.name == UciCommand::Name::kPosition) game = parse_uci_position(command.arguments);
      if (command.name == UciCommand::Name::kGo) run_go(command.arguments, game, search);
      if (command.name != UciCommand::Name::kSetOption) continue;
      const auto [name, value] = parse_uci_option(command.arguments);
      set_option(options, name, value);
      search.clear();
      search.set_options(options.search);
    } catch (const Error&) {
      continue;  // The engine reports it, and stays alive.
    }
  }
}

std::vector<std::string> uci_seeds() {
  return {
      "uci\nsetoption name Move Overhead value 100\nsetoption name Temperature value 0.5\nisready\n"
      "position startpos moves g1f3 g8f6 f3g1\ngo wtime 1000 btime 900 winc 10 binc 10 movestogo 3",
      "setoption name Gumbel value true\nposition fen 1r4kr/8/8/8/8/8/8/RK5R w HAhb - moves b1a1\n"
      "go ponder nodes 20 depth 3 mate 2 movetime 5 searchmoves g8f7 b8b1\nponderhit\nstop\nquit",
      "position fen 7k/8/6K1/8/8/8/8/R7 w - - 97 80\ngo nodes 60\n"
      "position fen 7k/8/6K1/8/8/8/8/R7 w - - 97 80 moves g6f7\ngo infinite"};
}

std::vector<std::string> puzzle_seeds() {
  return {
      "PuzzleId,FEN,Moves,Rating,Themes\n\"a\",7k/8/6K1/8/8/8/8/R7 b - - 0 1,h8g8 a1a8,900,mate",
      "7k/8/6K1/8/8/8/8/R7 w - - bm Ra8#; am Kf5; hmvc 3; id \"a;b\";"};
}

std::vector<std::string> book_seeds() {
  return {"[FEN \"7k/8/6K1/8/8/8/8/R7 b - - 0 1\"]\n\n1... Kg8 *\n\n1. e4 e5 *",
          "7k/8/6K1/8/8/8/8/R7 w - - 0 1\n"};
}

}  // namespace

std::map<std::string, Target> play_targets() {
  return {
      {"uci", {run_uci, uci_seeds}},
      {"puzzles", {[](std::string_view bytes) { read_puzzles({as_file(bytes)}); }, puzzle_seeds}},
      {"book", {[](std::string_view bytes) { read_book(as_file(bytes), {}); }, book_seeds}}};
}

}  // namespace tabiya::fuzz
