#pragma once

// Each kernel has one argument struct, which is a template over the kind of its arrays. Ops and the
// CPU use it with tensors, as kernel::Name. The CUDA library links nothing of the engine's, and
// uses it with plain addresses and shapes, as cuda::call::Name.

#include <algorithm>
#include <string_view>
#include <tuple>

#include "tabiya/engine/tensor/destination.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya::arguments {

/// An array that the kernel reads.
template <class A>
using In = typename A::In;
/// An array that it overwrites.
template <class A>
using Out = typename A::Out;
/// An array that it overwrites or adds to, as the caller chooses.
template <class A>
using Into = typename A::Into;
/// An array that it changes in place.
template <class A>
using InOut = typename A::InOut;

struct Tensors {
  using In = Tensor;
  using Out = Tensor;
  using Into = Destination;
  using InOut = Tensor;
};

/// Calls `visit(name, field)` for each field of a kernel's arguments.
void for_each_field(auto& args, const auto& visit) {
  std::string_view names = args.kFieldNames;
  const auto next_name = [&] {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + std::size(", ") - 1));
    return name;
  };
  std::apply([&](auto&... field) { (visit(next_name(), field), ...); }, args.fields());
}

}  // namespace tabiya::arguments

/// Gives a kernel's name and lists all of its fields, so that it can be sent to a GPU, counted and
/// stored with no code of its own.
#define TABIYA_KERNEL(name, ...)                                \
  static constexpr const char* kName = name;                    \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }
