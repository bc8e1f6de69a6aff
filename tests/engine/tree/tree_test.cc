#include "tabiya/engine/tree/tree.h"

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/tree/dynamic_tree.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

using Strings = std::vector<std::string>;

struct Net {
  Tensors layers = {array({1, 2}), Tensor(), array({3})};
  std::optional<Tensor> gate;
  NamedTensors heads = {{"value", array({4})}, {"policy", array({5, 6, 7})}};
  int setting = 0;

  static void children(auto& self, auto&& visit) {
    visit("layers", self.layers);
    visit("gate", self.gate);
    visit("heads", self.heads);
  }
};

template <class T>
Strings dotted_paths(const T& tree) {
  Strings paths;
  for (const auto& [path, leaf] : flatten_with_paths(tree)) paths.push_back(path.dotted());
  return paths;
}

Tensor add(const Tensor& a, const Tensor& b) { return a + b; }

TEST(Path, PrintsInBothForms) {
  const Path path = {{"encoder", size_t{2}, size_t{0}, "kernel"}};
  EXPECT_EQ(path.slashed(), "encoder/2/0/kernel");
  EXPECT_EQ(path.dotted(), "encoder[2][0].kernel");
  EXPECT_EQ((Path{{size_t{1}, "w"}}).dotted(), "[1].w");
  EXPECT_EQ(dotted_paths(array({1})), Strings{""});
}

TEST(Tree, WalksDepthFirstPastWhatIsAbsent) {
  Net net;
  EXPECT_EQ(dotted_paths(net), (Strings{"layers[0]", "layers[2]", "heads.policy", "heads.value"}));
  EXPECT_EQ(count_tensors(net), 4U);
  EXPECT_EQ(count_parameters(net), 7);
  net.gate = array({8});
  EXPECT_EQ(dotted_paths(net).at(2), "gate");
}

TEST(Tree, MapsAndRebuildsKeepTheRest) {
  const Net net = {.setting = 9};
  const Net doubled = tree_map(add, net, net);
  EXPECT_EQ(doubled.setting, 9);
  EXPECT_FALSE(doubled.layers[1].defined());
  EXPECT_EQ(doubles(net.layers[0]), (Doubles{1, 2}));
  EXPECT_EQ(doubles(rebuild(net, flatten(doubled)).heads.at("policy")), (Doubles{10, 12, 14}));
  EXPECT_TRUE(identical(zeros_like(net).layers[0], array({0, 0})));
  EXPECT_REFUSED(rebuild(net, Tensors(3)), "4 leaves, found 3");
}

TEST(Tree, MapOfTwoNamesTheFirstDifference) {
  Net other;
  other.heads.erase("value");
  EXPECT_REFUSED(tree_map(add, Net(), other), "heads.value");
  other.layers[2] = array({3}, DType::kF32);
  EXPECT_REFUSED(tree_map(add, Net(), other), "f32[1] at \"layers[2]\"");
}

TEST(Tree, NamedLeavesRoundTripOrListEveryDifference) {
  NamedTensors named = named_leaves(Net());
  named.at("layers/2") = array({30});
  EXPECT_EQ(doubles(rebuild_named(Net(), named).layers[2]), Doubles{30});
  named.erase("heads/value");
  named.at("layers/0") = array({1});
  named["extra"] = array({1});
  EXPECT_EQ(differences(named_leaves(Net()), named),
            (Strings{"heads/value: missing; expected [1]", "layers/0: expected [2], found [1]",
                     "extra: not expected; found [1]"}));
  EXPECT_REFUSED(rebuild_named(Net(), named), "heads/value: missing");
}

TEST(DynamicTree, KeepsInsertionOrderAndEmptyContainers) {
  const DynamicTree tree = DynamicTree::dict(
      {{"z", DynamicTree::list({array({1}), DynamicTree::dict({{"w", array({2})}})})},
       {"none", DynamicTree::list({})},
       {"a", array({3})}});
  EXPECT_EQ(dotted_paths(tree), (Strings{"z[0]", "z[1].w", "a"}));
  const DynamicTree doubled = tree_map(add, tree, tree);
  EXPECT_EQ(doubles(doubled.at("z")[1].at("w").tensor()), Doubles{4});
  EXPECT_EQ(count_tensors(doubled.at("none")), 0U);
  EXPECT_REFUSED(tree.at("b"), "no key \"b\"");
  EXPECT_REFUSED(tree.tensor(), "not a tensor");
  EXPECT_REFUSED(tree[0], "not a list");
}

TEST(DynamicTree, RefusesRepeatedKeysAndNames) {
  const Tensor x = array({1});
  EXPECT_REFUSED(DynamicTree::dict({{"a", x}, {"a", x}}), "repeated key");
  EXPECT_REFUSED(named_leaves(DynamicTree::dict({{"a/0", x}, {"a", DynamicTree::list({x})}})),
                 "\"a/0\"");
}

}  // namespace
}  // namespace tabiya::testing
