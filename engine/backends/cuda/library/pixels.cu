// The kernels that treat all pixels of a channel alike: batch norm and squeeze-excitation.

#include <numeric>

#include "tabiya/engine/backends/cuda/library/activation.cuh"
#include "tabiya/engine/backends/cuda/library/columns.cuh"

namespace tabiya::cuda {
namespace {

/// The number of blocks that share a multiprocessor. A thread holds several packs of coefficients
/// and of inputs, and those of f32 are twice as large.
template <class T>
constexpr int kResidentBlocks = sizeof(T) == 2 ? 2 : 1;

#define TABIYA_PIXEL_KERNEL \
  template <class T, int N> \
  __global__ void __launch_bounds__(kThreads, kResidentBlocks<T>)

TABIYA_PIXEL_KERNEL pixel_sums(call::PixelSums args, ColumnGrid grid) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Columns<T, N> own(grid);
  const Values centre = own.coefficients(args.centre);
  const Values scale = own.coefficients(args.scale);
  Values sums[2] = {};
  own.for_each_row({elements<T>(args.x), elements<T>(args.dy), elements<T>(args.derivative)},
                   [&](Values(&in)[3], int64_t at) {
#pragma unroll
                     for (int i = 0; i < N; ++i) {
                       const W v = in[0][i] - centre[i];
                       const W w = (args.dy ? in[1][i] : v) * (args.derivative ? in[2][i] : 1);
                       sums[0][i] += w;
                       sums[1][i] += w * v;
                       in[0][i] = w * scale[i];
                     }
                     if (args.scaled) store(in[0], elements<T>(args.scaled) + at, args.scaled.add);
                   });
  own.sum(sums, [&](int64_t channel, const auto& totals) {
    elements<W>(args.sums)[own.group * grid.n + channel] = totals[0];
    elements<W>(args.products)[own.group * grid.n + channel] = totals[1];
  });
}

TABIYA_PIXEL_KERNEL scale_channels(call::ScaleChannels args, ColumnGrid grid) {
  using Values = Pack<Wide<T>, N>;
  const Columns<T, N> own(grid);
  const Values a_scale = own.coefficients(args.a_scale, 1);
  const Values b_scale = own.coefficients(args.b_scale, 1);
  const Values offset = own.coefficients(args.offset);
  own.for_each_row({elements<T>(args.a), elements<T>(args.a_derivative), elements<T>(args.b)},
                   [&](Values(&in)[3], int64_t at) {
#pragma unroll
                     for (int i = 0; i < N; ++i) {
                       if (args.a_derivative) in[0][i] *= in[1][i];
                       in[0][i] = in[0][i] * a_scale[i] + offset[i];
                       if (args.b) in[0][i] += in[2][i] * b_scale[i];
                     }
                     Values derivatives;
                     evaluate_all(args.activation, in[0], derivatives);
                     store(in[0], elements<T>(args.y) + at, args.y.add);
                     if (args.derivative) store(derivatives, elements<T>(args.derivative) + at);
                   });
}

/// The sums are taken around the group's first value, so that a large mean does not cancel.
template <class T, int N>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T> + 1)
    channel_moments(call::ChannelMoments args, ColumnGrid grid) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Columns<T, N> own(grid);
  const T* const first = elements<T>(args.x) + own.group * grid.pixels * grid.n;
  const Values centre = own.exists() ? load<N>(first + own.column) : Values{};
  Values sums[2] = {};
  own.for_each_row({elements<T>(args.x)}, [&](Values(&in)[1], int64_t) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const W v = in[0][i] - centre[i];
      sums[0][i] += v;
      sums[1][i] += v * v;
    }
  });
  own.sum(sums, [&](int64_t channel, const auto& totals) {
    const W shift = totals[0] / static_cast<W>(grid.rows);
    const W variance = totals[1] / static_cast<W>(grid.rows) - shift * shift;
    elements<W>(args.mean)[own.group * grid.n + channel] = convert<W>(first[channel]) + shift;
    elements<W>(args.variance)[own.group * grid.n + channel] = at_least(variance, 0);
  });
}

/// Turns `dy` into the gradient before the activation of x * factor + offset.
template <class W, int N>
TABIYA_DEVICE void pull_through_affine(Activation activation, Pack<W, N> x,
                                       const Pack<W, N>& factor, const Pack<W, N>& offset,
                                       Pack<W, N>& dy) {
  if (activation == Activation::kIdentity) return;
#pragma unroll
  for (int i = 0; i < N; ++i) x[i] = x[i] * factor[i] + offset[i];
  pull_through(activation, x, dy);
}

TABIYA_PIXEL_KERNEL batch_norm_sums(call::BatchNormBackward args, ColumnGrid grid) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Columns<T, N> own(grid);
  const Values mean = own.coefficients(args.mean);
  const Values factor = own.coefficients(args.factor);
  const Values offset = own.coefficients(args.offset);
  Values sums[2] = {};
  own.for_each_row({elements<T>(args.x), elements<T>(args.dy)}, [&](Values(&in)[2], int64_t) {
    pull_through_affine(args.activation, in[0], factor, offset, in[1]);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      sums[0][i] += in[1][i];
      sums[1][i] += in[1][i] * (in[0][i] - mean[i]);
    }
  });
  own.sum(sums, [&](int64_t channel, const auto& totals) {
    const int64_t at = own.group * grid.n + channel;
    elements<W>(args.dbias)[at] = totals[0];
    elements<W>(args.dscale)[at] = totals[1] * elements<W>(args.inverse_deviation)[at];
  });
}

TABIYA_PIXEL_KERNEL batch_norm_input(call::BatchNormBackward args, ColumnGrid grid) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Columns<T, N> own(grid);
  const Values mean = own.coefficients(args.mean);
  const Values factor = own.coefficients(args.factor);
  const Values offset = own.coefficients(args.offset);
  const Values inverse = own.coefficients(args.inverse_deviation);
  Values through_mean = own.coefficients(args.dbias);
  Values through_variance = own.coefficients(args.dscale);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    through_mean[i] /= static_cast<W>(grid.rows);
    through_variance[i] *= inverse[i] / static_cast<W>(grid.rows);
  }
  own.for_each_row({elements<T>(args.x), elements<T>(args.dy)}, [&](Values(&in)[2], int64_t at) {
    pull_through_affine(args.activation, in[0], factor, offset, in[1]);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      in[1][i] =
          factor[i] * (in[1][i] - through_mean[i] - (in[0][i] - mean[i]) * through_variance[i]);
    }
    store(in[1], elements<T>(args.dx) + at, args.dx.add);
  });
}

/// The scale and the shift of a thread's channels. Each group is one image.
template <class T, int N>
struct Gates {
  Pack<Wide<T>, N> scale = {};
  Pack<Wide<T>, N> shift = {};

  TABIYA_DEVICE Gates(const Columns<T, N>& own, const Elements& gates, int64_t channels) {
    if (!own.exists()) return;
    const T* const first = elements<T>(gates) + own.group * 2 * channels + own.column;
    scale = load<N>(first);
    shift = load<N>(first + channels);
#pragma unroll
    for (int i = 0; i < N; ++i) scale[i] = sigmoid(scale[i]).value;
  }

  /// Adds the gated x to `skip`.
  TABIYA_DEVICE void add(const Pack<Wide<T>, N>& x, Pack<Wide<T>, N>& skip) const {
#pragma unroll
    for (int i = 0; i < N; ++i) skip[i] += x[i] * scale[i] + shift[i];
  }
};

TABIYA_PIXEL_KERNEL excite(call::Excite args, ColumnGrid grid) {
  using Values = Pack<Wide<T>, N>;
  const Columns<T, N> own(grid);
  const Gates<T, N> gates(own, args.gates, grid.n);
  own.for_each_row({elements<T>(args.x), elements<T>(args.skip)}, [&](Values(&in)[2], int64_t at) {
    gates.add(in[0], in[1]);
    Values derivatives;
    evaluate_all(args.activation, in[1], derivatives);
    store(in[1], elements<T>(args.y) + at);
  });
}

TABIYA_PIXEL_KERNEL excite_backward(call::ExciteBackward args, ColumnGrid grid) {
  using W = Wide<T>;
  using Values = Pack<W, N>;
  const Columns<T, N> own(grid);
  const Gates<T, N> gates(own, args.gates, grid.n);
  Values sums[2] = {};
  own.for_each_row({elements<T>(args.x), elements<T>(args.skip), elements<T>(args.dy)},
                   [&](Values(&in)[3], int64_t at) {
                     Values& dz = in[2];
                     gates.add(in[0], in[1]);
                     pull_through(args.activation, in[1], dz);
                     if (args.dskip) store(dz, elements<T>(args.dskip) + at, args.dskip.add);
#pragma unroll
                     for (int i = 0; i < N; ++i) {
                       sums[0][i] += dz[i] * in[0][i];
                       sums[1][i] += dz[i];
                       dz[i] *= gates.scale[i];
                     }
                     if (args.dx) store(dz, elements<T>(args.dx) + at, args.dx.add);
                   });
  if (!args.dgates) return;
  own.sum(sums, [&](int64_t channel, const auto& totals) {
    const int64_t at = own.group * 2 * grid.n + channel;
    const W derivative = sigmoid(convert<W>(elements<T>(args.gates)[at])).derivative;
    store_one(totals[0] * derivative, elements<T>(args.dgates) + at, args.dgates.add);
    store_one(totals[1], elements<T>(args.dgates) + at + grid.n, args.dgates.add);
  });
}

/// Calls `visit` with a null pointer to the pack that suits all arrays of the call.
template <class Args, class Visit>
void with_pack_for(Stream& stream, const Args& args, const Array& x, const Visit& visit) {
  bool packed = true;
  arguments::for_each_field(args, [&]<class Field>(std::string_view, const Field& field) {
    if constexpr (std::is_base_of_v<Array, Field>)
      packed = packed && can_pack(stream, x.dim(2), {field});
  });
  with_pack(x.dtype, packed, visit);
}

}  // namespace

void execute(Stream& stream, const call::PixelSums& args) {
  with_pack_for(stream, args, args.x, [&]<class T, int N>(Pack<T, N>*) {
    launch_columns<T, N>(stream, pixel_sums<T, N>, args, images_of(args.x, args.x.dim(0)), 2,
                         kResidentBlocks<T>);
  });
}

void execute(Stream& stream, const call::ScaleChannels& args) {
  // Images that share all their coefficients form a group.
  int64_t groups = 1;
  for (const Array* table : {&args.a_scale, &args.b_scale, &args.offset}) {
    if (*table) groups = std::lcm(groups, table->dim(0));
  }
  with_pack_for(stream, args, args.a, [&]<class T, int N>(Pack<T, N>*) {
    launch_columns<T, N>(stream, scale_channels<T, N>, args, images_of(args.a, groups), 0,
                         kResidentBlocks<T>);
  });
}

void execute(Stream& stream, const call::ChannelMoments& args) {
  with_pack_for(stream, args, args.x, [&]<class T, int N>(Pack<T, N>*) {
    launch_columns<T, N>(stream, channel_moments<T, N>, args, images_of(args.x, args.mean.dim(0)),
                         2, kResidentBlocks<T> + 1);
  });
}

void execute(Stream& stream, const call::BatchNormBackward& args) {
  const Images images = images_of(args.x, args.mean.dim(0));
  with_pack_for(stream, args, args.x, [&]<class T, int N>(Pack<T, N>*) {
    launch_columns<T, N>(stream, batch_norm_sums<T, N>, args, images, 2, kResidentBlocks<T>);
    if (args.dx)
      launch_columns<T, N>(stream, batch_norm_input<T, N>, args, images, 0, kResidentBlocks<T>);
  });
}

void execute(Stream& stream, const call::Excite& args) {
  with_pack_for(stream, args, args.x, [&]<class T, int N>(Pack<T, N>*) {
    launch_columns<T, N>(stream, excite<T, N>, args, images_of(args.x, args.x.dim(0)), 0,
                         kResidentBlocks<T>);
  });
}

void execute(Stream& stream, const call::ExciteBackward& args) {
  with_pack_for(stream, args, args.x, [&]<class T, int N>(Pack<T, N>*) {
    launch_columns<T, N>(stream, excite_backward<T, N>, args, images_of(args.x, args.x.dim(0)), 2,
                         kResidentBlocks<T>);
  });
}

}  // namespace tabiya::cuda
