# The libraries below the handlers. They need neither Python nor XLA, so the native tests can build
# them with sanitizers or for another machine.

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(ffi "${CMAKE_CURRENT_LIST_DIR}")

add_library(jaxpool_problem STATIC "${ffi}/problem.cc")
target_include_directories(jaxpool_problem PUBLIC "${ffi}")
target_compile_options(jaxpool_problem PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

set(sources
    plan/arrays plan/borders plan/moments plan/plan plan/steps plan/tiling
    runtime/cache runtime/isa runtime/job runtime/overflow runtime/rescaling
    schedule/axis_map schedule/blocks schedule/long_borders schedule/moment_windows
    schedule/moment_gradients schedule/moments schedule/schedule schedule/weights)
list(TRANSFORM sources REPLACE ".+" "${ffi}/cpu/\\0.cc")
add_library(jaxpool_cpu STATIC ${sources})
target_link_libraries(jaxpool_cpu PUBLIC jaxpool_problem)

# Compiles the kernels once more, into the namespace `isa`, with the remaining arguments as flags.
function(jaxpool_add_instruction_set isa vector_bytes)
  # The slowest to compile go first, so that no core idles at the end.
  set(sources
      many_lanes/gather many_lanes/scan many_lanes/tapered many_lanes/stretches many_lanes/short_tapered
      many_lanes/rolling_3x3 many_lanes/overlap moments/direct moments/scan moments/choice
      few_lanes/horizontal_sum few_lanes/halve few_lanes/halve_bytes few_lanes/pack
      few_lanes/permute few_lanes/slide
      rewrites/cascade rewrites/listed_taps rewrites/split_rows rewrites/tapered_rows
      elementwise/weigh elementwise/elements table)
  list(TRANSFORM sources REPLACE ".+" "${ffi}/cpu/kernels/\\0.cc")
  add_library(jaxpool_${isa} OBJECT ${sources})
  target_link_libraries(jaxpool_${isa} PRIVATE jaxpool_problem)
  target_compile_definitions(jaxpool_${isa} PRIVATE JAXPOOL_ISA=${isa} JAXPOOL_NAME="${isa}"
                             JAXPOOL_KERNELS=${isa}_kernels JAXPOOL_VECTOR_BYTES=${vector_bytes})
  # The kernels are unrolled by hand, so -O3 would only slow the build.
  target_compile_options(jaxpool_${isa} PRIVATE $<$<CONFIG:Release>:-O2> ${ARGN})
  target_sources(jaxpool_cpu PRIVATE $<TARGET_OBJECTS:jaxpool_${isa}>)
  target_compile_definitions(jaxpool_cpu PUBLIC JAXPOOL_HAS_${isa})
endfunction()

option(JAXPOOL_AVX "Build the AVX2 and AVX-512 kernels, which take most of the time" ON)
option(JAXPOOL_AVX512 "If this is off, JAXPOOL_AVX builds only the AVX2 kernels" ON)
if(JAXPOOL_AVX AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  jaxpool_add_instruction_set(avx2 32 -mavx2 -mfma -mf16c)
  if(JAXPOOL_AVX512)
    jaxpool_add_instruction_set(avx512 64 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl
                                -mavx512bf16)
  endif()
endif()
jaxpool_add_instruction_set(baseline 16)

add_library(jaxpool_cuda_planner STATIC EXCLUDE_FROM_ALL "${ffi}/cuda/plan/arguments.cc"
            "${ffi}/cuda/plan/layout.cc" "${ffi}/cuda/plan/plan.cc")
target_link_libraries(jaxpool_cuda_planner PUBLIC jaxpool_problem)
