#include "harness.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

namespace jaxpool::test {
namespace {

using Shape = std::vector<int64_t>;

int64_t volume(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX) {
  int64_t volume = 1;
  for (size_t d = begin; d < shape.size(); ++d) volume *= d < end ? shape[d] : 1;
  return volume;
}

struct Window {
  Shape cells;
  std::vector<double> weights;
  double divisor = 0;
};

int64_t repeated_cell(Mode mode, int64_t j, int64_t n) {
  if (mode == Mode::kEdge) return j < 0 ? 0 : n - 1;
  if (mode == Mode::kWrap) return (j + n) % n;
  if (mode == Mode::kReflect) return j < 0 ? -j : 2 * (n - 1) - j;
  return j < 0 ? -j - 1 : 2 * n - 1 - j;
}

// Window i of m over n cells, on the call's a-th pooled axis.
Window window_of(const Call& call, size_t a, int64_t n, int64_t m, int64_t i) {
  Window window;
  const Mode mode = call.modes.empty() ? Mode::kPlain : static_cast<Mode>(call.modes[a]);
  for (int64_t j = i * n / m; call.window[a] == 0 && j * m < (i + 1) * n; ++j) {
    const int64_t overlap = std::min((j + 1) * m, (i + 1) * n) - std::max(j * m, i * n);
    window.cells.push_back(j);
    window.weights.push_back(mode == Mode::kArea ? overlap / std::gcd(n, m) : 1);
    window.divisor += window.weights.back();
  }
  size_t earlier_taps = 0;
  for (size_t b = 0; b < std::min(a, call.tapered.size()); ++b)
    earlier_taps += call.tapered[b] * call.window[b];
  const bool is_tapered = !call.tapered.empty() && call.tapered[a];
  for (int64_t tap = 0; tap < call.window[a]; ++tap) {
    const double weight = is_tapered ? call.taps[earlier_taps + tap] : 1;
    int64_t j = i * call.stride[a] - call.pad_low[a] + tap * call.dilation[a];
    if (j >= n + call.pad_high[a]) break;
    if (mode != Mode::kPlain && (j < 0 || j >= n)) j = repeated_cell(mode, j, n);
    if (j >= 0 && j < n && weight) window.cells.push_back(j), window.weights.push_back(weight);
    if (call.count_include_pad || (j >= 0 && j < n)) window.divisor += weight;
  }
  return window;
}

enum Style { kShort, kLong, kAdaptive, kGlobal };

// Adds a pooled axis of n cells to the call. Returns its number of windows, or 0 if it is invalid.
int64_t add_pooled_axis(Random& random, Call& call, int64_t n, Style style) {
  const bool adaptive = style == kAdaptive || style == kGlobal;
  const int64_t any = random.between(1, std::min<int64_t>(n + 2, 300));
  const int64_t k = style == kLong ? any : random.among({1, 2, 2, 3, 3, 4, 5, n, any});
  const int64_t s = random.among({1, 1, 2, 2, 3, 4, k, k, random.between(1, 12)});
  const int64_t d = random.among({1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 6});
  const int64_t padding = random.between(0, 2);
  const int64_t low = padding == 2 ? random.between(-3, k) : padding * (k / 2);
  const int64_t high = padding == 2 ? random.between(-3, k) : low;
  call.window.push_back(adaptive ? 0 : k);
  call.stride.push_back(adaptive ? 1 : s);
  call.dilation.push_back(adaptive ? 1 : d);
  call.pad_low.push_back(adaptive ? 0 : low);
  call.pad_high.push_back(adaptive ? 0 : high);
  if (style == kGlobal) return 1;
  if (adaptive) {
    return random.among({1, random.between(1, n), random.between(1, 3 * n), n, (n + 1) / 2,
                         (n + 3) / 4, 2 * n, 4 * n});
  }

  const int64_t room = n + low + high - ((k - 1) * d + 1);
  if (room < 0) return 0;
  int64_t m = room / s + 1;
  m += random.between(0, 2) == 0 && room % s && m * s - low < n;
  if (m * k > 2000000) return 0;
  for (int64_t i = 0; i < m; ++i) {
    if (window_of(call, call.window.size() - 1, n, m, i).divisor == 0) return 0;
  }
  return m;
}

std::optional<Call> draw(Random& random, int64_t least_elements, int64_t most_elements) {
  Call call{};
  call.dtype = static_cast<DType>(random.between(0, 3));
  call.backward = random.between(0, 1);
  call.count_include_pad = random.between(0, 1);
  call.divisor = random.among({0, 0, 0, 0, 0, 1, -3});
  Shape cells, windows;
  const auto add_unpooled = [&](int64_t size) { cells.push_back(size), windows.push_back(size); };

  const int64_t rank = random.among({0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4});
  const int64_t longest = rank == 1   ? random.among({12, 200, 9000, most_elements})
                          : rank == 2 ? random.among({9, 40, 150, 700})
                                      : 72 / std::max<int64_t>(rank * (rank - 2), 1);
  const auto style = static_cast<Style>(
      random.among({kShort, kShort, kShort, kShort, kLong, kLong, kAdaptive, kAdaptive, kGlobal}));
  add_unpooled(random.among({1, 1, 2, 3, 8, 13, 40, 100}));
  for (int64_t a = 0; a < rank; ++a) {
    if (random.between(0, 9) == 0) add_unpooled(random.among({2, 5}));
    call.axes.push_back(cells.size());
    cells.push_back(random.among({1, 1, 1, 4}) * random.between(1, longest));
    if (volume(cells) > most_elements) return {};
    windows.push_back(add_pooled_axis(random, call, cells.back(), style));
  }
  if (random.between(0, 1)) {
    add_unpooled(random.among({2, 3, 4, 5, 7, 8, 9, 16, 23, 32, 33, 64, 100, 300, 2500}));
  }
  if (volume(windows) == 0 || std::max(volume(cells), volume(windows)) > most_elements) return {};
  if (volume(cells) < least_elements) return {};
  call.operand_shape = call.backward ? windows : cells;
  call.result_shape = call.backward ? cells : windows;
  return call;
}

int fraction_bits(DType dtype) { return dtype == DType::kBF16 ? 7 : 10; }

// Means that are not ties lie at least 2^-14 from one, which float64 leaves them.
double rounded(double mean, const Rounding& rounding) {
  const double half = std::round(2 * mean) / 2;
  if (std::abs(mean - half) < 1e-9) mean = half;
  return (rounding.ties_away ? std::round(mean) : std::nearbyint(mean)) + rounding.zero_point;
}

auto allocate(int64_t bytes) {
  const auto release = [](char* p) { operator delete(p, std::align_val_t{64}); };
  return std::unique_ptr<char, decltype(release)>(
      static_cast<char*>(operator new(bytes, std::align_val_t{64})), release);
}

// Random weights, some of them 0, in the type of the sums.
struct RandomWeights {
  std::vector<double> broadcast, doubles;
  std::vector<float> floats;

  RandomWeights(const Shape& shape, const Shape& full, std::mt19937_64& bits) {
    if (shape.empty()) return;
    floats.resize(volume(shape));
    for (float& weight : floats)
      weight = std::ldexp(bits() % 4 > 0, bits() % 3) * (bits() % 8 ? 1.25 : -1);
    doubles.assign(floats.begin(), floats.end());
    for (int64_t i = 0; i < volume(full); ++i) {
      int64_t at = 0;
      for (size_t d = 0; d < shape.size(); ++d)
        at = at * shape[d] + i / volume(full, d + 1) % shape[d];
      broadcast.push_back(doubles[at]);
    }
  }
  const void* data(DType dtype) const {
    return dtype == DType::kF64 ? static_cast<const void*>(doubles.data()) : floats.data();
  }
  void apply(std::vector<double>& values, bool divides, double fill) const {
    for (size_t i = 0; i < broadcast.size(); ++i)
      values[i] = !broadcast[i] ? fill
                  : divides     ? values[i] / broadcast[i]
                                : values[i] * broadcast[i];
  }
};

}  // namespace

// With `of_magnitudes`, negative taps count as positive, which bounds the rounding error.
std::vector<double> oracle(const Call& call, std::vector<double> values, bool of_magnitudes) {
  Shape shape = call.operand_shape;
  for (size_t a = 0; a < call.axes.size(); ++a) {
    const int64_t axis = call.axes[a], from = shape[axis], to = call.result_shape[axis];
    const int64_t outer = volume(shape, 0, axis), inner = volume(shape, axis + 1);
    const int64_t n = call.backward ? to : from, m = call.backward ? from : to;
    std::vector<double> pooled(outer * to * inner);
    for (int64_t i = 0; i < m; ++i) {
      const Window window = window_of(call, a, n, m, i);
      const double weight = call.divisor ? 1 : 1.0 / window.divisor;
      for (int64_t o = 0; o < outer; ++o) {
        for (size_t t = 0; t < window.cells.size(); ++t) {
          const int64_t j = window.cells[t];
          const double* src = &values[(o * from + (call.backward ? i : j)) * inner];
          double* dst = &pooled[(o * to + (call.backward ? j : i)) * inner];
          const double share = weight * window.weights[t];
          for (int64_t c = 0; c < inner; ++c)
            dst[c] += src[c] * (of_magnitudes ? std::abs(share) : share);
        }
      }
    }
    values.swap(pooled);
    shape[axis] = to;
  }
  for (double& value : values) value /= call.divisor ? call.divisor : 1;
  return values;
}

double decode(DType dtype, const char* element) {
  if (dtype == DType::kI8) return static_cast<int8_t>(*element);
  if (dtype == DType::kU8) return static_cast<uint8_t>(*element);
  if (dtype == DType::kF64) return *reinterpret_cast<const double*>(element);
  if (dtype == DType::kF32) return *reinterpret_cast<const float*>(element);
  const int bits = *reinterpret_cast<const uint16_t*>(element), p = fraction_bits(dtype);
  const int top = (1 << (15 - p)) - 1, exponent = bits >> p & top, fraction = bits % (1 << p);
  double value =
      std::ldexp(fraction + (exponent ? 1 << p : 0), std::max(exponent, 1) - top / 2 - p);
  if (exponent == top) value = fraction ? NAN : INFINITY;
  return bits >> 15 ? -value : value;
}

// Writes a value between 2^-4 and 2 in magnitude, or else an infinity or a NaN.
void encode_random(DType dtype, uint64_t bits, bool finite, char* element) {
  if (is_byte(dtype)) return void(*element = bits);
  const int size = 8 * size_of(dtype);
  const int p = size == 64 ? 52 : size == 32 ? 23 : fraction_bits(dtype);
  const uint64_t top = (uint64_t{1} << (size - 1 - p)) - 1;
  const uint64_t exponent = finite ? top / 2 - (bits >> 56) % 5 : top;
  const uint64_t fraction = finite ? bits % (uint64_t{1} << p) : (bits & 1) << (p - 1);
  const uint64_t value = (bits >> 55 & 1) << (size - 1) | exponent << p | fraction;
  std::memcpy(element, &value, size / 8);
}

Call random_call(uint64_t seed, int64_t least_elements, int64_t most_elements) {
  Random random{std::mt19937_64(seed)};
  for (;;) {
    if (std::optional<Call> call = draw(random, least_elements, most_elements)) return *call;
  }
}

Call with_cpu_features(Call call, uint64_t seed) {
  Random random{std::mt19937_64(~seed)};
  call.rounding = {};
  if (!call.backward && random.between(0, 1))
    call.dtype = random.between(0, 1) ? DType::kI8 : DType::kU8;
  double taps = 1;
  for (int64_t window : call.window) taps *= window;
  if (is_byte(call.dtype) && taps >= 1 && taps <= 8192 && random.between(0, 2)) {
    const int64_t zero_point = random.between(0, 255) - (call.dtype == DType::kI8 ? 128 : 0);
    call.divisor = 0, call.rounding = {random.among({0, zero_point}), random.between(0, 1) == 1};
    return call;
  }
  for (size_t a = 0; a < call.axes.size(); ++a) {
    const int64_t n = (call.backward ? call.result_shape : call.operand_shape)[call.axes[a]];
    const bool fits = call.pad_low[a] < n && call.pad_high[a] < n;
    call.modes.push_back(call.window[a] == 0 ? static_cast<int>(Mode::kArea)
                                             : fits * random.between(0, 4));
  }
  return call;
}

Call with_taps(Call call, uint64_t seed) {
  Random random{std::mt19937_64(seed)};
  call.rounding = {}, call.tapered.assign(call.axes.size(), 0);
  for (size_t a = 0; a < call.axes.size(); ++a) {
    if (call.window[a] == 0 || call.window[a] > 400 || random.one_in(5)) continue;
    const bool has_gaps = random.one_in(3), is_symmetric = random.one_in(2);
    std::vector<double> taps(call.window[a]);
    for (double& tap : taps) tap = random.between(has_gaps ? -1 : 1, 8) / 8.0;
    for (size_t j = 0; is_symmetric && j < taps.size(); ++j) taps[j] = taps.rbegin()[j];
    Call tapered = call;
    tapered.tapered[a] = 1, tapered.taps.insert(tapered.taps.end(), taps.begin(), taps.end());
    const int64_t from = call.operand_shape[call.axes[a]], to = call.result_shape[call.axes[a]];
    const int64_t n = call.backward ? to : from, m = call.backward ? from : to;
    bool has_divisors = true;
    for (int64_t i = 0; !call.divisor && i < m; ++i)
      has_divisors &= window_of(tapered, a, n, m, i).divisor != 0;
    if (has_divisors) call = tapered;
  }
  return call;
}

Call with_weights(Call call, uint64_t seed) {
  std::mt19937_64 bits(seed);
  if (is_byte(call.dtype)) call.dtype = DType::kF32;
  call.divisor = 1, call.rounding = {};
  call.operand_factors_shape = call.operand_shape, call.result_factors_shape = call.result_shape;
  for (int64_t d = 0; d < static_cast<int64_t>(call.operand_shape.size()); ++d) {
    if (bits() % 2 && !std::count(call.axes.begin(), call.axes.end(), d))
      call.operand_factors_shape[d] = call.result_factors_shape[d] = 1;
  }
  return call;
}

std::string describe(const Call& call) {
  std::string text = std::string(call.backward ? "backward" : "forward") + " dtype " +
                     std::to_string(static_cast<int>(call.dtype)) + " count_include_pad " +
                     std::to_string(call.count_include_pad) + " divisor " +
                     std::to_string(call.divisor);
  const auto add = [&](const char* name, const Shape& list) {
    text += name;
    for (int64_t entry : list) text += " " + std::to_string(entry);
  };
  add(", operand", call.operand_shape), add(", result", call.result_shape);
  add(", axes", call.axes), add(", window", call.window), add(", stride", call.stride);
  add(", dilation", call.dilation), add(", pad_low", call.pad_low),
      add(", pad_high", call.pad_high);
  add(", modes", call.modes), add(", tapered", call.tapered),
      add(", weights", call.operand_factors_shape);
  if (call.rounding) add(", rounding", {call.rounding->zero_point, call.rounding->ties_away});
  return text;
}

void check(const Call& call, const std::vector<Pool>& pools, int offset) {
  const int64_t sources = volume(call.operand_shape), results = volume(call.result_shape);
  const DType result_type = is_byte(call.dtype) && !call.rounding ? DType::kF32 : call.dtype;
  const int operand_size = size_of(call.dtype), size = size_of(result_type);
  const auto operand_memory = allocate((offset + sources) * operand_size);
  const auto result_memory = allocate((offset + results) * size);
  char* const operand = operand_memory.get() + offset * operand_size;
  char* const result = result_memory.get() + offset * size;

  std::mt19937_64 bits(sources + results);
  const bool poisoned = bits() % 3 == 0;
  std::vector<double> values(sources), magnitudes(sources);
  for (int64_t i = 0; i < sources; ++i) {
    encode_random(call.dtype, bits(), !poisoned || bits() % sources >= 3,
                  operand + i * operand_size);
    values[i] = decode(call.dtype, operand + i * operand_size);
    if (call.rounding) values[i] -= call.rounding->zero_point;
  }
  const RandomWeights of_operand(call.operand_factors_shape, call.operand_shape, bits),
      of_result(call.result_factors_shape, call.result_shape, bits);
  const double fill = 7;
  const float narrow_fill = fill;
  const Weights weights{of_operand.data(call.dtype), of_result.data(call.dtype),
                        size == 8 ? static_cast<const void*>(&fill) : &narrow_fill};

  of_operand.apply(values, call.backward, 0);
  for (int64_t i = 0; i < sources; ++i) magnitudes[i] = std::abs(values[i]);
  values = oracle(call, std::move(values));
  magnitudes = oracle(call, std::move(magnitudes), true);
  of_result.apply(values, !call.backward, call.backward ? 0 : fill);
  of_result.apply(magnitudes, !call.backward, 0);
  for (const Pool& pool : pools) {
    std::memset(result, 0x7b, results * size);  // huge and finite, in every dtype
    pool(make_problem(call), operand, result, weights);
    for (int64_t i = 0; i < results; ++i) {
      const double actual = decode(result_type, result + i * size);
      const double expected = call.rounding ? rounded(values[i], *call.rounding) : values[i];
      double bound = std::abs(magnitudes[i]) * (size == 8 ? 1e-12 : 1e-5);
      if (size == 2)
        bound += std::ldexp(std::max(std::abs(expected), 0x1p-14), -fraction_bits(call.dtype) - 1);
      const bool overflows = result_type == DType::kF16 && std::abs(expected) + bound >= 65520;
      if (overflows && actual == expected * INFINITY) continue;
      if (std::isfinite(expected)
              ? std::abs(actual - expected) <= bound
              : actual == expected || (std::isnan(actual) && std::isnan(expected))) {
        continue;
      }
      std::printf("element %lld is %g, not %g: %s\n", static_cast<long long>(i), actual, expected,
                  describe(call).c_str());
      std::exit(1);
    }
  }
}

int report(const std::map<std::string, int>& reached, int checks) {
  int missed = 0;
  for (const auto& [path, count] : reached) {
    std::printf("%6d  %s\n", count, path.c_str());
    missed += count == 0;
  }
  std::printf("%d passed, %d failed\n", checks, missed);
  return missed > 0;
}

}  // namespace jaxpool::test
