#pragma once

#include "tabiya/app/cli/command.h"
#include "tabiya/engine/tensor/device.h"

namespace tabiya::app {

/// Times the kernels between start() and finish(), if these flags ask for it.
struct ProfileFlags {
  Command& command;
  Switch table{command, "--profile", "Also report the time, GFLOP/s and share of each op"};
  Output trace{command, "--trace", "FILE",
               "Write each thread's first ops as a .json trace for Perfetto"};

  /// Call it before the work.
  void claim() const;
  void start(Device device) const;
  /// Writes the trace. Returns the table, which is empty without --profile.
  Report finish(Device device) const;
};

}  // namespace tabiya::app
