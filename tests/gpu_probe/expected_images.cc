#include "tests/gpu_probe/expectations.h"

namespace tabiya::probe {
namespace {

/// The indices of an array [n, pixels, channels], and of a table [groups, channels] for it.
struct Images {
  int64_t n, pixels, channels, groups;

  Images(const Array& x, int64_t group_count)
      : n(x.dim(0)), pixels(x.dim(1)), channels(x.dim(2)), groups(group_count) {}

  int64_t count() const { return n / groups * pixels; }
  int64_t entry_of(int64_t i) const {
    return i / channels / pixels % groups * channels + i % channels;
  }
  /// Sums `term` over the elements that belong to an entry of the table.
  double total(int64_t entry, const auto& term) const {
    return sum(count(), [&](int64_t j) {
      return term(((j / pixels * groups + entry / channels) * pixels + j % pixels) * channels +
                  entry % channels);
    });
  }
};

class ImageDefinitions : public Expectations {
 public:
  using Expectations::Expectations;

  void define(const auto& /*args*/) {}

  void define(const call::Convolution& args) { convolution(args.x, args.weights, args.y, args.y); }

  void define(const call::ConvolutionBackward& args) {
    if (args.dx) return convolution(args.dx, args.weights, args.dz, args.dx);
    convolution(args.x, args.dweights, args.dz, args.dweights);
  }

  /// `result` is one of the three other arrays.
  void convolution(const Array& images, const Array& filter, const Array& sums,
                   const Array& result) {
    const int64_t k = filter.dim(0), taps = k * k, in = filter.dim(2), out = filter.dim(3);
    const int64_t height = images.dim(1), width = images.dim(2), pixels = images.size() / in;
    // Returns the pixel at `direction` times a tap's offset, or -1 past the edge.
    const auto neighbour = [=](int64_t pixel, int64_t tap, int direction) -> int64_t {
      const int64_t down = direction * (tap / k - k / 2), right = direction * (tap % k - k / 2);
      const int64_t row = pixel / width % height + down;
      const int64_t column = pixel % width + right;
      if (row < 0 || row >= height || column < 0 || column >= width) return -1;
      return pixel + down * width + right;
    };
    const Values x = in_.normal(images), weights = in_.normal(filter), y = in_.normal(sums);
    const auto forward = [=](int64_t i) {
      return sum(taps * in, [&](int64_t j) {
        const int64_t from = neighbour(i / out, j / in, 1);
        return from < 0 ? 0 : x[from * in + j % in] * weights[i % out * taps * in + j];
      });
    };
    const auto input_gradient = [=](int64_t i) {
      return sum(out * taps, [&](int64_t j) {
        const int64_t to = neighbour(i / in, j % taps, -1);
        return to < 0 ? 0 : y[to * out + j / taps] * weights[j * in + i % in];
      });
    };
    const auto weight_gradient = [=](int64_t i) {
      return sum(pixels, [&](int64_t to) {
        const int64_t from = neighbour(to, i / in % taps, 1);
        return from < 0 ? 0 : x[from * in + i % in] * y[to * out + i / in / taps];
      });
    };
    if (&result == &sums) {
      dense(sums, pixels * out, forward, kLongSumTolerance);
    } else if (&result == &images) {
      dense(images, pixels * in, input_gradient, kLongSumTolerance);
    } else {
      dense(filter, out * taps * in, weight_gradient, kLongSumTolerance);
    }
  }

  void define(const call::PixelSums& args) {
    const int64_t n = args.x.dim(0), pixels = args.x.dim(1), channels = args.x.dim(2);
    const Values x = in_.normal(args.x), centre = in_.normal(args.centre);
    const Values dy = in_.normal(args.dy),
                 derivative = in_.normal(args.derivative, /*if_absent=*/1);
    const auto total = [=](int64_t i, bool times_v) {
      const int64_t image = i / channels, channel = i % channels;
      return sum(pixels, [&](int64_t pixel) {
        const int64_t at = (image * pixels + pixel) * channels + channel;
        const double v =
            x[at] - centre[image % (args.centre ? args.centre.dim(0) : 1) * channels + channel];
        return (dy.exists() ? dy[at] : v) * derivative[at] * (times_v ? v : 1);
      });
    };
    const Values scale = in_.normal(args.scale);
    elementwise(args.scaled, [=](int64_t i) {
      return dy[i] * derivative[i] * scale[Images(args.x, args.scale.dim(0)).entry_of(i)];
    });
    dense(args.sums, n * channels, [=](int64_t i) { return total(i, false); });
    dense(args.products, n * channels, [=](int64_t i) { return total(i, true); });
  }

  void define(const call::ScaleChannels& args) {
    const int64_t n = args.a.dim(0), pixels = args.a.dim(1), channels = args.a.dim(2);
    const auto coefficients = [&](const Array& all, double if_absent) {
      return [=, values = in_.normal(all, if_absent)](int64_t i) {
        return values[i / channels / pixels % (all ? all.dim(0) : 1) * channels + i % channels];
      };
    };
    const Values a = in_.normal(args.a),
                 a_derivative = in_.normal(args.a_derivative, /*if_absent=*/1);
    const Values b = in_.normal(args.b);
    const auto a_scale = coefficients(args.a_scale, 1), b_scale = coefficients(args.b_scale, 1);
    const auto offset = coefficients(args.offset, 0);
    const auto at = [=](int64_t i) {
      return reference_activation(
          args.activation, a[i] * a_derivative[i] * a_scale(i) + b[i] * b_scale(i) + offset(i));
    };
    const int64_t count = n * pixels * channels;
    dense(args.y, count, [=](int64_t i) { return at(i).value; });
    dense(args.derivative, count, [=](int64_t i) { return at(i).derivative; });
  }

  void define(const call::ChannelMoments& args) {
    const Images images(args.x, args.mean.dim(0));
    const Formula x = by_index(args.x);
    const auto mean = [=](int64_t entry) { return images.total(entry, x) / images.count(); };
    elementwise(args.mean, mean, kLongSumTolerance);
    elementwise(args.variance, [=](int64_t entry) {
      const double centre = mean(entry);
      return images.total(entry, [&](int64_t i) { return std::pow(x(i) - centre, 2); }) /
             images.count();
    });
  }

  void define(const call::BatchNormBackward& args) {
    const Images images(args.x, args.mean.dim(0));
    const Values x = in_.normal(args.x), dy = in_.normal(args.dy), mean = in_.normal(args.mean);
    const Values inverse = in_.positive(args.inverse_deviation);
    const Values factor = in_.normal(args.factor), offset = in_.normal(args.offset);
    const auto dz = [=](int64_t i) {
      const int64_t entry = images.entry_of(i);
      return dy[i] *
             reference_activation(args.activation, x[i] * factor[entry] + offset[entry]).derivative;
    };
    const auto v = [=](int64_t i) {
      return (x[i] - mean[images.entry_of(i)]) * inverse[images.entry_of(i)];
    };
    const auto dbias = [=](int64_t entry) { return images.total(entry, dz); };
    const auto dscale = [=](int64_t entry) {
      return images.total(entry, [&](int64_t i) { return dz(i) * v(i); });
    };
    elementwise(args.dbias, dbias, kLongSumTolerance);
    elementwise(args.dscale, dscale, kLongSumTolerance);
    elementwise(args.dx, [=](int64_t i) {
      const int64_t entry = images.entry_of(i);
      return factor[entry] * (dz(i) - (dbias(entry) + v(i) * dscale(entry)) / images.count());
    });
  }

  void define(const call::Excite& args) {
    elementwise(args.y, [at = excited(args)](int64_t i) { return at(i).result.value; });
  }

  void define(const call::ExciteBackward& args) {
    const Images images(args.x, args.x.dim(0));
    const Values x = in_.normal(args.x), dy = in_.normal(args.dy);
    const auto at = excited(args);
    const auto dz = [=](int64_t i) { return dy[i] * at(i).result.derivative; };
    elementwise(args.dskip, dz);
    elementwise(args.dx, [=](int64_t i) { return dz(i) * at(i).gate.value; });
    elementwise(args.dgates, [=](int64_t j) {
      const bool is_shift = j / images.channels % 2 == 1;
      return images.total(
          j / images.channels / 2 * images.channels + j % images.channels,
          [&](int64_t i) { return is_shift ? dz(i) : dz(i) * x[i] * at(i).gate.derivative; });
    });
  }

 private:
  struct Excited {
    decltype(reference_activation({}, 0)) gate, result;
  };

  std::function<Excited(int64_t)> excited(const auto& args) {
    const Images images(args.x, args.x.dim(0));
    const Values x = in_.normal(args.x), gates = in_.normal(args.gates),
                 skip = in_.normal(args.skip);
    return [=](int64_t i) -> Excited {
      const int64_t at =
          images.entry_of(i) / images.channels * 2 * images.channels + i % images.channels;
      const auto gate = reference_activation(Activation::kSigmoid, gates[at]);
      return {gate, reference_activation(args.activation, skip[i] + x[i] * gate.value +
                                                              gates[at + images.channels])};
    };
  }
};

}  // namespace

std::vector<ExpectedOutput> expected_image_outputs(const cuda::Call& call, Inputs& inputs) {
  ImageDefinitions definitions(inputs);
  std::visit([&](const auto& args) { definitions.define(args); }, call);
  return std::move(definitions.outputs);
}

}  // namespace tabiya::probe
