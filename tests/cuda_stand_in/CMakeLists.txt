add_library(cuda_stand_in SHARED driver.cpp kernel_parameters.cpp ledger.cpp)
target_link_libraries(cuda_stand_in PUBLIC cuda::headers PRIVATE ${CMAKE_DL_LIBS})

# A program of its own, because a process opens one driver for good.
add_executable(roost_stand_in_tests placement.cpp)
target_compile_definitions(roost_stand_in_tests PRIVATE STAND_IN_FILE="$<TARGET_FILE_NAME:cuda_stand_in>")
target_link_libraries(roost_stand_in_tests PRIVATE roost cuda_stand_in GTest::gtest)
foreach(target cuda_stand_in roost_stand_in_tests)
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cpp
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cpp
    BUILD_RPATH "$ORIGIN")
endforeach()
add_test(NAME roost_stand_in_tests COMMAND roost_stand_in_tests)
add_dependencies(roost_tests roost_stand_in_tests)
