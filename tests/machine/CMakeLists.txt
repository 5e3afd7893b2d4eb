# Preloaded into a server, so it is built without sanitizers whatever the server has.
add_library(faulty_machine MODULE faulty_machine.c)
target_compile_options(faulty_machine PRIVATE -fno-sanitize=all -fvisibility=default)
set_property(TARGET faulty_machine PROPERTY LINK_OPTIONS "")
add_dependencies(chaos_load faulty_machine)
