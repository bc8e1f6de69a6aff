#pragma once

// How ranks share a host's cores. All ranks call these alike.

#include "tabiya/engine/distributed/group.h"

namespace tabiya::app {

/// Rank 0 warns if the launcher has left a rank one core of several.
void warn_if_pinned(distributed::Group& group);

/// The same for all ranks, since the slowest sets the pace and equal counts round alike.
int fair_threads(distributed::Group& group);

}  // namespace tabiya::app
