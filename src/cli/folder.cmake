# libcsv has no pkg-config module.
find_library(CSV_LIBRARY csv REQUIRED)
target_link_libraries(tarn_cli PUBLIC ${CSV_LIBRARY})
