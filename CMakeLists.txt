cmake_minimum_required(VERSION 3.22)
project(virtprof VERSION 0.1.0 LANGUAGES C ASM)

option(VIRTPROF_WERROR "Treat warnings as errors" OFF)
option(VIRTPROF_TESTS "Build the workloads that tests and benchmarks run" OFF)
option(VIRTPROF_SANITIZE "Build unit tests and fuzzers, under ASan and UBSan (needs clang)" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME host)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)

include(GNUInstallDirs)
include(Dependencies)
include(Libperf)
include(Folders)

# Each folder links only what it may use, so dependencies run one way.
add_subdirectory(guest)
virtprof_folder(base base dep::zlib dep::lzma dep::zstd)
virtprof_folder(mapping mapping base dep::json dep::cgroup dep::libvirt_headers ${CMAKE_DL_LIBS})
virtprof_folder(symbols symbols mapping dep::bpf dep::elf dep::dw dep::zlib dep::iberty)
virtprof_folder(recording host/recording dep::sqlite dep::zlib)
virtprof_folder(ledger host/ledger mapping recording dep::traceevent)
virtprof_folder(resolve host/resolve mapping symbols recording)
virtprof_folder(guests host/guests resolve wire dep::bpf)
virtprof_folder(import host/import ledger guests dep::traceevent dep::tracecmd dep::zstd)
virtprof_folder(collect host/collect ledger guests dep::bpf dep::perf dep::tracefs dep::traceevent
                dep::mnl m)
virtprof_folder(analysis host/analysis recording m)
virtprof_folder(output host/output analysis dep::ncurses dep::microhttpd)
virtprof_folder(cli host/cli collect import output)

add_executable(virtprof host/main.c host/children.c)
target_link_libraries(virtprof PRIVATE cli)
install(TARGETS virtprof)

add_subdirectory(deploy)
add_subdirectory(tests)
