#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

namespace tabiya::leela {

/// A file that is open for reading until the end of the scope.
class ReadDescriptor {
 public:
  explicit ReadDescriptor(const std::filesystem::path& path)
      : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  ~ReadDescriptor() {
    if (number_ >= 0) ::close(number_);
  }
  ReadDescriptor(const ReadDescriptor&) = delete;
  ReadDescriptor& operator=(const ReadDescriptor&) = delete;

  /// Negative, with errno set, if the file did not open.
  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace tabiya::leela
