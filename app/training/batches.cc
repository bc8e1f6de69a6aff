#include "tabiya/app/training/batches.h"

#include <utility>

#include "tabiya/leela/train/batch_file.h"

namespace tabiya::app {
namespace {

Batches open_file(const Arguments& arguments) {
  arguments.refuse_with("--batches", {"--data", "--batch-size"});
  std::vector<leela::Batch> batches = leela::load_batch_file(*arguments.text("--batches"));
  const int64_t count = std::ssize(batches);
  return {.source = leela::cycle_batches(std::move(batches)), .count_to_evaluate = count};
}

}  // namespace

Batches open_batches(const Arguments& arguments, const leela::Config& /*config*/,
                     const Settings& /*settings*/) {
  if (arguments.has("--batches")) return open_file(arguments);
  throw UsageError("--batches is required: this version does not read games",
                   "give a .safetensors or .npz file of batches");
}

}  // namespace tabiya::app
