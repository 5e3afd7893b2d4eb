# What `cmake --install` installs, and the Debian package that `cpack` makes of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS shardq_program)

# ---- The library

install(TARGETS shardq_shared shardq_static EXPORT shardq
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/client/shardq.h TYPE INCLUDE)

install(EXPORT shardq NAMESPACE shardq:: FILE shardq-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shardq)
write_basic_package_version_file(shardq-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shardq-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shardq)

# shardq.pc finds the rest from its own place, since the prefix may be chosen after this has run.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(pc_private shardq_static INTERFACE_LINK_LIBRARIES)
list(TRANSFORM pc_private PREPEND -l)
list(JOIN pc_private " " pc_private)
configure_file(shardq.pc.in shardq.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shardq.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# ---- The man page and bash completion, from the commands' tables

add_executable(write_man_page man_page.c)
add_executable(write_completion completion.c)
target_link_libraries(write_man_page shardq_cli)
target_link_libraries(write_completion shardq_cli)
add_custom_command(OUTPUT shardq.1 COMMAND write_man_page > shardq.1 DEPENDS write_man_page)
add_custom_command(
  OUTPUT shardq.bash
  COMMAND write_completion > shardq.bash
  COMMAND cat ${CMAKE_CURRENT_SOURCE_DIR}/completion.sh >> shardq.bash
  DEPENDS write_completion completion.sh)
add_custom_target(shardq_manual ALL DEPENDS shardq.1 shardq.bash)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shardq.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shardq.bash RENAME shardq
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# ---- The services

install(FILES shardq.service shardq-mirror.service DESTINATION lib/systemd/system)
install(FILES shardq.conf mirror.conf alerts.yml grafana.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/shardq)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# ---- The Debian package, which alone writes to /etc

install(FILES shardq.conf mirror.conf DESTINATION /etc/shardq COMPONENT settings EXCLUDE_FROM_ALL)
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_PACKAGE_CONTACT "The shardq authors")
set(CPACK_PACKAGE_DESCRIPTION "The server, its command line, and the C client library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS etcd-server)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
include(CPack)
