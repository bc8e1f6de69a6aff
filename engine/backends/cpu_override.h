#pragma once

#include "tabiya/engine/backends/backend.h"

namespace tabiya {

/// While it lives, this thread's calls to the CPU go to `backend`.
class CpuOverride {
 public:
  explicit CpuOverride(Backend& backend);
  ~CpuOverride();
  CpuOverride(const CpuOverride&) = delete;
  CpuOverride& operator=(const CpuOverride&) = delete;

 private:
  Backend* previous_;
};

}  // namespace tabiya
