find_library(CCTZ_LIBRARY cctz REQUIRED)
target_link_libraries(tarn_formats PUBLIC ${CCTZ_LIBRARY})
