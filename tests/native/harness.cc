#include "harness.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <random>
#include <vector>

namespace jaxpool::test {
namespace {

using Shape = std::vector<int64_t>;

struct Random {
  std::mt19937_64 bits;
  int64_t between(int64_t low, int64_t high) { return low + bits() % (high - low + 1); }
  int64_t among(std::initializer_list<int64_t> choices) {
    return choices.begin()[bits() % choices.size()];
  }
};

int64_t volume(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX) {
  int64_t volume = 1;
  for (size_t d = begin; d < shape.size(); ++d) volume *= d < end ? shape[d] : 1;
  return volume;
}

struct Window {
  Shape cells;
  int64_t divisor = 0;
};

// Window i of m over n cells, on the call's a-th pooled axis.
Window window_of(const Call& call, size_t a, int64_t n, int64_t m, int64_t i) {
  Window window;
  if (call.window[a] == 0) {
    for (int64_t j = i * n / m; j * m < (i + 1) * n; ++j) window.cells.push_back(j);
    window.divisor = window.cells.size();
  }
  for (int64_t tap = 0; tap < call.window[a]; ++tap) {
    const int64_t j = i * call.stride[a] - call.pad_low[a] + tap * call.dilation[a];
    if (j >= n + call.pad_high[a]) break;
    if (j >= 0 && j < n) window.cells.push_back(j);
    window.divisor += call.count_include_pad || (j >= 0 && j < n);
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

std::vector<double> oracle(const Call& call, std::vector<double> values) {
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
        for (int64_t j : window.cells) {
          const double* src = &values[(o * from + (call.backward ? i : j)) * inner];
          double* dst = &pooled[(o * to + (call.backward ? j : i)) * inner];
          for (int64_t c = 0; c < inner; ++c) dst[c] += src[c] * weight;
        }
      }
    }
    values.swap(pooled);
    shape[axis] = to;
  }
  for (double& value : values) value /= call.divisor ? call.divisor : 1;
  return values;
}

int fraction_bits(DType dtype) { return dtype == DType::kBF16 ? 7 : 10; }

double decode(DType dtype, const char* element) {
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
  const int size = 8 * size_of(dtype);
  const int p = size == 64 ? 52 : size == 32 ? 23 : fraction_bits(dtype);
  const uint64_t top = (uint64_t{1} << (size - 1 - p)) - 1;
  const uint64_t exponent = finite ? top / 2 - (bits >> 56) % 5 : top;
  const uint64_t fraction = finite ? bits % (uint64_t{1} << p) : (bits & 1) << (p - 1);
  const uint64_t value = (bits >> 55 & 1) << (size - 1) | exponent << p | fraction;
  std::memcpy(element, &value, size / 8);
}

auto allocate(int64_t bytes) {
  const auto release = [](char* p) { operator delete(p, std::align_val_t{64}); };
  return std::unique_ptr<char, decltype(release)>(
      static_cast<char*>(operator new(bytes, std::align_val_t{64})), release);
}

}  // namespace

Call random_call(uint64_t seed, int64_t least_elements, int64_t most_elements) {
  Random random{std::mt19937_64(seed)};
  for (;;) {
    if (std::optional<Call> call = draw(random, least_elements, most_elements)) return *call;
  }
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
  return text;
}

void check(const Call& call, const Pool& pool, int offset) {
  const int64_t sources = volume(call.operand_shape), results = volume(call.result_shape);
  const int size = size_of(call.dtype);
  const auto operand_memory = allocate((offset + sources) * size);
  const auto result_memory = allocate((offset + results) * size);
  char* const operand = operand_memory.get() + offset * size;
  char* const result = result_memory.get() + offset * size;

  std::mt19937_64 bits(sources + results);
  const bool poisoned = bits() % 3 == 0;
  std::vector<double> values(sources), magnitudes(sources);
  for (int64_t i = 0; i < sources; ++i) {
    encode_random(call.dtype, bits(), !poisoned || bits() % sources >= 3, operand + i * size);
    values[i] = decode(call.dtype, operand + i * size);
    magnitudes[i] = std::abs(values[i]);
  }
  std::memset(result, 0x7b, results * size);  // huge and finite, in every dtype
  pool(make_problem(call), operand, result);

  values = oracle(call, std::move(values));
  magnitudes = oracle(call, std::move(magnitudes));
  for (int64_t i = 0; i < results; ++i) {
    const double actual = decode(call.dtype, result + i * size), expected = values[i];
    double bound = std::abs(magnitudes[i]) * (size == 8 ? 1e-12 : 1e-5);
    if (size == 2)
      bound += std::ldexp(std::max(std::abs(expected), 0x1p-14), -fraction_bits(call.dtype) - 1);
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
