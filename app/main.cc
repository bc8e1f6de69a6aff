#include <algorithm>
#include <cerrno>
#include <cstring>
#include <exception>
#include <filesystem>
#include <new>
#include <string>
#include <vector>

#include "tabiya/app/cli/command.h"
#include "tabiya/engine/tensor/device.h"

int main(int argc, char** argv) {
  using namespace tabiya::app;
  constexpr int kFailure = 1;
  constexpr int kBadUsage = 2;

  prepare_streams();
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  const std::string program = argc > 0 ? std::filesystem::path(argv[0]).filename() : "";
  const bool wants_json = std::ranges::find(words, "--json") != words.end();
  const auto fail = [&](int status, const std::string& message) {
    log_error(message);
    if (wants_json) print_result(json_line({{"error", message}}) + '\n');
    return status;
  };

  try {
    const Report report = dispatch(program, words);
    if (print_result(wants_json ? json_line(report.json) + '\n' : report.text)) return 0;
    return fail(kFailure, std::string("cannot write to stdout: ") + std::strerror(errno));
  } catch (const Exit& exit) {
    return exit.status;
  } catch (const UsageError& error) {
    return fail(kBadUsage, error.what());
  } catch (const tabiya::leela::DuplicateOutput& error) {
    return fail(kBadUsage, error.what());
  } catch (const tabiya::OutOfDeviceMemory& error) {
    return fail(kFailure, std::string(error.what()) +
                              "\n  fix: stop other programs on the GPU, or lower --batch-size");
  } catch (const std::bad_alloc&) {
    return fail(kFailure, "out of memory\n  fix: use fewer --threads, or a smaller batch or model");
  } catch (const std::exception& error) {
    return fail(kFailure, error.what());
  }
}
