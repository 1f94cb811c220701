find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(roost_tests ${test_sources})
target_include_directories(roost_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_compile_options(roost_tests PRIVATE -O0)
target_link_libraries(roost_tests PRIVATE roost fmt::fmt GTest::gtest_main GTest::gmock)
add_test(NAME roost_tests COMMAND roost_tests)
