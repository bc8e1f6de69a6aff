#include "tabiya/leela/search/reserved_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace tabiya::leela {

ReservedMemory::ReservedMemory(int64_t bytes) : size_(std::max<int64_t>(bytes, 1)) {
  constexpr size_t kHugePage = 2 << 20;
  void* memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<std::byte*>(memory);
  if (size_ > kHugePage) madvise(data_ + kHugePage, size_ - kHugePage, MADV_HUGEPAGE);
}

ReservedMemory::~ReservedMemory() { munmap(data_, size_); }

}  // namespace tabiya::leela
