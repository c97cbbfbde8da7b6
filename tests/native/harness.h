// Random calls and a float64 oracle for the native tests. It shares no arithmetic with ffi/.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "problem.h"

namespace jaxpool::test {

// Unlike the standard distributions, this draws the same numbers with every library.
struct Random {
  std::mt19937_64 bits;
  int64_t between(int64_t low, int64_t high) { return low + bits() % (high - low + 1); }
  int64_t among(std::initializer_list<int64_t> choices) {
    return choices.begin()[bits() % choices.size()];
  }
  bool one_in(int64_t n) { return bits() % n == 0; }
};

// A weighted mean's factors of the operand, its factors of the result, and its fill value.
using Weights = std::array<const void*, 3>;

// Pools `operand` into `result`.
using Pool = std::function<void(const Problem&, const void* operand, void* result, Weights)>;

// A valid call, the same for a seed on every machine.
Call random_call(uint64_t seed, int64_t least_elements, int64_t most_elements);

// The same call with some of what only the CPU has: borders, areas, 8-bit numbers and rounding.
Call with_cpu_features(Call call, uint64_t seed);

// The same call with random taps on most axes. Some taps are 0, and some negative.
Call with_taps(Call call, uint64_t seed);

// The same call as a weighted mean, which `check` gives random weights.
Call with_weights(Call call, uint64_t seed);

std::vector<double> oracle(const Call& call, std::vector<double> values,
                           bool of_magnitudes = false);
double decode(DType dtype, const char* element);
void encode_random(DType dtype, uint64_t bits, bool finite, char* element);

std::string describe(const Call& call);

// Runs each pool on exactly sized buffers, the result poisoned, and exits if it departs from the
// oracle. Both buffers start `offset` elements past a 64-byte boundary.
void check(const Call& call, const std::vector<Pool>& pools, int offset = 0);

// Prints how often each path was reached. Returns the exit status: all must have been.
int report(const std::map<std::string, int>& reached, int checks);

}  // namespace jaxpool::test
