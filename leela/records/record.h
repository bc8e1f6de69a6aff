#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tabiya::leela {

/// Why a game cannot be used. what() adds the details to the cause.
class BadGame : public std::runtime_error {
 public:
  explicit BadGame(const std::string& cause, const std::string& particulars = {})
      : std::runtime_error(particulars.empty() ? cause : cause + " (" + particulars + ")"),
        cause_(cause) {}

  /// The cause is the same for all games with this fault, so that they can be counted.
  const std::string& cause() const { return cause_; }

 private:
  std::string cause_;
};

/// A probability for each of the 1858 moves, of which few differ from the rest.
struct SparsePolicy {
  static constexpr int kSize = 1858;

  struct [[gnu::packed]] Entry {
    uint16_t move;
    float probability;  ///< Negative or NaN for an illegal move.
  };

  std::vector<Entry> entries;  ///< Sorted by move.
  float rest = -1;             ///< The value of all other moves. Old games have 0 or NaN.

  float at(int move) const;
};

/// One position with its targets: all that a V7 record holds except its reserved zeros, in a
/// seventh of the memory. Values are for the side to move: q is win minus loss, d is draw, m is
/// plies left.
struct Record {
  static constexpr uint16_t kNoMove = 65535;
  // Bits of invariance_info, above the three of the transform.
  static constexpr uint8_t kProven = 8;
  static constexpr uint8_t kPlaceholder = 64;
  static constexpr uint8_t kBlackToMove = 128;  ///< In canonical formats.
  // Values of `dummy`, which lc0 leaves at 0. They mark a game from PGN that was lost on time or in
  // a like way. In the second, the search's values come from an evaluation, and not the result.
  static constexpr uint8_t kForfeit = 'F';
  static constexpr uint8_t kForfeitWithEval = 'E';

  struct Value {
    float q = 0;
    float d = 0;
    float m = 0;
  };

  SparsePolicy policy;
  std::array<uint64_t, 104> planes{};  ///< As stored: square s is bit s XOR 7.
  uint32_t version = 6;                ///< 6 or 7.
  uint32_t input_format = 1;
  std::array<uint8_t, 4> castling{};  ///< Our queenside and kingside, then theirs.
  uint8_t side_to_move_or_enpassant = 0;
  uint8_t rule50_count = 0;
  uint8_t invariance_info = 0;
  uint8_t dummy = 0;
  Value result;  ///< Its m is `plies_left`, where 0 means unknown.
  Value best;
  Value played;
  Value orig;  ///< May be NaN.
  Value root;
  uint32_t visits = 0;  ///< 0 marks a record from before V6.
  uint16_t played_idx = 0;
  uint16_t best_idx = 0;
  float policy_kld = 0;
  float q_st = 0;
  float d_st = 0;
  uint16_t opp_played_idx = 0;
  uint16_t next_played_idx = 0;

  // The fields below are not stored in files.
  uint8_t old_ply_count = 0;  ///< The move count of a record from before V6.
  /// The position in a second input format, for a teacher. Its policy lists the legal moves, each
  /// with its index in this record where the probability would be.
  std::shared_ptr<const Record> twin;

  bool has_flag(uint8_t flag) const { return (invariance_info & flag) != 0; }
  /// A placeholder only keeps the game's sequence of moves complete, and is not trained on.
  bool is_placeholder() const { return has_flag(kPlaceholder); }
  bool has_result_target() const { return dummy != kForfeit && dummy != kForfeitWithEval; }
};

/// The bytes that a record of this version takes, or 0 unless the version is 3 to 8.
size_t record_size(uint32_t version);

/// The version of the record that `bytes` start with, or 0 if they are too few to have one.
uint32_t record_version(std::string_view bytes);

/// `bytes` are exactly one record of a known version. V3 to V5 become V6, and throw BadGame if
/// their result is not a win, a draw or a loss. V8, which is a V7 record with more fields after
/// it, becomes V7.
Record parse_record(std::string_view bytes);

/// The record's bytes, in the layout of its version.
std::string serialize_record(const Record& record);
/// Writes the same fields except the policy, one after another.
void serialize_without_policy(const Record& record, char* to);

}  // namespace tabiya::leela
