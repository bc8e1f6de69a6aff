#include "tabiya/engine/backends/cuda/algorithm_file.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/cuda/discovery.h"
#include "tabiya/engine/io/file.h"

namespace tabiya::cuda {
namespace {

constexpr int kVersion = 1;
constexpr size_t kMaxAlgorithmFileBytes = 16 << 20;

AlgorithmTable read_table(const std::filesystem::path& file) {
  std::string cause = "its version is not supported";
  try {
    const nlohmann::json stored = nlohmann::json::parse(read_file(file, kMaxAlgorithmFileBytes));
    if (stored.at("version") == kVersion) return stored.at("choices");
  } catch (const nlohmann::json::exception& failure) {
    cause = failure.what();
  }
  throw Error(fmt::format("{}: the table of algorithms cannot be read: {}", file.string(), cause),
              "delete the file, and the matmuls are timed again");
}

}  // namespace

void sync_algorithm_file(Device device, const std::filesystem::path& file) {
  if (device.kind != Device::Kind::kCuda) return;
  const AlgorithmTable stored = exists(file) ? read_table(file) : AlgorithmTable();
  const AlgorithmTable all = backend_at(device.index).gpu().merge_algorithms(stored);
  if (all == stored) return;
  write_file(file, nlohmann::json{{"version", kVersion}, {"choices", all}}.dump(1) + "\n");
}

}  // namespace tabiya::cuda
