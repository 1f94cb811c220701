# roost::roost is the library with its public headers. roost::backend adds those that a back end needs.
if(NOT TARGET roost::roost)
  get_filename_component(roost_ROOT_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

  add_library(roost::roost SHARED IMPORTED)
  set_target_properties(roost::roost PROPERTIES
    IMPORTED_LOCATION "${roost_ROOT_DIR}/lib/libroost.so"
    IMPORTED_SONAME libroost.so
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${roost_ROOT_DIR}/include")

  add_library(roost::backend INTERFACE IMPORTED)
  set_target_properties(roost::backend PROPERTIES
    INTERFACE_LINK_LIBRARIES roost::roost
    INTERFACE_INCLUDE_DIRECTORIES "${roost_ROOT_DIR}/include/roost/backend")
endif()
