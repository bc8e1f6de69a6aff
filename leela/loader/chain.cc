#include "tabiya/leela/loader/chain.h"

namespace tabiya::leela {
namespace {

struct AddStage {
  Chain& chain;
  const std::string& name;
  size_t output;

  void operator()(const ProviderSpec& spec) const { chain.directory = spec.directory; }
  void operator()(const SourceLoaderSpec&) const {}
  void operator()(const SplitterSpec& spec) const {
    chain.shares.push_back({spec.weights, output});
  }
  void operator()(const PoolSpec& spec) const {
    chain.pool_name = name;
    chain.window = spec.window;
  }
  void operator()(const RescorerSpec& spec) const {
    chain.rescorers.push_back({.short_term_decay = spec.short_term_decay});
  }
  void operator()(const UnpackerSpec& spec) const { chain.rate = spec.rate; }
  void operator()(const SamplerSpec& spec) const { chain.reservoirs.push_back(spec.reservoir); }
  void operator()(const BatcherSpec& spec) const { chain.batch_size = spec.batch_size; }
};

}  // namespace

Chain chain_to(const LoaderSpec& spec, Port output) {
  const StageSpec& stage = spec.stages.at(output.stage);
  Chain chain = stage.inputs.empty() ? Chain() : chain_to(spec, stage.inputs.front());
  std::visit(AddStage{chain, stage.name, output.output}, stage.kind);
  return chain;
}

}  // namespace tabiya::leela
