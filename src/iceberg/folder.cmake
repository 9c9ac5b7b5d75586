find_library(ROARING_LIBRARY roaring REQUIRED)
target_link_libraries(tarn_iceberg PUBLIC ${ROARING_LIBRARY})
