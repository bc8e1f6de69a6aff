// Compares the CPU time of a whole PGN conversion with our deflate encoder and with libdeflate.

#include <fmt/core.h>
#include <libdeflate.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <memory>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/games/pgn/import.h"
#include "tabiya/leela/util/gzip.h"

namespace tabiya::leela {
namespace {

/// Expands the records and compresses them, with one compressor and buffer for all games.
class Libdeflate {
 public:
  explicit Libdeflate(int level)
      : compressor_(libdeflate_alloc_compressor(level), libdeflate_free_compressor) {}

  std::string operator()(const PlayedRecords& records) {
    bytes_.resize(std::max(bytes_.size(), records.size() * kRecordBytes));
    char* end = bytes_.data();
    for (const PlayedRecord& played : records) {
      expand(played, end);
      end += kRecordBytes;
    }
    const size_t size = end - bytes_.data();
    packed_.resize(
        std::max(packed_.size(), libdeflate_gzip_compress_bound(compressor_.get(), size)));
    return packed_.substr(0, libdeflate_gzip_compress(compressor_.get(), bytes_.data(), size,
                                                      packed_.data(), packed_.size()));
  }

 private:
  static constexpr size_t kRecordBytes = 8356;
  static constexpr size_t kHeadBytes = 8;
  static constexpr size_t kPolicyBytes = SparsePolicy::kSize * sizeof(float);

  /// Writes what serialize_record() would, without its allocations.
  void expand(const PlayedRecord& played, char* to) const {
    serialize_without_policy(played.record, to + kPolicyBytes);
    std::memcpy(to, to + kPolicyBytes, kHeadBytes);
    char* const policy = to + kHeadBytes;
    std::memcpy(policy, no_legal_moves_.data(), kPolicyBytes);
    for (size_t word = 0; word < played.legal.size(); ++word) {
      for (uint64_t bits = played.legal[word]; bits != 0; bits &= bits - 1) {
        const size_t move = 64 * word + std::countr_zero(bits);
        const float target = move == played.record.played_idx ? 1 : 0;
        std::memcpy(policy + move * sizeof target, &target, sizeof target);
      }
    }
  }

  std::shared_ptr<libdeflate_compressor> compressor_;
  std::vector<float> no_legal_moves_ = std::vector<float>(SparsePolicy::kSize, -1);
  std::string bytes_;
  std::string packed_;
};

struct Encoder {
  std::string name;
  decltype(ImportSpec::compress) compress;
  std::vector<double> cpu_seconds;
};

ImportCounts convert(const std::string& pgn, const Encoder& encoder,
                     FunctionRef<void(const std::string&)> take_game) {
  ImportCounts counts =
      import_pgn({.files = {pgn}, .threads = 1, .compress = encoder.compress},
                 {.game = [&](const std::string& game, const ImportCounts&) { take_game(game); },
                  .warning = [](const std::string&) {},
                  .progress = [](const ImportCounts&) {}});
  if (!counts.failures.empty()) throw std::runtime_error(counts.failures.front());
  if (counts.positions == 0) throw Error(pgn + ": has no games", "name another PGN file");
  return counts;
}

/// Converts the file as the program does, into a temporary file that is then dropped.
double cpu_seconds_of(const std::string& pgn, const Encoder& encoder,
                      const std::filesystem::path& work) {
  const std::clock_t start = std::clock();
  FileWriter output(work / "pgn-bench.gz");
  convert(pgn, encoder, [&](const std::string& game) { output.append(game); });
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

struct Output {
  int64_t positions = 0;
  int64_t gzipped_bytes = 0;
  uint32_t checksum = 0;  ///< The CRC-32 of all records, uncompressed.
};

Output output_of(const std::string& pgn, const Encoder& encoder) {
  Output output;
  InflateBuffer buffer;
  const ImportCounts counts = convert(pgn, encoder, [&](const std::string& game) {
    const std::string_view records = gunzip(game, encoder.name, 1 << 30, buffer);
    output.gzipped_bytes += std::ssize(game);
    output.checksum = libdeflate_crc32(output.checksum, records.data(), records.size());
  });
  output.positions = counts.positions;
  return output;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(const std::string& pgn, const std::vector<int>& levels, int rounds,
             const std::filesystem::path& work) {
  std::vector<Encoder> encoders = {{.name = "tabiya", .compress = gzipped_records}};
  for (const int level : levels) {
    encoders.push_back(
        {.name = fmt::format("libdeflate, level {}", level), .compress = Libdeflate(level)});
  }
  for (int round = 0; round < rounds; ++round) {
    for (Encoder& encoder : encoders)
      encoder.cpu_seconds.push_back(cpu_seconds_of(pgn, encoder, work));
  }
  const uint32_t checksum = output_of(pgn, encoders.front()).checksum;
  fmt::print("| Encoder | CPU seconds | Ratio | Bytes a position |\n|---|---:|---:|---:|\n");
  for (const Encoder& encoder : encoders) {
    const Output output = output_of(pgn, encoder);
    if (output.checksum != checksum) throw std::logic_error(encoder.name + " wrote other records");
    const double seconds = median(encoder.cpu_seconds);
    fmt::print("| {} | {:.3f} | {:.1f} | {} |\n", encoder.name, seconds,
               seconds / median(encoders.front().cpu_seconds),
               output.gzipped_bytes / output.positions);
  }
}

}  // namespace
}  // namespace tabiya::leela

int main(int argc, char** argv) try {
  std::string pgn;
  std::string work = "build";
  std::vector<int> levels = {1, 6};
  int rounds = 5;
  CLI::App parser("Times PGN conversion with our deflate encoder and with libdeflate.");
  parser.add_option("pgn", pgn, "The games")->required()->check(CLI::ExistingFile);
  parser.add_option("--levels", levels, "libdeflate's levels")->check(CLI::Range(1, 12));
  parser.add_option("--rounds", rounds)->check(CLI::Range(1, 100));
  parser.add_option("--work", work, "Where a temporary file goes")->check(CLI::ExistingDirectory);
  CLI11_PARSE(parser, argc, argv);
  tabiya::leela::compare(pgn, levels, rounds, work);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
