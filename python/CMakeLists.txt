find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(_core PRIVATE ROOST_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE roost fmt::fmt)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

install(TARGETS _core LIBRARY DESTINATION roost)
# The package carries every library that a bare system lacks.
install(TARGETS roost RUNTIME_DEPENDENCY_SET bundled_libraries LIBRARY DESTINATION roost/lib)
install(RUNTIME_DEPENDENCY_SET bundled_libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
  LIBRARY DESTINATION roost/lib)

# The notices of the libraries that are carried or compiled in.
foreach(package libdeflate-dev libfmt-dev libhwy-dev libprotozero-dev libpthreadpool-dev libre2-dev libxxhash-dev nlohmann-json3-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION roost/lib/notices RENAME ${package} OPTIONAL)
endforeach()
file(GLOB nanobind_notice ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_notice} DESTINATION roost/lib/notices RENAME nanobind)
