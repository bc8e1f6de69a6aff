#include "tabiya/leela/util/pickle.h"

#include <fmt/format.h>

#include <cstring>
#include <deque>
#include <map>
#include <span>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {
namespace {

// An array takes about 30 opcodes, so this allows some 10,000 batches.
constexpr int64_t kMaxOpcodes = 1 << 20;

enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBytes4 = 'B',
  kBytes1 = 'C',
  kInt4 = 'J',
  kInt1 = 'K',
  kInt2 = 'M',
  kNone = 'N',
  kReduce = 'R',
  kText4 = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kGet1 = 'h',
  kGet4 = 'j',
  kPut1 = 'q',
  kPut4 = 'r',
  kTuple = 't',
  kProtocol = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kText1 = 0x8c,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

enum class Kind : uint8_t {
  kMark,
  kNone,
  kNumber,
  kString,
  kSequence,
  kArrayClass,
  kArrayMaker,
  kDtypeClass,
  kArray,  ///< Its state: version, shape, dtype, Fortran order, data.
  kDtype,  ///< Its string is the type's code, and its state: version, byte order, ...
};

struct Value {
  Kind kind = Kind::kNone;
  int64_t number = 0;
  std::string string;
  std::vector<const Value*> items;
  const Value* state = nullptr;
};

/// Interprets the opcodes as a graph of plain values, in which a call is only a kind of value.
class Reader {
 public:
  Reader(ByteSource pickle, const std::string& place) : source_(pickle), place_(place) {}

  std::vector<std::vector<Tensor>> tuples() {
    const Value& objects = parse();
    if (type_code(objects) != "O8") refuse("the pickle holds no array of objects");
    std::vector<std::vector<Tensor>> tuples;
    // Reusing a tuple takes one opcode, but costs us its whole length.
    int64_t budget = kMaxOpcodes;
    for (const Value* entry : state_item(objects, 4, Kind::kSequence).items) {
      std::vector<Tensor>& tuple = tuples.emplace_back();
      for (const Value* array : as(*entry, Kind::kSequence).items) {
        if (--budget < 0) refuse("the pickle holds too many values");
        tuple.push_back(tensor_of(*array));
      }
    }
    return tuples;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    throw Error(place_ + ": " + cause,
                "save only tuples of float32 NumPy arrays, or use a .safetensors file");
  }
  [[noreturn]] void refuse_structure() const {
    refuse("the pickle is damaged, or holds something other than tuples of arrays");
  }

  const Value& as(const Value& value, Kind kind) const {
    if (value.kind != kind) refuse_structure();
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter): values outlive the parse.
  }
  const Value& item(const Value& sequence, size_t index, Kind kind) const {
    if (index >= as(sequence, Kind::kSequence).items.size()) refuse_structure();
    return as(*sequence.items[index], kind);
  }
  const Value& state_item(const Value& object, size_t index, Kind kind) const {
    if (object.state == nullptr) refuse_structure();
    return item(*object.state, index, kind);
  }
  const Value& dtype_in(const Value& array) const {
    return state_item(as(array, Kind::kArray), 2, Kind::kDtype);
  }
  std::string_view type_code(const Value& array) const { return dtype_in(array).string; }

  Tensor tensor_of(const Value& array) {
    if (type_code(array) != "f4") {
      refuse(fmt::format("an array has the type {:?}, not \"f4\"", type_code(array).substr(0, 16)));
    }
    if (state_item(dtype_in(array), 1, Kind::kString).string != "<" ||
        state_item(array, 3, Kind::kNumber).number != 0) {
      refuse("an array is not little-endian and in C order");
    }
    const std::string_view data = state_item(array, 4, Kind::kString).string;
    Shape shape;
    int64_t bytes = sizeof(float);
    for (const Value* axis : state_item(array, 1, Kind::kSequence).items) {
      const int64_t size = as(*axis, Kind::kNumber).number;
      if (size <= 0) refuse("an array is empty");
      if (shape.rank() == Shape::kMaxRank || size > std::ssize(data) / bytes) refuse_structure();
      shape.push_back(size);
      bytes *= size;
    }
    if (bytes != std::ssize(data)) refuse_structure();
    // Arrays may share their bytes, which are copied only once to bound the memory.
    Tensor& flat = tensors_[data.data()];
    if (!flat.defined()) {
      flat = Tensor::from_bytes(std::as_bytes(std::span(data)), {shape.size()}, DType::kF32);
    }
    return flat.view(shape, row_major_strides(shape));
  }

  std::string take(size_t count) {
    std::string taken = source_(count);
    if (taken.size() < count) refuse("the pickle is cut short");
    return taken;
  }
  uint32_t take_unsigned(size_t width) {
    uint32_t number = 0;
    std::memcpy(&number, take(width).data(), width);
    return number;
  }
  std::string take_line() {
    constexpr size_t kMaxBytes = 256;
    std::string line;
    for (std::string next = take(1); next != "\n"; next = take(1)) {
      if (line.size() == kMaxBytes) refuse_structure();
      line += next;
    }
    return line;
  }
  /// No text of an array's is long, and its data comes after its type and order.
  std::string take_long(bool is_text) {
    constexpr size_t kMaxOtherBytes = 256;
    const size_t count = take_unsigned(4);
    const bool is_data = !is_text && stack_.size() >= 2 && stack_.end()[-2]->kind == Kind::kDtype;
    if (count > kMaxOtherBytes && !is_data) refuse_structure();
    return take(count);
  }

  Value& push(Kind kind) {
    stack_.push_back(&values_.emplace_back());
    stack_.back()->kind = kind;
    return *stack_.back();
  }
  Value& top() const {
    if (stack_.empty()) refuse_structure();
    return *stack_.back();
  }
  Value& pop() {
    Value& value = top();
    stack_.pop_back();
    return value;
  }
  std::vector<const Value*> pop_last(size_t count) {
    std::vector<const Value*> items(count);
    while (count > 0) items[--count] = &pop();
    return items;
  }
  std::vector<const Value*> pop_to_mark() {
    std::vector<const Value*> reversed;
    while (top().kind != Kind::kMark) reversed.push_back(&pop());
    pop();
    return {reversed.rbegin(), reversed.rend()};
  }

  void push_sequence(std::vector<const Value*> items) {
    push(Kind::kSequence).items = std::move(items);
  }
  void append(const std::vector<const Value*>& items) {
    as(top(), Kind::kSequence);
    top().items.insert(top().items.end(), items.begin(), items.end());
  }
  void recall(uint32_t key) {
    if (!memo_.contains(key)) refuse_structure();
    stack_.push_back(memo_.at(key));
  }
  void memoize(uint32_t key) { memo_[key] = &top(); }

  void push_global(std::string_view module, std::string_view name) {
    if (module == "numpy" && name == "ndarray") {
      push(Kind::kArrayClass);
    } else if (module == "numpy" && name == "dtype") {
      push(Kind::kDtypeClass);
    } else if ((module == "numpy.core.multiarray" || module == "numpy._core.multiarray") &&
               name == "_reconstruct") {
      push(Kind::kArrayMaker);
    } else {
      refuse(fmt::format("the pickle refers to {:?} of {:?}, which is not part of a NumPy array",
                         name.substr(0, 80), module.substr(0, 80)));
    }
  }
  void reduce() {
    const Value& arguments = pop();
    const Value& callee = pop();
    if (callee.kind == Kind::kDtypeClass) {
      push(Kind::kDtype).string = item(arguments, 0, Kind::kString).string.substr(0, 16);
    } else {
      as(callee, Kind::kArrayMaker);
      item(arguments, 0, Kind::kArrayClass);
      push(Kind::kArray);
    }
  }

  const Value& parse() {
    for (int64_t count = 0; count < kMaxOpcodes; ++count) {
      const auto opcode = static_cast<Opcode>(take_unsigned(1));
      if (opcode == Opcode::kStop) return pop();
      follow(opcode);
    }
    refuse("the pickle holds too many values");
  }

  void follow(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::kProtocol: take(1); break;
      case Opcode::kFrame: take(8); break;
      case Opcode::kMark: push(Kind::kMark); break;
      case Opcode::kNone: push(Kind::kNone); break;
      case Opcode::kFalse: push(Kind::kNumber).number = 0; break;
      case Opcode::kTrue: push(Kind::kNumber).number = 1; break;
      case Opcode::kInt1: push(Kind::kNumber).number = take_unsigned(1); break;
      case Opcode::kInt2: push(Kind::kNumber).number = take_unsigned(2); break;
      case Opcode::kInt4: push(Kind::kNumber).number = static_cast<int32_t>(take_unsigned(4)); break;
      case Opcode::kText1:
      case Opcode::kBytes1: push(Kind::kString).string = take(take_unsigned(1)); break;
      case Opcode::kText4:
      case Opcode::kBytes4: push(Kind::kString).string = take_long(opcode == Opcode::kText4); break;
      case Opcode::kEmptyList:
      case Opcode::kEmptyTuple: push_sequence({}); break;
      case Opcode::kTuple1: push_sequence(pop_last(1)); break;
      case Opcode::kTuple2: push_sequence(pop_last(2)); break;
      case Opcode::kTuple3: push_sequence(pop_last(3)); break;
      case Opcode::kTuple: push_sequence(pop_to_mark()); break;
      case Opcode::kAppend: append(pop_last(1)); break;
      case Opcode::kAppends: append(pop_to_mark()); break;
      case Opcode::kMemoize: memoize(memo_.size()); break;
      case Opcode::kPut1: memoize(take_unsigned(1)); break;
      case Opcode::kPut4: memoize(take_unsigned(4)); break;
      case Opcode::kGet1: recall(take_unsigned(1)); break;
      case Opcode::kGet4: recall(take_unsigned(4)); break;
      case Opcode::kReduce: reduce(); break;
      // clang-format on
      case Opcode::kBuild: {
        const Value& state = pop();
        top().state = &state;
        break;
      }
      case Opcode::kGlobal: {
        const std::string module = take_line();
        push_global(module, take_line());
        break;
      }
      case Opcode::kStackGlobal: {
        const std::string_view name = as(pop(), Kind::kString).string;
        push_global(as(pop(), Kind::kString).string, name);
        break;
      }
      default:
        refuse(fmt::format("the pickle has the opcode {:#04x}, which no array needs",
                           static_cast<int>(opcode)));
    }
  }

  ByteSource source_;
  const std::string& place_;
  std::deque<Value> values_;  // It owns all values, so cycles and deep nesting do no harm.
  std::vector<Value*> stack_;
  std::map<uint32_t, Value*> memo_;
  std::map<const char*, Tensor> tensors_;
};

}  // namespace

std::vector<std::vector<Tensor>> parse_pickled_tuples(ByteSource pickle, const std::string& place) {
  return Reader(pickle, place).tuples();
}

std::vector<std::vector<Tensor>> parse_pickled_tuples(std::string_view pickle,
                                                      const std::string& place) {
  const auto read = [&](size_t count) {
    std::string bytes(pickle.substr(0, count));
    pickle.remove_prefix(bytes.size());
    return bytes;
  };
  return Reader(read, place).tuples();
}

}  // namespace tabiya::leela
