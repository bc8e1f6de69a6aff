#include "tabiya/leela/config/loader_spec.h"

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {

int64_t LoaderSpec::batch_size() const {
  const auto training = outputs.find("");
  if (training == outputs.end()) {
    throw Error("the config has no data_loader, which sets the batch size",
                "add one, as in configs/tiny.textproto");
  }
  return std::get<BatcherSpec>(stages.at(training->second.stage).kind).batch_size;
}

}  // namespace tabiya::leela
