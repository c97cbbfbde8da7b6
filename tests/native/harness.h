// Random calls and a float64 oracle for the native tests. It shares no arithmetic with ffi/.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "problem.h"

namespace jaxpool::test {

// Of a weighted mean: the weights that go with the operand and with the result, and the fill value.
using Weights = std::array<const void*, 3>;

// Pools `operand` into `result`.
using Pool = std::function<void(const Problem&, const void* operand, void* result, Weights)>;

// A valid call, the same for a seed on every machine.
Call random_call(uint64_t seed, int64_t least_elements, int64_t most_elements);

// The same call with some of what only the CPU has: borders, areas, 8-bit numbers and rounding.
Call with_cpu_features(Call call, uint64_t seed);

// The same call as a weighted mean, which `check` gives random weights.
Call with_weights(Call call, uint64_t seed);

std::string describe(const Call& call);

// Runs each pool on exactly sized buffers, the result poisoned, and exits if it departs from the
// oracle. Both buffers start `offset` elements past a 64-byte boundary.
void check(const Call& call, const std::vector<Pool>& pools, int offset = 0);

// Prints how often each path was reached. Returns the exit status: all must have been.
int report(const std::map<std::string, int>& reached, int checks);

}  // namespace jaxpool::test
