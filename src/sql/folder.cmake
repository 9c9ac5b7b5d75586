# DuckDB is loaded at run time, so nothing links to it: the build needs its header, and tells the
# loader where to look.
find_library(DUCKDB_LIBRARY duckdb)
find_path(DUCKDB_INCLUDE_DIR duckdb.h)
if(DUCKDB_LIBRARY AND DUCKDB_INCLUDE_DIR)
  target_include_directories(tarn_sql SYSTEM PUBLIC ${DUCKDB_INCLUDE_DIR})
  set(duckdb_system ${DUCKDB_LIBRARY})
else()
  set(fetch ${PROJECT_SOURCE_DIR}/scripts/fetch-duckdb)
  set(fetched ${PROJECT_BINARY_DIR}/duckdb)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fetch})
  execute_process(COMMAND ${fetch} ${fetched} COMMAND_ERROR_IS_FATAL ANY)
  target_include_directories(tarn_sql SYSTEM PUBLIC ${fetched})
  install(FILES ${fetched}/libduckdb.so DESTINATION ${CMAKE_INSTALL_LIBDIR}/tarn)
  install(FILES ${fetched}/LICENSE DESTINATION ${CMAKE_INSTALL_LIBDIR}/tarn RENAME LICENSE.duckdb)
  set(duckdb_system libduckdb.so)
endif()

file(RELATIVE_PATH duckdb_installed ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_FULL_LIBDIR}/tarn/libduckdb.so)
set_source_files_properties(src/sql/duckdb.c PROPERTIES COMPILE_DEFINITIONS
  "DUCKDB_INSTALLED_PATH=\"${duckdb_installed}\";DUCKDB_SYSTEM_PATH=\"${duckdb_system}\"")
target_link_libraries(tarn_sql PUBLIC ${CMAKE_DL_LIBS})

tarn_embed(tarn_sql ${CMAKE_CURRENT_LIST_DIR}/postgres/catalog.sql)
