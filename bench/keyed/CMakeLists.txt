# The programs of the benchmark of keyed tables, in build/bench/keyed.
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb)

add_library(bench_orders STATIC orders.c)
target_link_libraries(bench_orders PRIVATE bench_events m)

bench_program(changes changes.c bench_orders PkgConfig::rdkafka)
bench_program(rocks rocks.cc bench_orders PkgConfig::rocksdb)
target_compile_features(bench_rocks PRIVATE cxx_std_20)
