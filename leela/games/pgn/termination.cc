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

/// Chess.com starts with the winner's name, which may have any word in it, and goes on in the
/// language of whoever saved the game.
std::string without_winner(std::string tag, const chess::PgnTags& tags) {
  if (const size_t verb = tag.rfind(" won "); verb != std::string::npos) return tag.substr(verb);
  if (std::ranges::count(tag, ' ') < 2) return tag;
  for (const char* side : {"White", "Black"}) {
    const std::string name = lowered(tags[side]);
    if (tag.starts_with(name + ' ')) return tag.substr(name.size());
  }
  return tag;
}

}  // namespace

const std::vector<std::string>& termination_names() {
  static const std::vector<std::string> names = {"normal",    "adjudication", "time",
                                                 "abandoned", "infraction",   "unknown"};
  return names;
}

Termination termination_of(const chess::PgnGame& game) {
  const std::string tag = without_winner(lowered(game.tags["Termination"]), game.tags);
  if (has_any(tag, {"time", "flag", "temps", "tiempo", "tempo", "zeit", "времени"}))
    return Termination::kTime;
  // In French and Spanish, this is a resignation.
  if (has_any(tag, {"par abandon", "por abandono"})) return Termination::kNormal;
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
