#include "tabiya/engine/io/safetensors.h"

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/tensor/allocator.h"
#include "tests/support/temp_dir.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

using namespace std::string_literals;

std::string file_of(const std::string& header, const std::string& data = {}) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"data_offsets":)" + offsets + R"(,"dtype":")" + dtype +
         R"(","shape":)" + shape + "}";
}

/// One tensor "a" over four bytes.
std::string single(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return file_of("{" + entry("a", dtype, shape, offsets) + "}", "\0\1\2\0"s);
}

::testing::AssertionResult refused(const std::string& bytes, std::string_view words) {
  const auto parse = [&] { parse_safetensors(bytes, "net.safetensors"); };
  const auto named = throws<Error>(parse, "net.safetensors: ");
  return named ? throws<Error>(parse, words) : named;
}

TEST(Safetensors, EveryTypeAndLayoutSurvivesAFile) {
  NamedTensors tensors = {{"scalar", Tensor::full({}, -0.0)},
                          {"empty", Tensor::zeros({2, 0, 3})},
                          {"transposed", transpose(counting({2, 3}))},
                          {"sliced", slice(counting({4, 2}), 0, 1, 3)},
                          {"broadcast", broadcast_to(counting({2}), {3, 2})},
                          {"", counting({1})},
                          {"a/\"\n\u00e9", counting({1})}};
  for (int i = 0; i <= static_cast<int>(DType::kBool); ++i) {
    const auto dtype = static_cast<DType>(i);
    tensors.emplace(name_of(dtype), counting({3, 5}, dtype));
  }
  const TempDir dir;
  save_safetensors(dir / "all", tensors);
  const NamedTensors loaded = load_safetensors(dir / "all");
  ASSERT_EQ(loaded.size(), tensors.size());
  for (const auto& [name, tensor] : tensors)
    EXPECT_TRUE(identical(loaded.at(name), tensor)) << name;
  EXPECT_EQ(read_file(dir / "all", 1 << 20), serialize_safetensors(loaded));
  EXPECT_TRUE(parse_safetensors(serialize_safetensors({}), "none").empty());
}

TEST(Safetensors, WritesPinnedBytesWithWideTypesFirst) {
  const std::string header =
      "{" + entry("a", "U8", "[2]", "[4,6]") + "," + entry("b", "F32", "[]", "[0,4]") + "}       ";
  EXPECT_EQ(header.size() % 8, 0U);
  EXPECT_EQ(serialize_safetensors({{"a", array({7, 8}, DType::kU8)}, {"b", Tensor::full({}, 1)}}),
            file_of(header, "\0\0\x80\x3f\7\x08"s));
}

TEST(Safetensors, SavingCopiesNoContiguousTensor) {
  const TempDir dir;
  const NamedTensors tensors = {{"w", Tensor::zeros({100, 100})}};
  trim_host_memory();
  const int64_t before = host_system_allocations();
  save_safetensors(dir / "w", tensors);
  EXPECT_EQ(host_system_allocations(), before);
}

TEST(Safetensors, SkipsMetadataAndTakesUnalignedData) {
  for (const std::string metadata : {R"({"format":"pt"})", "null"}) {
    const std::string header = R"({"__metadata__":)" + metadata + "," +
                               entry("b", "I32", "[]", "[1,5]") + "," +
                               entry("a", "I8", "[]", "[0,1]") + "}";
    const NamedTensors tensors = parse_safetensors(file_of(header, "\xff\2\1\0\0"s), "mixed");
    ASSERT_EQ(tensors.size(), 2U);
    EXPECT_EQ(tensors.at("a").item<int32_t>(), -1);
    EXPECT_EQ(tensors.at("b").item<int32_t>(), 258);
  }
}

TEST(Safetensors, RefusesABadHeader) {
  EXPECT_TRUE(refused("", "too few"));
  EXPECT_TRUE(refused("some other kind of file", "the header claims"));
  EXPECT_TRUE(refused(std::string(16, '\xff'), "the header claims"));
  EXPECT_TRUE(refused(file_of("{}" + std::string(32 << 20, ' ')), "the limit"));
  EXPECT_TRUE(refused(file_of(""), "not a JSON object"));
  EXPECT_TRUE(refused(file_of("[]"), "not a JSON object"));
  EXPECT_TRUE(refused(file_of("{"), "not valid JSON"));
  EXPECT_TRUE(refused(file_of("{}x"), "not valid JSON"));
  EXPECT_TRUE(refused(file_of("{\"\xff\":{}}"), "not valid JSON"));
  EXPECT_TRUE(refused(file_of(R"({"a":1})"), "not an object"));
  EXPECT_TRUE(refused(file_of(R"({"a":[]})"), "not an object"));
  EXPECT_TRUE(refused(file_of(R"({"a":{}})"), "dtype is missing"));
  EXPECT_TRUE(refused(file_of(R"({"\u001b[2J":{}})"), R"("\u001b[2J")"));
  for (const std::string start : {R"({"a":{"shape":)", R"({"__metadata__":)"}) {
    EXPECT_TRUE(refused(file_of(start + std::string(100'000, '[')), "nested too deeply"));
  }
}

TEST(Safetensors, RefusesABadEntry) {
  EXPECT_TRUE(refused(single("U16", "[2]", "[0,4]"), "\"U16\" is not supported"));
  for (const char* shape : {"4", "[-4]", "[4.0]", "[\"4\"]", "[1,1,1,1,1,1,1,1,4]"}) {
    EXPECT_TRUE(refused(single("U8", shape, "[0,4]"), "shape must be")) << shape;
  }
  for (const char* shape : {"[4611686018427387905,4]", "[0,18446744073709551615]"}) {
    EXPECT_TRUE(refused(single("U8", shape, "[0,4]"), "too large")) << shape;
  }
  for (const char* offsets : {"4", "[0]", "[0,4,4]", "[-1,3]", "[0,18446744073709551616]"}) {
    EXPECT_TRUE(refused(single("U8", "[4]", offsets), "two offsets")) << offsets;
  }
  for (const char* offsets : {"[4,0]", "[1,5]", "[18446744073709551615,3]"}) {
    EXPECT_TRUE(refused(single("U8", "[4]", offsets), "not within")) << offsets;
  }
  EXPECT_TRUE(refused(single("F32", "[4]", "[0,4]"), "takes 16 bytes, found 4"));
  EXPECT_TRUE(refused(single("BOOL", "[4]", "[0,4]"), "neither 0 nor 1"));
}

TEST(Safetensors, RefusesDataThatIsNotCoveredOnce) {
  const auto beside_a = [](const std::string& second) {
    return file_of("{" + entry("a", "U8", "[2]", "[0,2]") + "," + second + "}", "abcd");
  };
  EXPECT_TRUE(refused(beside_a(entry("b", "U8", "[3]", "[1,4]")), "overlaps"));
  EXPECT_TRUE(refused(beside_a(entry("b", "U8", "[1]", "[3,4]")), "a gap"));
  EXPECT_TRUE(refused(beside_a(entry("b", "U8", "[1]", "[2,3]")), "follow the last tensor"));
  EXPECT_TRUE(refused(beside_a(entry("a", "U8", "[2]", "[2,4]")), "appears twice"));
}

TEST(Safetensors, RefusesEveryTruncation) {
  const std::string bytes = serialize_safetensors({{"a", counting({3})}, {"b", counting({2, 2})}});
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(refused(bytes.substr(0, size), "fix: ")) << size;
  }
}

TEST(Safetensors, ARefusedSaveLeavesNoFile) {
  const TempDir dir;
  EXPECT_REFUSED(save_safetensors(dir / "f", {{"a", Tensor()}}), "undefined");
  EXPECT_REFUSED(save_safetensors(dir / "f", {{"__metadata__", counting({1})}}), "reserved");
  EXPECT_REFUSED(save_safetensors(dir / "f", {{"\xff", counting({1})}}), "UTF-8");
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
  EXPECT_TRUE(throws<Error>([&] { load_safetensors(dir / "absent"); }, "absent"));
}

}  // namespace
}  // namespace tabiya::testing
