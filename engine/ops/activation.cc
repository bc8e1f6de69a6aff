#include "tabiya/engine/ops/activation.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {

Tensor activate(const Tensor& x, Activation activation) {
  require_float("activate", "x", x);
  if (activation == Activation::kIdentity) return x;
  const Tensor input = views::dense(x);
  Tensor y = views::empty_like(x);
  backend_of(x).run(kernel::Activate{activation, input, y});
  return with_gradient(
      std::move(y), {x}, [input, activation](const Tensor& dy, GradientSink& sink) {
        backend_of(dy).run(kernel::ActivateBackward{activation, input, dy, sink.destination(0)});
      });
}

}  // namespace tabiya
