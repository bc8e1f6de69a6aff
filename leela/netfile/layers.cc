#include "tabiya/leela/netfile/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "proto/net.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {
namespace {

using Layer = pblczero::Weights::Layer;

constexpr float kLinearSteps = 65535;

Layer::Encoding encoding_of(const Layer& layer) {
  return layer.has_encoding() ? layer.encoding() : Layer::LINEAR16;
}

Tensor decode_flat(const Layer& layer, int64_t size) {
  Tensor decoded = Tensor::empty({size});
  const std::span<float> values = decoded.mutable_values<float>();
  const Layer::Encoding encoding = encoding_of(layer);
  if (encoding == Layer::LINEAR16) {
    const char* codes = layer.params().data();
    const float low = layer.min_val();
    const float high = layer.max_val();
    for (int64_t i = 0; i < size; ++i) {
      uint16_t code = 0;
      std::memcpy(&code, codes + i * sizeof code, sizeof code);
      const float share = static_cast<float>(code) / kLinearSteps;
      values[i] = low * (1 - share) + high * share;
    }
  } else {
    const DType stored = encoding == Layer::FLOAT32   ? DType::kF32
                         : encoding == Layer::FLOAT16 ? DType::kF16
                                                      : DType::kBF16;
    Tensor::from_bytes(std::as_bytes(std::span(layer.params())), {size}, stored)
        .read(std::as_writable_bytes(values), DType::kF32);
  }
  return decoded;
}

}  // namespace

const Layer& layer_at(const pblczero::Weights& weights, std::string_view field) {
  const auto* layer = dynamic_cast<const Layer*>(message_at(weights, field));
  return layer != nullptr ? *layer : Layer::default_instance();
}

Layer& mutable_layer_at(pblczero::Weights& weights, std::string_view field) {
  return dynamic_cast<Layer&>(mutable_message_at(weights, field));
}

void encode_layer(std::span<const float> values, const Shape& shape, Layer& layer) {
  const auto [low, high] = std::ranges::minmax(values);
  const float range = high - low;
  const int64_t taps = shape.rank() == 4 ? shape[0] * shape[1] : 1;
  const int64_t columns = shape.rank() == 1 ? 1 : shape[shape.rank() - 1];
  const int64_t rows = std::ssize(values) / columns;
  const int64_t inputs = rows / taps;
  std::vector<uint16_t> codes(values.size());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t place = row % inputs * taps + row / inputs;
    for (int64_t column = 0; column < columns; ++column) {
      const float share = range <= 1e-8F ? 0.5F : (values[row * columns + column] - low) / range;
      codes[column * rows + place] = static_cast<uint16_t>(std::rint(share * kLinearSteps));
    }
  }
  layer.set_min_val(low);
  layer.set_max_val(high);
  layer.set_params(codes.data(), codes.size() * sizeof(uint16_t));
}

void store_exactly(std::span<const float> values, Layer& layer) {
  layer.Clear();
  layer.set_encoding(Layer::FLOAT32);
  layer.mutable_params()->assign(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

int64_t layer_size(const Layer& layer, const std::string& place) {
  // Protocol Buffers keeps an enum value that it does not know among the unknown fields.
  if (encoding_of(layer) == Layer::UNKNOWN_ENCODING || !layer.unknown_fields().empty()) {
    throw Error(place + " has an unknown encoding",
                "save the net as LINEAR16, FLOAT16, BFLOAT16 or FLOAT32");
  }
  const int64_t width = encoding_of(layer) == Layer::FLOAT32 ? 4 : 2;
  if (std::ssize(layer.params()) % width != 0) {
    throw Error(place + " ends in the middle of a value", "export the net again");
  }
  return std::ssize(layer.params()) / width;
}

Tensor decode_layer(const Layer& layer, const Shape& shape, const std::string& place) {
  const int64_t size = layer_size(layer, place);
  if (size != shape.size()) {
    throw Error(fmt::format("{} has {} values, but the rest of the net calls for {}", place, size,
                            shape.size()),
                "export the net again");
  }
  const Tensor flat = decode_flat(layer, size);
  if (shape.rank() == 4) {
    const Tensor stored = reshape(flat, {shape[3], shape[2], shape[0] * shape[1]});
    return reshape(contiguous(transpose(stored, 0, 2)), shape);
  }
  return shape.rank() == 1 ? flat : contiguous(transpose(reshape(flat, {shape[1], shape[0]})));
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

std::optional<std::string> fp16_warning(const std::filesystem::path& file, std::string_view field,
                                        std::span<const float> values) {
  constexpr float kMaxFp16 = 65504;
  // lc0 folds a batch norm's statistics into the convolution while they are still f32.
  if (field.ends_with("bn_means") || field.ends_with("bn_stddivs")) return std::nullopt;
  const auto large =
      std::ranges::find_if(values, [](float value) { return std::abs(value) > kMaxFp16; });
  if (large == values.end()) return std::nullopt;
  return fmt::format(
      "{}: layer {} holds {:g}, which is past fp16's range of {:g}, so lc0's fp16 backends will "
      "evaluate the net wrongly\n  fix: play it in fp32, or train with weight decay",
      file.string(), field, *large, kMaxFp16);
}

}  // namespace tabiya::leela
