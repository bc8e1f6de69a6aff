#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/io/descriptor.h"
#include "tabiya/engine/tree/tree.h"

namespace tabiya::leela {

/// Starts a program, found in PATH, with these descriptors as its stdin, stdout and stderr. One
/// that is `detached` gets none of the terminal's signals. Throws an Error with `fix` if that
/// fails.
pid_t spawn(std::vector<std::string> words, std::array<int, 3> streams, bool detached,
            const std::string& fix);

/// Returns what the program prints when it is given `input`. Throws an Error with `fix` if it
/// fails.
std::string filter_through(const std::vector<std::string>& words, const std::string& input,
                           const std::string& fix);

/// A process of the Python package, for a format that only a Python library reads. The two exchange
/// safetensors, each after its length. It runs in the Python of TABIYA_PYTHON, which the package's
/// launcher sets, or else in python3. Failures are Errors that start with `flag`.
class PythonHelper {
 public:
  /// `extra` names the package's extra, and its module in python/tabiya/_helpers/.
  PythonHelper(std::string flag, std::string extra, const std::string& argument);
  ~PythonHelper();
  PythonHelper(const PythonHelper&) = delete;
  PythonHelper& operator=(const PythonHelper&) = delete;

  void write(const NamedTensors& tensors);
  NamedTensors read();

 private:
  std::string receive(size_t size);
  std::string fix() const;

  std::string flag_;
  std::string extra_;
  std::optional<Descriptor> socket_;
  pid_t child_ = 0;
};

}  // namespace tabiya::leela
