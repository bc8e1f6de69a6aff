#include <algorithm>

#include "tabiya/leela/config/sections.h"

namespace tabiya::leela {
namespace {

float read_fraction(float value, const Field& at) {
  if (value < 0 || value >= 1) {
    at.refuse(fmt::format("{} is out of range", value), "use at least 0 and less than 1");
  }
  return value;
}

float read_beta(float value, float usual, const Field& at) {
  if (value == 0) {
    at.warn_training("is 0 or missing, so nothing is averaged",
                     fmt::format("the usual value is {}", usual));
  }
  return read_fraction(value, at);
}

NAdam read_nadam(const auto& config, const Field& at) {
  if (config.epsilon() <= 0) {
    (at / "epsilon")
        .refuse("is missing or not positive, so a gradient of 0 would give NaN",
                "set it, for example to 1e-7");
  }
  return {.beta1 = read_beta(config.beta_1(), 0.9F, at / "beta_1"),
          .beta2 = read_beta(config.beta_2(), 0.98F, at / "beta_2"),
          .epsilon = config.epsilon()};
}

RuleGroupSpec read_muon(const schema::OptimizerConfig& config, const Paths& paths,
                        const Field& at) {
  const schema::MuonConfig& muon = config.muon();
  if (!config.has_nadamw()) at.refuse("needs nadamw for the other weights", "use that optimizer");
  Muon rule;
  if (muon.has_momentum()) rule.momentum = read_fraction(muon.momentum(), at / "momentum");
  if (muon.has_lr_factor()) rule.rate_factor = muon.lr_factor();
  require_not_negative(muon.lr_factor(), at / "lr_factor");
  const Selector selector = read_selector(muon.selector(), paths, at / "selector");
  check_selects_some(selector, paths, "selector", at);
  return {selector, rule};
}

RateGroupSpec read_rate_group(const schema::LrGroupConfig& config, const Paths& paths,
                              const Field& at) {
  if (config.lr_factor() <= 0) {
    (at / "lr_factor")
        .refuse("is missing or not positive", "set it, or keep weights fixed with freeze_selector");
  }
  const Selector selector = read_selector(config.selector(), paths, at / "selector");
  check_selects_some(selector, paths, "selector", at);
  return {selector, config.lr_factor()};
}

}  // namespace

OptimizerSpec read_optimizer(const schema::OptimizerConfig& config, const Paths& paths,
                             const Field& at) {
  OptimizerSpec optimizer;
  if (config.has_nadamw()) {
    const schema::NadamwOptimizerConfig& nadamw = config.nadamw();
    optimizer.rule = read_nadam(nadamw, at / "nadamw");
    optimizer.weight_decay = nadamw.weight_decay();
    optimizer.decayed = read_selector(nadamw.decay_selector(), paths, at / "nadamw.decay_selector");
    require_not_negative(optimizer.weight_decay, at / "nadamw.weight_decay");
    if (optimizer.weight_decay > 0) {
      check_selects_some(optimizer.decayed, paths, "decay_selector", at / "nadamw.weight_decay");
    }
  } else if (config.has_nadam()) {
    optimizer.rule = read_nadam(config.nadam(), at / "nadam");
  } else if (config.has_sgd()) {
    optimizer.rule = Sgd{.momentum = read_fraction(config.sgd().momentum(), at / "sgd.momentum"),
                         .nesterov = config.sgd().nesterov(),
                         .rate_in_momentum = config.sgd().rate_in_momentum()};
    optimizer.lookahead = config.sgd().lookahead();
  } else {
    at.refuse("names no optimizer", "add one of: nadamw, nadam, sgd");
  }
  if (config.has_muon()) optimizer.groups.push_back(read_muon(config, paths, at / "muon"));
  for (int i = 0; i < config.lr_group_size(); ++i) {
    optimizer.rate_groups.push_back(
        read_rate_group(config.lr_group(i), paths, (at / "lr_group")[i]));
  }
  optimizer.frozen = read_selector(config.freeze_selector(), paths, at / "freeze_selector");
  const auto frozen = [&](const std::string& path) { return optimizer.frozen.selects(path); };
  if (paths && std::ranges::all_of(*paths, frozen)) {
    (at / "freeze_selector")
        .warn_training("freezes every parameter, so nothing is learned",
                       "include only the parameters that must not change");
  }
  return optimizer;
}

Selector read_selector(const schema::WeightsSelector& config, const Paths& paths, const Field& at) {
  Selector selector = {.otherwise_include = config.otherwise_include()};
  for (int i = 0; i < config.rule_size(); ++i) {
    const std::string& match = config.rule(i).match();
    selector.rules.push_back({.match = match, .include = config.rule(i).include()});
    const auto matches = [&](const std::string& path) { return glob_matches(match, path); };
    if (paths && std::ranges::none_of(*paths, matches)) {
      ((at / "rule")[i] / "match")
          .warn_training(in_quotes(match) + " matches no parameter",
                         "match whole paths, as **/bias does embedding/ffn/linear1/bias");
    }
  }
  return selector;
}

void check_selects_some(const Selector& selector, const Paths& paths, const std::string& name,
                        const Field& factor) {
  const auto selected = [&](const std::string& path) { return selector.selects(path); };
  if (!paths || std::ranges::any_of(*paths, selected)) return;
  factor.warn_training(
      fmt::format("has no effect, as {} is missing or selects nothing", name),
      fmt::format(R"(add {} {{ rule {{ match: "**/kernel" include: true }} }})", name));
}

}  // namespace tabiya::leela
