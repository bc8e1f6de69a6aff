#include "tabiya/leela/play/book.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/chess/ending.h"
#include "tabiya/chess/error.h"
#include "tabiya/chess/pgn_play.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/play/epd.h"
#include "tabiya/leela/util/text_reader.h"

namespace tabiya::leela {
namespace {

class BookReader {
 public:
  BookReader(const std::string& path, const BookOptions& options)
      : path_(path),
        options_(options),
        text_(path, options.encoding),
        draws_(RandomKey(options.seed).split("book")) {}

  std::vector<Opening> read() {
    std::optional<std::string> line;
    int64_t blank_lines = 0;
    while ((line = text_.next_line()) && is_blank_line(*line)) ++blank_lines;
    try {
      if (line) Epd::starts(*line) ? read_epd(*line, blank_lines) : read_pgn(*line, blank_lines);
    } catch (const chess::Error& error) {
      throw Error(fmt::format("{}:{}: {}", path_, line_, error.what()));
    }
    if (sample_.empty())
      throw Error(path_ + ": the book has no opening", "name a file of PGN, EPD or FEN lines");
    return std::move(sample_);
  }

 private:
  void read_epd(const std::string& first_line, int64_t lines_before) {
    line_ = lines_before;
    for (std::optional line = first_line; line; line = text_.next_line()) {
      ++line_;
      if (!is_blank_line(*line)) add({.start = Epd::parse(*line).position});
    }
  }

  void read_pgn(const std::string& first_line, int64_t lines_before) {
    std::optional<std::string> next = first_line;
    std::string piece;
    chess::PgnReader reader([&]() -> std::string_view {
      piece = next ? *std::exchange(next, text_.next_line()) + '\n' : "";
      return piece;
    });
    while (const std::optional<chess::PgnGame> game = reader.next()) {
      const auto played = chess::play_pgn(*game);
      if (const auto* fault = std::get_if<chess::PgnFault>(&played)) {
        line_ = lines_before + fault->line;
        throw chess::Error(fault->reason + ": " + fault->particulars,
                           "correct or remove that game");
      }
      line_ = lines_before + game->line;
      const auto& whole = std::get<chess::PlayedPgn>(played);
      const int plies = whole.history.plies();
      if (!options_.plies && plies > kMaxBookPlies) {
        throw chess::Error(fmt::format("{} plies are too many for an opening", plies),
                           "say how many plies to take from each game, as in --opening-plies 16");
      }
      Opening opening = {whole.history.position(0), whole.moves};
      opening.moves.resize(std::min(plies, options_.plies.value_or(plies)));
      // A short game of a collection may be over within those plies.
      if (!options_.plies || !chess::ending_of(opening.game())) add(std::move(opening));
    }
  }

  /// Keeps the front of a shuffle of all openings so far.
  void add(Opening opening) {
    if (const auto ending = chess::ending_of(opening.game()))
      throw chess::Error(fmt::format("the game is over by {}", ending->cause),
                         "remove the opening");
    const uint64_t place = draws_.below(++seen_);
    if (std::ssize(sample_) < options_.count) {
      sample_.push_back(std::move(opening));
      std::swap(sample_.back(), sample_[place]);
    } else if (place < sample_.size()) {
      sample_[place] = std::move(opening);
    }
  }

  const std::string& path_;
  const BookOptions& options_;
  TextReader text_;
  RandomStream draws_;
  int64_t line_ = 0;
  uint64_t seen_ = 0;
  std::vector<Opening> sample_;
};

}  // namespace

chess::History Opening::game() const {
  chess::History game(start);
  for (const chess::Move move : moves) game.play(move);
  return game;
}

std::vector<Opening> read_book(const std::string& path, const BookOptions& options) {
  return BookReader(path, options).read();
}

}  // namespace tabiya::leela
