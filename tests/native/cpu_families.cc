#include "cpu_families.h"

#include <algorithm>

namespace jaxpool::test {
namespace {

using Shape = std::vector<int64_t>;

struct Window {
  int64_t size, stride = 1, low = 0, high = 0, dilation = 1;
};

// A call with a random dtype, direction and divisor rule, and no geometry yet.
Call blank(Random& random) {
  Call call{};
  call.dtype = static_cast<DType>(random.between(0, 3));
  call.backward = random.one_in(2);
  call.count_include_pad = random.one_in(2);
  call.divisor = random.among({0, 0, 0, 0, 0, 1, -3});
  return call;
}

Call blank_of_bytes(Random& random, bool rounds) {
  Call call = blank(random);
  const bool is_signed = random.one_in(2);
  call.dtype = is_signed ? DType::kI8 : DType::kU8, call.backward = false, call.divisor = 0;
  if (rounds) call.rounding = {random.between(0, 255) - is_signed * 128, random.one_in(2)};
  return call;
}

// Pools axes 1 and 2 of `cells`. A window of size 0 is adaptive, and gives one result.
Call on_image(Call call, const Shape& cells, const std::array<Window, 2>& windows) {
  call.operand_shape = call.result_shape = cells;
  for (const int64_t axis : {1, 2}) {
    const Window& w = windows[axis - 1];
    call.axes.push_back(axis), call.window.push_back(w.size), call.stride.push_back(w.stride);
    call.pad_low.push_back(w.low), call.pad_high.push_back(w.high);
    call.dilation.push_back(w.dilation);
    const int64_t room = cells[axis] + w.low + w.high - (w.size - 1) * w.dilation - 1;
    call.result_shape[axis] = w.size ? room / w.stride + 1 : 1;
  }
  if (call.backward) call.operand_shape.swap(call.result_shape);
  return call;
}

Call sometimes_weighted(Call call, Random& random) {
  return random.one_in(7) ? with_weights(call, random.bits()) : call;
}

// Crosses a geometry with borders, areas, 8-bit numbers and weights.
Call with_any_features(Call call, Random& random) {
  return sometimes_weighted(random.one_in(3) ? with_cpu_features(call, random.bits()) : call,
                            random);
}

Call any_geometry(Random& random) {
  return with_any_features(random_call(random.bits(), 1, 30000), random);
}

Call large_array(Random& random) {
  return with_any_features(random_call(random.bits(), 100000, 600000), random);
}

Call tiled_rows(Random& random) {
  const int64_t rows = random.between(1, 4), cells = random.among({2, 4, 8});
  const Shape shape{3, rows * random.between(2, 6), cells * random.between(16, 38)};
  return with_any_features(on_image(blank(random), shape, {{{rows, rows}, {cells, cells}}}),
                           random);
}

Call halved_bytes(Random& random) {
  const int64_t rows = random.between(1, 4);
  const int64_t channels = random.one_in(3) ? random.between(5, 144) : random.between(1, 4);
  const Shape shape{2, rows * random.between(2, 6), random.between(4, 137), channels};
  return on_image(blank_of_bytes(random, !random.one_in(5)), shape, {{{rows, rows}, {2, 2}}});
}

Call rounded_means(Random& random, int64_t cells, int64_t channels, int64_t stride) {
  const int64_t rows = random.between(1, 3), taps = random.between(1, 11);
  const int64_t pad = random.between(0, taps - 1);
  return on_image(blank_of_bytes(random, true), {2, 3, cells, channels},
                  {{{rows, 1, rows / 2, rows / 2}, {taps, stride, pad, pad}}});
}

Call rounded_channels(Random& random) {
  const int64_t channels = random.between(16, 315);
  return rounded_means(random, 11, channels, random.between(1, 3));
}

Call rounded_rows(Random& random) {
  const int64_t cells = random.between(520, 2040);
  return rounded_means(random, cells, random.between(1, 4), 1);
}

// The windows keep the size of the array, and are centred or nearly so.
Call centred_borders(Random& random) {
  const int64_t rows = random.between(2, 5), dilation = random.among({1, 1, 2});
  const int64_t taps = random.one_in(5) ? random.between(100, 160) : random.between(2, 38);
  const int64_t low = (taps - 1) * dilation / 2, high = (taps - 1) * dilation - low;
  const Shape shape{2, random.between(3, 7), high + random.between(1, 150),
                    random.among({1, 3, random.between(16, 38)})};
  Call call = on_image(blank(random), shape,
                       {{{rows, 1, rows / 2, (rows - 1) / 2}, {taps, 1, low, high, dilation}}});
  call.modes = {random.between(0, 4), random.between(1, 4)};
  return sometimes_weighted(call, random);
}

// These have padding, or cells left over after the last window.
Call short_windows_on_few_channels(Random& random) {
  Call call = blank(random);
  const int64_t size = call.backward ? random.between(2, 4) : 2, pad = random.between(0, 3);
  const Window window{size, random.one_in(5) ? random.among({1, size + 1}) : size, pad, pad};
  call.count_include_pad |= pad >= size;
  const Shape shape{random.between(2, 6), random.between(4, 22),
                    random.between(4, random.one_in(4) ? 700 : 48), random.between(1, 6)};
  return with_any_features(on_image(call, shape, {window, window}), random);
}

Call mean_over_tokens(Random& random) {
  const Shape shape{random.between(1, 7), random.between(2, 6), random.between(16, 38),
                    random.between(3, 402)};
  const Call call = on_image(blank(random), shape, {{{0}, {0}}});
  return random.one_in(2) ? with_weights(call, random.bits()) : with_any_features(call, random);
}

Call at_stride_1(Random& random, int64_t size, int64_t more_cells, int64_t channels) {
  const Window window{size, 1, random.between(0, size - 1), random.between(0, size - 1)};
  const Shape shape{2, size + random.between(2, 6), size + more_cells, channels};
  return with_any_features(on_image(blank(random), shape, {window, window}), random);
}

Call many_channels_3x3(Random& random) {
  const int64_t more_cells = random.between(1, 7);
  return at_stride_1(random, 3, more_cells, random.between(8, 157));
}

Call long_windows_on_few_channels(Random& random) {
  const int64_t size = random.one_in(4) ? random.between(40, 150) : random.between(5, 33);
  const int64_t more_cells = random.between(112, 266);
  return at_stride_1(random, size, more_cells, random.among({1, 1, 3}));
}

Call long_rows(Random& random) {
  const int64_t size = random.between(2, 14), channels = random.between(1, 3);
  return at_stride_1(random, size, random.between(900, 1100) / channels, channels);
}

Call very_long_windows(Random& random) {
  const Window window{random.between(130, 300), random.among({1, 1, 2}), random.between(0, 99), 9};
  const Shape shape{1, 2, window.size + random.between(0, 90), random.among({1, 3, 19, 70})};
  return with_any_features(on_image(blank(random), shape, {Window{1}, window}), random);
}

Call one_mean_of_a_large_image(Random& random) {
  const int64_t channels = random.between(1, 7);
  const Shape shape{1, random.between(700, 799), 400 / channels, channels};
  return with_any_features(on_image(blank(random), shape, {{{0}, {0}}}), random);
}

// One axis is too long for its overlaps to be listed, and the other is short.
Call long_area_resize(Random& random) {
  const int64_t lanes = random.one_in(4) ? 17 : random.between(1, 3);
  const int64_t rows = lanes < 17 ? random.between(1, 3) : 1;
  int64_t cells = random.between(70000, 79000),
          windows = random.between(1, random.among({40, 70000}));
  if (random.one_in(3)) std::swap(cells, windows);
  Call call = on_image(blank(random), {1, rows, cells, lanes}, {{{0}, {0}}});
  (call.backward ? call.operand_shape : call.result_shape) = {1, (rows + 1) / 2, windows, lanes};
  call.modes.assign(2, static_cast<int>(Mode::kArea));
  return call;
}

// Gives taps to the calls of another family.
template <Call (*kDraw)(Random&)>
Call tapered(Random& random) {
  const Call call = kDraw(random);
  return with_taps(call, random.bits());
}

}  // namespace

const std::vector<Family>& cpu_families() {
  static const std::vector<Family> families{
      {"any geometry", 180, nullptr, any_geometry},
      {"large array", 4, "threads", large_array},
      {"tiled rows", 8, "halve", tiled_rows},
      {"halved bytes", 8, "halve bytes", halved_bytes},
      {"rounded means of many channels", 6, "integer strips", rounded_channels},
      {"rounded means of long rows", 4, "byte gather", rounded_rows},
      {"centred borders", 8, "mirrored", centred_borders},
      {"short windows on few channels", 8, "split rows", short_windows_on_few_channels},
      {"mean over tokens", 6, "weighted scan", mean_over_tokens},
      {"3x3 on many channels", 8, "rolling 3x3", many_channels_3x3},
      {"long windows on few channels", 6, "cascade", long_windows_on_few_channels},
      {"one mean of a large image", 2, "parts", one_mean_of_a_large_image},
      {"any tapered geometry", 50, "tapered", tapered<any_geometry>},
      {"large tapered array", 1, "threads", tapered<large_array>},
      {"tapered centred borders", 8, "mirrored", tapered<centred_borders>},
      {"tapered windows on long rows", 4, "uncopied rows", tapered<long_rows>},
      {"short tapered windows", 6, "listed taps", tapered<short_windows_on_few_channels>},
      {"long tapered windows", 3, "tapered rows", tapered<long_windows_on_few_channels>},
      {"very long tapered windows", 4, "long tapered", tapered<very_long_windows>},
      {"long area resize", 2, "overlap", long_area_resize},
  };
  return families;
}

}  // namespace jaxpool::test
