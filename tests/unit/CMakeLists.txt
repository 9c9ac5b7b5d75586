# tests/unit/FOLDER/NAME_test.c becomes the program FOLDER_NAME_test, linked with src/FOLDER.
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tarn_base PkgConfig::cmocka)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(test ${tests})
  get_filename_component(folder ${test} DIRECTORY)
  get_filename_component(name ${test} NAME_WE)
  add_executable(${folder}_${name} ${test})
  target_link_libraries(${folder}_${name} PRIVATE test_support tarn_${folder})
  add_test(NAME ${folder}_${name} COMMAND ${folder}_${name})
endforeach()

target_compile_definitions(node_config_test PRIVATE DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
