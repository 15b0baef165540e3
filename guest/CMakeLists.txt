# The host shares the code at the top of this folder, which uses nothing but libc.
set(shared change.c reading.c wire.c)
add_library(wire STATIC ${shared})
target_link_libraries(wire PUBLIC settings)

# The helper is static, to run in any guest. With musl it is a tenth of the size.
find_program(GUEST_CC NAMES musl-gcc DOC "The compiler for virtprof-guest")
if(NOT GUEST_CC)
    message(FATAL_ERROR "musl-gcc is missing. On Debian: apt install musl-tools")
endif()
file(GLOB sources CONFIGURE_DEPENDS helper/*.c)
file(GLOB headers CONFIGURE_DEPENDS *.h helper/*.h)
set(helper ${PROJECT_BINARY_DIR}/virtprof-guest)
add_custom_command(
    OUTPUT ${helper}
    COMMAND ${GUEST_CC} -std=gnu11 -Os -static -s -fstack-protector-strong ${warnings}
            -D_GNU_SOURCE -DVIRTPROF_VERSION="${PROJECT_VERSION}" -I${PROJECT_SOURCE_DIR}
            ${shared} ${sources} -o ${helper}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${shared} ${sources} ${headers}
    COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(guest-helper ALL DEPENDS ${helper})

# Never built: it tells the linters how the helper's files are compiled.
add_library(guest-lint OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(guest-lint PRIVATE settings)

install(PROGRAMS ${helper} TYPE BIN COMPONENT guest)
install(FILES virtprof-guest.service DESTINATION lib/systemd/system COMPONENT guest)
install(FILES 60-virtprof-guest.rules DESTINATION lib/udev/rules.d COMPONENT guest)
