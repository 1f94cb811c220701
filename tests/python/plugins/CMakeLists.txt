cmake_minimum_required(VERSION 3.22)
project(plugins LANGUAGES CXX)

add_subdirectory(../../../examples/npu_backend example)

add_library(any_kind MODULE any_kind.cpp)
target_link_libraries(any_kind PRIVATE npu)
add_library(stale MODULE stale.cpp)
