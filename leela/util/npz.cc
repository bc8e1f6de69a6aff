#include "tabiya/leela/util/npz.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <memory>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/util/pickle.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kMaxBytes = int64_t{4} << 30;
constexpr const char* kCheckFile = "check that this is the right file, and that it is whole";

/// One array of an .npz file. It is unpacked only as far as it is read.
class Member {
 public:
  Member(const std::filesystem::path& path, const std::string& member)
      : name_(path), place_(name_ + ": " + member + ".npy"), file_(read_file(path, kMaxBytes)) {
    archive_read_support_format_zip(zip_.get());
    if (archive_read_open_memory(zip_.get(), file_.data(), file_.size()) != ARCHIVE_OK)
      refuse_zip();
    archive_entry* entry = nullptr;
    while (!exists_) {
      const int status = archive_read_next_header(zip_.get(), &entry);
      if (status == ARCHIVE_EOF) return;
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) refuse_zip();
      const char* found = archive_entry_pathname(entry);
      exists_ = found != nullptr && found == member + ".npy";
    }
    check_size(archive_entry_size(entry));
  }

  bool exists() const { return exists_; }
  const std::string& place() const { return place_; }

  /// Returns the next `count` bytes, or fewer at the end.
  std::string read(size_t count) {
    constexpr size_t kPieceBytes = 1 << 20;
    std::string bytes;
    while (bytes.size() < count) {
      const size_t size = bytes.size();
      bytes.resize(std::min(count, size + kPieceBytes));
      const la_ssize_t added =
          archive_read_data(zip_.get(), bytes.data() + size, bytes.size() - size);
      if (added < 0) refuse_zip();
      check_size(unpacked_ += added);
      bytes.resize(size + added);
      if (added == 0) break;
    }
    return bytes;
  }

  /// Reads what precedes the data: a magic string, two bytes of version, the length of a line of
  /// text, and that line.
  std::string read_header() {
    constexpr size_t kTextStart = 12;  // This is the latest start; version 1's length is shorter.
    constexpr size_t kMaxHeaderBytes = 1 << 16;
    std::string header = read(kTextStart);
    for (std::string next; next != "\n"; header += next) {
      next = read(1);
      if (!header.starts_with("\x93NUMPY") || next.empty() || header.size() > kMaxHeaderBytes)
        throw Error(place_ + ": not a NumPy array", kCheckFile);
    }
    return header;
  }

  /// The checksum is verified on reaching the end.
  void require_end() {
    if (!read(1).empty()) throw Error(place_ + ": other bytes follow the array", kCheckFile);
  }

 private:
  [[noreturn]] void refuse_zip() const {
    const char* cause = archive_error_string(zip_.get());
    throw Error(name_ + ": not a whole .npz file: " + (cause ? cause : "cannot unzip it"),
                kCheckFile);
  }
  void check_size(int64_t size) const {
    if (size > kMaxBytes)
      throw Error(name_ + ": unpacks to more than the limit of 4 GiB", "save fewer batches");
  }

  std::string name_;
  std::string place_;
  std::string file_;
  std::unique_ptr<archive, int (*)(archive*)> zip_{archive_read_new(), archive_read_free};
  bool exists_ = false;
  int64_t unpacked_ = 0;
};

}  // namespace

std::vector<std::vector<Tensor>> load_npz_tuples(const std::filesystem::path& path,
                                                 const std::string& member) {
  Member npy(path, member);
  if (!npy.exists()) throw Error(path.native() + ": has no member " + member + ".npy", kCheckFile);
  if (npy.read_header().find("'|O'") == std::string::npos)
    throw Error(npy.place() + ": not an array of objects", kCheckFile);
  auto tuples = parse_pickled_tuples([&](size_t count) { return npy.read(count); }, npy.place());
  npy.require_end();
  return tuples;
}

std::optional<int32_t> load_npz_number(const std::filesystem::path& path,
                                       const std::string& member) {
  Member npy(path, member);
  if (!npy.exists()) return std::nullopt;
  const std::string header = npy.read_header();
  int32_t number = 0;
  if (header.find("'<i4'") == std::string::npos ||
      header.find("'shape': ()") == std::string::npos ||
      npy.read(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number) <
          sizeof number) {
    throw Error(npy.place() + ": not one int32", kCheckFile);
  }
  npy.require_end();
  return number;
}

}  // namespace tabiya::leela
