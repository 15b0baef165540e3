# The 75:25 program as distributions build them: position-independent, with a shared library.
add_library(split-library SHARED library.c)
add_executable(split split.c)
target_link_libraries(split PRIVATE split-library)
foreach(target split split-library)
    target_compile_options(${target} PRIVATE -O1 -fno-omit-frame-pointer -fPIC)
endforeach()
target_link_options(split PRIVATE -pie)
set_target_properties(split split-library PROPERTIES
    OUTPUT_NAME split
    BUILD_RPATH_USE_ORIGIN ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
