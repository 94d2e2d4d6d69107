add_subdirectory(base)
add_subdirectory(host)
add_subdirectory(cpu)
add_subdirectory(sim)
