cmake_minimum_required(VERSION 3.22)
project(npu_backend LANGUAGES CXX)

find_package(roost CONFIG REQUIRED)

add_library(npu OBJECT npu.cpp loops.cpp)
set_target_properties(npu PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(npu PUBLIC .)
target_link_libraries(npu PUBLIC roost::backend)

add_library(roost_npu MODULE plugin.cpp)
target_link_libraries(roost_npu PRIVATE npu)

add_executable(run_on_npu main.cpp)
target_link_libraries(run_on_npu PRIVATE roost::roost)
