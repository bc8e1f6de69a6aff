#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct z_stream_s;   // NOLINT(readability-identifier-naming): zlib names it.
struct ZSTD_DCtx_s;  // NOLINT(readability-identifier-naming): libzstd names it.

namespace tabiya::leela {

/// Undoes gzip or zstd, and passes any other stream through. libarchive reads both too, but does
/// not verify gzip's checksum, and refuses zstd's long windows.
class Decompressor {
 public:
  /// A source returns its next piece, or an empty one at the end. The first has the magic number.
  using Source = std::function<std::string_view()>;
  explicit Decompressor(Source source);

  bool passes_through() const { return !gzip_ && !zstd_; }
  /// Returns the next piece, which is empty at the end and at any damage.
  std::string_view next();
  /// Call it after the source has moved to another place.
  void forget_input() { input_ = {}; }
  /// Why the stream ended early, if it did.
  const std::string& damage() const { return damage_; }

 private:
  /// These return how many bytes they wrote to `output_`.
  size_t inflate_some();
  size_t unzstd_some();

  Source source_;
  std::string_view input_;
  std::vector<char> output_;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> gzip_{nullptr, nullptr};
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_{nullptr, nullptr};
  bool is_between_frames_ = false;
  bool has_ended_ = false;
  std::string damage_;
};

inline constexpr const char* kDamagedStream = "the packed data is cut short or damaged";

}  // namespace tabiya::leela
