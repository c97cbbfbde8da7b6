#include "cpu/runtime/isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace jaxpool::cpu {

extern const InstructionSet baseline_kernels, avx2_kernels, avx512_kernels;

std::vector<const InstructionSet*> available_instruction_sets() {
  std::vector<const InstructionSet*> found{&baseline_kernels};
#ifdef JAXPOOL_HAS_avx2
  // Every CPU with these two has F16C as well, which older compilers cannot ask for.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.insert(found.begin(), &avx2_kernels);
  }
#endif
#ifdef JAXPOOL_HAS_avx512
  // This one implies the rest, and leaves out the early CPUs whose clock drops under wide vectors.
  if (__builtin_cpu_supports("avx512bf16")) found.insert(found.begin(), &avx512_kernels);
#endif
  return found;
}

const InstructionSet& instruction_set() {
  static const InstructionSet* const chosen = [] {
    const char* forced = std::getenv("JAXPOOL_ISA");
    std::string names;
    for (const InstructionSet* isa : available_instruction_sets()) {
      if (!forced || !*forced || std::string(forced) == isa->name) return isa;
      names += std::string(names.empty() ? "" : ", ") + isa->name;
    }
    throw std::invalid_argument("JAXPOOL_ISA=" + std::string(forced) +
                                " is not available on this CPU, which has: " + names);
  }();
  return *chosen;
}

}  // namespace jaxpool::cpu
