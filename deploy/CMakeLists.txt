# What is installed beside the programs, and the Debian packages of both.

set(man ${CMAKE_CURRENT_BINARY_DIR}/man1)
add_custom_command(
    OUTPUT ${man}/virtprof.1
    COMMAND sh man/make-pages $<TARGET_FILE:virtprof> ${man}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS virtprof man/make-pages man/help.awk man/virtprof.roff
    VERBATIM)
add_custom_target(man-pages ALL DEPENDS ${man}/virtprof.1)

install(DIRECTORY ${man} TYPE MAN)
install(FILES man/virtprof-guest.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT guest)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME virtprof)
install(FILES virtprof.service DESTINATION lib/systemd/system)
install(FILES prometheus/alerts.yml grafana/fleet.json DESTINATION ${CMAKE_INSTALL_DATADIR}/virtprof)
install(FILES copyright ../CHANGELOG.md TYPE DOC)
install(FILES copyright DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/virtprof-guest COMPONENT guest)
install(DIRECTORY ../docs/ TYPE DOC)

include(debian/Packages.cmake)
