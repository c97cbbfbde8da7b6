// oneDNN's average pooling behind a C interface, with the primitive and its buffers bound once.

#include <cstdint>
#include <dnnl.hpp>
#include <unordered_map>

namespace {

using dnnl::memory;

struct Pooling {
  dnnl::engine engine;
  dnnl::stream stream;
  dnnl::primitive primitive;
  std::unordered_map<int, memory> arguments;
};

memory::format_tag layout(int rank, bool channels_last) {
  using tag = memory::format_tag;
  constexpr tag kTags[][2] = {
      {tag::ncw, tag::nwc}, {tag::nchw, tag::nhwc}, {tag::ncdhw, tag::ndhwc}};
  return kTags[rank - 1][channels_last];
}

}  // namespace

// `sizes` holds the input's and the output's shapes, as (batch, channels, *pooled), and then the
// window, the strides, and the low and high padding. Returns null if oneDNN has no such pooling.
extern "C" Pooling* create(int rank, const int64_t* sizes, bool channels_last, bool bfloat16,
                           bool count_include_pad, bool backward, void* operand, void* result) {
  const auto next = [&](int count) {
    sizes += count;
    return memory::dims(sizes - count, sizes);
  };
  const auto type = bfloat16 ? memory::data_type::bf16 : memory::data_type::f32;
  const memory::desc input(next(rank + 2), type, layout(rank, channels_last));
  const memory::desc output(next(rank + 2), type, layout(rank, channels_last));
  const memory::dims window = next(rank), strides = next(rank), low = next(rank), high = next(rank);
  const memory::dims no_dilation(rank, 0);
  const auto algorithm = count_include_pad ? dnnl::algorithm::pooling_avg_include_padding
                                           : dnnl::algorithm::pooling_avg_exclude_padding;
  const auto kind =
      backward ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
  constexpr bool kAllowEmpty = true;

  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::pooling_forward::primitive_desc forward(engine, kind, algorithm, input, output,
                                                      strides, window, no_dilation, low, high, {},
                                                      kAllowEmpty);
  if (!forward) return nullptr;
  if (!backward) {
    return new Pooling{engine,
                       dnnl::stream(engine),
                       dnnl::pooling_forward(forward),
                       {{DNNL_ARG_SRC, memory(input, engine, operand)},
                        {DNNL_ARG_DST, memory(output, engine, result)}}};
  }
  const dnnl::pooling_backward::primitive_desc transpose(engine, algorithm, input, output, strides,
                                                         window, no_dilation, low, high, forward,
                                                         {}, kAllowEmpty);
  if (!transpose) return nullptr;
  return new Pooling{engine,
                     dnnl::stream(engine),
                     dnnl::pooling_backward(transpose),
                     {{DNNL_ARG_DIFF_DST, memory(output, engine, operand)},
                      {DNNL_ARG_DIFF_SRC, memory(input, engine, result)}}};
}

extern "C" void run(Pooling* pooling) {
  pooling->primitive.execute(pooling->stream, pooling->arguments);
  pooling->stream.wait();
}

extern "C" void destroy(Pooling* pooling) { delete pooling; }
