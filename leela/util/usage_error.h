#pragma once

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {

/// A request that is wrong in itself, such as a bad flag. The program exits with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace tabiya::leela
