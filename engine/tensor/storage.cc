#include "tabiya/engine/tensor/storage.h"

#include <utility>

#include "tabiya/engine/backends/backend.h"

namespace tabiya {
namespace {

thread_local Backend* upload_target = nullptr;

Block allocate(int64_t bytes, Device device) {
  return upload_target != nullptr && device == Device{} ? upload_target->allocate_for_upload(bytes)
                                                        : backend_of(device).allocate(bytes);
}

}  // namespace

TensorsForUpload::TensorsForUpload(Device device)
    : outer_(std::exchange(upload_target, &backend_of(device))) {}
TensorsForUpload::~TensorsForUpload() { upload_target = outer_; }

Storage::Storage(int64_t bytes, Device device)
    : block_(allocate(bytes, device)), bytes_(bytes), device_(device) {}

std::shared_ptr<const Storage> Storage::derived(int key, int64_t bytes,
                                                FunctionRef<void(Storage&)> fill) {
  const std::lock_guard lock(derived_mutex_);
  if (!derived_ || derived_version_ != version_ || derived_key_ != key) {
    // Any thread may be the first to ask. If each made its own, each one's free list would keep a
    // copy of every weight.
    if (derived_.use_count() != 1 || derived_->bytes() != bytes) {
      derived_ = std::make_shared<Storage>(bytes, device_);
    }
    fill(*derived_);
    derived_version_ = version_;
    derived_key_ = key;
  }
  return derived_;
}

void require_not_stale(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.storage()->is_stale()) return;
  throw DeviceError(DeviceError::Kind::kStale, "",
                    "the tensor " + describe(tensor) + " dates from before its GPU was reopened",
                    "make it again, or bring it from the host");
}

}  // namespace tabiya
