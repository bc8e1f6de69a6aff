#pragma once

// The kernels that only a backend which fuses() has. On a GPU, launches and memory traffic cost
// more than arithmetic, so an op asks for one of these where it would otherwise call several
// kernels, or keep an array that can be computed again. The rules of kernels.h hold.

#include <span>

#include "tabiya/engine/backends/arguments.h"
#include "tabiya/engine/tensor/activation.h"

namespace tabiya::arguments {

template <class A>
struct Copy;

/// Copies into floats. No output overlaps another array. A copy without an x
/// writes zeros.
template <class A>
struct Copies {
  std::span<const Copy<A>> copies;
  TABIYA_KERNEL("copies", copies)
};

/// Takes the gradient of a dense layer's result back to the argument of the activation before that
/// layer: dz = scale * dy weights^T * f'(argument), and dbias = the column sums of dz. The matmul's
/// result may be rounded before it meets f'.
template <class A>
struct HiddenGradient {
  Activation activation;  ///< Not the identity.
  In<A> dy;               ///< Float [rows, k]
  In<A> weights;          ///< [n, k], as Matmul takes its b.
  double scale = 1;
  In<A> argument;  ///< [rows, n], of dy's type.
  Out<A> dz;       ///< Like argument.
  Into<A> dbias;   ///< Optional, any float type, [n].
  TABIYA_KERNEL("hidden gradient", activation, dy, weights, scale, argument, dz, dbias)
};

// The next four take floats [n, pixels, channels] of one type, with no empty axis. Image i is in
// group i mod groups, and the groups divide n.

/// The mean and the biased variance of each channel, over the images of each group.
template <class A>
struct ChannelMoments {
  In<A> x;
  Out<A> mean;      ///< Wide [groups, channels]
  Out<A> variance;  ///< Like mean.
  TABIYA_KERNEL("channel moments", x, mean, variance)
};

/// The gradient of y = f(x * factor + offset), where factor = scale * inverse_deviation and
/// offset = bias - mean * factor, through x and through its moments. With dz = dy f' and
/// v = (x - mean) * inverse_deviation, and with sums over the m values of each group's channel:
///
///   dbias = Σ dz;  dscale = Σ dz v;  dx = factor * (dz - (dbias + v dscale) / m)
template <class A>
struct BatchNormBackward {
  Activation activation;
  In<A> x;
  In<A> dy;
  In<A> mean;  ///< Wide [groups, channels], like the five arrays that follow.
  In<A> inverse_deviation;
  In<A> factor;
  In<A> offset;
  Out<A> dscale;
  Out<A> dbias;
  Into<A> dx;  ///< Optional.
  TABIYA_KERNEL("batch norm backward", activation, x, dy, mean, inverse_deviation, factor, offset,
                dscale, dbias, dx)
};

/// y = f(skip + x * sigmoid(g) + shift), where each image's row of `gates` holds g and then shift.
template <class A>
struct Excite {
  Activation activation;
  In<A> x;
  In<A> gates;  ///< [n, 2 * channels], of x's type.
  In<A> skip;
  Out<A> y;
  TABIYA_KERNEL("excite", activation, x, gates, skip, y)
};

template <class A>
struct ExciteBackward {
  Activation activation;
  In<A> x;
  In<A> gates;
  In<A> skip;
  In<A> dy;
  Into<A> dx;  ///< Optional, as are the two others.
  Into<A> dgates;
  Into<A> dskip;
  TABIYA_KERNEL("excite backward", activation, x, gates, skip, dy, dx, dgates, dskip)
};

}  // namespace tabiya::arguments

#define TABIYA_FOR_EACH_FUSED_KERNEL(X) \
  X(Copies) X(HiddenGradient) X(ChannelMoments) X(BatchNormBackward) X(Excite) X(ExciteBackward)
