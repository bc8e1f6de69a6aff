#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tabiya/leela/config/loader_spec.h"
#include "tabiya/leela/loader/splitter.h"
#include "tabiya/leela/records/rescore.h"

namespace tabiya::leela {

/// The stages that lead to one output of the graph, in the order in which games pass them.
struct Chain {
  std::string directory;
  std::vector<Share> shares;
  std::string pool_name;
  int64_t window = 0;
  std::vector<RescoreOptions> rescorers;
  float rate = 1;
  std::vector<int64_t> reservoirs;
  int64_t batch_size = 0;
};

Chain chain_to(const LoaderSpec& spec, Port output);

}  // namespace tabiya::leela
