# virtprof_folder(NAME DIR LIBRARIES...) makes a static library of everything under DIR:
#
#   a/b.c                   is compiled;
#   a/b.bpf.c               becomes the skeleton "a/b.skel.h", of type struct b_bpf;
#   a/b.{sql,html,css,js}   becomes the string `extern const char b_sql[]`, and so on.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

set(warnings -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes
    -Wno-missing-field-initializers $<$<BOOL:${VIRTPROF_WERROR}>:-Werror>)
if(CMAKE_C_COMPILER_ID STREQUAL Clang)
    # Unlike gcc, it takes a variable that is there for its clean-up alone, a lock, to be unused.
    list(APPEND warnings -Wno-unused-variable)
endif()

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(settings SYSTEM INTERFACE ${generated})
target_compile_definitions(settings INTERFACE _GNU_SOURCE VIRTPROF_VERSION="${PROJECT_VERSION}")
target_compile_options(settings INTERFACE ${warnings} -fno-omit-frame-pointer
                       -fstack-protector-strong)
target_link_options(settings INTERFACE LINKER:--as-needed,-z,relro)
target_link_libraries(settings INTERFACE dep::glib)
if(VIRTPROF_SANITIZE)
    target_compile_options(settings INTERFACE -fsanitize=address,undefined,fuzzer-no-link
                           -fno-sanitize-recover=all)
    target_link_options(settings INTERFACE -fsanitize=address,undefined)
endif()

function(add_skeleton source result)
    string(REGEX REPLACE "\\.bpf\\.c$" "" stem ${generated}/${source})
    cmake_path(GET stem FILENAME name)
    cmake_path(GET stem PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    list(TRANSFORM PC_bpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
    add_custom_command(
        OUTPUT ${stem}.skel.h
        COMMAND ${CLANG} -target bpf -mcpu=v3 -D__TARGET_ARCH_x86 -O2 -g -Wall
                $<$<BOOL:${VIRTPROF_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR} ${includes}
                -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
                -MD -MF ${stem}.d -MT ${stem}.skel.h
                -c ${PROJECT_SOURCE_DIR}/${source} -o ${stem}.full.o
        # Linking drops the DWARF and keeps the BTF.
        COMMAND ${BPFTOOL} gen object ${stem}.bpf.o ${stem}.full.o
        COMMAND ${BPFTOOL} gen skeleton ${stem}.bpf.o name ${name}_bpf > ${stem}.skel.h
        DEPENDS ${source}
        DEPFILE ${stem}.d
        COMMAND_EXPAND_LISTS)
    set(${result} ${stem}.skel.h PARENT_SCOPE)
endfunction()

function(add_text source result)
    cmake_path(GET source FILENAME name)
    string(MAKE_C_IDENTIFIER ${name} symbol)
    set(path ${PROJECT_SOURCE_DIR}/${source})
    configure_file(${PROJECT_SOURCE_DIR}/cmake/text.S.in ${generated}/${source}.S)
    set_source_files_properties(${generated}/${source}.S PROPERTIES OBJECT_DEPENDS ${path})
    set(${result} ${generated}/${source}.S PARENT_SCOPE)
endfunction()

function(virtprof_folder name dir)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
         ${dir}/*.c ${dir}/*.sql ${dir}/*.html ${dir}/*.css ${dir}/*.js)
    set(sources "")
    foreach(file IN LISTS files)
        if(file MATCHES "\\.bpf\\.c$")
            add_skeleton(${file} file)
        elseif(NOT file MATCHES "\\.c$")
            add_text(${file} file)
        endif()
        list(APPEND sources ${file})
    endforeach()
    if(NOT sources)
        add_library(${name} INTERFACE)
        target_link_libraries(${name} INTERFACE settings ${ARGN})
        return()
    endif()
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC settings ${ARGN})
endfunction()
