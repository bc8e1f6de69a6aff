#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::leela {

/// The heads that a net file has room for, in the file's order. lc0 plays with the first of each.
inline constexpr std::array<std::string_view, 4> kPolicySlots = {"vanilla", "optimistic_st", "soft",
                                                                 "opponent"};
inline constexpr std::array<std::string_view, 3> kValueSlots = {"winner", "q", "st"};
inline constexpr std::array<std::string_view, 1> kMovesLeftSlots = {"main"};

/// Something about a model that the net format or one of lc0's backends cannot follow.
struct NetProblem {
  enum class Severity : uint8_t {
    kWarning,        ///< The net leaves a head out, or a backend refuses it with its own message.
    kUnplayable,     ///< A backend evaluates the net wrongly or crashes, with no message.
    kInexpressible,  ///< The format cannot hold the model.
  };
  Severity severity = Severity::kWarning;
  /// The field of the config's model, as in "encoder.d_model" or "policy_head[1].name".
  std::string field;
  std::string cause;
  std::string fix;
};

/// The problems with the format, followed by those of exceeded_lc0_limits().
std::vector<NetProblem> net_problems(const ModelSpec& model);
bool fits_net_format(const ModelSpec& model);

/// Returns one problem for each limit of lc0's backends that the model exceeds.
std::vector<NetProblem> exceeded_lc0_limits(const ModelSpec& model);

}  // namespace tabiya::leela
