#include "tabiya/leela/play/uci_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/uci.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/words.h"

namespace tabiya::leela {
namespace {

using Words = std::vector<std::string_view>;

std::string_view text_of(Words::const_iterator begin, Words::const_iterator end) {
  return begin >= end ? std::string_view() : text_between(*begin, *(end - 1));
}

using Numbers = std::map<std::string_view, double>;

SearchLimits limits_of(const Numbers& numbers, chess::Color mover) {
  const auto number = [&](std::string_view name, double min) -> std::optional<double> {
    const auto found = numbers.find(name);
    if (found == numbers.end()) return std::nullopt;
    return std::clamp<double>(found->second, min, kMaxSearchNodes);
  };
  SearchLimits limits = {
      .nodes = number("nodes", 1), .depth = number("depth", 1), .mate = number("mate", 1)};
  if (const auto time = number("movetime", 0)) limits.seconds = *time / 1000;
  const bool is_white = mover == chess::kWhite;
  std::optional<double> time = number(is_white ? "wtime" : "btime", 0);
  // If only the opponent's clock is given, it is the best guess at ours.
  if (!time) time = number(is_white ? "btime" : "wtime", 0);
  if (!time) return limits;
  limits.clock = {.remaining = *time / 1000,
                  .increment = number(is_white ? "winc" : "binc", 0).value_or(0) / 1000};
  if (number("movestogo", 0) >= 1) limits.clock->moves_to_go = number("movestogo", 1);
  return limits;
}

}  // namespace

UciCommand UciCommand::parse(std::string_view line) {
  static const std::map<std::string_view, Name> kNames = {{"uci", Name::kUci},
                                                          {"isready", Name::kIsReady},
                                                          {"setoption", Name::kSetOption},
                                                          {"ucinewgame", Name::kNewGame},
                                                          {"position", Name::kPosition},
                                                          {"go", Name::kGo},
                                                          {"stop", Name::kStop},
                                                          {"ponderhit", Name::kPonderHit},
                                                          {"quit", Name::kQuit},
                                                          {"debug", Name::kNone},
                                                          {"register", Name::kNone}};
  const Words words = words_of(line);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (const auto found = kNames.find(*word); found != kNames.end())
      return {found->second, text_of(word + 1, words.end())};
  }
  return {words.empty() ? Name::kNone : Name::kUnknown, trimmed(line)};
}

OptionSetting parse_uci_option(std::string_view arguments) {
  const Words words = words_of(arguments);
  const auto value = std::ranges::find(words, "value");
  if (words.size() < 2 || words.front() != "name" || value == words.begin() + 1)
    throw Error("setoption has no name", "write it as in: setoption name Hash value 256");
  OptionSetting setting;
  for (auto word = words.begin() + 1; word != value; ++word)
    setting.name.append(setting.name.empty() ? "" : " ").append(*word);
  if (value != words.end()) setting.value = text_of(value + 1, words.end());
  return setting;
}

chess::History parse_uci_position(std::string_view arguments) {
  const Words words = words_of(arguments);
  if (words.empty() || (words.front() != "startpos" && words.front() != "fen"))
    throw Error("position needs startpos or fen", "write it as in: position startpos moves e2e4");
  const auto moves = std::ranges::find(words, "moves");
  if (words.end() - moves > kMaxUciPlies + 1)
    throw Error(fmt::format("position has more than {} moves", kMaxUciPlies));
  std::string place = "position";
  try {
    chess::History game(words.front() == "fen" ? chess::parse_fen(text_of(words.begin() + 1, moves))
                                               : chess::Position::start());
    for (auto word = moves; word != words.end() && ++word != words.end();) {
      place = fmt::format("position: move {}", game.plies() + 1);
      game.play(chess::parse_uci(excerpt(*word), game.current()));
    }
    return game;
  } catch (const chess::Error& error) {
    throw Error(place + ": " + error.what());
  }
}

GoRequest parse_uci_go(std::string_view arguments, const chess::Position& position,
                       std::vector<std::string>& problems) {
  constexpr size_t kMaxProblems = 8;
  static const std::set<std::string_view> kTakeNumbers = {
      "wtime", "btime", "winc", "binc", "movestogo", "movetime", "nodes", "depth", "mate"};
  GoRequest request;
  Numbers numbers;
  std::vector<chess::Move> moves;
  bool lists_moves = false;
  bool lacks_number = false;
  const auto report = [&](const std::string& problem) {
    if (problems.size() < kMaxProblems) problems.push_back("go: " + problem);
  };
  const Words words = words_of(arguments);
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (kTakeNumbers.contains(word)) {
      lists_moves = false;
      if (const auto number = i + 1 < words.size() ? real_number(words[i + 1]) : std::nullopt) {
        numbers[word] = *number;
        ++i;
      } else {
        lacks_number = true;
        report(fmt::format("{} needs a number", word));
      }
    } else if (word == "infinite" || word == "ponder" || word == "searchmoves") {
      request.is_infinite |= word == "infinite";
      request.ponders |= word == "ponder";
      lists_moves = word == "searchmoves";
    } else if (lists_moves) {
      try {
        const chess::Move move = chess::parse_uci(excerpt(word), position);
        if (std::ranges::count(moves, move) == 0) moves.push_back(move);
      } catch (const chess::Error& error) {
        report(fmt::format("searchmoves: {}", error.what()));
      }
    }
  }
  if (!request.is_infinite) request.limits = limits_of(numbers, position.to_move());
  if (lacks_number && !request.is_infinite && request.limits.is_unlimited())
    request.limits.nodes = 1;
  request.limits.moves = std::move(moves);
  return request;
}

}  // namespace tabiya::leela
