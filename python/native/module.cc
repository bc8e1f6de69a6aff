#include <memory>
#include <utility>
#include <vector>

#include "python/native/bindings.h"

namespace tabiya::python {

nb::str text_of(std::string_view bytes) {
  const char* const first = bytes.data();
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(first, std::ssize(bytes), "backslashreplace"));
}

nb::object array_of(Tensor tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  auto kept = std::make_unique<Tensor>(std::move(tensor));
  float* const data = kept->mutable_values<float>().data();
  const nb::capsule owner(kept.release(),
                          [](void* owned) noexcept { delete static_cast<Tensor*>(owned); });
  return nb::ndarray<nb::numpy, float>(data, shape.size(), shape.data(), owner).cast();
}

}  // namespace tabiya::python

NB_MODULE(_native, module) {
  using namespace tabiya::python;
  nb::set_leak_warnings(false);  // A daemon thread keeps its objects to the end.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::runtime_error& error) {
      PyErr_SetObject(PyExc_RuntimeError, text_of(error.what()).ptr());
    }
  });
  bind_loader(module);
  bind_metrics(module);
  bind_nets(module);
  bind_play(module);
  bind_records(module);
}
