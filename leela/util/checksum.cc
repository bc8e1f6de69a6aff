#include "tabiya/leela/util/checksum.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL         // Inlining lets the hash state live on the stack.
#define XXH_NO_INLINE_HINTS 1  // Forced inlining fails under -Og.
#include <xxhash.h>

#include "tabiya/engine/io/temporary.h"

namespace tabiya::leela {

std::string text_checksum(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

std::string file_checksum(const std::filesystem::path& file) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  read_in_pieces(file, [&](std::string_view piece) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
  });
  return fmt::format("{:016x}", XXH3_64bits_digest(&state));
}

}  // namespace tabiya::leela
