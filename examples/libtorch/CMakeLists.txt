# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX -DTORCH_ROOT=DIR && cmake --build build
#
# PREFIX is Python's flatbatch.cmake_prefix_path, or where the C library is installed. DIR holds
# LibTorch's include/ and lib/: pip's torch folder, a conda prefix or the LibTorch archive.
# find_package(Torch) is not used, because with pip's wheel it demands a CUDA toolkit.
cmake_minimum_required(VERSION 3.18)
project(train CXX)

find_package(flatbatch REQUIRED)
find_library(C10 c10 PATHS "${TORCH_ROOT}/lib" NO_DEFAULT_PATH REQUIRED)
find_library(TORCH_CPU torch_cpu PATHS "${TORCH_ROOT}/lib" NO_DEFAULT_PATH REQUIRED)
find_library(TORCH_CUDA torch_cuda PATHS "${TORCH_ROOT}/lib" NO_DEFAULT_PATH)

add_executable(train train.cpp)
target_compile_features(train PRIVATE cxx_std_20)
target_include_directories(train SYSTEM PRIVATE
  "${TORCH_ROOT}/include" "${TORCH_ROOT}/include/torch/csrc/api/include")
target_link_libraries(train PRIVATE flatbatch::flatbatch ${TORCH_CPU} ${C10})
if(TORCH_CUDA)
  # The program names nothing in it, so the linker would drop it, and CUDA with it.
  target_link_libraries(train PRIVATE -Wl,--push-state,--no-as-needed ${TORCH_CUDA} -Wl,--pop-state)
endif()
