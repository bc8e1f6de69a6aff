#pragma once

// How a profile names a kernel's call, and the FLOPs that it counts for it. The FLOPs are those of
// the definition, however few a backend needs.

#include <algorithm>
#include <cstdint>

#include "tabiya/engine/backends/kernels.h"
#include "tabiya/engine/base/profile.h"

namespace tabiya {

template <class Kernel>
Activity activity_of(const Kernel& /*args*/) {
  return {Kernel::kName};
}

template <class A>
Activity activity_of(const arguments::Matmul<A>& args) {
  const auto transposed = [](const auto& x) {
    return x.strides()[x.rank() - 1] != 1 && x.dim(-1) > 1;
  };
  const char* name = args.kName;
  if (transposed(args.b)) name = "matmul, b transposed";
  if (transposed(args.a)) name = "matmul, a transposed";
  if (args.activation != Activation::kIdentity) name = "matmul, activated";
  return {
      name, {args.a.dim(-2), args.a.dim(-1), args.b.dim(-1)}, 2 * args.a.size() * args.b.dim(-1)};
}

/// `passes` is how many times each of the two matmuls runs.
Activity attention_activity(const auto& args, int64_t passes) {
  const int64_t scores = args.q.size() / std::max<int64_t>(args.q.dim(3), 1) * args.k.dim(1);
  return {args.kName,
          {args.q.dim(1), args.q.dim(3), args.k.dim(1)},
          2 * passes * scores * (args.q.dim(3) + args.v.dim(3))};
}

template <class A>
Activity activity_of(const arguments::Attention<A>& args) {
  return attention_activity(args, 1);
}

template <class A>
Activity activity_of(const arguments::AttentionBackward<A>& args) {
  return attention_activity(args, 2);
}

Activity convolution_activity(const auto& args, int64_t passes) {
  const int64_t pixels = args.x.size() / args.x.dim(3);
  return {args.kName,
          {pixels, args.weights.size() / args.weights.dim(3), args.weights.dim(3)},
          2 * passes * pixels * args.weights.size()};
}

template <class A>
Activity activity_of(const arguments::Convolution<A>& args) {
  return convolution_activity(args, 1);
}

template <class A>
Activity activity_of(const arguments::ConvolutionBackward<A>& args) {
  return convolution_activity(args, (args.dx ? 1 : 0) + (args.dweights ? 1 : 0));
}

}  // namespace tabiya
