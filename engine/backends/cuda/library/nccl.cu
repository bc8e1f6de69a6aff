// Sums over GPUs. NCCL is loaded when first needed, so that one GPU can do without it.

#include <dlfcn.h>

#include <cstring>
#include <string>

#include "tabiya/engine/backends/cuda/library/stream.cuh"

#ifdef TABIYA_NCCL_FILE
#include <nccl.h>
#endif

namespace tabiya::cuda {
namespace {

[[noreturn]] void refuse(const std::string& reason) {
  throw DeviceError(DeviceError::Kind::kUnsupported, "nccl", "NCCL cannot be loaded: " + reason,
                    "install NCCL 2 and build again, or use one GPU with --device cuda:0");
}

}  // namespace

#ifndef TABIYA_NCCL_FILE

void execute(Stream& /*stream*/, const call::NameRanks& /*args*/) { refuse("this build lacks it"); }
void execute(Stream& /*stream*/, const call::JoinRanks& /*args*/) { refuse("this build lacks it"); }
void execute(Stream& /*stream*/, const call::SumOverRanks& /*args*/) {
  refuse("this build lacks it");
}

#else

#define TABIYA_NCCL(function) reinterpret_cast<decltype(&function)>(find_function(#function))

namespace {

void* find_function(const char* name) {
  static void* const library = dlopen(TABIYA_NCCL_FILE, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse(TABIYA_NCCL_FILE " was not found");
  void* const function = dlsym(library, name);
  if (function == nullptr) refuse(dlerror());
  return function;
}

void check_nccl(ncclResult_t status, const char* what) {
  if (status == ncclSuccess) return;
  throw DeviceError(
      DeviceError::Kind::kLibrary, "nccl",
      std::string("NCCL failed while ") + what + ": " + TABIYA_NCCL(ncclGetErrorString)(status),
      "give each rank a GPU of its own; NCCL_DEBUG=WARN tells more");
}

}  // namespace

void execute(Stream& /*stream*/, const call::NameRanks& args) {
  ncclUniqueId id;
  check_nccl(TABIYA_NCCL(ncclGetUniqueId)(&id), "starting");
  args.id->assign(id.internal, sizeof id.internal);
}

/// The communicator is never destroyed: that would wait for ranks that may have died.
void execute(Stream& stream, const call::JoinRanks& args) {
  ncclUniqueId id = {};
  args.id->copy(id.internal, sizeof id.internal);
  ncclComm_t ranks = nullptr;
  check_nccl(TABIYA_NCCL(ncclCommInitRank)(&ranks, args.size, id, args.rank), "joining the ranks");
  stream.ranks() = ranks;
}

void execute(Stream& stream, const call::SumOverRanks& args) {
  const ncclDataType_t type = args.x.dtype == DType::kBF16 ? ncclBfloat16 : ncclFloat32;
  check_nccl(TABIYA_NCCL(ncclAllReduce)(args.x.data, args.x.data, args.count, type, ncclSum,
                                        static_cast<ncclComm_t>(stream.ranks()), stream.handle()),
             "summing");
}

#endif

}  // namespace tabiya::cuda
