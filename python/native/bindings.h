#pragma once

// tabiya._native, which only the package's own modules use. _native.pyi has its types.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <unistd.h>

#include <string_view>

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya::python {

namespace nb = nanobind;

void bind_loader(nb::module_& module);
void bind_metrics(nb::module_& module);
void bind_nets(nb::module_& module);
void bind_play(nb::module_& module);
void bind_records(nb::module_& module);

/// Calls `work` without the GIL.
auto unlocked(const auto& work) {
  struct Release {
    PyThreadState* state = PyEval_SaveThread();
    ~Release() {
      try {
        PyEval_RestoreThread(state);
      } catch (...) {
        // At exit, Python ends its daemon threads by unwinding them, which would abort here.
        while (true) pause();
      }
    }
  } const release;
  return work();
}

/// Bytes that are not UTF-8, as in a file's name, become escapes.
nb::str text_of(std::string_view bytes);

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes bytes_of(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

/// A NumPy array that owns the elements of an f32 tensor on the host.
nb::object array_of(Tensor tensor);

}  // namespace tabiya::python
