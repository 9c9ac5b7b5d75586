cmake_minimum_required(VERSION 3.22)
project(tarn VERSION 0.1.0 LANGUAGES C CXX)

option(TARN_SANITIZE "Build with ASan and UBSan, and build the unit tests" OFF)
option(TARN_BENCH "Build the benchmark programs" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Assertions stay on in every build: a wrong state must stop the node before it is stored.
add_compile_options(-g -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wno-format-nonliteral
                    $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes> -fno-omit-frame-pointer)
add_compile_definitions(_GNU_SOURCE TARN_VERSION="${PROJECT_VERSION}")
add_link_options(-Wl,--as-needed)
if(TARN_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(-O2 -fstack-protector-strong)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Lets a target include each file's bytes, and then a zero, as NAME.inc.
function(tarn_embed target)
  set(generated ${PROJECT_BINARY_DIR}/generated/${target})
  foreach(source ${ARGN})
    get_filename_component(name ${source} NAME)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    file(CONFIGURE OUTPUT ${generated}/${name}.inc CONTENT "${bytes}0\n")
  endforeach()
  target_include_directories(${target} PRIVATE ${generated})
endfunction()

# Makes src/NAME a static library. USES names the folders below it, PACKAGES its pkg-config
# modules. A folder's own folder.cmake adds whatever else it needs.
function(tarn_folder name)
  cmake_parse_arguments(ARG "" "" "USES;PACKAGES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  if(NOT sources)
    add_library(tarn_${name} INTERFACE)
    return()
  endif()
  add_library(tarn_${name} STATIC ${sources})
  target_include_directories(tarn_${name} PUBLIC src)
  list(TRANSFORM ARG_USES PREPEND tarn_)
  target_link_libraries(tarn_${name} PUBLIC ${ARG_USES} Threads::Threads m)
  foreach(package ${ARG_PACKAGES})
    pkg_check_modules(${package} REQUIRED IMPORTED_TARGET GLOBAL ${package})
    target_link_libraries(tarn_${name} PUBLIC PkgConfig::${package})
  endforeach()
  include(src/${name}/folder.cmake OPTIONAL)
endfunction()

tarn_folder(base PACKAGES libuv libxxhash libisal jansson)

tarn_folder(storage USES base PACKAGES libcurl libcrypto expat)
tarn_folder(metastore USES base PACKAGES sqlite3)
tarn_folder(tls USES base PACKAGES libssl libcrypto)
tarn_folder(columns USES base PACKAGES libutf8proc)

tarn_folder(outside USES base PACKAGES libcurl)
tarn_folder(records USES base PACKAGES libzstd liblz4 snappy zlib)
tarn_folder(avro USES base PACKAGES libzstd snappy zlib)
tarn_folder(protobuf USES base)
tarn_folder(parquet USES columns PACKAGES libzstd liblz4 snappy zlib libisal libutf8proc)

tarn_folder(journal USES storage)
tarn_folder(index USES base)
tarn_folder(iceberg USES avro columns storage)

tarn_folder(catalog USES iceberg metastore outside protobuf)
tarn_folder(registry USES avro metastore PACKAGES libcrypto libcurl protobuf)
tarn_folder(workers USES base)

tarn_folder(auth USES catalog workers PACKAGES libcrypto libsodium)

tarn_folder(stream USES catalog journal records PACKAGES re2)
tarn_folder(formats USES catalog records registry)
tarn_folder(scheduler USES auth)
tarn_folder(access USES catalog)

tarn_folder(table USES formats index parquet stream workers PACKAGES libsodium)
tarn_folder(sql USES formats parquet)
tarn_folder(mirror USES scheduler stream)
tarn_folder(cdc USES scheduler stream)
tarn_folder(slices USES stream workers)
tarn_folder(client USES base PACKAGES libcurl)

tarn_folder(audit USES auth table)
tarn_folder(flows USES scheduler sql table)

tarn_folder(kafka USES audit slices table tls)
tarn_folder(http USES access audit cdc flows mirror registry scheduler table tls workers PACKAGES libmicrohttpd)
tarn_folder(pg USES audit sql tls)
tarn_folder(jobs USES cdc client flows mirror scheduler slices sql table)

tarn_folder(node USES catalog client http jobs kafka pg sql)
tarn_folder(cli USES node PACKAGES libedit zlib)

if(EXISTS ${PROJECT_SOURCE_DIR}/src/cli/main.c)
  add_executable(tarn src/cli/main.c)
  target_link_libraries(tarn PRIVATE tarn_cli)
  install(TARGETS tarn)
endif()

if(TARN_SANITIZE)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
add_subdirectory(tests/simulation)
if(TARN_BENCH)
  add_subdirectory(bench)
endif()
