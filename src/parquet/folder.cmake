# The loops over values are written for the vectoriser, which gcc's -O2 hardly uses.
if(NOT TARN_SANITIZE)
  target_compile_options(tarn_parquet PRIVATE -O3)
endif()
