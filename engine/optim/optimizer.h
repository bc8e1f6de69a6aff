#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tabiya/engine/autodiff/gradient_buffer.h"
#include "tabiya/engine/optim/rules.h"
#include "tabiya/engine/tree/tree.h"

namespace tabiya {

/// How an optimizer treats one leaf.
struct LeafOptions {
  /// A frozen leaf never changes and has no state, and its gradient does not count towards
  /// clipping.
  bool frozen = false;
  /// Decoupled weight decay: the step gains weight_decay * w. Sgd takes none.
  float weight_decay = 0;
  /// The loss holds l2 * sum(w^2), whose gradient the optimizer adds.
  float l2 = 0;
  /// The rule for this leaf, if it takes the leaf's shape, in place of the optimizer's own.
  std::optional<UpdateRule> rule;
  /// Multiplies the learning rate, and so the weight decay too.
  float rate_factor = 1;
};

/// All that an optimizer remembers.
struct OptimizerState {
  Tensor count;  ///< i64 []: the updates made so far.
  /// The rules' tensors, keyed by the slot's name and then by the leaf's slashed path. So they
  /// survive a change in which leaves are frozen.
  std::map<std::string, NamedTensors> slots;

  static void children(auto& self, auto&& visit) {
    visit("count", self.count);
    for (auto& [name, tensors] : self.slots) visit(name, tensors);
  }
};

/// What the pass over the gradients found. These stay on the device; reading one waits for it.
struct GradientSummary {
  Tensor norm;              ///< f32 []: the norm of all leaves' gradients, before clipping.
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

/// Updates a tree of f32 parameters from its flat gradients. One pass sums those and takes their
/// norms, and then each rule updates its group of leaves. A parameter is changed
/// in place if the tree is its only owner, and is copied first otherwise. All are on one device,
/// where the state stays too. A `loss_scale` is the LossScale::factor that the gradients carry.
class Optimizer {
 public:
  struct Options {
    UpdateRule rule;
    /// Gradients with a greater norm are scaled down to it. 0 for no clipping.
    float max_grad_norm = 0;
    /// Optional; asked once for each leaf.
    std::function<LeafOptions(const Path&)> leaf_options;
  };

  /// A running average that the update moves by share * (new weight - average).
  template <class T>
  struct Averaging {
    T* average = nullptr;
    float share = 0;
  };

  template <class T>
  Optimizer(const Options& options, const T& params) {
    set_up(options, flatten_with_paths(params));
  }

  /// The gradients that update() would use, before clipping: the sum of the buffers, with the L2
  /// terms. Afterwards the buffers are clear.
  template <class T>
  T take_gradients(const T& params, std::span<GradientBuffer> buffers,
                   const Tensor& loss_scale = {}) const {
    sum_gradients(flatten(params), buffers, loss_scale);
    T gradients = buffers[0].as_tree(params);
    for (GradientBuffer& buffer : buffers) buffer.clear();
    return gradients;
  }

  /// Makes one update with the learning rate `rate`. Afterwards the buffers are clear.
  template <class T>
  GradientSummary update(T& params, std::span<GradientBuffer> buffers, float rate,
                         Averaging<T> averaging = {}, const Tensor& loss_scale = {}) {
    std::vector<Tensor*> averages;
    if (averaging.average != nullptr) averages = leaf_pointers(*averaging.average);
    return update_leaves(leaf_pointers(params), buffers, rate, averages, averaging.share,
                         loss_scale);
  }

  /// Returns a snapshot of the state.
  OptimizerState state() const;
  /// Takes the count, and each slot that this optimizer needs; those that `state` lacks are 0.
  /// They may be on any device.
  void restore(const OptimizerState& state);

 private:
  struct Leaf {
    std::string name;
    Shape shape;
    LeafOptions options;
    std::vector<Tensor> slots;  ///< In the order of its rule's slots(). A frozen leaf has none.
  };
  /// The leaves that one rule updates at one learning rate.
  struct Group {
    UpdateRule rule;
    float rate_factor = 1;
    std::vector<size_t> leaves;
  };

  template <class T>
  static std::vector<Tensor*> leaf_pointers(T& tree) {
    std::vector<Tensor*> pointers;
    for_each_leaf(tree, [&](Tensor& leaf) { pointers.push_back(&leaf); });
    return pointers;
  }

  void set_up(const Options& options, const std::vector<std::pair<Path, Tensor>>& params);
  void require_fit(const char* tree, size_t index, const Tensor& tensor) const;
  GradientSummary sum_gradients(const std::vector<Tensor>& params,
                                std::span<GradientBuffer> buffers, const Tensor& loss_scale) const;
  void join_group(const UpdateRule& rule, const Tensor& weight);
  std::vector<RuleLeaf> writable_leaves(const Group& group, const std::vector<Tensor*>& params,
                                        GradientBuffer& sums);
  GradientSummary update_leaves(const std::vector<Tensor*>& params,
                                std::span<GradientBuffer> buffers, float rate,
                                const std::vector<Tensor*>& averages, float share,
                                const Tensor& loss_scale);

  std::vector<Group> groups_;
  float max_grad_norm_ = 0;
  std::vector<Leaf> leaves_;
  Tensor count_;
};

}  // namespace tabiya
