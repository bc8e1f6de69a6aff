// Sums over GPUs. NCCL is loaded when first needed, so that one GPU can do without it.

#include <cstring>
#include <string>

#include "tabiya/engine/backends/cuda/library/shared_library.cuh"
#include "tabiya/engine/backends/cuda/library/stream.cuh"

#ifdef TABIYA_NCCL_FILE
#include <nccl.h>
#endif

namespace tabiya::cuda {

#ifndef TABIYA_NCCL_FILE

Dependency describe_nccl() {
  return {.name = "NCCL", .error = "this build found no header of NCCL"};
}

namespace {

[[noreturn]] void refuse() {
  throw DeviceError(DeviceError::Kind::kUnsupported, "nccl",
                    "NCCL cannot be loaded: " + describe_nccl().error,
                    "install NCCL 2 and build again, or use one GPU with --device cuda:0");
}

}  // namespace

void execute(Stream& /*stream*/, const call::NameRanks& /*args*/) { refuse(); }
void execute(Stream& /*stream*/, const call::JoinRanks& /*args*/) { refuse(); }
void execute(Stream& /*stream*/, const call::SumOverRanks& /*args*/) { refuse(); }

#else

#define TABIYA_NCCL(function) nccl().find<decltype(&function)>(#function)

namespace {

const SharedLibrary& nccl() {
  static const auto* const one = new SharedLibrary(
      TABIYA_NCCL_FILE, "NCCL", "nccl",
      "install NCCL 2, add its folder to LD_LIBRARY_PATH, or use one GPU with --device cuda:0");
  return *one;
}

void check_nccl(ncclResult_t status, const char* what) {
  if (status == ncclSuccess) return;
  throw DeviceError(
      DeviceError::Kind::kLibrary, "nccl",
      std::string("NCCL failed while ") + what + ": " + TABIYA_NCCL(ncclGetErrorString)(status),
      "give each rank a GPU of its own; NCCL_DEBUG=WARN tells more");
}

}  // namespace

Dependency describe_nccl() {
  if (!nccl().failure().empty()) return {.name = "NCCL", .error = nccl().failure()};
  const auto get_version = TABIYA_NCCL(ncclGetVersion);
  int version = 0;
  check_nccl(get_version(&version), "starting");
  return {"NCCL", file_of(reinterpret_cast<const void*>(get_version)), dotted_version(version)};
}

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
  check_nccl(TABIYA_NCCL(ncclAllReduce)(args.x.data, args.x.data, args.x.size(), type, ncclSum,
                                        static_cast<ncclComm_t>(stream.ranks()), stream.handle()),
             "summing");
}

#endif

}  // namespace tabiya::cuda
