#include "cpu/schedule/schedule.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_set>
#include <utility>

#include "cpu/schedule/moments.h"
#include "cpu/schedule/weights.h"

namespace jaxpool::cpu {
namespace {

constexpr size_t kAlignment = 64;  // of the widest vector

class Recorder final : public Program {
 public:
  explicit Recorder(Schedule& schedule) : schedule_(schedule) {}

  void note(const char* kernel) override { schedule_.kernels.insert(kernel); }

  void add(Run run, const void* arguments, int64_t bytes) override {
    schedule_.kinds.back().push_back({run, keep(arguments, bytes)});
    schedule_.bytes += sizeof(Schedule::Call);
  }

  const void* keep(const void* data, int64_t bytes) override {
    if (bytes == 0) return nullptr;
    const auto found = kept_.find({static_cast<const char*>(data), static_cast<size_t>(bytes)});
    if (found != kept_.end()) return found->data();
    void* copy = std::memcpy(schedule_.arguments.allocate(bytes, kAlignment), data, bytes);
    kept_.emplace(static_cast<const char*>(copy), bytes);
    schedule_.bytes += bytes + kAlignment / 2;
    return copy;
  }

  void* borrow(int64_t bytes) override { return borrowed.allocate(bytes + 1, kAlignment); }

  Place reserve(int64_t buffer, int64_t bytes) override {
    std::vector<int64_t>& sizes = schedule_.scratch;
    const size_t i = buffer - kFirstScratch;
    sizes.resize(std::max(sizes.size(), i + 1));
    sizes[i] = std::max(sizes[i], bytes);
    return {buffer, 0};
  }

  std::pmr::monotonic_buffer_resource borrowed;

 private:
  Schedule& schedule_;
  std::unordered_set<std::string_view> kept_;
};

void plan_tile(const Tile& tile) {
  const Plan& plan = tile.plan;
  if (plan.problem.moments)
    return plan.problem.backward ? plan_moment_gradients(tile) : plan_moments(tile);
  View src = tile.view_of(kOperand);
  for (size_t s = 0; s < plan.steps.size(); ++s) {
    const Step& step = plan.steps[s];
    const View dst = s + 1 == plan.steps.size()
                         ? tile.view_of(kResult)
                         : in_buffer(s, tile.extents_after(step, src), plan, tile.program);
    if (!plan.problem.weighted || step.role == Role::kPool) {
      tile.pool(step, src, dst);
    } else if (!dst.empty()) {
      plan_weights(plan, step, src, dst, tile.isa, tile.program);
    }
    src = dst;
  }
}

}  // namespace

Program::~Program() = default;

Schedule::Schedule(Plan from, const InstructionSet& isa)
    : plan(std::move(from)), cuts(plan.tile.size()) {
  const Problem& problem = plan.problem;
  const size_t rank = plan.tile.size();
  std::vector<std::vector<AxisMap>> unlike(rank);  // one cut of each kind, by axis
  int64_t kind_count = 1;
  for (size_t d = rank; d-- > 0;) {
    const Axis& axis = problem.axes[d];
    const int64_t results = problem.results(axis);
    std::map<std::pair<int64_t, int64_t>, int64_t> seen;
    for (int64_t begin = 0; begin < results; begin += plan.tile[d]) {
      const AxisMap map(problem, axis, {begin, std::min(begin + plan.tile[d], results)});
      const auto [kind, is_new] =
          seen.try_emplace({map.results().size(), map.phase()}, unlike[d].size());
      if (is_new) unlike[d].push_back(map);
      // A tile in the padding has no sources, and perhaps no place in the operand.
      const int64_t first = map.sources().size() ? map.sources().begin : 0;
      cuts[d].push_back({first, begin, kind->second * kind_count});
    }
    tiles *= cuts[d].size();
    bytes += cuts[d].size() * sizeof(Cut);
    kind_count *= unlike[d].size();
  }

  Recorder recorder(*this);
  for (int64_t k = 0; k < kind_count; ++k) {
    kinds.emplace_back();
    std::vector<AxisMap> maps;
    for (int64_t d = 0, each = kind_count; d < static_cast<int64_t>(rank); ++d) {
      each /= unlike[d].size();
      maps.push_back(unlike[d][k / each % unlike[d].size()]);
    }
    plan_tile({plan, maps, isa, recorder});
    recorder.borrowed.release();
  }
}

}  // namespace jaxpool::cpu
