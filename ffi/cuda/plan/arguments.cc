#include "cuda/plan/arguments.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/plan/axes.h"

namespace jaxpool::cuda {
namespace {

// Shared memory serves kAllBanksBytes in a cycle, if they all lie in different banks.
constexpr int64_t kWarp = 32, kAllBanksBytes = 128;
// One such cycle is worth this many instructions.
constexpr double kBankCycleCost = 3;

using Count = FastDivisor;

BasicAxis<int32_t, FastDivisor> narrowed(const Axis& a) {
  return {Count(a.size),       Count(a.windows),       int32_t(a.window),
          Count(a.stride),     Count(a.dilation),      int32_t(a.pad_low),
          int32_t(a.data_end), int32_t(a.count_begin), int32_t(a.count_end),
          Count(a.common),     Count(a.window_step),   int32_t(a.inverse),
          a.averaged};
}

// The cost of the items, in warps: those that work, plus one for each round of kThreads items,
// since a round also costs time in the warps that wait.
double warps_for(int64_t items) { return ceil_div(items, kWarp) + ceil_div(items, kThreads); }

Transfer transfer_of(const Layout& layout, const Tile& tile, size_t index) {
  const Box& box = layout.boxes()[index];
  const int64_t packet = kPacketBytes / size_of(layout.problem().dtype);
  Transfer t{};
  t.buffer = layout.offset(index), t.axis = box.run_axis, t.pitch = box.pitches[t.axis];
  t.items = t.packets = Count(
      ceil_div(box.extents[t.axis] * t.pitch + (box.starts_packets ? 0 : packet - 1), packet));
  for (int d = t.axis; d-- > 0;) {
    if (box.extents[d] == 1) continue;
    t.level[t.levels++] = {Count(box.extents[d]), d, int32_t(box.pitches[d]),
                           index ? tile.axes[d].dst_pitch : tile.axes[d].src_pitch};
    t.items *= box.extents[d];
  }

  // Choose the cheapest direction for the trips, and how many threads share that direction.
  constexpr double kTripCost = 12;
  int64_t threads = t.packets;
  double least = INFINITY;
  for (int crosses = 0; crosses <= (t.levels > 0); ++crosses) {
    // Across runs, each step must keep a thread's place within its packet.
    const int64_t all = crosses ? t.level[0].extent : t.packets;
    const int64_t unit = crosses    ? packet / std::gcd(t.level[0].pitch, packet)
                         : t.levels ? kAllBanksBytes / kPacketBytes
                                    : kWarp;
    for (int64_t some = unit; some < all + unit; some += unit) {
      const double cost = warps_for(t.items / all * std::min(some, all)) *
                          (kItemCost + ceil_div(all, some) * kTripCost *
                                           (crosses && !box.starts_packets ? 2.5 : 1));
      if (cost < least) least = cost, threads = std::min(some, all), t.crosses_runs = crosses;
    }
  }
  Count& count = t.crosses_runs ? t.level[0].extent : t.packets;
  t.items = t.items / count * threads, count = Count(threads);
  t.step = t.crosses_runs ? threads : threads * packet;
  t.shared_step = t.crosses_runs ? threads * t.level[0].shared_pitch : t.step;
  t.array_step = t.crosses_runs ? threads * t.level[0].pitch : t.step;
  return t;
}

// Estimates the cycles of shared memory that one access by the first warp takes, with its bank
// conflicts. Neighbouring items lie `apart` positions from each other along the pass's axis.
double bank_cycles_of(const Pass& pass, double apart, int32_t Pass::Index::* pitch) {
  const int64_t size = pass.lanes.*pitch, together = kAllBanksBytes / size;
  std::vector<int64_t> words;
  for (int64_t i = 0; i < std::min<int64_t>(pass.items, together); ++i) {
    const int64_t lanes = pass.lanes.count, along = pass.along.count;
    words.push_back(i % lanes + (int64_t(i / lanes % along * apart) * (pass.along.*pitch) +
                                 i / lanes / along * (pass.leading[0].*pitch)) /
                                    size);
  }
  std::sort(words.begin(), words.end());
  words.erase(std::unique(words.begin(), words.end()), words.end());
  int64_t cycles[kWarp] = {};
  for (int64_t word : words) ++cycles[word % together];
  return *std::max_element(cycles, cycles + kWarp) * kWarp / together;
}

// Takes a pass that has an item for every result, and keeps only `threads` of them along the lanes
// or leading[0]. Each covers the rest in further trips, so it works out its taps only once.
Pass with_trips(const Pass& whole, bool along_lanes, int64_t threads) {
  Pass pass = whole;
  Pass::Index& index = along_lanes ? pass.lanes : pass.leading[0];
  const int64_t all = index.count;
  pass.items = pass.items / all * threads, pass.trips = ceil_div(all, threads);
  pass.src_step = threads * index.src_pitch, pass.dst_step = threads * index.dst_pitch;
  pass.table_step = threads * index.table_pitch;
  pass.first_short_lane = pass.first_short_leading = INT32_MAX;
  (along_lanes ? pass.first_short_lane : pass.first_short_leading) =
      all - (pass.trips - 1) * threads;
  index.count = Count(threads);
  return pass;
}

// The cheapest choice of with_trips(), for items that load `taps` and store `group` on each trip.
Pass best_trips(const Pass& whole, int64_t taps, double apart, int64_t group = 1) {
  Pass best = with_trips(whole, true, whole.lanes.count);
  double least = INFINITY;
  for (const bool along_lanes : {true, false}) {
    const int64_t all = along_lanes ? whole.lanes.count : whole.leading[0].count;
    for (int64_t threads = 1; threads <= all && (along_lanes || all > 1);
         threads += 1 + threads / kWarp * 7) {
      const Pass pass = with_trips(whole, along_lanes, threads);
      const double cycles = taps * bank_cycles_of(pass, apart, &Pass::Index::src_pitch) +
                            group * bank_cycles_of(pass, group, &Pass::Index::dst_pitch);
      const double trip = 4 + taps * (2 + pass.lanes.src_pitch / 4) + kBankCycleCost * cycles;
      const double cost = warps_for(pass.items) * (kItemCost + pass.trips * trip);
      if (cost < least) least = cost, best = pass;
    }
  }
  return best;
}

// The pass that sums box `from` into box `to`, or that divides the box in place if they are equal.
Pass pass_of(const Layout& layout, size_t from, size_t to) {
  const Problem& problem = layout.problem();
  const Box &src = layout.boxes()[from], &dst = layout.boxes()[to];
  const int32_t size = layout.sum_bytes(), d = from == to ? kColumn : src.axis;
  const Axis& axis = problem.axes[d];
  Pass pass{};
  pass.kind = from == to ? kDivide : pass_kind_of(problem, d, size), pass.axis = d,
  pass.is_vector = layout.is_vector(d);
  pass.src = layout.offset(from), pass.src_is_result = src.is_of_cells == problem.backward;
  pass.dst = layout.offset(to), pass.dst_is_result = dst.is_of_cells == problem.backward;

  if (d == kColumn && layout.is_rolling()) return pass.kind = kRolling3x3, pass;

  const int32_t lane_bytes = pass.is_vector ? kPacketBytes : size;
  pass.lanes = {Count((d == kColumn ? src.extents[kChannel] : src.pitches[d]) * size / lane_bytes),
                lane_bytes, lane_bytes, 0};
  const bool scans = pass.kind == kScan || pass.kind == kStridedScan;
  const int64_t group = scans ? ceil_div(axis.window, problem.backward ? 1 : axis.stride)
                        : pass.kind == kRegisterScan ? kRegisterScanResults
                                                     : 1;
  const auto index_of = [&](int e, int64_t count, int64_t entries) {
    return Pass::Index{Count(count), int32_t(src.pitches[e] * size), int32_t(dst.pitches[e] * size),
                       int32_t(entries * size)};
  };
  pass.along = index_of(d, ceil_div(dst.extents[d], group), 0);
  for (Pass::Index& index : pass.leading) index = {Count(1), 0, 0, 0};
  // Merge leading axes that are contiguous in both boxes, and drop those of extent 1.
  for (int64_t e = d - 1, entries = 1; e >= 0; entries *= dst.extents[e--]) {
    const Pass::Index next = index_of(e, dst.extents[e], entries);
    Pass::Index& last = pass.leading[std::max(pass.leading_axes - 1, 0)];
    if (next.src_pitch == last.src_pitch * last.count &&
        next.dst_pitch == last.dst_pitch * last.count) {
      last.count = Count(last.count * next.count);
    } else if (next.count > 1) {
      pass.leading[pass.leading_axes++] = next;
    }
  }

  const int64_t taps = from == to ? 2 : most_taps(axis, problem.backward);
  pass.tap_pitch = taps > 1 && from != to ? (problem.backward ? axis.window_step : axis.dilation) *
                                                pass.along.src_pitch
                                          : 0;
  pass.taps = taps_of(axis, problem.backward);
  const double apart =
      from == to || dst.extents[d] == 1 ? 1 : double(pass.taps.pitch) / pass.taps.divisor.value;
  const int64_t between = dst.extents[d] > 1 ? apart : src.pitches[d - 1];
  // Threads whose windows start an even distance apart would conflict in the banks.
  if (pass.kind == kLoop && pass.lanes.count == 1 && between % 2 == 0) {
    while (2 * pass.rotation + 1 < std::min(taps, kWarp)) pass.rotation += pass.rotation + 1;
  }
  pass.items = pass.lanes.count * pass.along.count;
  for (const Pass::Index& index : pass.leading) pass.items *= index.count;
  if (pass.kind == kRegisterScan) return best_trips(pass, taps + 2 * group, group, group);
  return scans ? with_trips(pass, true, pass.lanes.count) : best_trips(pass, taps, apart);
}

// Chooses how many strips the rows are cut into, and how many indices of the outer axis get their
// own items. Returns the number of items.
int32_t plan_rolling_3x3(const Layout& layout, const Box& src, const Box& dst, Rolling3x3& p) {
  const Problem& problem = layout.problem();
  const Sizes& n = dst.extents;
  for (int d = 0; d < kChannel; ++d)
    p.pitches[d] = {int32_t(4 * src.pitches[d]), int32_t(4 * dst.pitches[d])};
  p.channels = Count(n[kChannel]), p.columns = Count(n[kColumn]), p.depth = Count(n[kDepth]);
  p.rows = taps_of(problem.axes[kRow], problem.backward);
  p.taps = taps_of(problem.axes[kColumn], problem.backward);
  p.outer = n[kOuter];

  constexpr double kRowCost = 20;
  const int64_t across = n[kChannel] * n[kColumn] * n[kDepth];
  double least = INFINITY;
  for (int64_t strips = 1; strips == 1 || (strips <= n[kRow] && strips * across <= kThreads);
       ++strips) {
    const int64_t rows = ceil_div(n[kRow], strips);
    for (int64_t step = 1; step == 1 || (step <= p.outer && step * strips * across <= kThreads);
         ++step) {
      const double cost =
          warps_for(step * strips * across) *
          (kItemCost + ceil_div(n[kOuter], step) * (rows + kRollingTaps) * kRowCost);
      if (cost < least)
        least = cost, p.strips = Count(strips), p.strip_rows = rows, p.outer_step = step;
    }
  }
  return across * p.strips * p.outer_step;
}

}  // namespace

Tile arguments_of(const Layout& layout) {
  const Problem& problem = layout.problem();
  Tile tile{};
  tile.backward = problem.backward;
  for (int64_t d = kChannel, tiles = 1, src = 1, dst = 1; d >= 0; --d) {
    const Axis& axis = problem.axes[d];
    const int32_t sources = problem.sources(axis), results = problem.results(axis);
    tile.axes[d] = {narrowed(axis),
                    Count(tiles),
                    Count(ceil_div<int64_t>(results, layout.results()[d])),
                    sources,
                    results,
                    int32_t(layout.sources()[d]),
                    int32_t(layout.results()[d]),
                    src,
                    dst,
                    has_spans(axis, problem.backward),
                    divisors_of(axis)};
    tiles *= tile.axes[d].tiles, src *= sources, dst *= results;
  }

  const std::vector<Box>& boxes = layout.boxes();
  const size_t first = boxes[0].element_bytes != layout.sum_bytes(), last = boxes.size() - 1;
  tile.in = transfer_of(layout, tile, 0), tile.out = transfer_of(layout, tile, last);
  tile.widened = layout.offset(first);
  tile.widened_packets =
      ceil_div<int64_t>(boxes[0].elements * boxes[0].element_bytes, kPacketBytes) + 1;

  const size_t windows = problem.backward ? first : last;
  tile.table = sizeof(Placement), tile.table_size = layout.table_size();
  tile.table_rows = Count(boxes[windows].extents[kRow]),
  tile.table_depth = Count(boxes[windows].extents[kDepth]);
  for (size_t b = first; b <= last; ++b) {
    if (b == windows && !layout.is_uniform() && !layout.is_rolling())
      tile.passes[tile.pass_count++] = pass_of(layout, b, b);
    if (b == last) break;
    Pass& pass = tile.passes[tile.pass_count++] = pass_of(layout, b, b + 1);
    if (pass.kind == kRolling3x3)
      pass.items = plan_rolling_3x3(layout, boxes[b], boxes[b + 1], tile.rolling_3x3);
  }

  const double divisor = uniform_divisor(problem),
               reciprocal = layout.is_uniform() ? 1 / divisor : 1;
  tile.of_floats = {float(divisor), float(reciprocal)}, tile.of_doubles = {divisor, reciprocal};
  tile.divides_on_store =
      !problem.backward && layout.is_uniform() && !has_exact_reciprocal(problem);
  return tile;
}

}  // namespace jaxpool::cuda
