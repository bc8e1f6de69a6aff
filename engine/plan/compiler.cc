#include "tabiya/engine/plan/compiler.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "tabiya/engine/backends/axes.h"
#include "tabiya/engine/backends/cpu/attention.h"
#include "tabiya/engine/backends/cpu/expand_bits.h"
#include "tabiya/engine/backends/cpu/simd/images.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::plan {

namespace {

namespace simd = cpu::simd;

struct First {
  float operator()(float a, float /*b*/) const { return a; }
};

}  // namespace

void Compiler::require_form(bool is_supported, const char* kernel) {
  if (is_supported) return;
  throw std::logic_error(std::string("Plan: this form of the kernel cannot be planned: ") + kernel);
}

void Compiler::compile(const Call& call, Arithmetic arithmetic) {
  arithmetic_ = arithmetic;
  std::visit(
      [&]<class K>(const K& k) {
        require_form(call.writes.front().dtype() == DType::kF32, K::kName);
        add(k);
      },
      call.kernel);
}

MatrixRef Compiler::matrix(const Tensor& x) {
  if (!x.defined()) return {};
  const int64_t cols = x.dim(-1);
  return {ref(x), x.size() / cols, cols, x.is_contiguous() ? cols : x.strides()[-2]};
}

/// out = f(a, b), for any strides.
template <class F>
void Compiler::add_elementwise(const Tensor& a, const Tensor& b, const Destination& out, F f) {
  require_form(
      a.dtype() == DType::kF32 && b.dtype() == DType::kF32 && out.mode == Write::kOverwrite,
      "elementwise");
  const Axes<3> axes({&out.tensor, &a, &b}, a.rank());
  const auto starts_of = [&](const Tensor& x, int operand) {
    Shape sizes, strides;
    for (int axis = axes.rank - 1; axis > 0; --axis) {
      sizes.push_back(axes.axes[axis].size);
      strides.push_back(axes.axes[axis].strides[operand]);
    }
    return offsets_of(x.view(sizes, strides));
  };
  program_.add(Scope::kPerItem,
               [inner = axes.axes[0], f, out_ref = ref(out.tensor), a_ref = ref(a), b_ref = ref(b),
                out_starts = starts_of(out.tensor, 0), a_starts = starts_of(a, 1),
                b_starts = starts_of(b, 2)](const Frame& frame) {
                 const auto [out_step, a_step, b_step] = inner.strides;
                 const int64_t count = inner.size;
                 for (size_t run = 0; run < out_starts.size(); ++run) {
                   float* to = frame.at(out_ref) + out_starts[run];
                   const float* x = frame.at(a_ref) + a_starts[run];
                   const float* y = frame.at(b_ref) + b_starts[run];
                   if (out_step == 1 && a_step == 1 && b_step == 1) {
                     if constexpr (std::is_same_v<F, First>) {
                       std::copy_n(x, count, to);
                       continue;
                     }
                     for (int64_t i = 0; i < count; ++i) to[i] = f(x[i], y[i]);
                   } else {
                     for (int64_t i = 0; i < count; ++i)
                       to[i * out_step] = f(x[i * a_step], y[i * b_step]);
                   }
                 }
               });
}

void Compiler::add(const kernel::Fill& k) {
  add(kernel::Copy{Tensor::full(k.out.shape(), k.value), {k.out}});
}

void Compiler::add(const kernel::Copy& k) { add_elementwise(k.x, k.x, k.out, First()); }

void Compiler::add(const kernel::Binary& k) {
  using Op = kernel::Binary::Op;
  // A broadcast constant is written out once, so that the loop can use vectors.
  const Tensor a = recording_.is_variable(k.a) ? k.a : views::dense(k.a);
  const Tensor b = recording_.is_variable(k.b) ? k.b : views::dense(k.b);
  if (k.op == Op::kSubtract) return add_elementwise(a, b, k.out, std::minus());
  if (k.op == Op::kDivide) return add_elementwise(a, b, k.out, std::divides());
  require_form(k.op == Op::kAdd || k.op == Op::kMultiply, kernel::Binary::kName);
  const bool multiply = k.op == Op::kMultiply;
  if (!a.is_contiguous() || !b.is_contiguous() || !k.out.tensor.is_contiguous()) {
    return multiply ? add_elementwise(a, b, k.out, std::multiplies())
                    : add_elementwise(a, b, k.out, std::plus());
  }
  program_.add(Scope::kPerItem, [multiply, x = ref(a), y = ref(b), out = ref(k.out.tensor),
                                 mode = k.out.mode, count = a.size()](const Frame& frame) {
    const auto run = [&](const Ref& at) { return cpu::Run{frame.at<std::byte>(at), DType::kF32}; };
    simd::run(simd::Combine{multiply, run(x), run(y), run(out), mode, count});
  });
}

void Compiler::add(const kernel::Gather& k) {
  program_.add(Scope::kPerItem, [x = ref(k.x), indices = ref(k.indices), out = ref(k.out),
                                 shape = k.x.shape(), m = k.indices.size()](const Frame& frame) {
    const int64_t n = shape[1], inner = shape[2];
    float* to = frame.at(out);
    for (int64_t i = 0; i < shape[0] * m; ++i, to += inner) {
      const int32_t index = frame.at<int32_t>(indices)[i % m];
      if (0 <= index && index < n) {
        std::copy_n(frame.at(x) + (i / m * n + index) * inner, inner, to);
      } else {
        std::fill_n(to, inner, 0.0F);
      }
    }
  });
}

void Compiler::add(const kernel::ExpandBits& k) {
  require_form(k.masks.dim(0) == 1, kernel::ExpandBits::kName);
  program_.add(Scope::kPerItem, [masks = ref(k.masks), values = ref(k.values), out = ref(k.out),
                                 planes = k.masks.dim(1)](const Frame& frame) {
    cpu::expand_bits(frame.at<uint64_t>(masks), frame.at(values), planes, frame.at(out));
  });
}

void Compiler::add(const kernel::Activate& k) {
  if (k.activation == Activation::kIdentity && k.x.data() == k.y.data()) return;
  if (k.activation == Activation::kMish && k.x.data() == k.y.data() &&
      arithmetic_ != Arithmetic::kF32) {
    program_.add(Scope::kPerItem, [y = ref(k.y), count = k.y.size()](const Frame& frame) {
      simd::approximate_mish(frame.at(y), count);
    });
    return;
  }
  program_.add(Scope::kPerItem,
               [f = k.activation, x = matrix(k.x), y = matrix(k.y)](const Frame& frame) {
                 simd::run(simd::Activate<float>{f, x.read(frame), y.in(frame)});
               });
}

void Compiler::add(const kernel::Softmax& k) {
  program_.add(Scope::kPerItem,
               [log = k.log, x = matrix(k.x), y = matrix(k.y)](const Frame& frame) {
                 simd::run(simd::Softmax<float>{
                     .log = log, .x = x.read(frame), .work = y.in(frame), .y = y.in(frame)});
               });
}

void Compiler::add(const kernel::LayerNorm& k) {
  program_.add(Scope::kPerItem, [x = matrix(k.x), branch = matrix(k.branch), y = matrix(k.y),
                                 scale = ref(k.scale), bias = ref(k.bias),
                                 branch_scale = static_cast<float>(k.branch_scale),
                                 epsilon = static_cast<float>(k.epsilon)](const Frame& frame) {
    simd::run(simd::LayerNorm<float>{x.read(frame), branch.read(frame), branch_scale,
                                     frame.at(scale), frame.at(bias), epsilon, y.in(frame)});
  });
}

void Compiler::add(const kernel::Attention& k) {
  std::vector<simd::AttentionHead> heads(k.q.dim(0) * k.q.dim(2));
  for (int64_t i = 0; i < std::ssize(heads); ++i) heads[i] = cpu::attention_head(k, i);
  const int64_t queries = k.q.dim(1), keys = k.k.dim(1);
  const int64_t integer_bytes =
      takes_int16() ? simd::space_to_attend_in_integers(heads[0].q, heads[0].v) : 0;
  const int64_t bytes =
      integer_bytes > 0 ? integer_bytes : simd::space_to_attend(heads[0].q, heads[0].v);
  const Ref space = program_.shared(std::max<int64_t>(bytes, queries * keys * sizeof(float)));
  const std::array<Ref, 5> refs = {ref(k.q), ref(k.k), ref(k.v), ref(k.bias), ref(k.out)};
  program_.add(Scope::kPerItem, [=](const Frame& frame) {
    // Each head lies as far from the first one as it did in the recording.
    const auto head = [&](size_t index) {
      if (index == heads.size()) return simd::AttentionHead{};
      simd::AttentionHead moved = heads[index];
      const Ref* place = refs.data();
      using Head = simd::AttentionHead;
      for (cpu::Tile Head::* tile : {&Head::q, &Head::k, &Head::v, &Head::bias, &Head::out}) {
        (moved.*tile).data =
            frame.at<std::byte>(*place++) + ((moved.*tile).data - (heads[0].*tile).data);
      }
      return moved;
    };
    for (size_t i = 0; i < heads.size(); ++i) {
      if (integer_bytes > 0) {
        simd::attend_in_integers(head(i), frame.at<std::byte>(space));
      } else if (bytes > 0) {
        simd::attend(head(i), head(i + 1), frame.at<std::byte>(space));
      } else {
        cpu::attend_by_matmuls(head(i), {frame.at(space), queries, keys, keys});
      }
    }
  });
}

void Compiler::add(const kernel::PixelSums& k) {
  const auto reads_products = [&](const Call& call) {
    return std::ranges::count(call.reads, k.products.storage(), &Tensor::storage) > 0;
  };
  require_form(k.x.dim(0) == 1 && !k.dy.defined() && !k.centre.defined() &&
                   std::ranges::none_of(recording_.calls, reads_products),
               kernel::PixelSums::kName);
  program_.add(Scope::kPerItem, [x = matrix(k.x), sums = ref(k.sums)](const Frame& frame) {
    std::fill_n(frame.at(sums), x.cols, 0.0F);
    simd::run(simd::ColumnSums<float>{.x = x.read(frame), .sums = frame.at(sums)});
  });
}

void Compiler::add(const kernel::ScaleChannels& k) {
  require_form(k.a.dim(0) == 1 && !k.a_derivative.defined(), kernel::ScaleChannels::kName);
  program_.add(Scope::kPerItem, [a = matrix(k.a), a_scale = ref(k.a_scale), b = matrix(k.b),
                                 b_scale = ref(k.b_scale), offset = ref(k.offset),
                                 y = matrix(k.y.tensor), mode = k.y.mode](const Frame& frame) {
    simd::run(simd::ScaleChannels<float>{.a = a.read(frame),
                                         .a_scale = frame.at(a_scale),
                                         .b = b.read(frame),
                                         .b_scale = frame.at(b_scale),
                                         .offset = frame.at(offset),
                                         .y = y.in(frame),
                                         .mode = mode});
  });
  add(kernel::Activate{k.activation, k.y.tensor, k.y.tensor});
}

}  // namespace tabiya::plan
