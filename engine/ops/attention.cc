#include "tabiya/engine/ops/attention.h"

#include <cmath>

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias) {
  require_float("attention", "q", q);
  require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4,
          "attention: q, k and v must be [batch, tokens, heads, depth], found {}, {} and {}", q, k,
          v);
  require_form("attention", "k", k, q.shape().with(1, k.dim(1)), q.dtype());
  require_form("attention", "v", v, k.shape().with(3, v.dim(3)), q.dtype());
  require(k.dim(1) > 0 && k.dim(3) > 0, "attention: k needs a key and some depth, found {}", k);
  const Shape scores = {q.dim(0), q.dim(2), q.dim(1), k.dim(1)};
  if (bias.defined()) require_form("attention", "bias", bias, scores, q.dtype());
  require_on("attention", q.device(), k, v, bias);

  // A backend that fuses computes the weights again, which is faster than storing them.
  const bool keeps_weights = is_traced(q, k, v, bias) && !backend_of(q).fuses();
  const kernel::Attention forward{
      .q = views::dense(q),
      .k = views::dense(k),
      .v = views::dense(v),
      .bias = views::dense(bias),
      .scale = 1 / std::sqrt(static_cast<double>(q.dim(3))),
      .out = Tensor::empty(q.shape().with(3, v.dim(3)), q.dtype(), q.device()),
      .weights = keeps_weights ? Tensor::empty(scores, q.dtype(), q.device()) : Tensor()};
  backend_of(q).run(forward);

  const kernel::AttentionBackward kept{.q = forward.q,
                                       .k = forward.k,
                                       .v = forward.v,
                                       .weights = forward.weights,
                                       .scale = forward.scale,
                                       .bias = keeps_weights ? Tensor() : forward.bias};
  return with_gradient(forward.out, {q, k, v, bias}, [kept](const Tensor& dy, GradientSink& sink) {
    kernel::AttentionBackward backward = kept;
    backward.dout = dy;
    backward.dq = sink.destination(0);
    backward.dk = sink.destination(1);
    backward.dv = sink.destination(2);
    backward.dbias = sink.destination(3);
    backend_of(dy).run(backward);
  });
}

}  // namespace tabiya
