#pragma once

#include "tabiya/leela/loader/loader.h"

namespace tabiya::leela {

inline void throw_if_stopped(const LoaderOptions& options) {
  if (options.stop != nullptr && options.stop->load()) throw Interrupted();
}

}  // namespace tabiya::leela
