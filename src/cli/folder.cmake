# libcsv has no pkg-config module.
find_library(CSV_LIBRARY csv REQUIRED)
target_link_libraries(tarn_cli PUBLIC ${CSV_LIBRARY})

# `tarn demo` runs the example's own queries.
set(queries detail.sql purchases.sql summary.sql unknown_products.sql)
list(TRANSFORM queries PREPEND ${PROJECT_SOURCE_DIR}/examples/clickstream/)
tarn_embed(tarn_cli ${queries})

file(GLOB completion_scripts ${CMAKE_CURRENT_LIST_DIR}/completion/tarn.*)
tarn_embed(tarn_cli ${completion_scripts})
