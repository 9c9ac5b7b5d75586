# Only headers: a worker loads the library.
pkg_check_modules(libpq REQUIRED libpq)
target_include_directories(tarn_jobs PRIVATE ${libpq_INCLUDE_DIRS})
