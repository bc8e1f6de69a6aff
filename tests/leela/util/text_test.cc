#include "tabiya/leela/util/text.h"

#include <gmock/gmock.h>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/util/gzip.h"
#include "tabiya/leela/util/text_reader.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

TEST(Text, IsTheSameInEveryMarkedEncodingHoweverItArrives) {
  std::string text;
  for (int i = 0; i < 1000; ++i) text += "Šach Игрок ♞ 😀\n";
  for (const char* encoding : {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE"}) {
    const std::string mark = encoding == "UTF-8"s      ? "\xEF\xBB\xBF"s
                             : encoding == "UTF-16LE"s ? "\xFF\xFE"s
                             : encoding == "UTF-16BE"s ? "\xFE\xFF"s
                                                       : "\xFF\xFE\0\0"s;
    const std::string file = mark + encode_text(text, encoding).value();
    EXPECT_EQ(decode_text(file + file), text + text) << encoding;
    EXPECT_EQ(decode_text(file, "windows-1251"), text) << encoding;
    TextDecoder decoder;
    std::string pieces;
    for (size_t at = 0; at < file.size(); at += 5)
      pieces += decoder.decode(file.substr(at, 5), at + 5 >= file.size());
    EXPECT_EQ(pieces, text) << encoding;
    EXPECT_FALSE(decoder.doubt());
  }
  EXPECT_EQ(decode_text({}), "");
}

TEST(Text, ReadsWhatIsNotUtf8AsWindows1252AndSaysSo) {
  TextDecoder decoder;
  EXPECT_EQ(decoder.decode("Š \x8A \xBD-\xBD 1\x85 caf\xE9", true), "Š Š ½-½ 1… café");
  EXPECT_THAT(decoder.doubt().value().fix, HasSubstr("--encoding"));
}

TEST(Text, OtherCharactersMayStandAnywhereAmongLongRunsOfAscii) {
  std::string bytes, text;
  for (size_t run = 0; run < 600; ++run) {
    const std::string ascii(run, 'a');
    bytes += ascii + "♞😀" + ascii + "\xE9" + ascii + "\xEF\xBB\xBF";
    text += ascii + "♞😀" + ascii + "é" + ascii;
  }
  for (const size_t piece : {size_t{33}, size_t{1000}, bytes.size()}) {
    TextDecoder decoder;
    std::string decoded;
    for (size_t at = 0; at < bytes.size(); at += piece)
      decoded += decoder.decode(bytes.substr(at, piece), at + piece >= bytes.size());
    EXPECT_TRUE(decoded == text) << piece;
  }
}

TEST(Text, ANamedEncodingOverrulesTheDefault) {
  EXPECT_EQ(decode_text("\xCF\xB8\xF2\xF0", "cp1251"), "Пётр");
  EXPECT_EQ(decode_text("a\0b\0"s, "utf-16le"), "ab");
  TextDecoder strict("utf-8");
  EXPECT_EQ(strict.decode("caf\xE9!", true), "caf\uFFFD!");
  EXPECT_THAT(strict.doubt().value().cause, HasSubstr("not valid utf-8"));
  EXPECT_THROW(decode_text("", "klingon"), Error);
  EXPECT_EQ(encode_text("Пётр", "windows-1252"), std::nullopt);
}

TEST(Text, FoldsCaseAndComposition) {
  EXPECT_EQ(folded_text("U\u0308BER Straße ИВАН"), folded_text("über STRASSE иван"));
  EXPECT_NE(folded_text("Émile"), folded_text("Emile"));
  EXPECT_TRUE(is_utf8("a♞😀"));
  for (const char* bytes : {"\xC0\x80", "\xED\xA0\x80", "\xE2\x99", "\xF5\x80\x80\x80"})
    EXPECT_FALSE(is_utf8(bytes));
}

TEST(TextReader, GivesTheLinesOfACompressedUtf16File) {
  const tabiya::testing::TempDir dir;
  const auto lines_of = [&](const std::string& bytes) {
    write_file(dir / "file", bytes);
    TextReader reader(dir / "file");
    std::vector<std::string> lines;
    while (const auto line = reader.next_line()) lines.push_back(*line);
    return lines;
  };
  const std::string wide = encode_text("é\r\n\nb\rc", "UTF-16LE").value();
  const std::string packed = gzip("\xFF\xFE" + wide);
  EXPECT_THAT(lines_of(packed), ElementsAre("é", "", "b", "c"));
  EXPECT_THAT(lines_of("a\r\n"), ElementsAre("a"));
  EXPECT_THROW(lines_of(wide), Error);
  EXPECT_THROW(lines_of(packed.substr(0, packed.size() - 5)), Error);
  EXPECT_THROW(lines_of(std::string(2 * TextReader::kMaxLineBytes, 'a')), Error);
}

}  // namespace
}  // namespace tabiya::leela
