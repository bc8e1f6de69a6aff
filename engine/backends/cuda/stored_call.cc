#include "tabiya/engine/backends/cuda/stored_call.h"

#include <fmt/core.h>

#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/io/file.h"

namespace tabiya::cuda {
namespace {

constexpr size_t kMaxFileBytes = 64 << 20;

/// Each call is stored as this, and then the bytes of its tables.
struct Record {
  Call call;
  int64_t times;
  bool strict_f32;
};
static_assert(std::is_trivially_copyable_v<Record>);

/// The first line names the version of gpu.h, and holds a checksum of the rest.
std::string header_for(std::string_view records) {
  return fmt::format("{} calls {:016x}\n", kLibrarySymbol, std::hash<std::string_view>()(records));
}

/// Points each span of the call to the bytes that `move` returns for its present ones.
void move_tables(Call& call, const auto& move) {
  const auto visit = [&]<class Field>(std::string_view, Field& field) {
    if constexpr (requires { field.size_bytes(); }) {
      field = Field(reinterpret_cast<Field::pointer>(move(std::as_bytes(field))), field.size());
    }
  };
  std::visit(
      [&](auto& args) {
        if constexpr (requires { args.fields(); }) arguments::for_each_field(args, visit);
      },
      call);
}

}  // namespace

StoredCall::StoredCall(const Call& call, int64_t times, bool strict)
    : times_in_step(times), strict_f32(strict), call_(call) {
  move_tables(call_, [this](Bytes table) {
    return tables_.emplace_back(table.begin(), table.end()).data();
  });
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
    const Record record = {stored.call_, stored.times_in_step, stored.strict_f32};
    records.append(reinterpret_cast<const char*>(&record), sizeof record);
    for (const std::vector<std::byte>& table : stored.tables_) {
      records.append(reinterpret_cast<const char*>(table.data()), table.size());
    }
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
    Record record{};
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&record), sizeof record));
    move_tables(record.call,
                [&](Bytes table) { return std::exchange(rest, rest.substr(table.size())).data(); });
    calls.emplace_back(record.call, record.times, record.strict_f32);
  }
  return calls;
}

}  // namespace tabiya::cuda
