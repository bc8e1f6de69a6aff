#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya::testing {

using Doubles = std::vector<double>;
using Tensors = std::vector<Tensor>;

inline Doubles doubles(const Tensor& x) { return x.to_vector<double>(); }

/// A tensor of rank 1.
Tensor array(const Doubles& values, DType dtype = DType::kF64);
/// 0, 1, 2 and so on.
Tensor counting(const Shape& shape, DType dtype = DType::kF64);
/// Standard normal values.
Tensor noise(uint64_t seed, const Shape& shape, DType dtype = DType::kF64);

/// Equal shapes, and |got - want| <= tolerance * (1 + |want|) everywhere, plus one unit in the last
/// place if `got` has a half type. Infinities and NaNs must match.
::testing::AssertionResult near(const Tensor& got, const Tensor& want, double tolerance);
/// Equal shapes, dtypes and bits.
::testing::AssertionResult identical(const Tensor& got, const Tensor& want);

/// Whether `call` throws an Exception whose message holds `words`.
template <class Exception = std::invalid_argument>
::testing::AssertionResult throws(FunctionRef<void()> call, std::string_view words) {
  try {
    call();
  } catch (const Exception& error) {
    if (std::string(error.what()).find(words) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "the message is: " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

/// Sets the engine's thread count until the end of the scope.
class ScopedThreads {
 public:
  explicit ScopedThreads(int count) { set_thread_count(count); }
  ~ScopedThreads() { set_thread_count(saved_); }
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;

 private:
  int saved_ = thread_count();
};

}  // namespace tabiya::testing

/// Expects std::invalid_argument, with `words` in its message.
#define EXPECT_REFUSED(expression, words) \
  EXPECT_TRUE(::tabiya::testing::throws([&] { static_cast<void>(expression); }, words))
