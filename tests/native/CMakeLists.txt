# The kernels on plain buffers, so that they can be built with sanitizers or for another machine.
cmake_minimum_required(VERSION 3.24)
project(jaxpool_native_tests LANGUAGES CXX)

set(CMAKE_COMPILE_WARNING_AS_ERROR ON)

# Where the CPU cannot run the AVX-512 kernels, generic vectors of 16 floats take their place. Any
# machine runs those, so the kernels that need 16 lanes are always tested.
option(ALL_WIDTHS "Test 64-byte vectors on any CPU" OFF)
file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512_bf16 LIMIT_COUNT 1)
if(NOT has_avx512)
  set(JAXPOOL_AVX512 OFF CACHE BOOL "")
endif()
include(../../ffi/kernels.cmake)

add_library(harness STATIC harness.cc cpu_families.cc)
target_link_libraries(harness PUBLIC jaxpool_problem)
# The oracle is not under test, and would otherwise take much of a sanitized run.
target_compile_options(harness PRIVATE -O2 -finline -finline-functions -fno-sanitize=all)

find_package(Threads REQUIRED)
target_link_libraries(jaxpool_cpu PUBLIC Threads::Threads)

add_executable(cpu_test cpu_test.cc)
target_link_libraries(cpu_test PRIVATE harness jaxpool_cpu)

add_executable(moments_test moments_test.cc)
target_link_libraries(moments_test PRIVATE harness jaxpool_cpu)

add_executable(scratch_test scratch_test.cc)
target_link_libraries(scratch_test PRIVATE jaxpool_cpu)

target_compile_definitions(cpu_test PRIVATE ALL_WIDTHS=$<BOOL:${ALL_WIDTHS}>)
if(ALL_WIDTHS AND NOT has_avx512)
  jaxpool_add_instruction_set(wide 64 -Wno-psabi)
endif()

# Needs Clang. docs/development.md has the command.
add_executable(fuzz_attributes EXCLUDE_FROM_ALL fuzz_attributes.cc)
target_link_libraries(fuzz_attributes PRIVATE harness jaxpool_cpu)
target_link_options(fuzz_attributes PRIVATE -fsanitize=fuzzer)

# The CUDA kernels, compiled for the host. Only the toolkit's half-precision headers are used.
option(CUDA_EMULATION "Build cuda_test for the host, which needs nvcc and -fsanitize=address" OFF)
option(CUDA_DEVICE "Build cuda_test for a GPU" OFF)
if(CUDA_EMULATION OR CUDA_DEVICE)
  enable_language(CUDA)
  add_executable(cuda_test cuda_test.cc)
  target_link_libraries(cuda_test PRIVATE harness jaxpool_cuda_planner)
  target_include_directories(cuda_test SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endif()
if(CUDA_EMULATION)
  target_sources(cuda_test PRIVATE cuda_emulation.cc cuda_on_host.cc)
  target_compile_options(cuda_test PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
elseif(CUDA_DEVICE)
  target_sources(cuda_test PRIVATE cuda_on_device.cc "${ffi}/cuda/runtime/launch.cu")
  target_compile_options(cuda_test PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
endif()
