// A call's attributes and shapes, checked against each other and reduced to what kernels need.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "dtype.h"
#include "geometry.h"
#include "taper.h"

namespace jaxpool {

// What an axis's padding holds, if not zeros. On an adaptive axis, kArea says that each cell is
// weighted by its overlap with the window. Custom calls store these numbers.
enum class Mode : uint8_t { kPlain, kEdge, kReflect, kSymmetric, kWrap, kArea };

// An axis's geometry, and all that the window arithmetic of geometry.h ignores.
struct Axis : BasicAxis<int64_t> {
  Mode mode = Mode::kPlain;
  bool shares_weights = false;              // whether a weighted mean's are alike all along it
  std::shared_ptr<const Taper> taper = {};  // null if the windows are boxes
};

// How the means of 8-bit cells return to their dtype.
struct Rounding {
  int64_t zero_point;
  bool ties_away;  // whether ties round away from zero, rather than to even
};

// What a call for local variances and covariances reads and writes, all in the order of its
// operands and results. Forward, it reads the inputs, and writes their means, their variances and,
// for two, their covariance. Backward, it reads the inputs, their means, the cotangents of the mean
// and of the variance for each gradient that it writes, and for two inputs that of their
// covariance.
struct Moments {
  int inputs;               // 1 or 2
  int gradients = 0;        // those of the first inputs, going backward
  int zero_cotangents = 0;  // a bit for each cotangent that counts as 0, whatever it holds
  int64_t ddof = 0;  // going forward, what each window loses from its effective number of taps
  bool always_in_float64 = false;  // set for a second try, after float32 sums have overflowed

  int count() const { return inputs == 1 ? 2 : 5; }
  int operands() const { return gradients ? 3 * inputs + 2 * gradients - 1 : inputs; }
  int results() const { return gradients ? gradients : count(); }
};

// A custom call as it arrives. Nothing in it is trusted.
struct Call {
  DType dtype;
  bool backward;
  std::vector<int64_t> operand_shape, result_shape;
  std::vector<int64_t> axes, window, stride, dilation, pad_low, pad_high;
  bool count_include_pad;
  double divisor;                   // 0 unless overridden
  std::vector<int64_t> modes = {};  // may be empty if all are plain
  std::optional<Rounding> rounding = {};
  // A weighted mean multiplies or divides both its operand and its result by factors. Their shapes
  // are those of the two arrays, with 1 along the axes that share a factor.
  std::vector<int64_t> operand_factors_shape = {}, result_factors_shape = {};
  std::vector<int64_t> sizes = {};    // what the pooled axes must measure; 0 allows any size
  std::vector<int64_t> tapered = {};  // 1 for each axis that has taps; may be empty if none has
  std::vector<double> taps = {};      // those of the tapered axes, one after another
  std::optional<Moments> moments = {};
};

struct Problem {
  DType dtype;
  bool backward;
  // The whole array, outermost axis first. Neighbouring unpooled axes are merged into one, whose
  // windows are single cells, unless only one of them shares weights. The first and the last axis
  // are always unpooled, if only of size 1.
  std::vector<Axis> axes;
  double divisor;  // divides every result, on top of the axes' own divisors
  std::optional<Rounding> rounding = {};
  bool weighted = false;
  bool by_area = false;  // whether it was asked to resize by area, if only by whole ratios
  std::optional<Moments> moments = {};

  int64_t sources(const Axis& axis) const { return backward ? axis.windows : axis.size; }
  int64_t results(const Axis& axis) const { return backward ? axis.size : axis.windows; }
  int64_t source_elements() const;
  int64_t result_elements() const;
  DType result_type() const { return is_byte(dtype) && !rounding ? DType::kF32 : dtype; }
  int64_t bytes() const {
    return source_elements() * size_of(dtype) * (moments ? moments->operands() : 1) +
           result_elements() * size_of(result_type()) * (moments ? moments->results() : 1);
  }
};

// Throws std::invalid_argument if the call is inconsistent or past the limits.
Problem make_problem(const Call& call);

// Problems with equal keys can share a plan.
using Key = std::pair<double, std::vector<int64_t>>;
Key key_of(const Problem& problem);

// Turns neighbouring axes that are each pooled whole into one.
void merge_global_axes(Problem& problem);

// Windows of `window` cells that tile the axis.
Axis tiled_axis(int64_t windows, int64_t window);
Axis unpooled_axis(int64_t size);
bool is_pooled(const Axis& axis);

// Whether the padding repeats cells.
bool has_borders(const Axis& axis);

// Whether whole boxes follow one another from cell 0 on. Cells may be left over after the last.
bool is_tiled(const Axis& axis);

// Whether the axis is pooled whole, into one box.
bool is_global(const Axis& axis);

// The most sources that one result reads along `axis`.
int64_t most_taps(const Axis& axis, bool backward);

// The most sources that `results` neighbouring results read along `axis`, gaps included.
int64_t source_span(const Problem& problem, const Axis& axis, int64_t results);

// Whether all windows have the same divisor.
bool has_uniform_divisor(const Axis& axis);
bool has_uniform_divisors(const Problem& problem);

// Whether all windows share a power of two as their divisor, so that multiplying is as good.
bool has_exact_reciprocal(const Problem& problem);

// The axis's factor of window i's divisor. Throws std::invalid_argument if its taps sum to 0.
double divisor_of(const Axis& axis, int64_t i);

// The divisor that all windows of the axis share, or else 1.
double uniform_divisor(const Axis& axis);

// The problem's divisor, times those of the axes that have a uniform one.
double uniform_divisor(const Problem& problem);

}  // namespace jaxpool
