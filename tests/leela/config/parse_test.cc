#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/util/nearest.h"
#include "tests/leela/config/example.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::example {
namespace {

using namespace ::testing;

std::string with_all(char from, const std::string& to) {
  std::string text;
  for (const char c : kText) text += c == from ? to : std::string(1, c);
  return text;
}

TEST(ConfigParse, ReadsAValidConfigWithoutWarnings) {
  const Config config = parse(kText);
  EXPECT_EQ(config.source, "c");
  EXPECT_EQ(config.name, "example");
  EXPECT_THAT(config.warnings, IsEmpty());
  EXPECT_THAT(config.training_warnings, IsEmpty());
}

TEST(ConfigParse, CanonicalTextParsesToItself) {
  const Config config = parse(edited("0.001", "[0.1, 0.33333334]", edited("example", "é \\\"x")));
  const Config again = parse(config.text);
  EXPECT_EQ(again.text, config.text);
  EXPECT_EQ(again.name, "é \"x");
  EXPECT_THAT(again.training.schedule.rules[0].rates, ElementsAre(0.1F, 0.33333334F));
}

TEST(ConfigParse, TheWayAFileIsSavedDoesNotMatter) {
  for (const std::string& text :
       {"\xEF\xBB\xBF" + kText, with_all('\n', "\r\n"), "# old Mac\r" + with_all('\n', "\r"),
        with_all(' ', "\t"), "# caf\xE9\n" + kText, "# “café”\n" + kText, with_all('"', "'"),
        kText.substr(0, kText.size() - 1)}) {
    EXPECT_EQ(parse(text).text, parse(kText).text) << text;
  }
}

TEST(ConfigParse, ReadsAnyEncodingAndNamesBadCharacters) {
  std::string wide;
  for (const char c : kText) wide += std::string{c, '\0'};
  EXPECT_EQ(parse("\xFF\xFE" + wide).text, parse(kText).text);
  EXPECT_THAT(error_of(wide), HasSubstr("--encoding utf-16le"));
  EXPECT_EQ(parse_config(wide, "c", {.encoding = "utf-16le"}).text, parse(kText).text);
  const Config western = parse(edited("example", "caf\xE9"));
  EXPECT_EQ(western.name, "café");
  EXPECT_THAT(western.warnings, ::testing::Contains(HasSubstr("--encoding")));
  EXPECT_EQ(parse_config(edited("example", "\xDF"), "c", {.encoding = "cp1251"}).name, "Я");
  expect_refusals({
      {"games", "caf\\xE9",
       R"(c:3:46: data_loader.stage[0].file_path_provider.directory: "caf\xe9" is not UTF-8)"},
      {"\"run\"", "“run”", "c:23:22: training.checkpoint.path: a character that is not ASCII"},
      {"heads: 2", "heads:\u00A02", "no-break space"},
      {"\"run\"", R"("C:\new")", R"(c:23:16: training.checkpoint.path: "C:\new" has a control)"},
  });
}

TEST(ConfigParse, PlacesSyntaxErrors) {
  expect_refusals({
      {"heads: 2", "haeds: 2",
       "c:15:47: model.encoder.haeds: unknown field\n  fix: did you mean heads?"},
      {"chunk_rescorer {}", "chunk_rescore { threads: 1 }",
       "c:6:42: data_loader.stage[3].chunk_rescore: unknown field"},
      {"heads: 2", "zzz: 2", "fix: use one of: num_blocks, dff"},
      {"ACTIVATION_MISH", "mish",
       "c:13:33: model.defaults.activation: unknown value \"mish\"\n  fix: did you mean "
       "ACTIVATION_MISH?"},
      {"lr: 0.001", "lr: 0.001 transition: [LINEAR, COSIN]",
       "lr_schedule[0].transition: unknown value \"COSIN\""},
      {"type: KL", "type: 7", "c:26:45: training.losses.policy[0].type: unknown value 7"},
      {"heads: 2", "heads: 2 heads: 4", "c:15:56: model.encoder.heads: is given twice"},
      {"type: KL", "type: KL weight: 2", "training.losses.policy[0].weight: is given twice"},
      {"nadamw {", "sgd {} nadamw {",
       "c:24:22: training.optimizer.nadamw: cannot be given together with sgd"},
      {"heads: 2", "heads: 1e3", "c:15:54: model.encoder.heads: Expected integer"},
      {"heads: 2", "heads: -2", "a whole number"},
      {"heads: 2", "heads: 99999999999", "model.encoder.heads: Integer out of range"},
      {"\"run\"", "run", "in straight quotes"},
      {".gz\" }", ".gz\"", "ends inside a block"},
      {"0.001", "nan", "c:22:17: training.lr_schedule[0].lr[0]: nan is not a finite number"},
      {"0.001", "[1, 1e60]", "c:22:17: training.lr_schedule[0].lr[1]: inf is not"},
  });
}

TEST(ConfigParse, ListsEveryProblem) {
  EXPECT_THAT(error_of(edited("heads", "haeds", edited("epsilon", "epsilom"))),
              AllOf(HasSubstr("c:15:47: "), HasSubstr("c:24:49: ")));
  EXPECT_THAT(error_of(edited("heads: 2", "heads: 3", edited("1e-7", "0"))),
              AllOf(HasSubstr("c:15:47: "), HasSubstr("c:24:49: ")));
}

TEST(ConfigParse, NeedsOnlyAModel) {
  const Config config = parse(model_config_text(parse(kText).model));
  EXPECT_THAT(config.loader.stages, IsEmpty());
  EXPECT_THROW(config.loader.batch_size(), Error);
  EXPECT_THAT(config.warnings, IsEmpty());
  EXPECT_THAT(config.training_warnings, Contains(StartsWith("c: training: is missing")));
  EXPECT_THAT(error_of(""), StartsWith("c: model: is missing"));
}

TEST(ConfigParse, RefusesInputPastItsLimits) {
  EXPECT_THAT(error_of(kText + std::string(1 << 20, ' ')), HasSubstr("at most 1 MiB"));
  std::string deep;
  for (int i = 0; i < 100'000; ++i) deep += "x {";
  EXPECT_THAT(error_of(deep), StartsWith("c:1:1: x: unknown field"));
  std::string many;
  for (int i = 0; i < 1000; ++i) many += "x: 1\n";
  EXPECT_THAT(error_of(many),
              AllOf(HasSubstr("c:50:1"), Not(HasSubstr("c:51:")), EndsWith("more")));
}

TEST(ConfigParse, LoadsAFile) {
  const testing::TempDir dir;
  write_file(dir / "a.textproto", kText);
  EXPECT_EQ(load_config(dir / "a.textproto").text, parse(kText).text);
  EXPECT_THAT([&] { load_config(dir / "b.textproto"); },
              ThrowsMessage<Error>(HasSubstr("b.textproto")));
}

RC_GTEST_PROP(ConfigParse, DamagedTextLoadsOrIsRefusedWithAPlace, ()) {
  std::string text = kText;
  const auto start = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size()));
  text.replace(
      start, *rc::gen::inRange<size_t>(0, 20),
      *rc::gen::element<std::string>("", "{", "}", "[", "]", "\"", ":", "-", "\x1B", "[a.b]"));
  const std::string error = error_of(text);
  RC_ASSERT(error.empty() || error.starts_with("c:"));
  RC_ASSERT(error.find('\x1B') == std::string::npos);
}

TEST(Nearest, FindsSlipsAndNothingElse) {
  const std::vector<std::string> words = {"train", "tui", "describe", "batch_size"};
  EXPECT_EQ(nearest("trian", words), "train");
  EXPECT_EQ(nearest("TUI", words), "tui");
  EXPECT_EQ(nearest("batch", words), "batch_size");
  EXPECT_EQ(nearest("export", words), "");
  EXPECT_EQ(nearest("train", {}), "");
}

}  // namespace
}  // namespace tabiya::leela::example
