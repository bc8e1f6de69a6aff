#pragma once

#include <string>

namespace tabiya::leela::example {

/// A valid config of the TensorFlow trainer, with no warnings. Tests rely on its lines' numbers.
inline const std::string kYaml = R"(name: 'v1.5'
gpu: 0
dataset:
  num_chunks: 20
  train_ratio: 0.75
  input: 'data/'
training:
  batch_size: 4
  total_steps: 6
  test_steps: 3
  train_avg_report_steps: 2
  shuffle_size: 16
  lr_values: [0.02, 0.002]
  lr_boundaries:
    - 4
  policy_loss_weight: 1.0
  value_loss_weight: 1.0
  moves_left_loss_weight: 1.0
  path: networks
model:
  filters: 4
  residual_blocks: 1
  se_ratio: 2
)";

}  // namespace tabiya::leela::example
