#include "tabiya/app/play/precision_flag.h"

#include <fmt/core.h>

namespace tabiya::app {

using leela::Precision;

PrecisionFlag::PrecisionFlag(Command& command, Precision usual_precision, Rules flag_rules)
    : Choice(command, "--precision", choice("TYPE", {"auto", "f32"}),
             fmt::format("f32, or auto: the fastest that keeps the net's choices (default: {})",
                         usual_precision == Precision::kAuto ? "auto" : "f32"),
             std::move(flag_rules)),
      usual(usual_precision) {}

Precision PrecisionFlag::get() const {
  if (!has_value()) return usual;
  return value() == "auto" ? Precision::kAuto : Precision::kF32;
}

}  // namespace tabiya::app
