#pragma once

// Ops that treat all pixels of a channel alike, for floats [n, ..., channels]. Internal.

#include <utility>

#include "tabiya/engine/backends/backend.h"

namespace tabiya {

/// The mean over each image's pixels: [n, channels], of x's type.
Tensor pixel_mean(const Tensor& x);

/// activation(skip + x * sigmoid(g) + shift), where `skip` is like x, and each image's row of
/// `gates` [n, 2 * channels] holds g and then the shift.
Tensor excite(const Tensor& x, const Tensor& gates, const Tensor& skip, Activation activation);

/// x * factor + offset, for weights that have the shape of one entry of the batch.
Tensor gate(const Tensor& x, const Tensor& factor, const Tensor& offset);

// The helpers below are for other ops, and are not recorded on the tape.

/// `x` as a contiguous [n, pixels, channels]. An undefined tensor stays undefined.
Tensor as_images(const Tensor& x);
inline Destination as_images(const Destination& to) { return {as_images(to.tensor), to.mode}; }
/// Runs the kernel on these inputs, and returns its sums and its products.
std::pair<Tensor, Tensor> pixel_sums(kernel::PixelSums inputs);

}  // namespace tabiya
