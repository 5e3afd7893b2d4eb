/* The process's own resources: descriptors, and the heap. */
#ifndef SHARDQ_SERVER_PROCESS_H
#define SHARDQ_SERVER_PROCESS_H

#include <stddef.h>

/* Call it before any thread starts. Returns how many connections there are descriptors for. */
size_t process_prepare(void);

#endif
