#include "tabiya/engine/plan/selection.h"

#include <algorithm>
#include <optional>

#include "tabiya/engine/tensor/storage.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya::plan {
namespace {

using Sum = std::vector<Selection::Dot>;
/// A sum for each element of a view, in row-major order.
using Sums = std::vector<Sum>;

/// Follows a tensor back through the calls that are linear in their inputs.
class Expander {
 public:
  Expander(const Recording& recording, std::vector<Tensor>& operands)
      : recording_(recording), operands_(operands), one_(run_in(Tensor::full({1}, 1))) {}

  Sums sums_of(const Tensor& x) {
    std::vector<Sum> stored(x.storage()->bytes() / sizeof(float));
    bool is_written = false;
    for (const Call& call : recording_.calls) {
      const auto is_x = [&](const Tensor& y) { return y.storage() == x.storage(); };
      if (std::ranges::none_of(call.writes, is_x)) continue;
      if (std::ranges::any_of(call.reads, is_x)) return elements_of(x);
      std::optional<Sums> sums = std::visit([&](const auto& k) { return expand(k); }, call.kernel);
      if (!sums) return elements_of(x);
      const Tensor& out = call.writes.front();
      auto sum = sums->begin();
      for (const int32_t offset : offsets_of(out)) stored[start_of(out) + offset] = *sum++;
      is_written = true;
    }
    if (!is_written) return elements_of(x);
    Sums sums;
    for (const int32_t offset : offsets_of(x)) sums.push_back(stored[start_of(x) + offset]);
    return sums;
  }

 private:
  static int64_t start_of(const Tensor& x) {
    return (x.data() - x.storage()->data()) / int64_t{sizeof(float)};
  }

  Selection::Run run_in(const Tensor& x) {
    operands_.push_back(x);
    return {static_cast<int32_t>(operands_.size()) - 1, 0};
  }

  static Selection::Run moved(Selection::Run run, int64_t elements) {
    return {run.operand, static_cast<int32_t>(run.offset + elements)};
  }

  /// Reads each element from x itself, and leaves out the zeros of a constant.
  Sums elements_of(const Tensor& x) {
    const Selection::Run first = run_in(x);
    const auto* values = reinterpret_cast<const float*>(x.data());
    Sums sums;
    for (const int32_t offset : offsets_of(x)) {
      const bool is_zero = !recording_.is_variable(x) && values[offset] == 0;
      sums.push_back(is_zero ? Sum() : Sum{{moved(first, offset), one_, 1, 1}});
    }
    return sums;
  }

  /// The sums for `rows` rows that each start as `bias`, which is optional.
  Sums rows_of_bias(const Tensor& bias, int64_t rows, int64_t cols) {
    if (!bias.defined()) return Sums(rows * cols);
    return elements_of(views::broadcast(bias, {rows, cols}));
  }

  std::optional<Sums> expand(const auto& /*kernel*/) { return std::nullopt; }

  std::optional<Sums> expand(const kernel::Copy& k) {
    if (k.out.mode != Write::kOverwrite) return std::nullopt;
    return sums_of(k.x);
  }

  std::optional<Sums> expand(const kernel::Binary& k) {
    if (k.op != kernel::Binary::Op::kAdd || k.out.mode != Write::kOverwrite) return std::nullopt;
    Sums sums = sums_of(k.a);
    const Sums others = sums_of(k.b);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i].insert(sums[i].end(), others[i].begin(), others[i].end());
    }
    return sums;
  }

  std::optional<Sums> expand(const kernel::Gather& k) {
    if (recording_.is_variable(k.indices) || k.x.dim(2) != 1) return std::nullopt;
    const Sums all = sums_of(k.x);
    const int64_t n = k.x.dim(1);
    Sums sums;
    for (int64_t row = 0; row < k.x.dim(0); ++row) {
      for (const int32_t i : k.indices.values<int32_t>()) {
        sums.push_back(0 <= i && i < n ? all[row * n + i] : Sum());
      }
    }
    return sums;
  }

  std::optional<Sums> expand(const kernel::Matmul& k) {
    const int64_t rows = k.a.dim(-2), terms = k.a.dim(-1), cols = k.b.dim(-1);
    Tensor columns = views::transpose(k.b);
    if (!recording_.is_variable(k.b)) columns = views::dense(columns);
    if (k.activation != Activation::kIdentity || k.out.mode != Write::kOverwrite ||
        k.out.tensor.size() != rows * cols || k.a.strides()[-1] != 1 ||
        columns.strides()[-1] != 1) {
      return std::nullopt;
    }
    const Selection::Run a = run_in(k.a), b = run_in(columns);
    Sums sums = rows_of_bias(k.bias, rows, cols);
    for (int64_t i = 0; i < rows * cols; ++i) {
      sums[i].push_back({moved(a, i / cols * k.a.strides()[-2]),
                         moved(b, i % cols * columns.strides()[-2]), static_cast<int32_t>(terms),
                         static_cast<float>(k.scale)});
    }
    return sums;
  }

  /// Each line of the filter that meets the image is one dot product.
  std::optional<Sums> expand(const kernel::Convolution& k) {
    if (k.activation != Activation::kIdentity || recording_.is_variable(k.weights) ||
        k.x.dim(0) != 1) {
      return std::nullopt;
    }
    const int64_t height = k.x.dim(1), width = k.x.dim(2), in = k.x.dim(3), out = k.y.dim(3);
    const int64_t size = k.weights.dim(0), reach = size / 2;
    const Selection::Run image = run_in(k.x);
    const Selection::Run filters = run_in(views::dense(views::transpose(views::rows(k.weights))));
    Sums sums = rows_of_bias(k.bias, height * width, out);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t row = i / out / width, col = i / out % width;
      const int64_t left = std::max<int64_t>(col - reach, 0);
      const int64_t right = std::min(col + reach + 1, width);
      for (int64_t line = std::max<int64_t>(row - reach, 0);
           line < std::min(row + reach + 1, height); ++line) {
        const int64_t tap = (line - row + reach) * size + left - col + reach;
        sums[i].push_back({moved(image, (line * width + left) * in),
                           moved(filters, (i % out * size * size + tap) * in),
                           static_cast<int32_t>((right - left) * in), 1});
      }
    }
    return sums;
  }

  const Recording& recording_;
  std::vector<Tensor>& operands_;
  Selection::Run one_;
};

}  // namespace

Selection Selection::of(const Recording& recording, const Tensor& x) {
  Selection selection = {.starts = {0}};
  if (!x.defined()) return selection;
  for (const Sum& sum : Expander(recording, selection.operands).sums_of(x)) {
    selection.dots.insert(selection.dots.end(), sum.begin(), sum.end());
    selection.starts.push_back(static_cast<int32_t>(selection.dots.size()));
  }
  return selection;
}

}  // namespace tabiya::plan
