# Finds the libraries and tools, as dep::NAME, and names every package that is missing at once.

set(missing_packages "")

macro(require_program variable package)
    find_program(${variable} NAMES ${ARGN} PATHS /usr/sbin /sbin)
    if(NOT ${variable})
        list(APPEND missing_packages ${package})
    endif()
endmacro()

macro(require_library name module package)
    pkg_check_modules(PC_${name} QUIET IMPORTED_TARGET GLOBAL ${module})
    if(PC_${name}_FOUND)
        add_library(dep::${name} ALIAS PkgConfig::PC_${name})
    else()
        list(APPEND missing_packages ${package})
    endif()
endmacro()

find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
    message(FATAL_ERROR "pkg-config is missing. On Debian: apt install pkg-config")
endif()

require_program(CLANG clang clang)
require_program(BPFTOOL bpftool bpftool)

require_library(glib glib-2.0>=2.72 libglib2.0-dev)
require_library(sqlite sqlite3>=3.37 libsqlite3-dev)
require_library(json json-c libjson-c-dev)
require_library(bpf libbpf>=1.1 libbpf-dev)
require_library(elf libelf libelf-dev)
require_library(dw libdw libdw-dev)
require_library(debuginfod libdebuginfod libdebuginfod-dev)
require_library(libvirt libvirt libvirt-dev)
require_library(cgroup libcgroup libcgroup-dev)
require_library(tracefs libtracefs libtracefs-dev)
require_library(traceevent libtraceevent libtraceevent-dev)
require_library(tracecmd libtracecmd libtracecmd-dev)
require_library(ncurses ncursesw libncurses-dev)
require_library(microhttpd libmicrohttpd>=0.9.74 libmicrohttpd-dev)
require_library(mnl libmnl libmnl-dev)
require_library(zlib zlib zlib1g-dev)
require_library(zstd libzstd libzstd-dev)
require_library(lzma liblzma liblzma-dev)

find_library(IBERTY iberty)
if(NOT IBERTY)
    list(APPEND missing_packages libiberty-dev)
endif()

if(missing_packages)
    list(JOIN missing_packages " " names)
    message(FATAL_ERROR "Packages are missing. On Debian: apt install ${names}")
endif()

add_library(dep::iberty INTERFACE IMPORTED GLOBAL)
target_link_libraries(dep::iberty INTERFACE ${IBERTY})

# libvirt and libdebuginfod are optional at run time, so they are loaded on demand and only their
# headers are needed here. Those of libdebuginfod lie beside libdw's.
add_library(dep::libvirt_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(dep::libvirt_headers INTERFACE ${PC_libvirt_INCLUDE_DIRS})
