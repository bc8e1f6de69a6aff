// The oldest nets: a version, and then a line of numbers for each layer.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/net_reading.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::leela {
namespace {

using pblczero::NetworkFormat;

constexpr std::string_view kBlanks = " \t\r";

std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line.substr(0, line.find_last_not_of(kBlanks) + 1);
}

/// Takes the version from the first line. Returns 0 if that line is not a version.
int take_version(std::string_view& text) {
  const std::string line = decode_text(take_line(text));
  return line.size() == 1 && line[0] >= '1' && line[0] <= '9' ? line[0] - '0' : 0;
}

std::vector<float> numbers_of(std::string_view line, const std::string& place) {
  std::vector<float> numbers;
  for (size_t at = line.find_first_not_of(kBlanks); at < line.size();
       at = line.find_first_not_of(kBlanks, at)) {
    const size_t end = std::min(line.find_first_of(kBlanks, at), line.size());
    double number = 0;  // Parsing as a float would fail on underflow.
    const auto parsed = std::from_chars(line.data() + at, line.data() + end, number);
    if (parsed.ec != std::errc() || parsed.ptr != line.data() + end) {
      refuse_damaged(place, fmt::format("word {} is not a number", numbers.size() + 1));
    }
    numbers.push_back(static_cast<float>(number));
    at = end;
  }
  return numbers;
}

}  // namespace

std::vector<std::string> text_fields(int version, int64_t blocks) {
  std::vector<std::string> fields;
  const auto add = [&](const std::string& prefix, std::initializer_list<const char*> names) {
    for (const char* name : names) fields.push_back(prefix + name);
  };
  const auto add_block = [&](const std::string& block) {
    if (version == 2) return add(block, {".weights", ".biases", ".bn_means", ".bn_stddivs"});
    add(block, {".weights", ".bn_gammas", ".bn_betas", ".bn_means", ".bn_stddivs"});
  };
  add_block("input");
  for (int64_t i = 0; i < blocks; ++i) {
    const std::string residual = fmt::format("residual[{}].", i);
    add_block(residual + "conv1");
    add_block(residual + "conv2");
    if (version > 2) add(residual + "se.", {"w1", "b1", "w2", "b2"});
  }
  add_block(version == 4 ? "policy1" : "policy");
  if (version == 4) {
    add("policy.", {"weights", "biases"});
  } else {
    add("ip_pol_", {"w", "b"});
  }
  add_block("value");
  add("", {"ip1_val_w", "ip1_val_b", "ip2_val_w", "ip2_val_b"});
  return fields;
}

bool is_text_weights(std::string_view bytes) {
  bytes = bytes.substr(0, 16);
  return bytes.find('\n') != std::string_view::npos && take_version(bytes) != 0;
}

pblczero::Net parse_text_weights(std::string_view text, const std::string& name) {
  const int version = take_version(text);
  if (version < 2 || version > 4) {
    refuse_kind(name,
                fmt::format("text weights of version {} are not supported, only 2 to 4", version));
  }
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  const int64_t lines = std::ranges::count(text, '\n') + 1;
  const int64_t fixed = std::ssize(text_fields(version, 0));
  const int64_t each = std::ssize(text_fields(version, 1)) - fixed;
  if (lines < fixed || (lines - fixed) % each != 0 || (lines - fixed) / each > kMaxBlocks) {
    refuse_damaged(
        name, fmt::format("the text has {}, not {} and {} for each block, so it may be cut short",
                          count_of(lines, "layer"), fixed, each));
  }

  pblczero::Net net;
  int64_t line = 1;
  for (const std::string& field : text_fields(version, (lines - fixed) / each)) {
    store_exactly(numbers_of(take_line(text), fmt::format("{}:{}", name, ++line)),
                  mutable_layer_at(*net.mutable_weights(), field));
  }
  net.set_magic(kNetMagic);
  net.mutable_min_version()->set_minor(21);
  net.mutable_format()->set_weights_encoding(pblczero::Format::LINEAR16);
  const bool is_wdl = layer_size(net.weights().ip2_val_b(), name) == 3;
  NetworkFormat& format = *net.mutable_format()->mutable_network_format();
  format.set_input(NetworkFormat::INPUT_CLASSICAL_112_PLANE);
  format.set_output(is_wdl ? NetworkFormat::OUTPUT_WDL : NetworkFormat::OUTPUT_CLASSICAL);
  format.set_network(version == 2 ? NetworkFormat::NETWORK_CLASSICAL_WITH_HEADFORMAT
                                  : NetworkFormat::NETWORK_SE_WITH_HEADFORMAT);
  format.set_policy(version == 4 ? NetworkFormat::POLICY_CONVOLUTION
                                 : NetworkFormat::POLICY_CLASSICAL);
  format.set_value(is_wdl ? NetworkFormat::VALUE_WDL : NetworkFormat::VALUE_CLASSICAL);
  return net;
}

}  // namespace tabiya::leela
