#pragma once

// Reads the lines that a GUI sends to a UCI engine.

#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/play/engine_host.h"

namespace tabiya::leela {

inline constexpr size_t kMaxUciLineBytes = 256 << 10;
/// The 75-move rule ends every game before this.
inline constexpr int kMaxUciPlies = 20'000;

struct UciCommand {
  enum class Name : uint8_t {
    kNone,  ///< The line is empty, or asks for nothing that this engine does.
    kUnknown,
    kUci,
    kIsReady,
    kSetOption,
    kNewGame,
    kPosition,
    kGo,
    kStop,
    kPonderHit,
    kQuit,
  };

  Name name = Name::kNone;
  std::string_view arguments;  ///< The rest of the line.

  /// Unknown words before the command are skipped, as the protocol asks.
  static UciCommand parse(std::string_view line);
};

/// These two throw an Error that says what is wrong with the arguments.
OptionSetting parse_uci_option(std::string_view arguments);
chess::History parse_uci_position(std::string_view arguments);

/// Every `go` must be answered, so what is wrong with one is added to `problems` and left out. If
/// that leaves no limit, the search is of one node.
GoRequest parse_uci_go(std::string_view arguments, const chess::Position& position,
                       std::vector<std::string>& problems);

}  // namespace tabiya::leela
