#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tabiya/leela/config/config.h"

namespace tabiya::leela::example {

/// A valid config with no warnings. Tests rely on its lines' numbers.
inline const std::string kText = R"(name: "example"
data_loader {
  stage { name: "files" file_path_provider { directory: "games" } }
  stage { name: "sources" input: "files" chunk_source_loader {} }
  stage { name: "pool" input: "sources" shuffling_chunk_pool {} }
  stage { name: "rescorer" input: "pool" chunk_rescorer {} }
  stage { name: "unpacker" input: "rescorer" chunk_unpacker {} }
  stage { name: "sampler" input: "unpacker" shuffling_frame_sampler {} }
  stage { name: "batches" input: "sampler" tensor_generator {} }
  output: "batches"
}
model {
  defaults { compute_dtype: F32 activation: ACTIVATION_MISH }
  embedding { dense_size: 4 embedding_size: 16 dff: 16 }
  encoder { num_blocks: 2 dff: 16 d_model: 16 heads: 2 }
  policy_head { name: "vanilla" embedding_size: 16 d_model: 16 }
  value_head { name: "winner" num_channels: 4 }
  movesleft_head { name: "main" num_channels: 4 }
}
training {
  schedule { steps_per_network: 10 }
  lr_schedule { lr: 0.001 }
  checkpoint { path: "run" }
  optimizer { nadamw { beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 } }
  losses {
    policy { head_name: "vanilla" weight: 1 type: KL }
    value { head_name: "winner" weight: 1 }
    movesleft { head_name: "main" weight: 1 }
  }
}
export { destination_filename: "net-{step}.pb.gz" }
)";

/// `text` with the first `from` replaced.
std::string edited(const std::string& from, const std::string& to, std::string text = kText);

/// As the file "c".
Config parse(const std::string& text, const ConfigOverrides& overrides = {});

/// The message with which parse() refuses, or "".
std::string error_of(const std::string& text, const ConfigOverrides& overrides = {});

/// An edit of kText, and a part of the one message that it must cause.
struct Case {
  std::string from;
  std::string to;
  std::string expected;
};
void expect_refusals(const std::vector<Case>& cases);
void expect_warnings(std::vector<std::string> Config::* list, const std::vector<Case>& cases);

}  // namespace tabiya::leela::example
