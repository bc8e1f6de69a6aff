#pragma once

#include "tabiya/leela/train/devices.h"

namespace tabiya::app {

/// If several GPUs are chosen, runs this program's own command under mpirun with one rank for each,
/// passes the stop signals on, and throws Exit with its status.
void launch_on_gpus(const leela::DeviceChoice& choice);

}  // namespace tabiya::app
