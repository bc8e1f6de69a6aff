#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace tabiya::leela {

/// Streams a file or a pipe. It may be compressed with gzip, bzip2, xz or zstd, and may be a tar,
/// zip or 7z archive. Its contents decide which, and not its name.
class UnpackingReader {
 public:
  /// "-" is stdin. Throws an Error that names the file if it cannot be opened.
  explicit UnpackingReader(const std::string& path);
  ~UnpackingReader();

  /// Goes to the next regular file of an archive, or returns false at the end. It passes over
  /// hidden ones, and enters archives and compressed PGN files. Any other stream is one member.
  bool next_member();
  /// The member's path, which is empty if the stream is no archive.
  const std::string& member() const { return member_; }
  /// Returns the member's next piece, which lasts until the next call. It is empty at the member's
  /// end, and at any damage.
  std::string_view next();

  /// Returns why a member or the whole stream has ended early since the last call, if one has.
  std::string take_damage();
  /// Names the first hidden members that were passed over and may hold games, or is empty.
  std::string hidden_members() const;
  /// Returns how many bytes of the file have been read.
  int64_t bytes_read() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::string member_;
};

}  // namespace tabiya::leela
