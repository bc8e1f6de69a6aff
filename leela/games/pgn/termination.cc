#include "tabiya/leela/games/pgn/termination.h"

#include <algorithm>

#include "tabiya/leela/util/nearest.h"

namespace tabiya::leela {
namespace {

bool has_any(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(
      phrases, [&](std::string_view phrase) { return text.find(phrase) != text.npos; });
}

Termination termination_in_comment(const std::string& comment) {
  if (has_any(comment, {"wins on time", "won on time", "loses on time", "lost on time",
                        "forfeits on time", "ran out of time", "time forfeit"})) {
    return Termination::kTime;
  }
  if (has_any(comment, {"disconnect", "connection stalls"})) return Termination::kAbandoned;
  return has_any(comment, {"makes an illegal move"}) ? Termination::kInfraction
                                                     : Termination::kUnknown;
}

}  // namespace

const std::vector<std::string>& termination_names() {
  static const std::vector<std::string> names = {"normal",    "adjudication", "time",
                                                 "abandoned", "infraction",   "unknown"};
  return names;
}

Termination termination_of(const chess::PgnGame& game) {
  std::string tag = lowered(game.tags["Termination"]);
  // Chess.com starts with the winner's name, which may have any word in it.
  if (const size_t verb = tag.rfind(" won "); verb != std::string::npos) tag.erase(0, verb);
  if (has_any(tag, {"time", "flag"})) return Termination::kTime;
  if (has_any(tag, {"abandon", "disconnect", "stalled", "crash", "death", "emergency"}))
    return Termination::kAbandoned;
  if (has_any(tag, {"infraction", "illegal", "cheat", "forfeit"})) return Termination::kInfraction;
  if (has_any(tag, {"adjudicat"})) return Termination::kAdjudication;
  const Termination commented = termination_in_comment(lowered(game.last_comment));
  if (commented != Termination::kUnknown) return commented;
  return has_any(tag, {"normal", "mate", "resign", "agree", "repetition", "insufficient", "move"})
             ? Termination::kNormal
             : Termination::kUnknown;
}

}  // namespace tabiya::leela
