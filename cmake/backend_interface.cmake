# What an out-of-tree back end is built against. It is a C++ interface, so any change to these headers makes
# another one, and their hash tells them apart.
file(GLOB public_headers CONFIGURE_DEPENDS include/roost/*.h)
set(backend_headers backend.h formula.h kernel.h plugin.h)
list(TRANSFORM backend_headers PREPEND ${PROJECT_SOURCE_DIR}/src/target/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers} ${backend_headers})
set(interface_hash "")
foreach(header IN LISTS public_headers backend_headers)
  file(SHA256 ${header} header_hash)
  string(SHA256 interface_hash "${interface_hash}${header_hash}")
endforeach()
string(SUBSTRING ${interface_hash} 0 12 interface_hash)

set(interface_folder ${PROJECT_BINARY_DIR}/interface)
file(CONFIGURE OUTPUT ${interface_folder}/roost/interface_id.h
  CONTENT "#pragma once\n\n#define ROOST_INTERFACE_ID \"${PROJECT_VERSION}+${interface_hash}\"\n")
set_source_files_properties(src/target/load_backend.cpp PROPERTIES INCLUDE_DIRECTORIES ${interface_folder})

if(ROOST_PYTHON)
  set(install_root roost)
else()
  set(install_root .)
  install(TARGETS roost LIBRARY DESTINATION lib)
endif()
install(FILES ${public_headers} ${interface_folder}/roost/interface_id.h DESTINATION ${install_root}/include/roost)
install(FILES ${backend_headers} DESTINATION ${install_root}/include/roost/backend/target)
install(FILES cmake/roostConfig.cmake DESTINATION ${install_root}/lib/cmake/roost)
