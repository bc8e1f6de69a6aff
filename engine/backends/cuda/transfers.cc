// Copies between the host and the GPU.

#include <algorithm>
#include <cstring>
#include <deque>
#include <vector>

#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/base/threads.h"

namespace tabiya::cuda {
namespace {

/// Many tensors come down in segments of pinned memory. The host empties one while the bus fills
/// the others.
constexpr size_t kSegmentBytes = 16 << 20;
constexpr size_t kSegments = 3;
/// The threads share a segment in pieces, since one thread copies more slowly than the bus.
constexpr size_t kPieceBytes = 512 << 10;

Bytes bytes_on_device(const Tensor& dense) {
  return {array_of(dense).data, static_cast<size_t>(dense.size() * size_of(dense.dtype()))};
}

struct Segment {
  std::vector<Bytes> pieces;
  std::vector<size_t> offsets;  ///< Where each piece lies in the pinned memory.
  std::vector<std::byte*> destinations;
  size_t bytes = 0;
  std::function<const std::byte*()> arrival;

  void add(Bytes piece, std::byte* destination) {
    pieces.push_back(piece);
    offsets.push_back(bytes);
    destinations.push_back(destination);
    bytes += piece.size();
  }

  void deliver() const {
    const std::byte* const pinned = arrival();
    parallel_for(std::ssize(pieces), /*grain=*/1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        std::memcpy(destinations[i], pinned + offsets[i], pieces[i].size());
      }
    });
  }
};

/// Takes back pinned blocks. They stay valid when their GPU is reopened.
class PinnedOwner final : public Allocator {
 public:
  explicit PinnedOwner(Gpu& gpu) : gpu_(gpu) {}
  void release(std::byte* data, int64_t /*capacity*/) noexcept override {
    gpu_.release_pinned(data);
  }

 private:
  Gpu& gpu_;
};

}  // namespace

Block CudaBackend::allocate_for_upload(int64_t bytes) {
  if (bytes < kLargeUploadBytes) return allocate_host(bytes);
  return {gpu_.allocate_pinned(bytes), bytes, std::make_shared<PinnedOwner>(gpu_)};
}

void CudaBackend::upload(std::span<const std::byte> bytes, const Tensor& to) {
  gpu().upload(bytes, array_of(to).data);
}

void CudaBackend::download(const Tensor& from, std::span<std::byte> bytes) {
  gpu().download(array_of(from).data, bytes);
}

std::vector<Tensor> CudaBackend::download_all(std::span<const Tensor> from) {
  std::vector<Tensor> copies;
  std::deque<Segment> segments(1);
  for (const Tensor& tensor : from) {
    const Bytes bytes = bytes_on_device(tensor);
    std::byte* const to = copies.emplace_back(Tensor::empty(tensor.shape(), tensor.dtype())).data();
    for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
      const Bytes piece = bytes.subspan(done, std::min(kPieceBytes, bytes.size() - done));
      if (segments.back().bytes + piece.size() > kSegmentBytes) segments.emplace_back();
      segments.back().add(piece, to + done);
    }
  }
  for (; !segments.empty(); segments.pop_front()) {
    for (size_t i = 0; i < std::min(kSegments, segments.size()); ++i) {
      if (!segments[i].arrival) segments[i].arrival = gpu().download_later(segments[i].pieces);
    }
    segments.front().deliver();
  }
  return copies;
}

std::function<Tensor()> CudaBackend::download_later(const Tensor& from) {
  const Bytes bytes = bytes_on_device(from);
  return [this, arrival = gpu().download_later({&bytes, 1}), size = bytes.size(),
          shape = from.shape(), dtype = from.dtype()] {
    if (stale_) {
      throw DeviceError(DeviceError::Kind::kStale, "", "the GPU was reopened during a download");
    }
    return Tensor::from_bytes({arrival(), size}, shape, dtype);
  };
}

}  // namespace tabiya::cuda
