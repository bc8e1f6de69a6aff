// libFuzzer's entry points. TABIYA_FUZZ_TARGET names the target, and its seeds are written into the
// folder TABIYA_FUZZ_CORPUS.

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "tabiya/chess/error.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/records/record.h"
#include "tests/fuzz/targets.h"

namespace tabiya::fuzz {
namespace {

Target chosen;

}  // namespace

std::string as_file(std::string_view bytes) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    std::abort();
  }
  return fmt::format("/proc/self/fd/{}", file);
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  std::map<std::string, Target> targets = data_targets();
  targets.merge(other_targets());
  targets.merge(play_targets());
  const char* name = std::getenv("TABIYA_FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) {
    for (const auto& [known, target] : targets) fmt::print("{}\n", known);
    std::exit(name == nullptr ? 0 : 2);
  }
  chosen = targets.at(name);
  if (const char* corpus = std::getenv("TABIYA_FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : chosen.seeds()) {
      write_file(fmt::format("{}/seed-{}", corpus, number++), seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen.run({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
    return 0;
  } catch (const chess::Error&) {
    return 0;
  } catch (const leela::BadGame&) {
    return 0;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tabiya::fuzz
