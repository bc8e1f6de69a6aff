#pragma once

#include "tabiya/engine/distributed/group.h"
#include "tabiya/leela/run/ranks/fingerprint.h"
#include "tabiya/leela/run/ranks/share.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

class Leader;

/// This process's place among the ranks that train together. The default is a process that is
/// alone.
struct RankJob {
  distributed::Group* group = nullptr;
  Leader* leader = nullptr;  ///< Only rank 0 has one.
  Fingerprint flags;         ///< The flags that all ranks must have in common.

  int ranks() const { return group == nullptr ? 1 : group->size(); }
  /// Returns how many of the ranks share this host's memory.
  int ranks_on_host() const;
  int rank_on_host() const;
  RankShare share(const Config& config) const;
  /// What this rank must have in common with the others, besides the text of its config.
  Fingerprint fingerprint(const Config& config) const;
};

// All ranks must call these two.

/// Rank 0 warns if the launcher has left a rank one core of several.
void warn_if_pinned(distributed::Group& group, RunListener& listener);

/// Returns one thread count for all ranks, since the slowest rank sets the speed, and equal counts
/// round identically.
int fair_threads(distributed::Group& group);

}  // namespace tabiya::leela
