#pragma once

#include <cstdint>
#include <string>

#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// A loader whose one output has every game of `folder`, rescored as `like` rescores for training,
/// or with the defaults if that has no stages and the folder has whole games. It has the input
/// format of `like`.
LoaderSpec all_games_in(const std::string& folder, int64_t batch_size, const LoaderSpec& like,
                        RunListener& listener);

}  // namespace tabiya::leela
