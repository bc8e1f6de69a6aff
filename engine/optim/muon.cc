// Muon works on stacks of matrices, so that each step of its iteration is one batched matmul.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/cuda/discovery.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/optim/rules.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

// Each iteration takes a singular value s to a s + b s³ + c s⁵. These coefficients, from Jordan et
// al. (2024), raise small ones steeply, and leave all near 1.
constexpr int kIterations = 5;
constexpr double kLinear = 3.4445;
constexpr double kCubic = -4.7750;
constexpr double kQuintic = 2.0315;
constexpr float kMinNorm = 1e-7F;
constexpr double kUsualStep = 0.2;

/// A stack on the CPU has at most this many elements, or one matrix, so that it stays in the cache.
constexpr int64_t kMaxCpuElements = 1 << 15;
/// A stack costs a GPU 15 matmuls, whose launches take as long as this many FLOPs do.
constexpr double kStackFlops = 2e10;
constexpr size_t kMaxGpuStacks = 7;
/// Tensor cores want sides that are multiples of this.
constexpr int64_t kGpuAlignment = 8;

/// Matrices that are iterated together. A smaller one is padded with zeros, which stay zeros and
/// change nothing else.
struct Stack {
  int64_t rows;
  int64_t columns;
  std::vector<const RuleLeaf*> leaves;

  Shape shape() const { return {std::ssize(leaves), rows, columns}; }
  double flops() const {
    const auto side = static_cast<double>(std::min(rows, columns));
    const auto size = static_cast<double>(rows * columns);
    return kIterations * std::ssize(leaves) * side * (4 * size + 2 * side * side);
  }
  Stack joined_with(const Stack& other) const {
    Stack both = {std::max(rows, other.rows), std::max(columns, other.columns), leaves};
    both.leaves.insert(both.leaves.end(), other.leaves.begin(), other.leaves.end());
    return both;
  }
};

std::vector<Stack> stack_by_shape(std::span<const RuleLeaf> leaves, int64_t alignment,
                                  int64_t max_elements) {
  const auto aligned = [&](int64_t size) { return (size + alignment - 1) / alignment * alignment; };
  std::vector<Stack> stacks;
  for (const RuleLeaf& leaf : leaves) {
    const int64_t rows = aligned(leaf.weight.size() / leaf.weight.dim(-1));
    const int64_t columns = aligned(leaf.weight.dim(-1));
    auto stack = std::ranges::find_if(stacks, [&](const Stack& known) {
      return known.rows == rows && known.columns == columns &&
             known.shape().size() + rows * columns <= max_elements;
    });
    if (stack == stacks.end()) stack = stacks.insert(stack, {rows, columns, {}});
    stack->leaves.push_back(&leaf);
  }
  return stacks;
}

/// Joins the two stacks that need the least padding, for as long as that costs less than it saves.
std::vector<Stack> stack_for_gpu(std::span<const RuleLeaf> leaves) {
  std::vector<Stack> stacks =
      stack_by_shape(leaves, kGpuAlignment, std::numeric_limits<int64_t>::max());
  while (stacks.size() > 1) {
    double min_waste = HUGE_VAL;
    size_t first = 0, second = 0;
    for (size_t i = 0; i < stacks.size(); ++i) {
      for (size_t j = i + 1; j < stacks.size(); ++j) {
        const double waste =
            stacks[i].joined_with(stacks[j]).flops() - stacks[i].flops() - stacks[j].flops();
        if (waste < min_waste) std::tie(min_waste, first, second) = std::tuple(waste, i, j);
      }
    }
    if (min_waste > kStackFlops && stacks.size() <= kMaxGpuStacks) break;
    stacks[first] = stacks[first].joined_with(stacks[second]);
    stacks.erase(stacks.begin() + static_cast<ptrdiff_t>(second));
  }
  return stacks;
}

/// Returns residual + scale * a b.
Tensor add_matmul(const Tensor& residual, const Tensor& a, const Tensor& b, double scale) {
  Backend& backend = backend_of(a);
  kernel::Matmul args{.a = a, .b = b, .scale = scale};
  if (backend.fuses()) {
    args.out = {views::empty_like(residual)};
    args.residual = residual;
  } else {
    args.out = {views::copy(residual, residual.dtype()), Write::kAdd};
  }
  backend.run(args);
  return args.out.tensor;
}

/// Returns the iterated stack, divided by kLinear for each iteration. With that factor left out,
/// each step is a plain sum with a matmul. The Gram matrix is taken on the shorter side.
Tensor orthogonalized(Tensor x) {
  const bool is_tall = x.dim(1) > x.dim(2);
  const int64_t side = std::min(x.dim(1), x.dim(2));
  const Tensor gram = Tensor::empty({x.dim(0), side, side}, x.dtype(), x.device());
  for (int i = 0; i < kIterations; ++i) {
    const Tensor transposed = views::transpose(x);
    backend_of(x).run(kernel::Matmul{.a = is_tall ? transposed : x,
                                     .b = is_tall ? x : transposed,
                                     .scale = std::pow(kLinear, 2 * i),
                                     .out = {gram}});
    const Tensor rest = add_matmul(gram, gram, gram, kQuintic / kCubic);
    x = add_matmul(x, is_tall ? x : rest, is_tall ? rest : x, kCubic / kLinear);
  }
  return x;
}

void step_stacks(const Muon& muon, std::span<const Stack> stacks, DType dtype,
                 const RuleStep& shared) {
  const float rate = shared.learning_rate;
  const auto place_in = [](const Tensor& stack, int64_t index, const Shape& shape) {
    return stack.view(shape, {stack.dim(2), 1}, index * stack.strides()[0]);
  };
  Backend& backend = backend_of(shared.clip);
  std::vector<Tensor> directions;
  std::vector<kernel::MuonMatrix> matrices;
  for (const Stack& stack : stacks) {
    const Tensor& all =
        directions.emplace_back(Tensor::empty(stack.shape(), dtype, shared.clip.device()));
    int64_t filled = 0;
    for (int64_t i = 0; i < std::ssize(stack.leaves); ++i) {
      const RuleLeaf& leaf = *stack.leaves[i];
      const Tensor weight = views::rows(leaf.weight);
      const double size = kUsualStep * std::sqrt(std::max(weight.dim(0), weight.dim(1))) *
                          std::pow(kLinear, kIterations);
      matrices.push_back({.gradient = views::rows(leaf.gradient),
                          .momentum = views::rows(leaf.slots[0]),
                          .weight = weight,
                          .direction = place_in(all, i, weight.shape()),
                          .step = static_cast<float>(rate * muon.rate_factor * size),
                          .kept_share = 1 - rate * leaf.weight_decay});
      filled += weight.size();
    }
    if (filled < all.size()) backend.run(kernel::Fill{0, all});
  }
  backend.run(
      kernel::MuonDirections{matrices, muon.momentum, kMinNorm, shared.clip, shared.skipped});
  auto matrix = matrices.begin();
  for (Tensor& stack : directions) {
    stack = orthogonalized(stack);
    for (int64_t i = 0; i < stack.dim(0); ++i, ++matrix) {
      matrix->direction = place_in(stack, i, matrix->weight.shape());
    }
  }
  backend.run(kernel::MuonUpdate{matrices, shared.skipped});
}

}  // namespace

/// On the CPU a thread takes whole stacks, the largest first, since they are too small to split.
void Muon::step(std::span<const RuleLeaf> leaves, const RuleStep& shared) const {
  if (const Device device = shared.clip.device(); device.kind == Device::Kind::kCuda) {
    // The iteration needs little precision, and bf16 is twice as fast as TF32.
    const bool is_coarse =
        multiplies_natively(device, DType::kBF16) && !cuda::backend_at(device.index).strict_f32();
    return step_stacks(*this, stack_for_gpu(leaves), is_coarse ? DType::kBF16 : DType::kF32,
                       shared);
  }
  std::vector<Stack> stacks = stack_by_shape(leaves, /*alignment=*/1, kMaxCpuElements);
  std::ranges::stable_sort(stacks, std::greater(), &Stack::flops);
  std::atomic<size_t> taken = 0;
  run_workers(std::ssize(stacks) >= team_size() ? team_size() : 1, [&](int) {
    for (size_t i = taken++; i < stacks.size(); i = taken++)
      step_stacks(*this, {&stacks[i], 1}, DType::kF32, shared);
  });
}

}  // namespace tabiya
