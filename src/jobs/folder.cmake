# Only headers: a worker loads the libraries.
pkg_check_modules(libpq REQUIRED libpq)
target_include_directories(tarn_jobs PRIVATE ${libpq_INCLUDE_DIRS})

pkg_check_modules(libmariadb REQUIRED libmariadb)
file(GLOB mysql_sources CONFIGURE_DEPENDS src/jobs/cdc/mysql/*.c)
list(TRANSFORM libmariadb_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mysql_options)
set_source_files_properties(${mysql_sources} PROPERTIES COMPILE_OPTIONS "${mysql_options}")
