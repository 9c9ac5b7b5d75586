# All targets are in each of two programs: `fuzz_replay`, a test, and with libFuzzer `fuzzer`.
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
add_library(fuzz_targets OBJECT fuzz.c inputs.c stand_ins.c ${targets})
target_include_directories(fuzz_targets PUBLIC .)
target_compile_definitions(fuzz_targets PRIVATE FUZZ_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC test_support tarn_cli)

# See stand_ins.h.
foreach(name checksum_crc32c crc32_gzip_refl crc32_z arena_alloc arena_copy arena_strdup
             sender_lines sender_offer)
  target_link_options(fuzz_targets INTERFACE -Wl,--wrap=${name})
endforeach()

add_executable(fuzz_replay fuzz_replay.c)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)
add_test(NAME fuzz_replay COMMAND fuzz_replay)
set_tests_properties(fuzz_replay PROPERTIES TIMEOUT 300) # some findings were endless loops

if(TARN_FUZZ)
  add_executable(fuzzer fuzzer.c)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
