#pragma once

// Turns recorded calls into the steps of a program. All sizes are checked here, once.

#include <map>
#include <memory>
#include <tuple>

#include "tabiya/engine/backends/cpu/packed_weights.h"
#include "tabiya/engine/plan/plan.h"
#include "tabiya/engine/plan/program.h"

namespace tabiya::plan {

class Compiler {
 public:
  Compiler(const Recording& recording, Program& program)
      : recording_(recording), program_(program) {}

  /// What the steps so far have in them.
  struct Summary {
    int64_t weight_bytes = 0;  ///< Of the packed weights.
    cpu::simd::WordType narrowest = cpu::simd::WordType::kF32;
    bool is_coarse = false;
  };

  /// A matmul that is too small to gain from integers stays in f32.
  void compile(const Call& call, Arithmetic arithmetic);
  const Summary& summary() const { return summary_; }

 private:
  /// A left operand as words, for each item.
  struct RowsRef {
    cpu::simd::WordType type;
    Ref words;
    int64_t stride;
    Ref scales;
    Ref offsets;

    cpu::simd::PackedRows in(const Frame& frame) const {
      return {type, frame.at<std::byte>(words), stride, frame.at(scales), frame.at(offsets)};
    }
  };

  // The steps of general kernels are in compiler.cc, and the others in matmul_steps.cc.
  void add(const kernel::Fill& k);
  void add(const kernel::Copy& k);
  void add(const kernel::Binary& k);
  void add(const kernel::Gather& k);
  void add(const kernel::ExpandBits& k);
  void add(const kernel::Activate& k);
  void add(const kernel::Softmax& k);
  void add(const kernel::LayerNorm& k);
  void add(const kernel::Attention& k);
  void add(const kernel::PixelSums& k);
  void add(const kernel::ScaleChannels& k);
  void add(const kernel::Matmul& k);
  void add(const kernel::Convolution& k);

  template <class F>
  void add_elementwise(const Tensor& a, const Tensor& b, const Destination& out, F f);
  void add_sparse_matmul(const kernel::Matmul& k);
  void add_winograd(const kernel::Convolution& k);
  std::shared_ptr<const cpu::PackedWeights> pack(const Tensor& weights, double scale,
                                                 const Tensor& bias, cpu::simd::WordType type);
  /// Adds a step that quantizes x, unless an earlier one did.
  RowsRef quantized(const Tensor& x, cpu::simd::WordType type);

  bool takes_int16() const {
    return arithmetic_ != Arithmetic::kF32 && cpu::simd::has_fast_int16();
  }
  Ref ref(const Tensor& x) { return program_.ref(recording_, x); }
  /// A contiguous tensor as rows of its last axis, or a matrix with a unit last stride.
  MatrixRef matrix(const Tensor& x);
  /// Throws std::logic_error for a form of a kernel that has no step.
  static void require_form(bool is_supported, const char* kernel);

  const Recording& recording_;
  Program& program_;
  Arithmetic arithmetic_ = Arithmetic::kF32;  ///< That of the call in hand.
  Summary summary_;
  /// Keyed by the first element, the rows, the columns, the stride and the type.
  std::map<std::tuple<const std::byte*, int64_t, int64_t, int64_t, cpu::simd::WordType>, RowsRef>
      quantized_;
};

}  // namespace tabiya::plan
