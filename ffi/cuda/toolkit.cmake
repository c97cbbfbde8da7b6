# Decides whether to build the CUDA kernels, in `builds_cuda`, and sets up their compiler.

set(JAXPOOL_CUDA AUTO CACHE STRING "ON, OFF, or AUTO to build the CUDA kernels if the driver suits")
string(TOUPPER "${JAXPOOL_CUDA}" cuda_switch)
set(builds_cuda ${cuda_switch})
if(cuda_switch STREQUAL "AUTO")
  ask_python(builds_cuda "${PROJECT_SOURCE_DIR}/scripts/build_backend.py")
endif()
if(NOT builds_cuda)
  return()
endif()

# CUDACXX comes first, then the nvcc among the build's Python packages, and then the PATH.
ask_python(package_folders -c "import sys\nprint(*sys.path, sep=chr(59), end='')")
find_program(packaged_nvcc nvcc PATHS ${package_folders} PATH_SUFFIXES nvidia/cu13/bin
             NO_DEFAULT_PATH NO_CACHE)
if(packaged_nvcc AND NOT DEFINED ENV{CUDACXX})
  set(ENV{CUDACXX} "${packaged_nvcc}")
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  set(reason "No nvcc works with this C++ compiler. Put one on the PATH, or name it in CUDACXX.")
  if(NOT cuda_switch STREQUAL "AUTO")
    message(FATAL_ERROR "${reason}")
  endif()
  message(WARNING "The CUDA kernels are left out. ${reason}")
  set(builds_cuda OFF)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Each also serves the later GPUs of its generation. Those after all of them compile the PTX,
  # which takes a driver as new as the toolkit.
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

# The module reports its architectures, so `native`, `all` and `all-major` are spelled out.
string(MAKE_C_IDENTIFIER "CMAKE_CUDA_ARCHITECTURES_${CMAKE_CUDA_ARCHITECTURES}" spelled_out)
string(TOUPPER ${spelled_out} spelled_out)
if(DEFINED ${spelled_out})
  set(CMAKE_CUDA_ARCHITECTURES ${${spelled_out}})
endif()
list(JOIN CMAKE_CUDA_ARCHITECTURES " " cuda_architectures)
