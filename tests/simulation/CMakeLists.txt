# The whole node on a simulated machine. See docs/simulation.md.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(simulation_parts OBJECT EXCLUDE_FROM_ALL ${sources} ../unit/support/sim.c)
target_include_directories(simulation_parts PUBLIC ../unit)
target_link_libraries(simulation_parts PUBLIC tarn_node)
target_compile_options(simulation_parts PRIVATE -Wno-missing-field-initializers)

# What would need a socket, a process, DuckDB or the real disk goes to a stand-in.
set(stand_ins access chmod realpath client_call work_cancel workers_submit table_reader_close
              table_reader_next table_reader_open table_reader_open_files table_reader_seek
              avro_schema_parse store_gather store_send_gathered)
list(TRANSFORM stand_ins PREPEND LINKER:--wrap=)
target_link_options(simulation_parts PUBLIC ${stand_ins})

add_executable(simulation EXCLUDE_FROM_ALL)
target_link_libraries(simulation PRIVATE simulation_parts)
set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(TARN_SANITIZE)
  set_target_properties(simulation PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME simulation COMMAND simulation --quick)
endif()

# drop_syncs.py writes these copies. They take the place of the libraries' own objects.
file(GLOB switched CONFIGURE_DEPENDS ${PROJECT_BINARY_DIR}/switched/*.c)
add_executable(simulation_switched EXCLUDE_FROM_ALL ${switched})
target_include_directories(simulation_switched PRIVATE .)
target_link_libraries(simulation_switched PRIVATE simulation_parts)
set_target_properties(simulation_switched PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
