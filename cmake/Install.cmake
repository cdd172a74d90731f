# The folders are fixed, since `deft` looks for its libraries in ../lib wherever the tree is put.
install(TARGETS deft_cli DESTINATION bin)
install(TARGETS deft_preload deft_report_preload DESTINATION lib)

set(completion ${PROJECT_SOURCE_DIR}/packaging/completion)
install(FILES ${completion}/deft.bash DESTINATION share/bash-completion/completions RENAME deft)
install(FILES ${completion}/deft.zsh DESTINATION share/zsh/site-functions RENAME _deft)
install(FILES ${completion}/deft.fish DESTINATION share/fish/vendor_completions.d)

install(FILES CHANGELOG.md LICENSE README.md DESTINATION share/doc/deft)
install(DIRECTORY docs examples DESTINATION share/doc/deft USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

# The command writes its own manual, so a cross build has one only with an emulator.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(OUTPUT deft.1 DEPENDS deft_cli VERBATIM COMMAND deft_cli __manual > deft.1)
  add_custom_target(deft_manual ALL DEPENDS deft.1)
  install(FILES ${PROJECT_BINARY_DIR}/deft.1 DESTINATION share/man/man1)
endif()
