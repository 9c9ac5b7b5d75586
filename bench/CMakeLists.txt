# The benchmark's programs, in build/bench. docs/benchmarks.md says what they measure.
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(floor REQUIRED IMPORTED_TARGET libisal libzstd)
find_package(simdjson REQUIRED)

add_library(bench_events STATIC events.c)
target_include_directories(bench_events PUBLIC .)
add_custom_target(bench_programs)

# Builds SOURCE, with the event generator and the libraries that follow, as build/bench/NAME.
function(bench_program name source)
  add_executable(bench_${name} ${source})
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(bench_${name} PRIVATE bench_events ${ARGN})
  add_dependencies(bench_programs bench_${name})
endfunction()

bench_program(generate generate.c)
bench_program(produce produce.c PkgConfig::rdkafka)
bench_program(consume consume.c PkgConfig::rdkafka)
bench_program(floor floor.cc PkgConfig::floor simdjson::simdjson)
# simdjson's on-demand front end takes its instruction set from the compiler's flags.
target_compile_options(bench_floor PRIVATE -O3 -march=native -DNDEBUG)
bench_program(decode decode.cc tarn_formats simdjson::simdjson)
target_compile_options(bench_decode PRIVATE -O3 -march=native -DNDEBUG -Wno-shadow)
bench_program(index index.cc tarn_index rocksdb)

add_subdirectory(keyed)
add_subdirectory(soak)
