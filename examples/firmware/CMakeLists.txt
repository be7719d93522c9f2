cmake_minimum_required(VERSION 3.13)
set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_LIST_DIR}/cortex-m55.cmake)
project(app C CXX)

add_executable(app.elf startup.c tick.c uart.c main.c testing.c)
target_compile_options(app.elf PRIVATE -Wall -Wextra -Werror)
target_link_options(app.elf PRIVATE -T ${CMAKE_CURRENT_LIST_DIR}/an547.ld -Wl,--gc-sections)
set_target_properties(app.elf PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/an547.ld)

if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/model/model_pte.c)
  target_sources(app.elf PRIVATE model/model_pte.c)
endif()

# The harness writes this folder before each build.
add_subdirectory(hil-agent)
target_link_libraries(app.elf PRIVATE hil_agent)
