#pragma once

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tabiya/engine/autodiff/gradient_buffer.h"
#include "tabiya/engine/tree/tree.h"

namespace tabiya {

/// Adam with Nesterov momentum, in Optax's form. With a leaf's weight decay it is NAdamW.
struct NAdam {
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
};

struct Sgd {
  float momentum = 0;  ///< With 0 there is no state.
  bool nesterov = false;
  /// As in Keras, the moment sums rate * gradient, so a change of rate takes effect gradually.
  bool rate_in_momentum = false;
};

/// For the leaves that ask for it, beside NAdam for the rest: steps along the Nesterov momentum,
/// made nearly orthogonal by five Newton-Schulz iterations. A leaf is a matrix whose columns are
/// its last axis.
struct Muon {
  float momentum = 0.95F;
  /// With 1, a step's root mean square is about 0.2 of the rate, as NAdam's is.
  float rate_factor = 1;
};

/// How an optimizer treats one leaf.
struct LeafOptions {
  /// It never changes and has no state, and its gradient does not count towards clipping.
  bool frozen = false;
  /// Decoupled: the step gains weight_decay * w. NAdam only.
  float weight_decay = 0;
  /// The loss holds l2 * sum(w^2), whose gradient the optimizer adds.
  float l2 = 0;
  /// It takes Muon's steps, and has no second moment, unless it is a vector. NAdam only.
  bool muon = false;
};

/// All that an optimizer remembers. Moments are kept by slashed path, so they outlast a change in
/// which leaves are frozen.
struct OptimizerState {
  Tensor count;  ///< i64 []: the updates made so far.
  NamedTensors first_moment;
  NamedTensors second_moment;

  static void children(auto& self, auto&& visit) {
    visit("count", self.count);
    visit("first_moment", self.first_moment);
    visit("second_moment", self.second_moment);
  }
};

/// What the first sweep found. These stay on the device; reading one waits for it.
struct GradientSummary {
  Tensor norm;              ///< f32 []: of all leaves' gradients, before clipping.
  Tensor clip;              ///< f32 []: the factor that clipping applies.
  Tensor skipped;           ///< bool []: the norm is not finite, so an update changes nothing.
  Tensor gradient_squares;  ///< f64 [leaves]: each gradient's sum of squares.
  Tensor weight_squares;    ///< f64 [leaves]: each weight's, before the update.

  static void children(auto& self, auto&& visit) {
    visit("norm", self.norm);
    visit("clip", self.clip);
    visit("skipped", self.skipped);
    visit("gradient_squares", self.gradient_squares);
    visit("weight_squares", self.weight_squares);
  }
};

/// Updates a tree of f32 parameters in two sweeps over its flat gradients. A parameter is changed
/// in place if the tree is its only owner, and is copied first otherwise. All are on one device,
/// where the state stays too. A `loss_scale` is the LossScale::factor that the gradients carry.
class Optimizer {
 public:
  struct Options {
    std::variant<NAdam, Sgd> rule;
    /// Gradients with a greater norm are scaled down to it. 0 for no clipping.
    float max_grad_norm = 0;
    /// Optional; asked once for each leaf.
    std::function<LeafOptions(const Path&)> leaf_options;
    Muon muon;
  };

  /// A running average that the update moves by share * (new weight - average).
  template <class T>
  struct Averaging {
    T* average = nullptr;
    float share = 0;
  };

  template <class T>
  Optimizer(const Options& options, const T& params) : rule_(options.rule) {
    set_up(options, flatten_with_paths(params));
  }

  /// The gradients that update() would use, before clipping: the sum of the buffers, with the L2
  /// terms. Afterwards the buffers are clear.
  template <class T>
  T take_gradients(const T& params, std::span<GradientBuffer> buffers,
                   const Tensor& loss_scale = {}) const {
    first_sweep(flatten(params), buffers, loss_scale);
    T gradients = buffers[0].as_tree(params);
    for (GradientBuffer& buffer : buffers) buffer.clear();
    return gradients;
  }

  /// Both sweeps. Afterwards the buffers are clear.
  template <class T>
  GradientSummary update(T& params, std::span<GradientBuffer> buffers, float rate,
                         Averaging<T> averaging = {}, const Tensor& loss_scale = {}) {
    std::vector<Tensor*> averages;
    if (averaging.average != nullptr) averages = leaf_pointers(*averaging.average);
    return both_sweeps(leaf_pointers(params), buffers, rate, averages, averaging.share, loss_scale);
  }

  /// A snapshot.
  OptimizerState state() const;
  /// Takes the count, and each moment that this optimizer needs; those that `state` lacks are 0.
  /// They may be on any device.
  void restore(const OptimizerState& state);

 private:
  struct Leaf {
    std::string name;
    Shape shape;
    LeafOptions options;
    Tensor first_moment;
    Tensor second_moment;
  };

  template <class T>
  static std::vector<Tensor*> leaf_pointers(T& tree) {
    std::vector<Tensor*> pointers;
    for_each_leaf(tree, [&](Tensor& leaf) { pointers.push_back(&leaf); });
    return pointers;
  }

  void set_up(const Options& options, const std::vector<std::pair<Path, Tensor>>& params);
  void require_fit(const char* tree, size_t index, const Tensor& tensor) const;
  GradientSummary first_sweep(const std::vector<Tensor>& params, std::span<GradientBuffer> buffers,
                              const Tensor& loss_scale) const;
  void take_muon_steps(const std::vector<Tensor*>& params, GradientBuffer& sums, float rate,
                       const GradientSummary& summary);
  GradientSummary both_sweeps(const std::vector<Tensor*>& params, std::span<GradientBuffer> buffers,
                              float rate, const std::vector<Tensor*>& averages, float share,
                              const Tensor& loss_scale);

  std::variant<NAdam, Sgd> rule_;
  Muon muon_;
  float max_grad_norm_ = 0;
  std::vector<Leaf> leaves_;
  Tensor count_;
};

}  // namespace tabiya
