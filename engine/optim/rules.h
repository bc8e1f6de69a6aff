#pragma once

// Update rules: how a group of parameters moves along its gradient.
//
// A rule is a struct of settings that is listed in UpdateRule, and has these members:
//
//   kSlots      The names of the tensors that it may keep for each parameter. They start at 0.
//   slots()     The names among kSlots that these settings use.
//   name()      Saved slots mean the same to all rules of one name.
//   check()     Throws std::invalid_argument for bad settings or an unsupported weight decay.
//   takes()     Whether it can update a parameter of this shape.
//   step()      Updates its parameters. A rule of the fused kernel has configure() instead.

#include <array>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

namespace arguments {
struct Tensors;
template <class A>
struct Update;
}  // namespace arguments

using SlotNames = std::span<const std::string_view>;

/// One parameter, as a rule's step() gets it. Its tensors are contiguous f32 of one shape, and the
/// weight and the slots are changed in place.
struct RuleLeaf {
  Tensor weight;
  Tensor gradient;            ///< It has not been clipped.
  std::vector<Tensor> slots;  ///< In the order of the rule's slots().
  float weight_decay = 0;
};

/// What all parameters share in one update. The tensors are scalars on their device.
struct RuleStep {
  float learning_rate = 0;
  Tensor clip;     ///< f32: the factor by which every gradient is to be multiplied.
  Tensor skipped;  ///< bool: the gradient is not finite, and nothing may change.
  Tensor count;    ///< i64: the updates before this one.
};

/// Adam with Nesterov momentum, in Optax's form. With a leaf's weight decay it is NAdamW.
struct NAdam {
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;

  static constexpr std::array<std::string_view, 2> kSlots = {"first_moment", "second_moment"};
  SlotNames slots() const { return kSlots; }
  std::string_view name() const { return "nadam"; }
  void check(float weight_decay) const;
  bool takes(const Shape& /*shape*/) const { return true; }
  void configure(arguments::Update<arguments::Tensors>& update) const;
  bool operator==(const NAdam&) const = default;
};

/// Gradient descent with momentum. It takes no weight decay.
struct Sgd {
  float momentum = 0;  ///< With 0 there is no state.
  bool nesterov = false;
  /// As in Keras, the moment sums learning rate * gradient, so a change of the learning rate takes
  /// effect gradually.
  bool rate_in_momentum = false;

  static constexpr std::array<std::string_view, 1> kSlots = {"first_moment"};
  SlotNames slots() const { return momentum != 0 ? SlotNames(kSlots) : SlotNames(); }
  std::string_view name() const { return rate_in_momentum ? "keras_sgd" : "sgd"; }
  void check(float weight_decay) const;
  bool takes(const Shape& /*shape*/) const { return true; }
  void configure(arguments::Update<arguments::Tensors>& update) const;
  bool operator==(const Sgd&) const = default;
};

/// Steps along the Nesterov momentum, made nearly orthogonal by five Newton-Schulz iterations. It
/// takes only matrices, whose columns are a leaf's last axis. With g = clip * gradient:
///
///   m = b m + (1 - b) g;  o = orthogonalized(b m + (1 - b) g);
///   w -= learning_rate * (rate_factor * 0.2 * sqrt(max(rows, columns)) * o + weight_decay * w)
struct Muon {
  float momentum = 0.95F;
  /// With 1, a step's root mean square is about 0.2 of the learning rate, as NAdam's is.
  float rate_factor = 1;

  static constexpr std::array<std::string_view, 1> kSlots = {"first_moment"};
  SlotNames slots() const { return kSlots; }
  std::string_view name() const { return "muon"; }
  void check(float weight_decay) const;
  bool takes(const Shape& shape) const { return shape.rank() >= 2 && shape.size() > 0; }
  void step(std::span<const RuleLeaf> leaves, const RuleStep& shared) const;
  bool operator==(const Muon&) const = default;
};

using UpdateRule = std::variant<NAdam, Sgd, Muon>;

std::string_view name_of(const UpdateRule& rule);
SlotNames slots_of(const UpdateRule& rule);
/// Whether any rule may keep a slot of this name.
bool is_slot_name(std::string_view name);

}  // namespace tabiya
