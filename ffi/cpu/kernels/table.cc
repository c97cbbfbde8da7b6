// The table of kernels. A block goes to the first row that suits it. Each row names a `Kernel` that
// is defined at the end of the kernel's own file.
//
// The rows down to the byte gather take the blocks that have more to them than spans and weights. A
// kernel that knows nothing of those extras belongs below them.

#include "cpu/kernels/support/descriptor.h"

// clang-format off
#define JAXPOOL_TABLE(ROW) \
  ROW(kOverlap)            \
  ROW(kListedTaps)         \
  ROW(kTaperedRows)        \
  ROW(kShortTapered)       \
  ROW(kTapered) /* This takes all the remaining tapered windows. */ \
  ROW(kWeightedScan)       \
  ROW(kHalve)              \
  ROW(kByteGather)         \
  ROW(kRolling3x3)         \
  ROW(kSplitRows)          \
  ROW(kFusedGather) /* This takes all the remaining blocks of several pooled axes. */ \
  ROW(kSlide)              \
  ROW(kHorizontalSum)      \
  ROW(kCascade)            \
  ROW(kPermute)            \
  ROW(kGather)             \
  ROW(kScan) /* This takes whatever is left. */
// clang-format on

namespace jaxpool::cpu::JAXPOOL_ISA {

#define JAXPOOL_DECLARE(kernel) extern const Kernel kernel;
JAXPOOL_TABLE(JAXPOOL_DECLARE)

// These are in elementwise/. They pool nothing, so they have no row.
void plan_weigh(const Weighing&, Program&);
double read_element(DType, const void*, int64_t);
void write_element(DType, void*, int64_t, double);
// This is in moments/, whose kernels take no blocks.
Run moment_kernel(const MomentKernel&);

namespace {

#define JAXPOOL_ADDRESS(kernel) &kernel,
constexpr const Kernel* kTable[] = {JAXPOOL_TABLE(JAXPOOL_ADDRESS)};

const char* kernel_name(int row) {
  return row < int{sizeof kTable / sizeof *kTable} ? kTable[row]->name : nullptr;
}

template <auto kQuestion>
bool any_kernel(const StepShape& step) {
  for (const Kernel* kernel : kTable) {
    if (kernel->*kQuestion && (kernel->*kQuestion)(step)) return true;
  }
  return false;
}

}  // namespace

void plan_block(const Block& block, Program& program) {
  const Profile profile(block);
  for (const Kernel* kernel : kTable) {
    if (!kernel->suits(profile)) continue;
    program.note(kernel->name);
    return kernel->plan(block, program);
  }
}

}  // namespace jaxpool::cpu::JAXPOOL_ISA

namespace jaxpool::cpu {
extern const InstructionSet JAXPOOL_KERNELS{
    JAXPOOL_NAME,
    JAXPOOL_VECTOR_BYTES,
    JAXPOOL_ISA::kernel_name,
    JAXPOOL_ISA::any_kernel<&JAXPOOL_ISA::Kernel::fuses>,
    JAXPOOL_ISA::any_kernel<&JAXPOOL_ISA::Kernel::takes_whole>,
    JAXPOOL_ISA::plan_block,
    JAXPOOL_ISA::plan_weigh,
    JAXPOOL_ISA::moment_kernel,
    JAXPOOL_ISA::read_element,
    JAXPOOL_ISA::write_element};
}
