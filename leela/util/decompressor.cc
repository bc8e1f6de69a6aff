#include "tabiya/leela/util/decompressor.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <cstring>
#include <new>
#include <utility>

#include "tabiya/leela/util/gzip.h"

namespace tabiya::leela {
namespace {

constexpr size_t kOutputBytes = 1 << 17;

bool is_zstd(std::string_view bytes) {
  uint32_t magic = 0;
  if (bytes.size() >= sizeof magic) std::memcpy(&magic, bytes.data(), sizeof magic);
  return magic == ZSTD_MAGICNUMBER ||
         (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

}  // namespace

Decompressor::Decompressor(Source source) : source_(std::move(source)), input_(source_()) {
  if (is_gzip(input_)) {
    constexpr int kGzipWindow = MAX_WBITS + 16;
    gzip_ = {new z_stream{}, [](z_stream* stream) {
               inflateEnd(stream);
               delete stream;
             }};
    if (inflateInit2(gzip_.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
  } else if (is_zstd(input_)) {
    zstd_ = {ZSTD_createDCtx(), ZSTD_freeDCtx};
    if (!zstd_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(zstd_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }
  if (!passes_through()) output_.resize(kOutputBytes);
}

std::string_view Decompressor::next() {
  while (!has_ended_) {
    if (input_.empty()) input_ = source_();
    if (passes_through()) return std::exchange(input_, {});
    const bool had_input = !input_.empty();
    if (!had_input && is_between_frames_) break;
    const size_t size = gzip_ ? inflate_some() : unzstd_some();
    if (size == 0 && !had_input && !is_between_frames_) damage_ = kDamagedStream;
    has_ended_ = !damage_.empty();
    if (size > 0) return {output_.data(), size};
  }
  return {};
}

size_t Decompressor::inflate_some() {
  if (is_between_frames_) {
    // Like gzip itself, accept the zeros with which archivers pad a file.
    input_.remove_prefix(std::min(input_.find_first_not_of('\0'), input_.size()));
    if (input_.empty()) return 0;
    inflateReset(gzip_.get());
  }
  gzip_->next_in = reinterpret_cast<const Bytef*>(input_.data());
  gzip_->avail_in = input_.size();
  gzip_->next_out = reinterpret_cast<Bytef*>(output_.data());
  gzip_->avail_out = output_.size();
  const int status = inflate(gzip_.get(), Z_NO_FLUSH);
  input_.remove_prefix(input_.size() - gzip_->avail_in);
  is_between_frames_ = status == Z_STREAM_END;
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) damage_ = kDamagedStream;
  return output_.size() - gzip_->avail_out;
}

size_t Decompressor::unzstd_some() {
  ZSTD_inBuffer from = {input_.data(), input_.size(), 0};
  ZSTD_outBuffer to = {output_.data(), output_.size(), 0};
  const size_t status = ZSTD_decompressStream(zstd_.get(), &to, &from);
  input_.remove_prefix(from.pos);
  is_between_frames_ = status == 0;
  if (ZSTD_isError(status) != 0) {
    damage_ = ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation
                  ? "there is too little memory for zstd's window, which may take 2 GiB"
                  : kDamagedStream;
  }
  return to.pos;
}

}  // namespace tabiya::leela
