# Stops with the command that installs a library, unless `variable` shows that it was found.
function(roost_require variable library package)
  if(NOT ${variable})
    message(FATAL_ERROR "Roost needs ${library}. On Debian or Ubuntu: sudo apt-get install ${package}")
  endif()
endfunction()

find_package(Threads REQUIRED)

find_package(fmt 9 QUIET)
roost_require(fmt_FOUND "fmt 9 or later" libfmt-dev)

find_package(hwy 1.0 QUIET)
roost_require(hwy_FOUND "Highway 1.0 or later" libhwy-dev)

find_library(PTHREADPOOL_LIBRARY pthreadpool)
find_path(PTHREADPOOL_INCLUDE_DIR pthreadpool.h)
roost_require(PTHREADPOOL_LIBRARY pthreadpool libpthreadpool-dev)
roost_require(PTHREADPOOL_INCLUDE_DIR pthreadpool libpthreadpool-dev)
add_library(pthreadpool::pthreadpool SHARED IMPORTED)
set_target_properties(pthreadpool::pthreadpool PROPERTIES
  IMPORTED_LOCATION ${PTHREADPOOL_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${PTHREADPOOL_INCLUDE_DIR})

find_library(DEFLATE_LIBRARY deflate)
find_path(DEFLATE_INCLUDE_DIR libdeflate.h)
roost_require(DEFLATE_LIBRARY libdeflate libdeflate-dev)
roost_require(DEFLATE_INCLUDE_DIR libdeflate libdeflate-dev)
add_library(deflate::deflate SHARED IMPORTED)
set_target_properties(deflate::deflate PROPERTIES
  IMPORTED_LOCATION ${DEFLATE_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${DEFLATE_INCLUDE_DIR})

find_path(XXHASH_INCLUDE_DIR xxhash.h)
roost_require(XXHASH_INCLUDE_DIR xxHash libxxhash-dev)
add_library(xxhash::headers INTERFACE IMPORTED)
target_include_directories(xxhash::headers INTERFACE ${XXHASH_INCLUDE_DIR})

find_package(nlohmann_json 3.11 QUIET)
roost_require(nlohmann_json_FOUND "JSON for Modern C++ 3.11 or later" nlohmann-json3-dev)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
roost_require(PROTOZERO_INCLUDE_DIR protozero libprotozero-dev)
add_library(protozero::headers INTERFACE IMPORTED)
target_include_directories(protozero::headers INTERFACE ${PROTOZERO_INCLUDE_DIR})

find_library(RE2_LIBRARY re2)
find_path(RE2_INCLUDE_DIR re2/re2.h)
roost_require(RE2_LIBRARY RE2 libre2-dev)
roost_require(RE2_INCLUDE_DIR RE2 libre2-dev)
add_library(re2::re2 SHARED IMPORTED)
set_target_properties(re2::re2 PROPERTIES IMPORTED_LOCATION ${RE2_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${RE2_INCLUDE_DIR})

# Only the headers: the libraries are opened at first use.
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
find_path(CLBLAST_INCLUDE_DIR clblast_c.h)
roost_require(OPENCL_INCLUDE_DIR "the OpenCL headers" opencl-c-headers)
roost_require(CLBLAST_INCLUDE_DIR "CLBlast's headers" libclblast-dev)
add_library(opencl::headers INTERFACE IMPORTED)
target_include_directories(opencl::headers INTERFACE ${OPENCL_INCLUDE_DIR} ${CLBLAST_INCLUDE_DIR})

if(ROOST_TESTS)
  find_package(GTest CONFIG QUIET)
  roost_require(GTest_FOUND GoogleTest "libgtest-dev libgmock-dev")
endif()

include(cmake/cuda_headers.cmake)
