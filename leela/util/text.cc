#include "tabiya/leela/util/text.h"

#include <fmt/core.h>
#include <unicode/bytestream.h>
#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {
namespace {

void require(UErrorCode status) {
  if (U_FAILURE(status)) throw std::runtime_error(fmt::format("ICU: {}", u_errorName(status)));
}

icu::StringPiece piece_of(std::string_view text) {
  return {text.data(), static_cast<int32_t>(text.size())};
}

/// Returns the length of the text's first blocks of 32 bytes that hold only ASCII.
size_t ascii_prefix_size(std::string_view text) {
  size_t size = 0;
  for (std::array<uint64_t, 4> words; size + sizeof words <= text.size(); size += sizeof words) {
    std::memcpy(words.data(), &text[size], sizeof words);
    if (((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080) != 0) break;
  }
  return size;
}

}  // namespace

TextDecoder::Converter TextDecoder::open(const std::string& encoding) {
  UErrorCode status = U_ZERO_ERROR;
  Converter converter(ucnv_open(encoding.c_str(), &status), ucnv_close);
  if (U_SUCCESS(status)) return converter;
  throw Error(fmt::format("\"{}\" is not a known encoding", encoding),
              "give --encoding a name such as utf-8, utf-16le, windows-1251 or gbk");
}

TextDecoder::TextDecoder(const std::string& encoding)
    : encoding_(encoding),
      source_(open(encoding.empty() ? "UTF-8" : encoding)),
      fallback_(open("windows-1252")),
      utf8_(open("UTF-8")) {}

void TextDecoder::start(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(
      bytes.empty() ? "" : bytes.data(), static_cast<int32_t>(std::min<size_t>(bytes.size(), 4)),
      nullptr, &status);
  if (marked != nullptr) {
    source_ = open(marked);
    // Text in a code page is often appended to a UTF-8 file, so that keeps its fallback.
    encoding_ = ucnv_getType(source_.get()) == UCNV_UTF8 ? "" : marked;
  }
  const auto on_invalid = [](const void* context, UConverterToUnicodeArgs* output,
                             const char* invalid, int32_t length, UConverterCallbackReason reason,
                             UErrorCode* error) {
    if (reason > UCNV_IRREGULAR) return;
    auto& self = *static_cast<TextDecoder*>(const_cast<void*>(context));
    self.has_invalid_bytes_ = true;
    *error = U_ZERO_ERROR;
    std::array<UChar, 8> units = {u'\uFFFD'};
    const int32_t count = self.encoding_.empty()
                              ? ucnv_toUChars(self.fallback_.get(), units.data(), units.size(),
                                              invalid, length, error)
                              : 1;
    ucnv_cbToUWriteUChars(output, units.data(), count, 0, error);
  };
  ucnv_setToUCallBack(source_.get(), on_invalid, this, nullptr, nullptr, &status);
  require(status);
  has_started_ = true;
}

/// In UTF-8 most of a file is ASCII, which is copied. ICU takes the rest, in short pieces.
std::string_view TextDecoder::decode(std::string_view bytes, bool is_last) {
  constexpr size_t kPieceBytes = 256;
  if (!has_started_) start(bytes);
  text_.clear();
  const bool reads_utf8 = ucnv_getType(source_.get()) == UCNV_UTF8;
  do {
    UErrorCode status = U_ZERO_ERROR;
    if (reads_utf8 && ucnv_toUCountPending(source_.get(), &status) == 0) {
      const size_t plain = ascii_prefix_size(bytes);
      text_.append(bytes.substr(0, plain));
      bytes.remove_prefix(plain);
    }
    const std::string_view piece = bytes.substr(0, reads_utf8 ? kPieceBytes : bytes.size());
    bytes.remove_prefix(piece.size());
    convert(piece, is_last && bytes.empty());
  } while (!bytes.empty());
  return text_;
}

void TextDecoder::convert(std::string_view bytes, bool is_last) {
  constexpr size_t kUnits = 4096;
  std::array<UChar, kUnits> units;
  std::array<char, 3 * kUnits + 4> encoded;
  const char* next = bytes.empty() ? "" : bytes.data();
  const char* const end = next + bytes.size();
  for (bool has_more = true; has_more;) {
    UErrorCode status = U_ZERO_ERROR;
    UChar* units_end = units.data();
    ucnv_toUnicode(source_.get(), &units_end, units.data() + units.size(), &next, end, nullptr,
                   static_cast<UBool>(is_last), &status);
    has_more = status == U_BUFFER_OVERFLOW_ERROR;
    if (has_more) status = U_ZERO_ERROR;
    // Files that were joined have a byte-order mark wherever one of them began.
    units_end = std::remove(units.data(), units_end, u'\uFEFF');
    const UChar* unit = units.data();
    char* encoded_end = encoded.data();
    ucnv_fromUnicode(utf8_.get(), &encoded_end, encoded.data() + encoded.size(), &unit, units_end,
                     nullptr, static_cast<UBool>(is_last && !has_more), &status);
    require(status);
    text_.append(encoded.data(), encoded_end);
  }
}

std::optional<TextDecoder::Doubt> TextDecoder::doubt() const {
  if (!has_invalid_bytes_) return std::nullopt;
  if (!encoding_.empty()) {
    return Doubt{fmt::format("some bytes are not valid {}, and were replaced", encoding_),
                 "name the file's real encoding with --encoding, or save it as UTF-8"};
  }
  return Doubt{"some or all of the text is not UTF-8, and was read as Windows-1252",
               "if it has another encoding, name that, as in --encoding windows-1251"};
}

std::string decode_text(std::string_view bytes, const std::string& encoding) {
  return std::string(TextDecoder(encoding).decode(bytes, /*is_last=*/true));
}

std::optional<std::string> encode_text(std::string_view text, const std::string& encoding) {
  const icu::UnicodeString units = icu::UnicodeString::fromUTF8(piece_of(text));
  std::string bytes(units.extract(0, units.length(), nullptr, 0, encoding.c_str()), '\0');
  units.extract(0, units.length(), bytes.data(), bytes.size(), encoding.c_str());
  return decode_text(bytes, encoding) == text ? std::optional(bytes) : std::nullopt;
}

Character take_character(std::string_view& text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const auto size = static_cast<int32_t>(std::min<size_t>(text.size(), U8_MAX_LENGTH));
  int32_t length = 0;
  UChar32 code = 0;
  U8_NEXT(bytes, length, size, code);
  Character character = {.bytes = text.substr(0, length)};
  if (code >= 0) character.code = code;
  text.remove_prefix(length);
  return character;
}

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!take_character(bytes).code) return false;
  }
  return true;
}

std::string folded_text(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* folding = icu::Normalizer2::getNFKCCasefoldInstance(status);
  require(status);
  std::string folded;
  icu::StringByteSink<std::string> sink(&folded);
  folding->normalizeUTF8(0, piece_of(text), sink, nullptr, status);
  require(status);
  return folded;
}

std::vector<std::string> letter_cases_of(std::string_view word) {
  using icu::UnicodeString;
  const UnicodeString units = UnicodeString::fromUTF8(piece_of(word));
  const int32_t second = units.moveIndex32(0, 1);
  std::vector<std::string> cases = {std::string(word)};
  for (const icu::Locale& locale : {icu::Locale::getRoot(), icu::Locale("tr")}) {
    UnicodeString(units).toLower(locale).toUTF8String(cases.emplace_back());
    UnicodeString(units).toUpper(locale).toUTF8String(cases.emplace_back());
    UnicodeString(units, 0, second).toUpper(locale).toUTF8String(cases.emplace_back());
    UnicodeString(units, second).toLower(locale).toUTF8String(cases.back());
  }
  return cases;
}

}  // namespace tabiya::leela
