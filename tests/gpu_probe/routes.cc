#include "tests/gpu_probe/routes.h"

#include <fmt/core.h>

#include <optional>

namespace tabiya::probe {
namespace {

namespace call = cuda::call;
using cuda::Switch;

template <class... Calls>
bool is_one_of(const cuda::Call& work) {
  return (std::holds_alternative<Calls>(work) || ...);
}

std::optional<Switch> switch_of(const cuda::Call& work) {
  if (is_one_of<call::Matmul>(work)) return Switch::kMatmul;
  if (is_one_of<call::Convolution, call::ConvolutionBackward>(work)) return Switch::kConvolution;
  if (is_one_of<call::Fill, call::Copy, call::Unary, call::Binary, call::Select, call::Activate,
                call::ActivateBackward, call::BiasActivate, call::Softmax, call::SoftmaxBackward,
                call::LayerNorm, call::LayerNormBackward, call::BiasBackward, call::PixelSums,
                call::ScaleChannels, call::ChannelMoments, call::BatchNormBackward, call::Excite,
                call::ExciteBackward, call::MuonDirections, call::MuonUpdate>(work)) {
    return Switch::kVectors;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Route> routes_of(const cuda::Call& call, const cuda::Variants& defaults) {
  const std::optional<Switch> id = switch_of(call);
  if (!id) return {{defaults, "only"}};
  const cuda::SwitchInfo& info = cuda::kSwitches[static_cast<size_t>(*id)];
  std::vector<Route> routes;
  // A plain convolution is other calls, which a dry run with that variant records.
  for (int choice = id == Switch::kConvolution ? 1 : 0; choice < std::ssize(info.choices);
       ++choice) {
    Route route = {defaults, fmt::format("{}={}", info.name, info.choices[choice])};
    route.variants[*id] = choice;
    route.uses_library = id != Switch::kVectors && choice != cuda::Variants::kPlain;
    routes.insert(choice == defaults[*id] ? routes.begin() : routes.end(), route);
  }
  return routes;
}

}  // namespace tabiya::probe
