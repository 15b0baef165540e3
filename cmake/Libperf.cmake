# Provides dep::perf: the system's libperf, else one built from the distribution's kernel source.

set(LIBPERF_DIR ${PROJECT_BINARY_DIR}/libperf CACHE PATH "Where to build libperf, if need be")
add_library(dep::perf INTERFACE IMPORTED GLOBAL)

pkg_check_modules(PC_perf QUIET IMPORTED_TARGET libperf)
if(PC_perf_FOUND)
    target_link_libraries(dep::perf INTERFACE PkgConfig::PC_perf)
    return()
endif()

set(tools ${LIBPERF_DIR}/tools)
if(NOT EXISTS ${tools}/lib/perf/libperf.a)
    file(GLOB archives /usr/src/linux-source-*.tar.xz)
    if(NOT archives)
        message(FATAL_ERROR "libperf is missing. On Debian: apt install linux-source-6.1")
    endif()
    list(GET archives 0 archive)
    message(STATUS "Building libperf from ${archive}")
    file(MAKE_DIRECTORY ${LIBPERF_DIR})
    execute_process(
        COMMAND tar -xf ${archive} -C ${LIBPERF_DIR} --strip-components=1 --wildcards
                --no-wildcards-match-slash */tools/build */tools/scripts */tools/include
                */tools/arch */tools/lib
        COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND make -s -C ${tools}/lib/perf libs
                    OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
endif()

target_include_directories(dep::perf INTERFACE ${tools}/lib/perf/include)
target_link_libraries(dep::perf INTERFACE ${tools}/lib/perf/libperf.a ${tools}/lib/api/libapi.a)
