#pragma once

// A convolution as products with gathered patches, for whatever a backend has no better way for.

#include "tabiya/engine/backends/backend.h"

namespace tabiya {

void run_on_patches(Backend& backend, const kernel::Convolution& args);
void run_on_patches(Backend& backend, const kernel::ConvolutionBackward& args);

}  // namespace tabiya
