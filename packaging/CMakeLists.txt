# What is installed beside the program and DuckDB.
set(data ${CMAKE_INSTALL_DATADIR})

# Installs what `tarn ARGN` prints, as FOLDER/NAME.
function(install_printed folder name)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/printed/${name})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/printed)
  list(JOIN ARGN " " words)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:tarn>\" ${words} OUTPUT_FILE \"${file}\"
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${folder})
endfunction()

install_printed(${CMAKE_INSTALL_MANDIR}/man1 tarn.1 man)
install_printed(${data}/bash-completion/completions tarn completion bash)
install_printed(${data}/zsh/site-functions _tarn completion zsh)
install_printed(${data}/fish/vendor_completions.d tarn.fish completion fish)

install(FILES tarn.service DESTINATION lib/systemd/system)
install(FILES tarn.sysusers DESTINATION lib/sysusers.d RENAME tarn.conf)
install(FILES tarn.conf DESTINATION ${data}/tarn)
install(DIRECTORY monitoring DESTINATION ${data}/tarn OPTIONAL)
install(FILES ../README.md ../LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
