# The files that the port serves.
tarn_embed(tarn_http ${CMAKE_CURRENT_LIST_DIR}/openapi.json)

# The console is too large for that: the assembler includes its bundle.
set(bundle ${PROJECT_BINARY_DIR}/console)
set(bundled index.html app.js app.css icon.svg notices.txt)
list(TRANSFORM bundled PREPEND ${bundle}/)
file(GLOB_RECURSE console_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/console/src/*)
add_custom_command(OUTPUT ${bundled}
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/console build ${bundle}
  DEPENDS ${console_sources} ${PROJECT_SOURCE_DIR}/console/package-lock.json
          ${PROJECT_SOURCE_DIR}/scripts/console
  COMMENT "Bundling the console")
set_source_files_properties(src/http/console.c PROPERTIES
  OBJECT_DEPENDS "${bundled}" COMPILE_OPTIONS -Wa,-I${bundle})
install(FILES ${bundle}/notices.txt DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME console-notices.txt)
