// The kernels that treat all pixels of a channel alike.

#include "tabiya/engine/backends/cuda/library/activation.cuh"

namespace tabiya::cuda {
namespace {

template <class W>
TABIYA_DEVICE W coefficient(const Array& all, int64_t image, int64_t channel, int64_t channels,
                            W otherwise) {
  if (!all) return otherwise;
  return elements<W>(all)[divide(image, all.dim(0)).rest * channels + channel];
}

/// A thread takes one channel of one image.
template <class T>
__global__ void __launch_bounds__(kThreads) pixel_sums(call::PixelSums args) {
  using W = Wide<T>;
  for (int64_t own = thread_index(); own < args.sums.size(); own += thread_total()) {
    const auto [image, channel] = divide(own, args.x.dim(2));
    const W centre = coefficient<W>(args.centre, image, channel, args.x.dim(2), 0);
    W sum = 0;
    W product = 0;
    for (int64_t pixel = 0; pixel < args.x.dim(1); ++pixel) {
      const int64_t at = (image * args.x.dim(1) + pixel) * args.x.dim(2) + channel;
      const W v = convert<W>(elements<T>(args.x)[at]) - centre;
      W w = args.dy.data != nullptr ? convert<W>(elements<T>(args.dy)[at]) : v;
      if (args.derivative.data != nullptr) w *= convert<W>(elements<T>(args.derivative)[at]);
      sum += w;
      product += w * v;
    }
    elements<W>(args.sums)[own] = sum;
    elements<W>(args.products)[own] = product;
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2) scale_channels(call::ScaleChannels args) {
  using W = Wide<T>;
  const int64_t count = args.a.size();
  for (int64_t at = thread_index(); at < count; at += thread_total()) {
    const auto [row, channel] = divide(at, args.a.dim(2));
    const int64_t image = divide(row, args.a.dim(1)).whole;
    W a = convert<W>(elements<T>(args.a)[at]);
    if (args.a_derivative.data != nullptr) a *= convert<W>(elements<T>(args.a_derivative)[at]);
    Pack<W, 1> value;
    value[0] = a * coefficient<W>(args.a_scale, image, channel, args.a.dim(2), 1) +
               coefficient<W>(args.offset, image, channel, args.a.dim(2), 0);
    if (args.b.data != nullptr) {
      value[0] += convert<W>(elements<T>(args.b)[at]) *
                  coefficient<W>(args.b_scale, image, channel, args.a.dim(2), 1);
    }
    Pack<W, 1> derivative;
    evaluate_all(args.activation, value, derivative);
    store_one(value[0], elements<T>(args.y) + at, args.y.add);
    if (args.derivative.data != nullptr)
      store_one(derivative[0], elements<T>(args.derivative) + at);
  }
}

}  // namespace

void execute(Stream& stream, const call::PixelSums& args) {
  with_float(args.x.dtype, [&]<class T>(T*) {
    stream.launch(pixel_sums<T>, {stream.blocks_for(args.sums.size())}, args);
  });
}

void execute(Stream& stream, const call::ScaleChannels& args) {
  with_float(args.a.dtype, [&]<class T>(T*) {
    stream.launch(scale_channels<T>, {stream.blocks_for(args.a.size())}, args);
  });
}

}  // namespace tabiya::cuda
