#pragma once

// Converts between training records and chess positions.

#include <vector>

#include "tabiya/chess/history.h"
#include "tabiya/leela/records/game.h"
#include "tabiya/leela/records/input_format.h"
#include "tabiya/leela/records/transform.h"

namespace tabiya::leela {

/// Position i of the history is that of record i. What came before record 0 is not known.
struct Replay {
  chess::History history;
  std::vector<chess::Move> moves;  ///< One fewer than records.
};

Transform transform_of(const Record& record);
chess::Color mover_of(const Record& record);
/// Throws BadGame if the record holds no possible position.
chess::Position position_of(const Record& record);

/// Throws BadGame unless legal moves lead from each record to the next. It also renumbers the moves
/// of a game that uses the half-turn mapping, so that they match its planes.
Replay replay(Game& game);

/// The simplest format that can hold the position's castling rights: 1, or else 2.
InputFormat plain_format_for(const chess::Position& position);

/// Writes the planes and the bytes that describe position `ply`, except rule50_count.
void encode_position(const chess::History& history, int ply, InputFormat format, Record& record);
/// Encodes the current position several times as fast, by starting from the previous position's
/// record, which must be in format 1 or 2.
void encode_after(const Record& before, const chess::History& history, Record& record);
/// Renumbers the record's policy and, if it was searched, its played and best moves.
void renumber_moves(Record& record, const chess::Position& position, Transform from, Transform to);
/// Rebuilds every record in that format.
void convert_format(Game& game, const Replay& replayed, InputFormat format);
/// Gives every record a twin in that format.
void add_twins(Game& game, const Replay& replayed, InputFormat format);

}  // namespace tabiya::leela
