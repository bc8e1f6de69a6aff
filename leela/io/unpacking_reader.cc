#include "tabiya/leela/io/unpacking_reader.h"

#include <archive.h>

#include <cstring>
#include <new>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {
namespace {

constexpr size_t kPieceBytes = 1 << 16;

std::string cause_of(archive* failed) {
  if (archive_errno(failed) > 0 && archive_errno(failed) != EILSEQ)
    return std::strerror(archive_errno(failed));
  return "the packed data is cut short or damaged";
}

}  // namespace

UnpackingReader::UnpackingReader(const std::string& path)
    : archive_(archive_read_new(), archive_read_free), piece_(kPieceBytes) {
  archive* const stream = archive_.get();
  if (stream == nullptr) throw std::bad_alloc();
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                             archive_read_support_filter_xz, archive_read_support_filter_zstd,
                             archive_read_support_format_raw, archive_read_support_format_empty}) {
    support(stream);
  }
  archive_entry* entry = nullptr;
  int status =
      archive_read_open_filename(stream, path == "-" ? nullptr : path.c_str(), kPieceBytes);
  if (status == ARCHIVE_OK) status = archive_read_next_header(stream, &entry);
  has_ended_ = status == ARCHIVE_EOF;
  if (status < ARCHIVE_WARN)
    throw Error(path + ": cannot read: " + cause_of(stream),
                "check the path, or copy the file again");
}

std::string_view UnpackingReader::next() {
  const la_ssize_t size =
      has_ended_ ? 0 : archive_read_data(archive_.get(), piece_.data(), piece_.size());
  if (size > 0) return {piece_.data(), static_cast<size_t>(size)};
  if (size < 0) damage_ = cause_of(archive_.get());
  has_ended_ = true;
  return {};
}

}  // namespace tabiya::leela
