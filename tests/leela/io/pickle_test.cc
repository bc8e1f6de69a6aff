#include "tabiya/leela/io/pickle.h"

#include <random>

#include "tests/leela/io/refusal.h"

namespace tabiya::leela {
namespace {

using namespace std::string_literals;

// The pieces of a pickle, as Python's pickletools documents them.
std::string text(const std::string& value) { return "\x8c"s + char(value.size()) + value; }
std::string number(char value) { return "K"s + value; }
std::string tuple(const std::string& items) { return "(" + items + "t"; }

struct Array {
  std::string shape = number(1) + number(2);
  std::string type = "f4";
  std::string byte_order = "<";
  bool fortran = false;
  std::string data = "C\x08\0\0\x80\x3f\0\0\0\xc0"s;  // 1 and -2.
};

std::string pickled(const Array& array) {
  const std::string dtype = "cnumpy\ndtype\n" + tuple(text(array.type) + "\x89\x88") + "R" +
                            tuple(number(3) + text(array.byte_order) + "NNN") + "b";
  return "cnumpy.core.multiarray\n_reconstruct\n" + tuple("cnumpy\nndarray\n") + "R" +
         tuple(number(1) + tuple(array.shape) + dtype + (array.fortran ? "\x88" : "\x89") +
               array.data) +
         "b";
}

std::string objects(const std::string& entry) {
  return "\x80\x03" +
         pickled({.shape = number(1), .type = "O8", .byte_order = "|", .data = "]" + entry + "a"}) +
         ".";
}

auto parse(const std::string& pickle) { return parse_pickled_tuples(pickle, "b.npz"); }
auto parse(const Array& array) { return parse(objects(tuple(pickled(array)))); }

TEST(Pickle, ReadsArraysAndReferencesToThem) {
  const auto tuples = parse(objects(tuple(pickled({}) + "q\x07h\x07")));
  ASSERT_EQ(tuples.size(), 1);
  ASSERT_EQ(tuples[0].size(), 2);
  for (const Tensor& tensor : tuples[0]) {
    EXPECT_EQ(describe(tensor), "f32[1, 2]");
    EXPECT_EQ(tensor.to_vector<float>(), (std::vector<float>{1, -2}));
  }
}

TEST(Pickle, RefusesOtherClassesAndFunctionsByName) {
  EXPECT_FILE_ERROR(parse(objects("cdatetime\ndate\n)R")),
                    R"(b.npz: the pickle refers to "date" of "datetime")");
  EXPECT_FILE_ERROR(parse(objects(text("numpy") + text("zeros") + "\x93)R")), R"("zeros")");
  EXPECT_FILE_ERROR(parse(objects("c\x1b[2J\nx\n")), R"("\x1b[2J")");
}

TEST(Pickle, RefusesOtherValues) {
  EXPECT_FILE_ERROR(parse(objects("}")), "opcode 0x7d");
  EXPECT_FILE_ERROR(parse(objects(number(1))), "something other than tuples of arrays");
  EXPECT_FILE_ERROR(parse(objects(tuple(text("a")))), "something other than tuples of arrays");
  EXPECT_FILE_ERROR(parse(objects("]q\x01h\x01"
                                  "a")),
                    "something other than tuples of arrays");
  EXPECT_FILE_ERROR(parse(pickled({}) + "."), "no array of objects");
}

TEST(Pickle, RefusesArraysThatItWouldMisread) {
  EXPECT_FILE_ERROR(parse(Array{.type = "f8"}), R"(the type "f8")");
  EXPECT_FILE_ERROR(parse(Array{.byte_order = ">"}), "not little-endian");
  EXPECT_FILE_ERROR(parse(Array{.fortran = true}), "C order");
  EXPECT_FILE_ERROR(parse(Array{.shape = number(0)}), "empty");
  EXPECT_FILE_ERROR(parse(Array{.shape = number(1)}), "damaged");
  EXPECT_FILE_ERROR(parse(Array{.shape = number(3)}), "damaged");
}

TEST(Pickle, RefusesTooManyValues) {
  EXPECT_FILE_ERROR(parse(std::string(2 << 20, 'N')), "too many values");
}

TEST(Pickle, DamageGivesAnErrorOrArrays) {
  const std::string whole = objects(tuple(pickled({}) + pickled({})));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FILE_ERROR(parse(whole.substr(0, size)), "cut short");
  }
  std::mt19937 draws(1);
  for (int i = 0; i < 3000; ++i) {
    std::string damaged = whole;
    damaged[draws() % whole.size()] = whole[draws() % whole.size()];
    try {
      for (const std::vector<Tensor>& arrays : parse(damaged)) {
        for (const Tensor& array : arrays) EXPECT_EQ(array.to_vector<float>().size(), 2);
      }
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("b.npz: "));
    }
  }
}

}  // namespace
}  // namespace tabiya::leela
