#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya::leela {

/// Gives the next `count` bytes, or fewer at the end.
using ByteSource = FunctionRef<std::string(size_t count)>;

/// Reads the pickle (protocol 3 or 4) of a NumPy object array whose entries are tuples of f32
/// arrays. It is read as data, and nothing in it is run. A pickle that holds anything else is an
/// Error that starts with `place`, and nothing is read past its first fault.
std::vector<std::vector<Tensor>> parse_pickled_tuples(ByteSource pickle, const std::string& place);
std::vector<std::vector<Tensor>> parse_pickled_tuples(std::string_view pickle,
                                                      const std::string& place);

}  // namespace tabiya::leela
