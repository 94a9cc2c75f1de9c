cmake_minimum_required(VERSION 3.18)
project(read C)

find_package(flatbatch REQUIRED)
add_executable(read read.c)
target_link_libraries(read PRIVATE flatbatch::flatbatch)
