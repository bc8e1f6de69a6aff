#include "tabiya/chess/syzygy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "tabiya/chess/error.h"
#include "tabiya/chess/table_library.h"

namespace tabiya::chess {
namespace {

/// The interface of libfathom.so.1, declared here so that the build does not need the library.
struct Fathom {
  static constexpr unsigned kFailed = 0xFFFFFFFF;
  static constexpr size_t kMaxResults = 256;
  using Set = uint64_t;

  TableLibrary library{"libfathom.so.1", "libfathom1"};
  bool (*init)(const char*) = library.find<bool(const char*)>("tb_init");
  const unsigned* largest = library.find<unsigned>("TB_LARGEST");
  using ProbeResult = unsigned(Set, Set, Set, Set, Set, Set, Set, Set, unsigned passed, bool white);
  ProbeResult* probe_result = library.find<ProbeResult>("tb_probe_wdl_impl");
  using ProbeRoot = unsigned(Set, Set, Set, Set, Set, Set, Set, Set, unsigned rule50,
                             unsigned passed, bool white, unsigned* results);
  ProbeRoot* probe_root = library.find<ProbeRoot>("tb_probe_root_impl");

  /// Debian builds the library without its locks.
  std::mutex mutex;
  std::string folders;
  std::weak_ptr<const Syzygy> in_use;
};

Fathom& fathom() {
  static Fathom loaded;
  return loaded;
}

unsigned probe(auto* function, const Board& board, auto... rest) {
  const std::lock_guard lock(fathom().mutex);
  return function(board.pieces(kWhite), board.pieces(kBlack), board.pieces(kKing),
                  board.pieces(kQueen), board.pieces(kRook), board.pieces(kBishop),
                  board.pieces(kKnight), board.pieces(kPawn), rest...);
}

// The fields of a root probe's results.
int result_of(unsigned packed) { return static_cast<int>(packed & 15) - 2; }
int distance_of(unsigned packed) { return static_cast<int>(packed >> 20); }
Move move_of(unsigned packed) {
  const auto from = static_cast<Square>(packed >> 10 & 63);
  const auto to = static_cast<Square>(packed >> 4 & 63);
  const unsigned promotion = packed >> 16 & 7;  // Counted down from the queen, which is 1.
  return promotion == 0 ? Move(from, to) : Move(from, to, static_cast<Piece>(kKing - promotion));
}

}  // namespace

std::shared_ptr<const Syzygy> Syzygy::open(const std::string& folders,
                                           const TableVerification& verification) {
  std::vector<std::string> list = split_folders(folders);
  if (table_files(list, ".rtbw").empty()) return nullptr;
  Fathom& library = fathom();
  const std::lock_guard lock(library.mutex);
  if (std::shared_ptr<const Syzygy> tables = library.in_use.lock()) {
    if (tables->folders_ == list) return tables;
    throw Error(fmt::format("{}: the Syzygy tables of {} are open already", folders,
                            fmt::join(tables->folders_, ":")),
                "name the same folders everywhere");
  }
  std::vector<std::filesystem::path> files = table_files(list, ".rtbw");
  std::ranges::copy(table_files(list, ".rtbz"), std::back_inserter(files));
  verify_tables(files, is_sound_syzygy_table, verification);
  // Initializing Fathom again prints a line to stderr for each table that was in use.
  const std::string joined = fmt::format("{}", fmt::join(list, ":"));
  if (std::exchange(library.folders, joined) != joined) library.init(joined.c_str());
  if (*library.largest == 0) return nullptr;
  std::shared_ptr<const Syzygy> tables(
      new Syzygy(std::move(list), static_cast<int>(*library.largest)));
  library.in_use = tables;
  return tables;
}

std::vector<std::string> Syzygy::empty_folders(const std::string& folders) {
  return folders_without(folders, {".rtbw", ".rtbz"});
}

bool Syzygy::has_distances() const { return !table_files(folders_, ".rtbz").empty(); }

bool Syzygy::covers(const Position& position) const {
  return position.setup().castling_rooks == 0 &&
         std::popcount(position.board().occupied()) <= max_pieces_;
}

std::optional<int> Syzygy::result(const Position& position) const {
  if (!covers(position)) return std::nullopt;
  const unsigned packed = probe(fathom().probe_result, position.board(),
                                position.en_passant().value_or(0), position.to_move() == kWhite);
  if (packed == Fathom::kFailed) return std::nullopt;
  return result_of(packed);
}

std::optional<Syzygy::Distances> Syzygy::distances(const Position& position) const {
  if (!covers(position)) return std::nullopt;
  std::array<unsigned, Fathom::kMaxResults> moves;
  moves[0] = Fathom::kFailed;  // This value ends the list.
  const unsigned packed =
      probe(fathom().probe_root, position.board(), 0U, position.en_passant().value_or(0),
            position.to_move() == kWhite, moves.data());
  if (packed == Fathom::kFailed) return std::nullopt;
  Distances found = {.plies = distance_of(packed)};
  for (size_t i = 0; moves[i] != Fathom::kFailed; ++i) {
    if (result_of(moves[i]) > 0) found.wins.push_back({move_of(moves[i]), distance_of(moves[i])});
  }
  return found;
}

std::vector<Syzygy::Outcome> Syzygy::outcomes(const Position& position) const {
  std::vector<Outcome> found;
  if (!covers(position)) return found;
  std::array<unsigned, Fathom::kMaxResults> moves;
  moves[0] = Fathom::kFailed;
  const unsigned packed =
      probe(fathom().probe_root, position.board(), static_cast<unsigned>(position.rule50()),
            position.en_passant().value_or(0), position.to_move() == kWhite, moves.data());
  for (size_t i = 0; packed != Fathom::kFailed && moves[i] != Fathom::kFailed; ++i)
    found.push_back({move_of(moves[i]), result_of(moves[i]), distance_of(moves[i])});
  return found;
}

}  // namespace tabiya::chess
