#include "tabiya/leela/run/metrics/record_formats.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>

#include "proto/event.pb.h"

namespace tabiya::leela {
namespace {

constexpr uint64_t kMaxEventBytes = 1 << 24;

/// CRC-32C, rotated and offset as TensorFlow's record files want it.
uint32_t masked_checksum(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0x82f63b78;
    }
    return table;
  }();
  uint32_t sum = ~0U;
  for (const char byte : bytes) sum = kTable[(sum ^ byte) & 0xff] ^ sum >> 8;
  return std::rotr(~sum, 15) + 0xa282ead8;
}

std::string bytes_of(auto number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_checksum(const std::string& bytes) {
  return bytes + bytes_of(masked_checksum(bytes));
}

std::string framed(const schema::Event& event) {
  const std::string body = event.SerializeAsString();
  return with_checksum(bytes_of(uint64_t{body.size()})) + with_checksum(body);
}

void write_histogram(const Histogram& histogram, schema::Event::Histogram& to) {
  to.set_min(histogram.least);
  to.set_max(histogram.greatest);
  to.set_sum(histogram.sum);
  to.set_sum_squares(histogram.squares);
  for (const double count : histogram.counts) {
    to.set_num(to.num() + count);
    to.add_bucket(count);
    const double share = to.bucket_size() / static_cast<double>(histogram.counts.size());
    to.add_bucket_limit(std::lerp(histogram.least, histogram.greatest, share));
  }
}

/// An event's bytes, and their checksum.
std::optional<std::string> read_frame(std::istream& file) {
  uint64_t size = 0;
  std::string head(sizeof size + 4, '\0');
  if (!file.read(head.data(), std::ssize(head))) return std::nullopt;
  head.copy(reinterpret_cast<char*>(&size), sizeof size);
  if (head != with_checksum(bytes_of(size)) || size > kMaxEventBytes) return std::nullopt;
  std::string body(size + 4, '\0');
  if (!file.read(body.data(), std::ssize(body))) return std::nullopt;
  return body;
}

}  // namespace

std::string event_file_header(double time) {
  schema::Event event;
  event.set_wall_time(time);
  event.set_step(0);
  event.set_file_version("brain.Event:2");
  return framed(event);
}

std::string event_of(const MetricRecord& record) {
  schema::Event event;
  event.set_wall_time(record.time);
  event.set_step(record.step);
  for (const auto& [tag, number] : record.values) {
    schema::Event::Summary::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(tag);
    value.set_simple_value(static_cast<float>(number));
  }
  for (const auto& [tag, histogram] : record.histograms) {
    schema::Event::Summary::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(tag);
    write_histogram(histogram, *value.mutable_histo());
  }
  return framed(event);
}

std::string json_line_of(const MetricRecord& record) {
  nlohmann::ordered_json line = {{"step", record.step}, {"time", record.time}};
  for (const auto& [tag, number] : record.values) line[tag] = number;
  return line.dump(-1, ' ', /*ensure_ascii=*/true) + '\n';
}

std::optional<MetricRecord> read_event(std::istream& file) {
  const std::optional<std::string> frame = read_frame(file);
  if (!frame) return std::nullopt;
  const std::string body = frame->substr(0, frame->size() - 4);
  schema::Event event;
  if (with_checksum(body) != *frame || !event.ParseFromString(body)) return std::nullopt;
  MetricRecord record = {event.step(), event.wall_time()};
  for (const auto& value : event.summary().value()) {
    if (value.has_simple_value()) record.values[value.tag()] = value.simple_value();
  }
  return record;
}

std::optional<MetricRecord> read_json_line(std::istream& file) {
  std::string text;
  if (!std::getline(file, text)) return std::nullopt;
  nlohmann::json line = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!line.is_object() || !line["step"].is_number_integer() || !line["time"].is_number())
    return std::nullopt;
  MetricRecord record = {line["step"].get<int64_t>(), line["time"].get<double>()};
  for (const auto& [tag, value] : line.items()) {
    if (tag != "step" && tag != "time")
      record.values[tag] = value.is_number() ? value.get<double>() : NAN;
  }
  return record;
}

std::optional<int64_t> read_step_of_event(std::istream& file) {
  constexpr int kTimeBytes = 9;
  constexpr uint32_t kStepTag = schema::Event::kStepFieldNumber << 3;
  const std::optional<std::string> frame = read_frame(file);
  if (!frame) return std::nullopt;
  google::protobuf::io::CodedInputStream fields(reinterpret_cast<const uint8_t*>(frame->data()),
                                                static_cast<int>(frame->size()));
  uint64_t step = 0;
  if (!fields.Skip(kTimeBytes) || fields.ReadTag() != kStepTag || !fields.ReadVarint64(&step))
    return std::nullopt;
  return step;
}

std::optional<int64_t> read_step_of_json_line(std::istream& file) {
  constexpr std::string_view kOurStart = R"({"step":)";
  std::string text;
  if (!std::getline(file, text)) return std::nullopt;
  const bool has_line_end = !file.eof();
  file.clear();
  if (has_line_end && text.starts_with(kOurStart)) {
    int64_t step = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kOurStart.size(), end, step).ec == std::errc()) return step;
  }
  // Another program may have saved the file again, with spaces, sorted keys or a byte-order mark.
  nlohmann::json line = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (line.is_object() && line["step"].is_number()) return line["step"].get<int64_t>();
  return has_line_end ? std::optional<int64_t>(0) : std::nullopt;
}

Histogram Histogram::of(std::span<const float> values) {
  constexpr size_t kBuckets = 30;
  std::vector<float> finite;
  std::ranges::copy_if(values, std::back_inserter(finite),
                       [](float x) { return std::isfinite(x); });
  if (finite.empty()) return {};
  const auto [least, greatest] = std::ranges::minmax(finite);
  Histogram histogram = {least, greatest};
  histogram.counts.resize(least < greatest ? kBuckets : 1);
  const double scale = least < greatest ? kBuckets / (histogram.greatest - least) : 0;
  for (const double value : finite) {
    ++histogram.counts[std::min(static_cast<size_t>((value - least) * scale), kBuckets - 1)];
    histogram.sum += value;
    histogram.squares += value * value;
  }
  return histogram;
}

}  // namespace tabiya::leela
