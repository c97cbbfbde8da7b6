cmake_minimum_required(VERSION 3.24)
project(jaxpool LANGUAGES CXX)

include(ffi/kernels.cmake)

# The package needs Python 3.14, but scripts/gpu_check.sh also builds on 3.12.
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

function(ask_python answer)
  execute_process(COMMAND "${Python_EXECUTABLE}" ${ARGN} OUTPUT_VARIABLE printed
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${answer} "${printed}" PARENT_SCOPE)
endfunction()

ask_python(jaxlib_dir -c "import jaxlib\nprint(jaxlib.__path__[0], end='')")
ask_python(jaxlib_version -c
           "import jaxlib.version as v\nprint(*v.__version_info__, sep='.', end='')")

function(jaxpool_add_module name)
  nanobind_add_module(${name} STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE "${jaxlib_dir}/include")
  target_compile_definitions(${name} PRIVATE JAXPOOL_JAXLIB_VERSION="${jaxlib_version}")
  install(TARGETS ${name} LIBRARY DESTINATION jaxpool)
endfunction()

jaxpool_add_module(_cpu ffi/cpu/runtime/module.cc ffi/cpu/runtime/handler.cc)
target_link_libraries(_cpu PRIVATE jaxpool_cpu)

include(ffi/cuda/toolkit.cmake)
if(builds_cuda)
  jaxpool_add_module(_cuda ffi/cuda/runtime/module.cc ffi/cuda/runtime/handler.cc ffi/cuda/runtime/launch.cu)
  target_compile_definitions(_cuda PRIVATE JAXPOOL_ARCHITECTURES="${cuda_architectures}")
  target_link_libraries(_cuda PRIVATE jaxpool_cuda_planner)
  target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--threads=0>")
endif()
