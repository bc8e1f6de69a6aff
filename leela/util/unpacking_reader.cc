#include "tabiya/leela/util/unpacking_reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstring>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/descriptor.h"
#include "tabiya/leela/util/decompressor.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/listing.h"

namespace tabiya::leela {
namespace {

constexpr size_t kPieceBytes = 1 << 16;
constexpr size_t kMaxNesting = 4;
constexpr size_t kMaxNamed = 5;

/// One stream: the file, or a member of an archive that is itself packed.
class Layer {
 public:
  using Seek = std::function<int64_t(int64_t offset, int whence)>;

  /// With `seek`, which may be empty, a zip is read by its directory.
  Layer(Decompressor::Source source, Seek seek, std::string& damage)
      : input_(std::move(source)), seek_(std::move(seek)), damage_(damage) {
    archive* const stream = archive_.get();
    if (stream == nullptr) throw std::bad_alloc();
    for (const auto support : {archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                               archive_read_support_format_tar, archive_read_support_format_zip,
                               archive_read_support_format_7zip, archive_read_support_format_raw,
                               archive_read_support_format_empty}) {
      support(stream);
    }
    archive_read_set_format_option(stream, "tar", "read_concatenated_archives", "1");
    archive_read_set_callback_data(stream, this);
    archive_read_set_read_callback(stream, [](archive*, void* layer, const void** bytes) {
      const std::string_view piece = static_cast<Layer*>(layer)->input_.next();
      *bytes = piece.data();
      return static_cast<la_ssize_t>(piece.size());
    });
    if (seek_ && input_.passes_through()) {
      archive_read_set_seek_callback(stream, [](archive*, void* layer, la_int64_t to, int whence) {
        auto& self = *static_cast<Layer*>(layer);
        self.input_.forget_input();
        return static_cast<la_int64_t>(self.seek_(to, whence));
      });
    }
    if (archive_read_open1(stream) < ARCHIVE_WARN) fail(ARCHIVE_FATAL);
  }

  /// Returns the next regular file's name, which is empty if the stream is no archive.
  std::optional<std::string> next_member() {
    while (!has_ended_) {
      archive_entry* entry = nullptr;
      std::string name;
      const int status = read_header(entry, name);
      if (status == ARCHIVE_EOF) {
        finish();
      } else if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
        fail(status == ARCHIVE_RETRY ? status : ARCHIVE_FATAL);
      } else if (archive_entry_filetype(entry) == AE_IFREG) {
        is_raw_ = archive_format(archive_.get()) == ARCHIVE_FORMAT_RAW;
        is_encrypted_ = archive_entry_is_encrypted(entry) != 0;
        is_in_member_ = true;
        return is_raw_ ? "" : name;
      }
    }
    return std::nullopt;
  }

  std::string_view next() {
    while (is_in_member_) {
      const void* bytes = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(archive_.get(), &bytes, &size, &offset);
      is_in_member_ = status == ARCHIVE_OK;
      if (status == ARCHIVE_EOF && is_raw_) finish();
      if (status < ARCHIVE_OK) fail(status);
      if (is_in_member_ && size > 0) return {static_cast<const char*>(bytes), size};
    }
    return {};
  }

  std::string prefix;  ///< The path of the member that this layer reads.

 private:
  /// libarchive converts names to the thread's locale, and loses those that do not fit.
  int read_header(archive_entry*& entry, std::string& name) {
    static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = ::uselocale(utf8);
    const int status = archive_read_next_header(archive_.get(), &entry);
    const char* path =
        status == ARCHIVE_OK || status == ARCHIVE_WARN ? archive_entry_pathname(entry) : nullptr;
    ::uselocale(before);
    name = path == nullptr || *path == 0 ? "(no name)" : path;
    return status;
  }

  /// Reads to the end, where a compressed stream has its checksum.
  void finish() {
    while (!input_.passes_through() && !input_.next().empty()) continue;
    if (!input_.damage().empty()) damage_ = input_.damage();
    has_ended_ = true;
  }

  void fail(int status) {
    damage_ = !input_.damage().empty() ? input_.damage()
              : is_encrypted_ ? "it is locked with a password, so it must be unpacked first"
                              : kDamagedStream;
    has_ended_ = has_ended_ || status == ARCHIVE_FATAL;
  }

  Decompressor input_;
  Seek seek_;
  std::string& damage_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  bool is_raw_ = false;
  bool is_encrypted_ = false;
  bool is_in_member_ = false;
  bool has_ended_ = false;
};

}  // namespace

struct UnpackingReader::State {
  explicit State(int descriptor) : file(descriptor) {}

  /// Fills the whole buffer, even from a pipe.
  std::string_view read() {
    size_t size = 0;
    while (size < buffer.size() && !has_failed) {
      const ssize_t count = ::read(file.get(), buffer.data() + size, buffer.size() - size);
      if (count < 0) failure = std::strerror(errno);
      has_failed = count < 0;
      if (count <= 0) break;
      size += count;
    }
    bytes_read += static_cast<int64_t>(size);
    return {buffer.data(), size};
  }

  Descriptor file;
  std::vector<char> buffer = std::vector<char>(kPieceBytes);
  int64_t bytes_read = 0;
  bool has_failed = false;
  std::string failure;  ///< The system's error, which explains any damage.
  std::string damage;
  std::vector<std::string> hidden;
  std::vector<std::unique_ptr<Layer>> layers;  ///< The innermost is last.
};

UnpackingReader::UnpackingReader(const std::string& path) {
  const int file = path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                               : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw Error(path + ": cannot read: " + std::strerror(errno), "check the path");
  state_ = std::make_unique<State>(file);
  Layer::Seek seek;
  if (struct stat status{}; path != "-" && ::fstat(file, &status) == 0 && S_ISREG(status.st_mode)) {
    seek = [file](int64_t offset, int whence) -> int64_t {
      const int64_t place = ::lseek(file, offset, whence);
      return place < 0 ? ARCHIVE_FATAL : place;
    };
  }
  state_->layers.push_back(
      std::make_unique<Layer>([this] { return state_->read(); }, seek, state_->damage));
}

UnpackingReader::~UnpackingReader() = default;

bool UnpackingReader::next_member() {
  auto& layers = state_->layers;
  while (true) {
    Layer& layer = *layers.back();
    const std::optional<std::string> name = layer.next_member();
    if (!name) {
      if (layers.size() == 1) return false;
      layers.pop_back();
      continue;
    }
    member_ = layer.prefix + (layer.prefix.empty() || name->empty() ? "" : "/") + *name;
    if (is_hidden_path(*name)) {
      if (may_hide_games(*name)) state_->hidden.push_back(member_);
      continue;
    }
    const bool is_packed =
        has_archive_ending(*name) || (has_pgn_ending(*name) && !has_ending(*name, ".pgn"));
    if (!is_packed) return true;
    if (layers.size() == kMaxNesting) {
      state_->damage = "archives are nested more than " + std::to_string(kMaxNesting) + " deep";
      return false;
    }
    layers.push_back(
        std::make_unique<Layer>([&layer] { return layer.next(); }, nullptr, state_->damage));
    layers.back()->prefix = member_;
  }
}

std::string_view UnpackingReader::next() { return state_->layers.back()->next(); }

std::string UnpackingReader::take_damage() {
  std::string damage = std::exchange(state_->damage, {});
  return state_->failure.empty() ? damage : std::exchange(state_->failure, {});
}

std::string UnpackingReader::hidden_members() const {
  return first_of(state_->hidden, kMaxNamed, ", ");
}

int64_t UnpackingReader::bytes_read() const { return state_->bytes_read; }

}  // namespace tabiya::leela
