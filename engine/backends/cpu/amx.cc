#include "tabiya/engine/backends/cpu/amx.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>

namespace tabiya::cpu {

#ifdef __x86_64__
__attribute__((target("amx-tile,amx-bf16"))) double amx_multiply_add_burst(int64_t rounds) {
  // Eight tiles of 16 rows of 64 bytes.
  alignas(64) static constexpr auto kLayout = [] {
    std::array<uint8_t, 64> layout = {1};
    for (size_t tile = 0; tile < 8; ++tile) {
      layout[16 + 2 * tile] = 64;
      layout[48 + tile] = 16;
    }
    return layout;
  }();
  _tile_loadconfig(kLayout.data());
  const int64_t turns = rounds / 4;
  for (int64_t turn = 0; turn < turns; ++turn) {
    _tile_dpbf16ps(0, 4, 6);
    _tile_dpbf16ps(1, 4, 7);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_release();
  return 2.0 * 4 * 16 * 16 * 32 * static_cast<double>(turns);
}
#else
double amx_multiply_add_burst(int64_t /*rounds*/) { return 0; }
#endif

}  // namespace tabiya::cpu
