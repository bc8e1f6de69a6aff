#include "tabiya/engine/io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

// A file is the length of its header as a u64; the header, a JSON object that gives each tensor's
// dtype, shape and range of bytes; and those bytes, with no gaps.

namespace tabiya {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 32 << 20;
constexpr int64_t kMaxFileBytes = int64_t{64} << 30;
/// This is a Tensor's own limit, which counts an empty axis as 1.
constexpr uint64_t kMaxStoredElements = uint64_t{1} << 56;
constexpr std::string_view kMetadata = "__metadata__";
/// In the order of DType.
constexpr std::array<std::string_view, 9> kDTypeNames = {"F64", "F32", "F16", "BF16", "I8",
                                                         "U8",  "I32", "I64", "BOOL"};

/// Text from a file, made short and safe for a terminal.
std::string printable(const Json& value) {
  constexpr size_t kMaxLetters = 200;
  constexpr bool kAsciiOnly = true;
  const std::string text = value.dump(-1, ' ', kAsciiOnly, Json::error_handler_t::replace);
  return text.size() <= kMaxLetters ? text : text.substr(0, kMaxLetters) + "...";
}

bool is_list_of_sizes(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), [](const Json& item) {
           return item.is_number_unsigned();
         });
}

class Reader {
 public:
  Reader(std::string_view bytes, std::string_view file) : file_(file) {
    if (bytes.size() < kLengthBytes) {
      refuse("its {} bytes are too few for a safetensors file", bytes.size());
    }
    uint64_t length = 0;
    std::memcpy(&length, bytes.data(), kLengthBytes);
    bytes.remove_prefix(kLengthBytes);
    if (length > bytes.size()) {
      refuse("the header claims {} bytes, but only {} follow", length, bytes.size());
    }
    if (length > kMaxHeaderBytes) {
      refuse("the header has {} bytes, and the limit is {}", length, kMaxHeaderBytes);
    }
    data_ = bytes.substr(length);
    parse_header(bytes.substr(0, length));
    // This comes before any copy: overlapping ranges would let a small file ask for any amount of
    // memory.
    check_coverage();
  }

  const SafetensorsMetadata& metadata() const { return metadata_; }

  NamedTensors tensors() const {
    NamedTensors result;
    for (const Entry& entry : entries_) {
      const std::string_view bytes = data_.substr(entry.begin, entry.end - entry.begin);
      if (entry.dtype == DType::kBool &&
          std::ranges::any_of(bytes, [](char byte) { return byte != 0 && byte != 1; })) {
        refuse("tensor {}: a bool is neither 0 nor 1", printable(entry.name));
      }
      Tensor tensor = Tensor::from_bytes(std::as_bytes(std::span(bytes)), entry.shape, entry.dtype);
      if (!result.emplace(entry.name, std::move(tensor)).second) {
        refuse("tensor {}: the name appears twice", printable(entry.name));
      }
    }
    return result;
  }

 private:
  struct Entry {
    std::string name;
    DType dtype;
    Shape shape;
    uint64_t begin;
    uint64_t end;
  };

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> cause, const Args&... args) const {
    throw Error(fmt::format("{}: {}", file_, fmt::format(cause, args...)),
                "check that this is a safetensors file, and that it was copied whole");
  }

  void parse_header(std::string_view header) {
    if (!header.starts_with('{')) refuse("the header is not a JSON object");
    std::string name;
    // Each entry is taken, and dropped from the document, as soon as it ends.
    const auto on_event = [&](int depth, Json::parse_event_t event, const Json& parsed) {
      using enum Json::parse_event_t;
      if (depth > 3) refuse("the header is nested too deeply");
      if (depth != 1 || event == object_start) return true;
      if (event == key) {
        name = parsed.get<std::string>();
        return true;
      }
      if (name == kMetadata) {
        if (event != object_end) return true;
        for (const auto& item : parsed.items()) {
          if (item.value().is_string()) item.value().get_to(metadata_[item.key()]);
        }
        return true;
      }
      if (event != object_end) refuse("tensor {}: the entry is not an object", printable(name));
      entries_.push_back(parse_entry(name, parsed));
      return false;
    };
    constexpr bool kThrowOnBadSyntax = false;
    if (Json::parse(header, on_event, kThrowOnBadSyntax).is_discarded()) {
      refuse("the header is not valid JSON");
    }
  }

  Entry parse_entry(const std::string& name, const Json& fields) const {
    const std::string label = "tensor " + printable(name);
    const auto field = [&](const char* key) -> const Json& {
      if (!fields.contains(key)) refuse("{}: {} is missing", label, key);
      return fields.at(key);
    };
    const Json& type = field("dtype");
    const Json& sizes = field("shape");
    const Json& range = field("data_offsets");

    const auto known =
        std::ranges::find(kDTypeNames, type.is_string() ? type.get<std::string>() : "");
    if (known == kDTypeNames.end()) {
      throw Error(
          fmt::format("{}: {}: the dtype {} is not supported", file_, label, printable(type)),
          "save it as F64, F32, F16, BF16, I8, U8, I32, I64 or BOOL");
    }
    const auto dtype = static_cast<DType>(known - kDTypeNames.begin());

    if (!is_list_of_sizes(sizes) || sizes.size() > Shape::kMaxRank) {
      refuse("{}: shape must be a list of at most {} sizes, found {}", label, Shape::kMaxRank,
             printable(sizes));
    }
    Shape shape;
    uint64_t extent = 1;
    for (const Json& item : sizes) {
      const auto size = item.get<uint64_t>();
      if (size > kMaxStoredElements / extent) {
        refuse("{}: the shape {} is too large", label, printable(sizes));
      }
      extent *= std::max<uint64_t>(size, 1);
      shape.push_back(static_cast<int64_t>(size));
    }

    if (!is_list_of_sizes(range) || range.size() != 2) {
      refuse("{}: data_offsets must be two offsets, found {}", label, printable(range));
    }
    const auto begin = range[0].get<uint64_t>();
    const auto end = range[1].get<uint64_t>();
    if (begin > end || end > data_.size()) {
      refuse("{}: bytes {} to {} are not within the {} bytes of data", label, begin, end,
             data_.size());
    }
    if (const int64_t needed = shape.size() * size_of(dtype);
        !std::cmp_equal(needed, end - begin)) {
      refuse("{}: {}{} takes {} bytes, found {}", label, name_of(dtype), shape, needed,
             end - begin);
    }
    return {.name = name, .dtype = dtype, .shape = shape, .begin = begin, .end = end};
  }

  void check_coverage() {
    std::ranges::sort(entries_, {},
                      [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
    uint64_t covered = 0;
    for (const Entry& entry : entries_) {
      if (entry.begin != covered) {
        refuse("tensor {}: {} at byte {} of the data", printable(entry.name),
               entry.begin < covered ? "it overlaps another" : "a gap comes before it",
               entry.begin);
      }
      covered = entry.end;
    }
    if (covered != data_.size()) refuse("{} bytes follow the last tensor", data_.size() - covered);
  }

  std::string_view file_;
  std::string_view data_;
  std::vector<Entry> entries_;
  SafetensorsMetadata metadata_;
};

/// A file as pieces, which share the elements of contiguous host tensors.
class Layout {
 public:
  explicit Layout(const NamedTensors& tensors, const SafetensorsMetadata& metadata = {}) {
    for (const auto& [name, tensor] : tensors) {
      require(tensor.defined(), "safetensors: the tensor {} is undefined", printable(name));
      require(name != kMetadata, "safetensors: the name {} is reserved", kMetadata);
    }
    Json entries = Json::object();
    if (!metadata.empty()) entries[std::string(kMetadata)] = metadata;
    int64_t offset = 0;
    // Larger element types come first, so that a reader that maps the file finds every tensor
    // aligned.
    for (const int64_t width : {8, 4, 2, 1}) {
      for (const auto& [name, tensor] : tensors) {
        if (size_of(tensor.dtype()) != width) continue;
        const int64_t end = offset + tensor.size() * width;
        entries[name] = {{"dtype", kDTypeNames[static_cast<int>(tensor.dtype())]},
                         {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                         {"data_offsets", {offset, end}}};
        tensors_.push_back(views::dense(to_device(tensor, Device{})));
        offset = end;
      }
    }
    try {
      header_ = entries.dump();
    } catch (const Json::type_error&) {
      throw std::invalid_argument("safetensors: a tensor's name is not valid UTF-8");
    }
    header_.append(-header_.size() % kLengthBytes, ' ');
    length_ = header_.size();
    require(length_ <= kMaxHeaderBytes,
            "safetensors: the header takes {} bytes, and the limit is {}", length_,
            kMaxHeaderBytes);
  }

  std::vector<std::string_view> parts() const {
    std::vector<std::string_view> result;
    result.emplace_back(reinterpret_cast<const char*>(&length_), kLengthBytes);
    result.emplace_back(header_);
    for (const Tensor& tensor : tensors_) {
      result.emplace_back(reinterpret_cast<const char*>(tensor.data()),
                          tensor.size() * size_of(tensor.dtype()));
    }
    return result;
  }

 private:
  uint64_t length_ = 0;
  std::string header_;
  std::vector<Tensor> tensors_;
};

}  // namespace

NamedTensors parse_safetensors(std::string_view bytes, const std::string& name) {
  return Reader(bytes, name).tensors();
}

NamedTensors load_safetensors(const std::filesystem::path& path) {
  return parse_safetensors(read_file(path, kMaxFileBytes), path.string());
}

std::string serialize_safetensors(const NamedTensors& tensors) {
  const Layout layout(tensors);
  std::string bytes;
  for (const std::string_view part : layout.parts()) bytes += part;
  return bytes;
}

void serialize_safetensors(const NamedTensors& tensors,
                           FunctionRef<void(std::span<const std::string_view>)> use) {
  use(Layout(tensors).parts());
}

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  write_file(path, Layout(tensors).parts());
}

NamedTensors load_safetensors(const std::filesystem::path& path, SafetensorsMetadata& metadata) {
  const std::string bytes = read_file(path, kMaxFileBytes);
  const Reader reader(bytes, path.native());
  metadata = reader.metadata();
  return reader.tensors();
}

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const SafetensorsMetadata& metadata) {
  write_file(path, Layout(tensors, metadata).parts());
}

}  // namespace tabiya
