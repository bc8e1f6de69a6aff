#include "tabiya/engine/tree/path.h"

namespace tabiya {

std::string Path::slashed() const {
  std::string text;
  for (const Segment& segment : segments) {
    if (&segment != segments.data()) text += '/';
    const auto* key = std::get_if<std::string>(&segment);
    text += key != nullptr ? *key : std::to_string(std::get<size_t>(segment));
  }
  return text;
}

std::string Path::dotted() const {
  std::string text;
  for (const Segment& segment : segments) {
    if (const auto* key = std::get_if<std::string>(&segment)) {
      if (&segment != segments.data()) text += '.';
      text += *key;
    } else {
      text.append("[").append(std::to_string(std::get<size_t>(segment))).append("]");
    }
  }
  return text;
}

}  // namespace tabiya
