# Preloaded into a server, so it is built without sanitizers whatever the server has.
add_library(volatile_disk MODULE volatile_disk.c)
target_compile_options(volatile_disk PRIVATE -fno-sanitize=all -fvisibility=default)
set_property(TARGET volatile_disk PROPERTY LINK_OPTIONS "")
add_dependencies(chaos_load volatile_disk)
