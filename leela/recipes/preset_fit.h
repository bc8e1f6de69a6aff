#pragma once

// Fits a preset's plan to the games and the machine. It writes nothing.

#include <cstdint>
#include <filesystem>

#include "tabiya/engine/tensor/tensor.h"
#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

DType fastest_dtype(Device device);

/// Looks at the plan's folder of games, and sets how many there are, what they hold, and which
/// shares can be held out. Throws an Error unless the folder has a usable game.
void fit_to_games(PresetPlan& plan, const ConfigOverrides& overrides, RunListener& listener);

/// Throws an Error unless the folder has a usable game.
void require_games(const std::filesystem::path& folder, RunListener& listener);

/// Returns how many steps fit into `seconds`, of which `used` have passed, judged by a few steps on
/// throwaway weights. These read `games`, the run's own loader, which may be slower than the device
/// since it reads several positions for each that it passes on.
int64_t steps_within(double seconds, double used, const Config& config, const LoaderSpec& games,
                     Device device);

}  // namespace tabiya::leela
