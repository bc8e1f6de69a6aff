#pragma once

#include <cstdint>

namespace tabiya::leela {

inline constexpr int64_t kSquares = 64;
inline constexpr int64_t kPlanes = 112;
inline constexpr int64_t kMoves = 1858;
inline constexpr int64_t kValueRows = 6;

}  // namespace tabiya::leela
