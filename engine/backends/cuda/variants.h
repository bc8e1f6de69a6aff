#pragma once

// Kernels that do the same job in several ways, so that one build can compare them on a GPU. The
// switches are internal, and may change in any release.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace tabiya::cuda {

enum class Switch : uint8_t {
  kMatmul,
  kConvolution,
  kAttention,
  kVectors,
  kFusion,
  kSequences,
  kAlgorithms,
  kGraphs,
  kEpilogues
};

struct SwitchInfo {
  Switch id;
  std::string_view name;
  /// The first choice is the plain implementation, which is the reference for the others.
  std::span<const std::string_view> choices;
  /// A choice that the emulator cannot run must not be the default until a GPU has passed it.
  int default_choice;
};

/// A library's choices are numbered in the order of its heuristic.
inline constexpr std::string_view kMatmulChoices[] = {"plain",     "cublaslt1", "cublaslt2",
                                                      "cublaslt3", "cublaslt4", "cublaslt5",
                                                      "cublaslt6", "cublaslt7", "cublaslt8"};
inline constexpr std::string_view kConvolutionChoices[] = {"plain", "cudnn1", "cudnn2", "cudnn3",
                                                           "cudnn4"};
inline constexpr std::string_view kAttentionChoices[] = {"plain", "mma"};
inline constexpr std::string_view kVectorChoices[] = {"plain", "packed"};
inline constexpr std::string_view kFusionChoices[] = {"plain", "fused"};
inline constexpr std::string_view kSequenceChoices[] = {"plain", "joined"};
inline constexpr std::string_view kAlgorithmChoices[] = {"plain", "timed"};
inline constexpr std::string_view kGraphChoices[] = {"plain", "replayed"};
inline constexpr std::string_view kEpilogueChoices[] = {"plain", "cutlass"};

/// The switches, in the order of their ids.
inline constexpr SwitchInfo kSwitches[] = {
    {Switch::kMatmul, "matmul", kMatmulChoices, 1},
    {Switch::kConvolution, "convolution", kConvolutionChoices, 1},
    {Switch::kAttention, "attention", kAttentionChoices, 1},
    {Switch::kVectors, "vectors", kVectorChoices, 1},
    {Switch::kFusion, "fusion", kFusionChoices, 1},
    {Switch::kSequences, "sequences", kSequenceChoices, 1},
    {Switch::kAlgorithms, "algorithms", kAlgorithmChoices, 0},
    {Switch::kGraphs, "graphs", kGraphChoices, 0},
    {Switch::kEpilogues, "epilogues", kEpilogueChoices, 0}};

/// A choice for each switch, as an index into its choices.
class Variants {
 public:
  static constexpr int kPlain = 0;

  constexpr Variants() {
    for (const SwitchInfo& info : kSwitches) (*this)[info.id] = info.default_choice;
  }
  /// Reads "matmul=cublaslt2,attention=plain". Throws an Error for a name that does not exist.
  static Variants parse(std::string_view text);
  /// Reads $TABIYA_CUDA_VARIANTS.
  static Variants from_environment();

  constexpr int& operator[](Switch id) { return choices_[static_cast<size_t>(id)]; }
  constexpr int operator[](Switch id) const { return choices_[static_cast<size_t>(id)]; }
  constexpr bool is_plain(Switch id) const { return (*this)[id] == kPlain; }

 private:
  std::array<int, std::size(kSwitches)> choices_ = {};
};

}  // namespace tabiya::cuda
