#pragma once

// Several ResNets side by side, as one wider net that lc0 plays.

#include <cstdint>
#include <span>

#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {

/// Whether that many nets of this model can be joined. It must be a ResNet with a convolutional
/// policy head, and a small one, since evaluation's cost grows with the square of the width.
bool can_join(const ModelSpec& model, int64_t count);

/// Returns a net whose policy logits are the mean of the nets', and which is otherwise like the
/// first. They have one model. A single net of any model is returned as it is.
Net joined_net(std::span<const Net> nets);

}  // namespace tabiya::leela
