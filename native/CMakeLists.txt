# The kernels, as a library that knows nothing of Python.
cmake_minimum_required(VERSION 3.18...4.0)
project(stoker_native CXX)

add_library(stoker_core STATIC
  files.cpp guard.cpp
  index/digest.cpp index/index.cpp
  jpeg/decoder.cpp jpeg/finder.cpp jpeg/header.cpp jpeg/plane.cpp jpeg/stream.cpp jpeg/tables.cpp
  jpeg/values.cpp jpeg/marked/marks.cpp jpeg/marked/rows.cpp jpeg/marked/runs.cpp
  resize/floats.cpp resize/resampler.cpp resize/taps.cpp
  simd/dispatch.cpp
)

function(stoker_settings target)
  target_include_directories(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_features(${target} PUBLIC cxx_std_17)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  if(NOT MSVC)
    # A fused multiply-add would round differently from NumPy and Pillow.
    target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wno-unused-parameter)
  endif()
endfunction()

# One copy of the hot loops for an instruction set, with the flags that only that copy gets.
function(stoker_kernels name)
  add_library(stoker_${name} OBJECT simd/kernels.cpp)
  stoker_settings(stoker_${name})
  target_compile_definitions(stoker_${name} PRIVATE STOKER_VECTOR_HEADER="simd/${name}.h" STOKER_KERNELS=kernels_${name})
  target_compile_options(stoker_${name} PRIVATE ${ARGN})
  target_sources(stoker_core PRIVATE $<TARGET_OBJECTS:stoker_${name}>)
endfunction()

stoker_settings(stoker_core)
if(STOKER_FUZZ)
  # Small files, which fuzz quickly, then go through the index too.
  target_compile_definitions(stoker_core PUBLIC STOKER_FUZZ)
endif()
stoker_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC)
  target_compile_definitions(stoker_core PRIVATE STOKER_X86)
  set(avx2 -mavx2 -mbmi -mbmi2 -mmovbe)
  # These two passes of GCC put off the sums of the inverse DCT until its terms no longer fit sixteen registers.
  stoker_kernels(avx2 ${avx2} "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-reassoc;-fno-tree-ter>")
  stoker_kernels(avx512 ${avx2} -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vnni -mprefer-vector-width=512
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)  # GCC 12 warns of its own intrinsics.
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_definitions(stoker_core PRIVATE STOKER_ARM)
  stoker_kernels(neon)
endif()

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  add_subdirectory(tests)
endif()
