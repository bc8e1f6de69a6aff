#pragma once

#include "tabiya/leela/infer/net_input.h"

namespace tabiya::leela {

inline constexpr int kTrialPositions = 128;

/// Returns one of kTrialPositions fixed positions. Even the first few cover all phases of a game.
NetInput trial_position(int index, InputFormat format);

}  // namespace tabiya::leela
