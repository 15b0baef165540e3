# `cpack` makes one package for the host and one for its guests.

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "virtprof's developers <root@localhost>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler for hosts of KVM guests and containers")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/CompressManPages.cmake)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_HOST_PACKAGE_NAME virtprof)
set(CPACK_DEBIAN_HOST_DESCRIPTION
    "Says which VMs and containers used the CPU, which waited and because of whom,
and which functions ran, in the guests too.")
set(CPACK_DEBIAN_HOST_PACKAGE_SHLIBDEPS ON)
# The two libraries are loaded on demand, and the others are run only to reach a guest's files.
set(CPACK_DEBIAN_HOST_PACKAGE_RECOMMENDS libvirt0)
set(CPACK_DEBIAN_HOST_PACKAGE_SUGGESTS "libdebuginfod1, openssh-client, sshfs")

set(CPACK_DEBIAN_GUEST_PACKAGE_NAME virtprof-guest)
set(CPACK_DEBIAN_GUEST_DESCRIPTION
    "This optional helper runs in a guest, and tells virtprof on the host about the
guest's own steal and load.")

# Installing starts no service, but one that runs is restarted on upgrade and stopped on removal.
foreach(component host guest)
    string(TOUPPER ${component} key)
    set(package ${CPACK_DEBIAN_${key}_PACKAGE_NAME})
    foreach(script postinst prerm)
        set(path ${CMAKE_CURRENT_BINARY_DIR}/${package}/${script})
        configure_file(${CMAKE_CURRENT_LIST_DIR}/${script}.in ${path} @ONLY)
        list(APPEND CPACK_DEBIAN_${key}_PACKAGE_CONTROL_EXTRA ${path})
    endforeach()
endforeach()

include(CPack)
