#pragma once

#include <array>
#include <string_view>

namespace tabiya::leela {

/// The heads that a net file has room for, in the file's order. lc0 plays with the first of each.
inline constexpr std::array<std::string_view, 4> kPolicySlots = {"vanilla", "optimistic_st", "soft",
                                                                 "opponent"};
inline constexpr std::array<std::string_view, 3> kValueSlots = {"winner", "q", "st"};
inline constexpr std::array<std::string_view, 1> kMovesLeftSlots = {"main"};

}  // namespace tabiya::leela
