/* The process's own resources: descriptors, and the heap. */
#pragma once

#include <stddef.h>

/* Call it before any thread starts. Returns how many connections there are descriptors for. */
size_t process_prepare(void);
