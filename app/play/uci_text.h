#pragma once

// What a UCI engine says. Each text is whole lines.

#include <string>

#include "tabiya/leela/play/engine_options.h"
#include "tabiya/leela/search/result.h"

namespace tabiya::app {

/// The answer to `uci`. The options' present values are given as their defaults.
std::string uci_identity(const leela::EngineOptions& options);
std::string uci_message(const std::string& message);
std::string uci_info(const leela::SearchResult& result, const chess::Position& root,
                     const leela::EngineOptions& options);
std::string uci_best_move(const leela::SearchResult& result, const chess::Position& root,
                          const leela::EngineOptions& options);

}  // namespace tabiya::app
