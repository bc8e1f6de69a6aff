#include "tabiya/engine/backends/cuda/stored_call.h"

#include <fmt/core.h>

#include <cstring>
#include <string_view>
#include <type_traits>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/io/file.h"

namespace tabiya::cuda {
namespace {

constexpr size_t kMaxFileBytes = 64 << 20;

/// Each call is stored as this, then its parameters, and then its buffers.
struct Record {
  Call call;
  int64_t times;
  bool strict_f32;
  size_t parameters;
  size_t buffers;
};
static_assert(std::is_trivially_copyable_v<Record>);

/// The first line names the version of gpu.h, and holds a checksum of the rest.
std::string header_for(std::string_view records) {
  return fmt::format("{} calls {:016x}\n", kLibrarySymbol, std::hash<std::string_view>()(records));
}

template <class T>
void append(std::string& bytes, std::span<const T> values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

template <class T>
std::vector<T> take(std::string_view& bytes, size_t count) {
  std::vector<T> values(count);
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(values.data()), count * sizeof(T)));
  return values;
}

}  // namespace

StoredCall::StoredCall(const Call& call, int64_t times, bool strict)
    : times_in_step(times), strict_f32(strict), call_(call) {
  std::visit(
      [this](auto& args) {
        if constexpr (requires { args.parameters; }) {
          parameters_.assign(args.parameters.begin(), args.parameters.end());
          args.parameters = parameters_;
        }
        if constexpr (requires { args.buffers; }) {
          buffers_.assign(args.buffers.begin(), args.buffers.end());
          args.buffers = buffers_;
        }
      },
      call_);
}

void StoredCall::bind(std::span<std::byte* const> addresses) {
  const CallCost cost = cost_of(call_, /*multiprocessors=*/1);
  for (size_t i = 0; i < cost.operands.size(); ++i) {
    // The field lies in this object.
    std::memcpy(const_cast<void*>(cost.operands[i].field), &addresses[i], sizeof addresses[i]);
  }
}

std::string serialize_calls(const std::deque<StoredCall>& calls) {
  std::string records;
  for (const StoredCall& stored : calls) {
    const Record record = {stored.call_, stored.times_in_step, stored.strict_f32,
                           stored.parameters_.size(), stored.buffers_.size()};
    append<Record>(records, {&record, 1});
    append<call::Parameter>(records, stored.parameters_);
    append<Arrays::InOut>(records, stored.buffers_);
  }
  return header_for(records) + records;
}

std::deque<StoredCall> read_calls(const std::filesystem::path& file) {
  const std::string bytes = read_file(file, kMaxFileBytes);
  std::string_view rest = std::string_view(bytes).substr(bytes.find('\n') + 1);
  if (!bytes.starts_with(header_for(rest))) {
    throw Error(
        fmt::format("{}: this is not a whole file of calls from this version", file.string()),
        "write it again with this build's tabiya bench --device cuda --dry-run --calls");
  }
  std::deque<StoredCall> calls;
  while (!rest.empty()) {
    Record record = take<Record>(rest, 1).front();
    const auto parameters = take<call::Parameter>(rest, record.parameters);
    const auto buffers = take<Arrays::InOut>(rest, record.buffers);
    std::visit(
        [&](auto& args) {
          if constexpr (requires { args.parameters; }) args.parameters = parameters;
          if constexpr (requires { args.buffers; }) args.buffers = buffers;
        },
        record.call);
    calls.emplace_back(record.call, record.times, record.strict_f32);
  }
  return calls;
}

}  // namespace tabiya::cuda
