#include "tabiya/app/data/record_text.h"

#include <fmt/compile.h>

#include <array>
#include <cctype>

#include "tabiya/chess/fen.h"
#include "tabiya/leela/records/replay.h"

namespace tabiya::app {
namespace {

using leela::Record;

constexpr std::array kFlagNames = {
    "flip",       "mirror",      "transpose",        "best_move_proven",
    "max_length", "adjudicated", "rescorer_deleted", "side_to_move"};

/// Visits the scalar fields in the order of the record's layout.
void each_scalar(const Record& record, uint32_t version, auto&& visit) {
  const auto whole = [&](const char* name, int64_t number) { visit(name, number); };
  const auto value = [&](const std::string& name, const Record::Value& numbers) {
    visit(name + "_q", numbers.q);
    visit(name + "_d", numbers.d);
    visit(name == "result" ? "plies_left" : name + "_m", numbers.m);
  };
  whole("version", version);
  whole("input_format", record.input_format);
  whole("castling_us_ooo", record.castling[0]);
  whole("castling_us_oo", record.castling[1]);
  whole("castling_them_ooo", record.castling[2]);
  whole("castling_them_oo", record.castling[3]);
  whole("side_to_move_or_enpassant", record.side_to_move_or_enpassant);
  whole("rule50_count", record.rule50_count);
  whole("invariance_info", record.invariance_info);
  for (size_t bit = 0; bit < kFlagNames.size(); ++bit) {
    whole(kFlagNames[bit], record.invariance_info >> bit & 1);
  }
  whole("dummy", record.dummy);
  value("root", record.root);
  value("best", record.best);
  value("result", record.result);
  value("played", record.played);
  value("orig", record.orig);
  whole("visits", record.visits);
  whole("played_idx", record.played_idx);
  whole("best_idx", record.best_idx);
  visit("policy_kld", record.policy_kld);
  if (version < 7) return;
  visit("q_st", record.q_st);
  visit("d_st", record.d_st);
  whole("opp_played_idx", record.opp_played_idx);
  whole("next_played_idx", record.next_played_idx);
}

std::optional<chess::Position> position_in(const Record& record) {
  try {
    return leela::position_of(record);
  } catch (const leela::BadGame&) {
    return std::nullopt;
  }
}

std::string board_text(const chess::Board& board) {
  std::string text;
  for (int rank = 7; rank >= 0; --rank) {
    text += fmt::format("    {} ", rank + 1);
    for (int file = 0; file < 8; ++file) {
      const chess::Square square = chess::square_at(file, rank);
      const std::optional<chess::Piece> piece = board.piece_on(square);
      const char letter = piece ? chess::kPieceLetters[*piece] : '.';
      const bool is_white = chess::contains(board.pieces(chess::kWhite), square);
      text += {' ', is_white ? static_cast<char>(std::toupper(letter)) : letter};
    }
    text += '\n';
  }
  return text + "       a b c d e f g h\n";
}

/// `add_cell` is called with each index in turn, and appends to the same text.
void add_table(std::string& text, int count, int64_t per_line, const auto& add_cell) {
  for (int i = 0; i < count;) {
    text += fmt::format(FMT_COMPILE("\n    [{:4}]"), i);
    for (const int64_t end = std::min<int64_t>(i + per_line, count); i < end; ++i) {
      text += ' ';
      add_cell(i);
    }
  }
  text += '\n';
}

std::string hexadecimal(uint64_t plane) { return fmt::format(FMT_COMPILE("0x{:016x}"), plane); }

}  // namespace

std::string record_text(const Record& record, uint32_t version, const RecordLayout& layout) {
  const std::optional<chess::Position> position = position_in(record);
  std::string text =
      "  FEN: " + (position ? chess::to_fen(*position) : "no possible position") + '\n';
  if (position && layout.draws_board) text += board_text(position->board());
  each_scalar(record, version, [&](const std::string& name, auto number) {
    text += fmt::format("  {}: {}\n", name, number);
  });
  text += "  probabilities:";
  const std::string rest = fmt::format("{:g}", record.policy.rest);
  auto entry = record.policy.entries.begin();
  add_table(text, leela::SparsePolicy::kSize, layout.floats_per_line, [&](int move) {
    if (entry == record.policy.entries.end() || entry->move != move) {
      text += rest;
    } else {
      text += fmt::format("{:g}", float{entry++->probability});
    }
  });
  text += "  planes:";
  add_table(text, static_cast<int>(record.planes.size()), layout.planes_per_line,
            [&](int plane) { text += hexadecimal(record.planes[plane]); });
  return text;
}

Json record_json(const Record& record, uint32_t version) {
  Json json = Json::object();
  if (const auto position = position_in(record)) json.push_back({"fen", chess::to_fen(*position)});
  each_scalar(record, version,
              [&](const std::string& name, auto number) { json.push_back({name, number}); });
  Json::array_t probabilities;
  for (int move = 0; move < leela::SparsePolicy::kSize; ++move) {
    probabilities.emplace_back(record.policy.at(move));
  }
  Json::array_t planes;
  for (const uint64_t plane : record.planes) planes.emplace_back(hexadecimal(plane));
  json.push_back({"probabilities", std::move(probabilities)});
  json.push_back({"planes", std::move(planes)});
  return json;
}

}  // namespace tabiya::app
