#include "tabiya/chess/pgn.h"

#include "tabiya/chess/pgn/blocks.h"
#include "tabiya/chess/pgn/parser.h"
#include "tabiya/chess/pgn/words.h"

namespace tabiya::chess {

std::string_view PgnTags::operator[](std::string_view name) const {
  for (const auto& tag : all) {
    if (pgn::is_same_name(tag.first, name)) return tag.second;
  }
  return {};
}

bool PgnMove::is_null() const { return pgn::is_null_move(text); }

std::string_view PgnGame::result() const {
  const std::string_view tagged = pgn::result_in_tag(tags["Result"]);
  if (!tagged.empty() && tagged != "*") return tagged;
  return last_word.empty() ? std::string_view("*") : last_word;
}

struct PgnReader::State {
  pgn::Blocks blocks;
  pgn::Block block;
  pgn::Parser parser{block};
  int64_t games = 0;
};

PgnReader::PgnReader(PgnSource source) : state_(new State{pgn::Blocks(std::move(source))}) {}
PgnReader::~PgnReader() = default;

std::optional<PgnGame> PgnReader::next() {
  while (true) {
    if (std::optional<PgnGame> game = state_->parser.next()) {
      game->number = ++state_->games;
      return game;
    }
    const int64_t line = state_->parser.last_line();
    std::optional<pgn::Block> block = state_->blocks.next();
    if (!block) return std::nullopt;
    state_->block = *std::move(block);
    state_->parser = pgn::Parser(state_->block, line);
  }
}

}  // namespace tabiya::chess
