#include "tabiya/engine/tensor/storage.h"

#include "tabiya/engine/backends/backend.h"

namespace tabiya {

Storage::Storage(int64_t bytes, Device device)
    : block_(backend_of(device).allocate(bytes)), bytes_(bytes), device_(device) {}

std::shared_ptr<const Storage> Storage::derived(int key,
                                                FunctionRef<std::shared_ptr<Storage>()> make) {
  const std::lock_guard lock(derived_mutex_);
  if (!derived_ || derived_version_ != version_ || derived_key_ != key) {
    derived_ = nullptr;  // The new form reuses the old one's memory.
    derived_ = make();
    derived_version_ = version_;
    derived_key_ = key;
  }
  return derived_;
}

}  // namespace tabiya
