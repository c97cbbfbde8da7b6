// What the schedules of local moments and of their gradient share: sets of arrays that lie alike.
#pragma once

#include "cpu/schedule/moment_windows.h"
#include "cpu/schedule/tile.h"

namespace jaxpool::cpu {

using Views = std::vector<View>;

// Room for several arrays of sums in one buffer. They start in different sets of the cache.
inline Views arrays_in_buffer(int64_t buffer, int count, const std::vector<int64_t>& extents,
                              const Tile& tile) {
  constexpr int64_t kPage = 4096, kStagger = 13 * 64;
  Views views(count, in_buffer(buffer, extents, tile.plan, tile.program));
  const int64_t bytes =
      (extents[0] * views[0].pitches[0] + views[0].slack) * size_of(views[0].dtype);
  const int64_t pitch = ceil_div(bytes, kPage) * kPage + kStagger;
  for (int i = 0; i < count; ++i) views[i].place.bytes = i * pitch;
  tile.program.reserve(views[0].place.buffer, (count - 1) * pitch + bytes);
  return views;
}

// Sorts the axes of two arrays. The lanes are those after axis `pooled` that are contiguous in
// both, and the rows are all the others but that one.
struct Layout {
  int64_t lanes = 1;
  std::vector<int> row_axes;

  Layout(const View& a, const View& b, int pooled = -1) {
    int d = a.extents.size() - 1;
    for (; d > pooled && (a.extents[d] == 1 || (a.pitches[d] == lanes && b.pitches[d] == lanes));
         --d)
      lanes *= a.extents[d];
    for (; d >= 0; --d) {
      if (d != pooled) row_axes.push_back(d);
    }
  }

  std::vector<int64_t> rows_of(const View& view) const {
    return starts_of(row_axes, view.extents, view.pitches);
  }

  Rows keep_rows(const View& src, const View& dst, Program& program) const {
    const std::vector<int64_t> starts = rows_of(dst);
    return {keep(rows_of(src), program), keep(starts, program),
            static_cast<int64_t>(starts.size())};
  }
};

template <class Arguments>
void add_call(const char* name, const MomentKernel& kernel, const Arguments& arguments,
              const Tile& tile) {
  tile.program.note(name);
  tile.program.add(tile.isa.moment_kernel(kernel), &arguments, sizeof arguments);
}

}  // namespace jaxpool::cpu
