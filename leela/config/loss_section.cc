#include <algorithm>
#include <set>

#include "tabiya/leela/config/sections.h"

namespace tabiya::leela {
namespace {

/// The head that `name` refers to, or null after a refusal.
template <class Head>
const Head* find_head(const google::protobuf::RepeatedPtrField<Head>& heads, const char* kind,
                      const std::string& name, const Field& at) {
  const auto head = std::ranges::find(heads, name, &Head::name);
  if (head != heads.end()) return &*head;
  std::vector<std::string> names;
  for (const Head& other : heads) names.push_back(other.name());
  at.refuse(fmt::format("the model has no {} named {}", kind, in_quotes(name)),
            names.empty() ? "add the head, or remove this loss" : suggestion(name, names));
  return nullptr;
}

/// Reads the terms of the loss, which refer to the model's heads and must differ in their keys.
class LossReader {
 public:
  LossReader(const schema::ModelConfig& model, const Paths& paths) : model_(model), paths_(paths) {}

  LossSpec read(const schema::LossConfig& config, const Field& at) {
    LossSpec losses;
    const auto add = [&](const auto& terms, const char* name, Kind kind) {
      for (int i = 0; i < terms.size(); ++i) {
        const auto& term = terms[i];
        const Field field = (at / name)[i];
        HeadLossSpec loss = {.kind = kind,
                             .key = claim_key(name, term.metric_name(), term.head_name(), field),
                             .head = term.head_name(),
                             .weight = read_weight(term.weight(), field)};
        complete(term, field, loss);
        losses.heads.push_back(std::move(loss));
      }
    };
    add(config.policy(), "policy", Kind::kPolicy);
    add(config.value(), "value", Kind::kValue);
    add(config.movesleft(), "movesleft", Kind::kMovesLeft);
    add(config.value_error(), "value_error", Kind::kValueError);
    add(config.value_categorical(), "value_categorical", Kind::kValueCategorical);
    for (int i = 0; i < config.regularization_size(); ++i) {
      losses.l2.push_back(read_l2(config.regularization(i), (at / "regularization")[i]));
    }
    if (losses.heads.empty()) {
      at.refuse("has no loss for any head",
                R"(add one, such as value { head_name: "winner" weight: 1 })");
    } else if (std::ranges::all_of(losses.heads, [](auto& loss) { return loss.weight == 0; })) {
      at.warn_training("every head's loss has weight 0, so none is trained", "add weight: 1");
    }
    return losses;
  }

 private:
  using Kind = HeadLossSpec::Kind;

  std::string claim_key(const std::string& kind, const std::string& name,
                        const std::string& fallback, const Field& at) {
    std::string key = kind + '/' + (name.empty() ? fallback : name);
    if (!keys_.insert(key).second) {
      (at / "metric_name")
          .refuse("an earlier loss also has the key " + in_quotes(key),
                  "give this one a metric_name of its own");
    }
    return key;
  }

  static float read_weight(float weight, const Field& term) {
    if (weight < 0) {
      (term / "weight").warn_training("is negative, so training raises this loss", "use 0 or more");
    }
    return weight;
  }

  const schema::ValueHeadConfig* value_head(const std::string& name, const Field& at) const {
    return find_head(model_.value_head(), "value_head", name, at);
  }

  void require_error_output(const std::string& name, const Field& at) const {
    const schema::ValueHeadConfig* head = value_head(name, at);
    if (head == nullptr || head->has_error_output()) return;
    at.refuse(fmt::format("the value head {} has no error output", in_quotes(name)),
              "give the head has_error_output: true");
  }

  OptimisticSpec read_optimistic(const schema::OptimisticPolicyConfig& config,
                                 const Field& at) const {
    require_error_output(config.value_head_name(), at / "value_head_name");
    require_not_negative(config.eps(), at / "eps");
    if (config.alpha() == 0) {
      (at / "alpha")
          .warn_training("is 0 or missing, so all positions count alike", "the usual value is 3");
    }
    return {.value_head = config.value_head_name(),
            .value_type = static_cast<ValueType>(config.value_type()),
            .strength = config.strength(),
            .eps = config.eps(),
            .alpha = config.alpha(),
            .propagate_value_gradients = config.propagate_value_gradients()};
  }

  void complete(const schema::PolicyLossConfig& term, const Field& at, HeadLossSpec& loss) const {
    find_head(model_.policy_head(), "policy_head", loss.head, at / "head_name");
    if (term.type() == schema::PolicyLossConfig::LOSS_TYPE_UNSPECIFIED) {
      (at / "type").refuse("is missing", "use CROSS_ENTROPY or KL");
    }
    loss.mask_illegal_moves = term.illegal_moves() == schema::PolicyLossConfig::MASK;
    loss.kl_divergence = term.type() == schema::PolicyLossConfig::KL;
    loss.reverse_kl = term.type() == schema::PolicyLossConfig::REVERSE_KL;
    if (loss.reverse_kl && !loss.mask_illegal_moves)
      (at / "type").refuse("REVERSE_KL covers only legal moves", "add illegal_moves: MASK");
    loss.temperature = term.temperature() > 0 ? term.temperature() : 1;
    loss.opponent_reply = term.opponent_reply();
    if (loss.opponent_reply && loss.mask_illegal_moves)
      (at / "illegal_moves")
          .refuse("cannot MASK, as the opponent's legal moves are not known", "remove it");
    if (term.has_optimistic()) {
      loss.optimistic = read_optimistic(term.optimistic(), at / "optimistic");
    }
  }

  void complete(const schema::ValueLossConfig& term, const Field& at, HeadLossSpec& loss) const {
    const schema::ValueHeadConfig* head = value_head(loss.head, at / "head_name");
    loss.value_type = static_cast<ValueType>(term.value_type());
    loss.squared_error = term.squared_error() || (head != nullptr && head->scalar());
    loss.q_ratio = read_share(term.q_ratio(), at / "q_ratio");
  }

  void complete(const schema::MovesLeftLossConfig& term, const Field& at,
                HeadLossSpec& loss) const {
    find_head(model_.movesleft_head(), "movesleft_head", loss.head, at / "head_name");
    loss.value_type = static_cast<ValueType>(term.value_type());
    if (loss.value_type == ValueType::kShortTerm) {
      (at / "value_type").refuse("ST has no moves left to learn", "use another, such as RESULT");
    }
  }

  void complete(const schema::ValueErrorLossConfig& term, const Field& at,
                HeadLossSpec& loss) const {
    require_error_output(loss.head, at / "head_name");
    loss.value_type = static_cast<ValueType>(term.value_type());
    loss.propagate_value_gradients = term.propagate_value_gradients();
  }

  void complete(const schema::ValueCategoricalLossConfig& term, const Field& at,
                HeadLossSpec& loss) const {
    const schema::ValueHeadConfig* head = value_head(loss.head, at / "head_name");
    if (head != nullptr && head->num_categorical_buckets() == 0) {
      (at / "head_name")
          .refuse(fmt::format("the value head {} has no categorical output", in_quotes(loss.head)),
                  "give the head num_categorical_buckets");
    }
    loss.value_type = static_cast<ValueType>(term.value_type());
  }

  L2LossSpec read_l2(const schema::RegularizationLossConfig& term, const Field& at) {
    L2LossSpec loss = {.key = claim_key("regularization", term.metric_name(), "l2", at),
                       .weight = read_weight(term.weight(), at),
                       .selector = read_selector(term.selector(), paths_, at / "selector")};
    check_selects_some(loss.selector, paths_, "selector", at);
    return loss;
  }

  const schema::ModelConfig& model_;
  const Paths& paths_;
  std::set<std::string> keys_;
};

}  // namespace

LossSpec read_losses(const schema::LossConfig& config, const schema::ModelConfig& model,
                     const Paths& paths, const Field& at) {
  return LossReader(model, paths).read(config, at);
}

}  // namespace tabiya::leela
