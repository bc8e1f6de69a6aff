#pragma once

// The kernels of convolutional nets. The rules of kernels.h hold, and "wide" is the accumulation
// type, as there.

#include "tabiya/engine/backends/arguments.h"
#include "tabiya/engine/tensor/activation.h"

namespace tabiya::arguments {

/// y = f(x ⋆ weights + bias): a cross-correlation, padded with zeros to keep the height and the
/// width. A backend may use an equivalent algorithm such as Winograd's, so a NaN or an infinity may
/// spread over its image. A GPU may round the sums to y's type before the bias.
template <class A>
struct Convolution {
  In<A> x;  ///< Float [n, height, width, in], with no empty axis.
  /// [k, k, in, out] with an odd k. It has x's type; or with a half x it may be f32, and then it
  /// may be rounded.
  In<A> weights;
  In<A> bias;  ///< Optional, wide [out].
  Activation activation = Activation::kIdentity;
  Out<A> y;           ///< [n, height, width, out], of x's type.
  Out<A> derivative;  ///< Optional, like y, with an activation: f' at the same argument.
  TABIYA_KERNEL("convolution", x, weights, bias, activation, y, derivative)
};

/// The gradients of a convolution, given dz, the gradient of its sums. Both destinations are
/// optional. A GPU may round the sums of each to x's type.
template <class A>
struct ConvolutionBackward {
  In<A> x;
  In<A> weights;
  In<A> dz;  ///< Like y.
  Into<A> dx;
  Into<A> dweights;
  TABIYA_KERNEL("convolution backward", x, weights, dz, dx, dweights)
};

// The next two take floats [n, pixels, channels] of one type. Their coefficients are wide
// [groups, channels], where the groups divide n, and image i takes row i mod groups.

/// With v = x - centre, and w = dy * derivative, or w = v if there is no dy: over each image's
/// pixels, sums = Σ w and products = Σ w v.
template <class A>
struct PixelSums {
  In<A> x;
  In<A> centre;      ///< Optional.
  In<A> dy;          ///< Optional.
  In<A> derivative;  ///< Optional, with dy.
  Out<A> sums;       ///< Wide [n, channels]
  Out<A> products;   ///< Wide [n, channels]
  In<A> scale;
  Into<A> scaled;  ///< Fused, optional, like x: w * scale.
  TABIYA_KERNEL("pixel sums", x, centre, dy, derivative, sums, products, scale, scaled)
};

/// y = f(a * a_derivative * a_scale + b * b_scale + offset)
template <class A>
struct ScaleChannels {
  In<A> a;
  In<A> a_derivative;  ///< Optional, like a.
  In<A> a_scale;
  In<A> b;        ///< Optional, like a.
  In<A> b_scale;  ///< Optional.
  In<A> offset;   ///< Optional.
  /// Anything but the identity needs Write::kOverwrite.
  Activation activation = Activation::kIdentity;
  Into<A> y;
  Out<A> derivative;  ///< Optional, like y, with an activation: f' at the same argument.
  TABIYA_KERNEL("scale channels", a, a_derivative, a_scale, b, b_scale, offset, activation, y,
                derivative)
};

}  // namespace tabiya::arguments
