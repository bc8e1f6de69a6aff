// Small files that stand for huge contents are refused before they take memory.

#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include <fstream>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/netfile/stored_net.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/util/gzip.h"
#include "tests/leela/config/example.h"
#include "tests/support/shared_data.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using ::testing::HasSubstr;
using namespace std::string_literals;

std::string repeated(const std::string& text, int count) {
  std::string all;
  all.reserve(text.size() * count);
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

std::string little_endian(uint32_t number, size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

/// A length-delimited protobuf field.
std::string field(char tag, const std::string& bytes) {
  std::string head(1, tag);
  size_t size = bytes.size();
  for (; size >= 0x80; size >>= 7) head += static_cast<char>(size | 0x80);
  return head + static_cast<char>(size) + bytes;
}

/// Deflates the bytes so that the result can be repeated and joined to others.
std::string deflated(std::string bytes, int flush = Z_FULL_FLUSH) {
  std::string packed(bytes.size() + 64, '\0');
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, flush);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

/// A zip file with one member: `start`, and then 2.5 GiB of zeros.
std::string zip_of_zeros(const std::string& name, const std::string& start) {
  constexpr uint32_t kMebibytes = 2560;
  const std::string data = deflated(start + '\0') +
                           repeated(deflated(std::string(1 << 20, '\0')), kMebibytes) +
                           deflated("", Z_FINISH);
  const std::string entry = "\x14\0\0\0\x08\0\0\0\0\0\0\0\0\0"s + little_endian(data.size(), 4) +
                            little_endian((kMebibytes << 20) + start.size() + 1, 4) +
                            little_endian(name.size(), 4);
  const std::string member = "PK\3\4" + entry + name + data;
  const std::string index = "PK\1\2\x14\0"s + entry + std::string(14, '\0') + name;
  return member + index + "PK\5\6\0\0\0\0\1\0\1\0"s + little_endian(index.size(), 4) +
         little_endian(member.size(), 4) + "\0\0"s;
}

class InputLimits : public ::testing::Test {
 protected:
  /// Returns the Error of `read`, which may take 500 MB of address space.
  static std::string refusal(const auto& read) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    rlimit usual{};
    getrlimit(RLIMIT_AS, &usual);
    const rlimit capped = {std::min(pages * getpagesize() + 500'000'000, usual.rlim_cur),
                           usual.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &capped), 0);
    std::string message = "it was accepted";
    try {
      read();
    } catch (const std::exception& error) {
      message = error.what();
    }
    setrlimit(RLIMIT_AS, &usual);
    return message;
  }

  static std::string yaml_refusal(const std::string& text) {
    return refusal([&] { parse_config(text, "c.yaml"); });
  }

  std::filesystem::path file(const std::string& name, const std::string& bytes) const {
    write_file(dir / name, bytes);
    return dir / name;
  }

  testing::TempDir dir;
};

TEST_F(InputLimits, YamlThatTheParserCannotGetPast) {
  EXPECT_THAT(refusal([] { load_config(testing::fixture("configs/leading-comma.yaml")); }),
              HasSubstr("leading-comma.yaml:2:1: is not valid YAML"));
  for (const char* text : {",", "{name: x},", "\"a\",\"b\"\n\"1\",\"2\"\n", "name: x\n---\n,"})
    EXPECT_THAT(yaml_refusal(text), HasSubstr("is not valid YAML")) << text;
  EXPECT_THAT(yaml_refusal(repeated("---\n", 200'000)),
              HasSubstr("c.yaml:17:1: the file has too many documents"));
}

TEST_F(InputLimits, YamlAliasesCountForWhatTheyStandFor) {
  InflateBuffer buffer;
  const std::string packed = read_file(testing::fixture("configs/alias.yaml.gz"), 1 << 20);
  EXPECT_THAT(yaml_refusal(std::string(gunzip(packed, "", 1 << 20, buffer))),
              HasSubstr("c.yaml:7:"));
  std::string nested = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 60; ++i) {
    const std::string name = "a" + std::to_string(i);
    nested += name + ": &" + name + " [" + repeated("*a" + std::to_string(i - 1) + ", ", 2) + "]\n";
  }
  EXPECT_THAT(yaml_refusal(nested), HasSubstr("passes the limit"));
}

TEST_F(InputLimits, YamlOfManyValues) {
  EXPECT_THAT(yaml_refusal("dataset:\n  input: [" + repeated("a,", 500'000) + "]"),
              HasSubstr("passes the limit"));
  EXPECT_THAT(yaml_refusal(repeated("[", 1'000'000)), HasSubstr("c.yaml:1:"));
  std::string keys;
  for (int i = 0; i < 20'000; ++i) keys += "k" + std::to_string(i) + ": 0\n";
  EXPECT_THAT(yaml_refusal(keys), HasSubstr("too many unknown keys"));
}

TEST_F(InputLimits, ANetOfManyBlocks) {
  const std::filesystem::path net = testing::fixture("many-blocks.pb.gz");
  EXPECT_THAT(refusal([&] { load_net(net); }), HasSubstr("more than 4096"));
  EXPECT_THAT(refusal([&] { StoredNet{net}; }), HasSubstr("more than 4096"));
}

TEST_F(InputLimits, ANetOfManyOtherFields) {
  constexpr int kCount = 20'000'000;
  const auto refusal_of = [&](const std::string& weights) {
    const std::filesystem::path net = file("a.pb", "\x0d\xc0\x01\0\0"s + field('\x52', weights));
    return refusal([&] { load_net(net); });
  };
  // These are an unknown field, plain and in a group, a layer's packed dims, and a repeated block.
  const std::string unknown = repeated("\xfa\x7f\0"s, kCount);
  EXPECT_THAT(refusal_of(unknown), HasSubstr("more than 1048576 fields"));
  EXPECT_THAT(refusal_of("\xfb\x7f" + unknown + "\xfc\x7f"), HasSubstr("more than 1048576 fields"));
  EXPECT_THAT(refusal_of(field('\x0a', field('\x0a', field('\x2a', std::string(kCount, '\1'))))),
              HasSubstr("more than 1048576 fields"));
  EXPECT_THAT(refusal_of(repeated("\xda\x01\0"s, kCount)), HasSubstr("4096 encoder blocks"));
}

TEST_F(InputLimits, AManifestOfManyValues) {
  const auto refusal_of = [&](const std::string& manifest) {
    file("5/manifest.json", manifest);
    return refusal([&] { load_checkpoint(dir.path(), 5, CheckpointParts::kAll); });
  };
  EXPECT_THAT(refusal_of("[" + repeated("[],", 20'000'000) + "[]]"), HasSubstr("too large"));
  EXPECT_THAT(refusal_of("[" + repeated("{},", 5'000'000) + "{}]"), HasSubstr("too many values"));
  EXPECT_THAT(refusal_of(repeated("[", 15'000'000)), HasSubstr("too many values"));
}

TEST_F(InputLimits, AnNpzIsUnpackedOnlyUpToItsFirstFault) {
  const auto refusal_of = [&](const std::string& member, const std::string& start) {
    const std::filesystem::path npz = file("a.npz", zip_of_zeros(member, start));
    return refusal([&] { load_batch_file(npz); });
  };
  const std::string header = "\x93NUMPY\1\0\0\0{'descr': '|O'}\n"s;
  EXPECT_THAT(refusal_of("batches.npy", ""), HasSubstr("not a NumPy array"));
  EXPECT_THAT(refusal_of("batches.npy", "\x93NUMPY"), HasSubstr("not a NumPy array"));
  EXPECT_THAT(refusal_of("batches.npy", header + "\x80\3"), HasSubstr("opcode 0x00"));
  EXPECT_THAT(refusal_of("batches.npy", header + "B\0\0\0\x90"s), HasSubstr("is damaged"));
  EXPECT_THAT(refusal_of("batches.npy", header + "c"), HasSubstr("is damaged"));
  EXPECT_THAT(refusal_of("input_format.npy", header), HasSubstr("not one int32"));
  EXPECT_THAT(refusal_of("other.npy", ""), HasSubstr("has no member batches.npy"));
}

}  // namespace
}  // namespace tabiya::leela
