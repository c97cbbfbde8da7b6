#include "problem.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

namespace jaxpool {
namespace {

constexpr int64_t kLimit = int64_t{1} << 31;
constexpr int64_t kMostElements = int64_t{1} << 58;  // so that sizes in bytes cannot overflow
// Up to here, a mean in float32 is near enough to round as the exact one does.
constexpr int64_t kMostRoundedTaps = 8192;

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

bool product_below(int64_t a, int64_t b, int64_t limit) {
  int64_t product;
  return !__builtin_mul_overflow(a, b, &product) && product < limit;
}

void check_shape(const std::vector<int64_t>& shape) {
  int64_t elements = 1;
  for (int64_t size : shape) {
    require(size >= 0 && product_below(elements, size, kMostElements), "a buffer is too large");
    elements *= std::max<int64_t>(size, 1);
  }
}

// The x with a * x = 1 modulo `modulus`, by Euclid's algorithm.
int64_t modular_inverse(int64_t a, int64_t modulus) {
  int64_t x = 1, next_x = 0;
  for (int64_t b = modulus; b != 0;) {
    x = std::exchange(next_x, x - a / b * next_x);
    a = std::exchange(b, a % b);
  }
  return (x % modulus + modulus) % modulus;
}

// As in jaxpool/_api/windows.py: a window between two others can be empty only by stepping over
// the whole counted range, and at most `span` starts, modulo the dilation, do not.
bool has_empty_window(const Axis& axis) {
  const int64_t span = std::max<int64_t>(axis.count_end - axis.count_begin, 0);
  const int64_t suspects = axis.dilation > span ? std::min(span + 1, axis.windows) : 1;
  for (int64_t i = 0; i < suspects; ++i) {
    if (axis.divisor(i) == 0) return true;
  }
  return axis.divisor(axis.windows - 1) == 0;
}

Axis pooled_axis(const Call& call, size_t i, int64_t size, int64_t windows) {
  require(size > 0 && windows > 0, "a pooled axis has size 0, or fits no window");
  require(call.sizes.empty() || call.sizes[i] == 0 || call.sizes[i] == size,
          "a pooled axis has been split between devices");
  const int64_t window = call.window[i], stride = call.stride[i];
  const int64_t low = call.pad_low[i], high = call.pad_high[i];
  Axis axis = unpooled_axis(size);
  axis.windows = windows;
  axis.window = window;
  const int64_t number = call.modes.empty() ? 0 : call.modes[i];
  require(number >= 0 && number <= static_cast<int>(Mode::kArea), "a mode is unknown");
  const auto mode = static_cast<Mode>(number);
  require(mode == Mode::kPlain || (mode == Mode::kArea) == axis.adaptive(),
          "a mode does not suit its axis");
  if (axis.adaptive()) {
    require(stride == 1 && call.dilation[i] == 1 && low == 0 && high == 0,
            "an adaptive axis has a stride, a dilation or padding");
    require(product_below(size, windows, kLimit * kLimit), "an adaptive axis is too long");
    if (windows % size != 0) axis.mode = mode;  // or else each window lies within one cell
    return size % windows == 0 ? tiled_axis(windows, size / windows) : axis;
  }

  require(window > 0 && stride > 0 && call.dilation[i] > 0,
          "a window, stride or dilation is below 1");
  require(product_below(window - 1, call.dilation[i], kLimit - 1) && stride < kLimit &&
              low > -kLimit && low < kLimit && high > -kLimit && high < kLimit,
          "a window extent, stride or padding reaches 2^31");
  axis.stride = stride;
  axis.dilation = window > 1 ? call.dilation[i] : 1;
  axis.pad_low = low;
  axis.data_end = std::max<int64_t>(size + std::min<int64_t>(high, 0), 0);
  if (low > 0 || high > 0) axis.mode = mode;
  require(!has_borders(axis) || (low < size && high < size), "a border is as long as its axis");
  const bool counts_padding = call.count_include_pad || has_borders(axis);
  axis.count_begin = counts_padding ? -low : 0;
  axis.count_end = counts_padding ? size + high : axis.data_end;
  axis.common = std::gcd(stride, axis.dilation);
  axis.window_step = axis.dilation / axis.common;
  axis.inverse = modular_inverse(stride / axis.common, axis.window_step);

  const int64_t slack = size + low + high - axis.extent();
  const int64_t whole = slack < 0 ? 0 : slack / stride + 1;
  const bool partial = slack > -stride && slack % stride != 0 && whole * stride - low < size;
  require(windows == whole || (partial && windows == whole + 1),
          "the buffers' shapes do not match the windows");
  require(!has_empty_window(axis), "a window has no cell to count");
  return axis;
}

// Takes the next `count` of the call's taps.
std::shared_ptr<const Taper> take_taps(const Call& call, int64_t count, size_t& next) {
  require(count > 0 && next + count <= call.taps.size(),
          "the taps do not match the tapered windows");
  const auto first = call.taps.begin() + std::exchange(next, next + count);
  require(std::all_of(first, first + count, [](double tap) { return std::isfinite(tap); }),
          "a tap is not finite");
  return std::make_shared<Taper>(std::vector(first, first + count));
}

void check_rounding(const Call& call) {
  const int64_t least = call.dtype == DType::kI8 ? -128 : 0, zero = call.rounding->zero_point;
  require(is_byte(call.dtype) && zero >= least && zero <= least + 255,
          "the zero point is outside its 8-bit dtype");
  double taps = 1;
  for (int64_t window : call.window) taps *= window;
  const bool is_plain = std::all_of(call.modes.begin(), call.modes.end(), std::logical_not());
  require(
      is_plain && call.taps.empty() && call.divisor == 0 && taps >= 1 && taps <= kMostRoundedTaps,
      "rounded means need boxes of at most 8192 taps, zero padding and no divisor");
}

void check_weights(const Call& call) {
  const size_t rank = call.operand_shape.size();
  bool fits = call.operand_factors_shape.size() == rank && call.result_factors_shape.size() == rank;
  for (size_t d = 0; fits && d < rank; ++d) {
    const int64_t of_operand = call.operand_factors_shape[d],
                  of_result = call.result_factors_shape[d];
    const bool pooled = std::count(call.axes.begin(), call.axes.end(), static_cast<int64_t>(d));
    fits = (of_operand == call.operand_shape[d] && of_result == call.result_shape[d]) ||
           (of_operand == 1 && of_result == 1 && !pooled);
  }
  require(fits, "the weights or their totals have the wrong shape");
  require(!is_byte(call.dtype) && call.divisor == 1,
          "a weighted mean needs floating-point buffers and a divisor of 1");
}

void check_moments(const Call& call) {
  const int64_t inputs = call.moments->inputs, gradients = call.moments->gradients,
                ddof = call.moments->ddof;
  require(inputs >= 1 && inputs <= 2 && gradients <= inputs && (gradients > 0) == call.backward,
          "moments need one or two inputs, and at most as many gradients");
  require(ddof >= 0 && ddof < kLimit, "ddof is negative, or reaches 2^31");
  require(!call.backward || call.dtype == sum_type(call.dtype),
          "the gradient of moments needs float32 or float64");
  require(
      call.divisor == 0 && !call.rounding && !std::count(call.window.begin(), call.window.end(), 0),
      "moments need fixed windows, and neither a divisor nor rounding");
  require(std::none_of(call.taps.begin(), call.taps.end(), [](double tap) { return tap < 0; }),
          "moments need taps that are not negative");
}

}  // namespace

Axis tiled_axis(int64_t windows, int64_t window) {
  const int64_t size = windows * window;
  return {{size, windows, window, window, 1, 0, size, 0, size, 1, 1, 0, true}};
}

Axis unpooled_axis(int64_t size) { return tiled_axis(size, 1); }

bool is_pooled(const Axis& axis) {
  return axis.window != 1 || axis.stride != 1 || axis.pad_low != 0 || axis.windows != axis.size ||
         axis.taper;
}

bool has_borders(const Axis& axis) { return axis.mode != Mode::kPlain && !axis.adaptive(); }

bool is_tiled(const Axis& axis) {
  return !axis.taper && axis.mode == Mode::kPlain && axis.window == axis.stride &&
         axis.dilation == 1 && axis.pad_low == 0 && axis.windows * axis.window <= axis.data_end;
}

bool is_global(const Axis& axis) {
  return is_pooled(axis) && !has_borders(axis) && !axis.taper && axis.windows == 1 &&
         axis.cells_of(0).count == axis.size && (!axis.averaged || axis.divisor(0) == axis.size);
}

int64_t most_taps(const Axis& axis, bool backward) {
  const int64_t from = backward ? axis.windows : axis.size;
  const int64_t to = backward ? axis.size : axis.windows;
  if (axis.adaptive()) return std::min(from, ceil_div(from, to) + (to % from != 0));
  if (backward) return std::min(from, ceil_div(axis.window, axis.stride / axis.common));
  return std::min(axis.window, ceil_div(from, axis.dilation));
}

int64_t source_span(const Problem& problem, const Axis& axis, int64_t results) {
  const int64_t sources = problem.sources(axis);
  if (axis.adaptive()) {
    return std::min(sources, ceil_div(results * sources, problem.results(axis)) + 1);
  }
  return std::min(sources, problem.backward ? (results + axis.extent() - 2) / axis.stride + 1
                                            : (results - 1) * axis.stride + axis.extent());
}

bool has_uniform_divisor(const Axis& axis) {
  if (!axis.averaged || axis.windows == 1 || axis.mode == Mode::kArea) return true;
  if (axis.adaptive()) return axis.windows % axis.size == 0;
  return axis.divisor(0) == axis.window && axis.divisor(axis.windows - 1) == axis.window;
}

bool has_uniform_divisors(const Problem& problem) {
  return std::all_of(problem.axes.begin(), problem.axes.end(), has_uniform_divisor);
}

bool has_exact_reciprocal(const Problem& problem) {
  int exponent;
  return has_uniform_divisors(problem) &&
         std::abs(std::frexp(uniform_divisor(problem), &exponent)) == 0.5;
}

double divisor_of(const Axis& axis, int64_t i) {
  if (!axis.taper || !axis.averaged) return axis.divisor(i);
  const int64_t uncounted = std::max<int64_t>(axis.count_begin + axis.pad_low - i * axis.stride, 0);
  const int64_t first = ceil_div(uncounted, axis.dilation);
  const double sum = axis.taper->sum(first, first + axis.divisor(i));
  require(sum != 0, "the counted taps of a window sum to 0");
  return sum;
}

double uniform_divisor(const Axis& axis) {
  if (!is_pooled(axis) || !axis.averaged || !has_uniform_divisor(axis)) return 1;
  return axis.mode == Mode::kArea ? axis.size / std::gcd(axis.size, axis.windows)
                                  : divisor_of(axis, 0);
}

double uniform_divisor(const Problem& problem) {
  double divisor = problem.divisor;
  for (const Axis& axis : problem.axes) divisor *= uniform_divisor(axis);
  return divisor;
}

int64_t Problem::source_elements() const {
  int64_t elements = 1;
  for (const Axis& axis : axes) elements *= sources(axis);
  return elements;
}

int64_t Problem::result_elements() const {
  int64_t elements = 1;
  for (const Axis& axis : axes) elements *= results(axis);
  return elements;
}

Problem make_problem(const Call& call) {
  const std::vector<int64_t>& cells = call.backward ? call.result_shape : call.operand_shape;
  const std::vector<int64_t>& windows = call.backward ? call.operand_shape : call.result_shape;
  require(cells.size() == windows.size(), "the operand and the result differ in rank");
  check_shape(cells);
  check_shape(windows);
  for (const auto* list :
       {&call.window, &call.stride, &call.dilation, &call.pad_low, &call.pad_high}) {
    require(list->size() == call.axes.size(), "the per-axis attributes differ in length");
  }
  for (const auto* list : {&call.modes, &call.sizes, &call.tapered}) {
    require(list->empty() || list->size() == call.axes.size(),
            "the per-axis attributes differ in length");
  }
  require(std::isfinite(call.divisor), "the divisor is not finite");
  require(!call.backward || !is_byte(call.dtype), "8-bit buffers have no backward call");
  if (call.rounding) check_rounding(call);
  if (call.moments) check_moments(call);

  const bool weighted = !call.operand_factors_shape.empty();
  if (weighted) check_weights(call);

  Problem problem{call.dtype,    call.backward, {}, call.divisor == 0 ? 1 : call.divisor,
                  call.rounding, weighted};
  problem.by_area = std::count(call.modes.begin(), call.modes.end(), static_cast<int>(Mode::kArea));
  problem.moments = call.moments;
  problem.axes.reserve(2 * call.axes.size() + 2);
  size_t next = 0, next_tap = 0;
  int64_t unpooled = 1;
  bool shares = false;
  const auto add_unpooled = [&] {
    problem.axes.push_back(unpooled_axis(std::exchange(unpooled, 1)));
    problem.axes.back().shares_weights = shares;
  };
  for (size_t d = 0; d < cells.size(); ++d) {
    if (next < call.axes.size() && call.axes[next] == static_cast<int64_t>(d)) {
      Axis axis = pooled_axis(call, next, cells[d], windows[d]);
      if (!call.tapered.empty() && call.tapered[next])
        axis.taper = take_taps(call, call.window[next], next_tap);
      ++next;
      axis.averaged = call.divisor == 0;
      if (is_pooled(axis)) {
        if (problem.axes.empty() || unpooled != 1) add_unpooled();
        problem.axes.push_back(axis);
        continue;
      }
    }
    require(cells[d] == windows[d], "the operand and the result differ on an unpooled axis");
    if (weighted && cells[d] > 1 && shares != (call.operand_factors_shape[d] == 1)) {
      if (unpooled != 1) add_unpooled();
      shares = !shares;
    }
    unpooled *= cells[d];
  }
  require(next == call.axes.size(), "axes must ascend and lie within the rank");
  require(next_tap == call.taps.size(), "the taps do not match the tapered windows");
  // With nothing to pool, the kernels still need an axis to copy along.
  while (problem.axes.size() < 2) problem.axes.push_back(unpooled_axis(1));
  add_unpooled();
  return problem;
}

Key key_of(const Problem& problem) {
  Key key{
      problem.divisor,
      {static_cast<int64_t>(problem.dtype), problem.backward, problem.weighted, problem.by_area}};
  if (const auto& rounding = problem.rounding)
    key.second[1] = 2 + rounding->ties_away + 4 * rounding->zero_point;
  const Moments m = problem.moments.value_or(Moments{0});
  key.second.insert(key.second.end(),
                    {m.inputs, m.gradients, m.zero_cotangents, m.ddof, m.always_in_float64});
  for (const Axis& a : problem.axes) {
    key.second.insert(key.second.end(),
                      {a.size, a.windows, a.window, a.stride, a.dilation, a.pad_low, a.data_end,
                       a.count_begin, a.count_end, a.averaged, static_cast<int64_t>(a.mode),
                       a.shares_weights, a.taper != nullptr});
    if (!a.taper) continue;
    key.second.resize(key.second.size() + a.window);
    std::memcpy(&key.second.end()[-a.window], a.taper->taps().data(), a.window * sizeof(double));
  }
  return key;
}

void merge_global_axes(Problem& problem) {
  std::vector<Axis>& axes = problem.axes;
  for (size_t d = axes.size() - 2; d > 1; --d) {
    if (!is_global(axes[d]) || !is_global(axes[d - 1])) continue;
    axes[d - 1] = tiled_axis(1, axes[d - 1].size * axes[d].size);
    axes[d - 1].averaged = axes[d].averaged;
    axes.erase(axes.begin() + d);
  }
}

}  // namespace jaxpool
