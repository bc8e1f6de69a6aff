#include "tabiya/engine/extras/rl_tools/hdf5_damage.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#define XXH_NO_INLINE_HINTS 1  // Forced inlining fails under -Og.
#include <xxhash.h>

#include <array>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <system_error>
#include <tuple>

#include "tabiya/engine/tensor/check.h"

namespace tabiya {
namespace {

constexpr std::string_view kMark = "tabiya xxh3 ";
constexpr size_t kTrailerBytes = kMark.size() + 16;

template <class T>
T number_at(std::string_view bytes, size_t at) {
  T number;
  std::memcpy(&number, bytes.data() + at, sizeof number);
  return number;
}

/// A global heap is a header and then objects, each with a header. Both have the size at byte 8.
/// Object 0 is the free space, and its size counts its header.
bool is_whole_heap(std::string_view rest) {
  constexpr size_t kHeader = 16;
  if (rest.size() < kHeader) return false;
  const auto size = number_at<uint64_t>(rest, 8);
  if (size < kHeader || size > rest.size()) return false;
  for (size_t at = kHeader; size - at >= kHeader;) {
    const auto length = number_at<uint64_t>(rest, at + 8);
    const uint64_t step =
        number_at<uint16_t>(rest, at) == 0 ? length : kHeader + (length + 7) / 8 * 8;
    if (length > size || step < kHeader || step > size - at) return false;
    at += step;
  }
  return true;
}

/// Bob Jenkins' lookup3, which is the checksum of HDF5's structures.
uint32_t lookup3(std::string bytes) {
  std::array<uint32_t, 3> v{};
  v.fill(0xdeadbeef + static_cast<uint32_t>(bytes.size()));
  bytes.resize((bytes.size() + 11) / 12 * 12);
  for (size_t at = 0; at < bytes.size(); at += 12) {
    for (size_t i = 0; i < 3; ++i) v[i] += number_at<uint32_t>(bytes, at + 4 * i);
    if (at + 12 == bytes.size()) break;
    for (size_t i = 0; const int turn : {4, 6, 8, 16, 19, 4}) {
      uint32_t& last = v[(i + 2) % 3];
      v[i % 3] = (v[i % 3] - last) ^ std::rotl(last, turn);
      last += v[++i % 3];
    }
  }
  for (size_t i = 1; const int turn : {14, 11, 25, 16, 4, 14, 24}) {
    const uint32_t last = v[i++ % 3];
    v[i % 3] = (v[i % 3] ^ last) - std::rotl(last, turn);
  }
  return v[2];
}

[[noreturn]] void throw_cannot_start(int cause) {
  throw Error(
      "cannot start a process to check an HDF5 file: " + std::generic_category().message(cause),
      "end some processes, or close some files");
}

}  // namespace

void repair_hdf5_superblock(std::string& image) {
  constexpr size_t kVersion = 8, kAddressBytes = 9, kAddresses = 12;
  if (image.at(kVersion) < 2) return;
  const size_t end = kAddresses + 4 * static_cast<size_t>(image.at(kAddressBytes));
  const auto sum = std::bit_cast<std::array<char, 4>>(lookup3(image.substr(0, end)));
  image.replace(end, sum.size(), sum.data(), sum.size());
}

std::string hdf5_trailer(std::string_view bytes) {
  return fmt::format("{}{:016x}", kMark, XXH3_64bits(bytes.data(), bytes.size()));
}

bool has_hdf5_trailer(std::string_view bytes) {
  return bytes.size() >= kTrailerBytes &&
         bytes.substr(bytes.size() - kTrailerBytes).starts_with(kMark);
}

bool survives(const std::function<void()>& read, unsigned seconds) {
  // The answer is a byte and not the exit status, which a program that ignores SIGCHLD never gets.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_cannot_start(errno);
  const pid_t child = fork();
  const int cause = errno;
  char byte = 0;
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);  // The C library reports a corrupt heap there.
    sigset_t fatal;
    sigemptyset(&fatal);
    for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGALRM}) {
      std::ignore = std::signal(number, SIG_DFL);
      sigaddset(&fatal, number);
    }
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    alarm(seconds);
    try {
      read();
    } catch (...) {
      byte = 1;  // The parent meets the same error when it reads, and reports it.
    }
    _exit(write(ends[1], &byte, 1) == 1 ? 0 : 1);
  }
  close(ends[1]);
  const bool answered = child > 0 && TEMP_FAILURE_RETRY(::read(ends[0], &byte, 1)) == 1;
  close(ends[0]);
  if (child < 0) throw_cannot_start(cause);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return answered;
}

std::string find_hdf5_damage(std::string_view bytes) {
  if (has_hdf5_trailer(bytes)) {
    const size_t end = bytes.size() - kTrailerBytes;
    return bytes.ends_with(hdf5_trailer(bytes.substr(0, end))) ? ""
                                                               : "it does not match its checksum";
  }
  constexpr std::string_view kHeap("GCOL\1\0\0\0", 8);
  for (size_t at = bytes.find(kHeap); at != std::string_view::npos;
       at = bytes.find(kHeap, at + 1)) {
    if (!is_whole_heap(bytes.substr(at)))
      return fmt::format("the strings at byte {} are damaged or cut off", at);
  }
  return {};
}

}  // namespace tabiya
