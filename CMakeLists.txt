cmake_minimum_required(VERSION 3.24)
project(jaxpool LANGUAGES CXX)

option(JAXPOOL_CUDA "Build the CUDA kernels, which needs nvcc" OFF)

include(ffi/kernels.cmake)

# The package needs Python 3.14, but scripts/gpu_check.sh also builds on 3.12.
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0], end='')"
  OUTPUT_VARIABLE jaxlib_dir
  COMMAND_ERROR_IS_FATAL ANY)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import jaxlib.version as v; print(*v.__version_info__, sep='.', end='')"
  OUTPUT_VARIABLE jaxlib_version
  COMMAND_ERROR_IS_FATAL ANY)

function(jaxpool_add_module name)
  nanobind_add_module(${name} STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE "${jaxlib_dir}/include")
  target_compile_definitions(${name} PRIVATE JAXPOOL_JAXLIB_VERSION="${jaxlib_version}")
  install(TARGETS ${name} LIBRARY DESTINATION jaxpool)
endfunction()

jaxpool_add_module(_cpu ffi/cpu/module.cc ffi/cpu/handler.cc)
target_link_libraries(_cpu PRIVATE jaxpool_cpu)

if(JAXPOOL_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(FATAL_ERROR "JAXPOOL_CUDA needs nvcc. Put it on the PATH, or name it in CUDACXX.")
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    # Each also serves the later GPUs of its generation. Those after all of them compile the PTX.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE known
                    COMMAND_ERROR_IS_FATAL ANY)
    foreach(blackwell 100 120)
      if(known MATCHES "sm_${blackwell}")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${blackwell}-real)
      endif()
    endforeach()
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)

  jaxpool_add_module(_cuda ffi/cuda/module.cc ffi/cuda/handler.cc ffi/cuda/launch.cu)
  target_link_libraries(_cuda PRIVATE jaxpool_cuda_planner)
  target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=-warn-spills;--threads=0>")
endif()
