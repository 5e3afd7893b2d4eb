/* The server's log: one event a line on standard error, from any thread. */
#pragma once

#include "cluster/node.h"

/* With `json`, each line is an object. Call it before any thread starts. */
void log_begin(bool json);

/* Control codes and bytes that are not UTF-8 are escaped, so that no text can pass for another
 * line. */
__attribute__((format(printf, 2, 3))) void log_event(enum node_log_level level, const char *format,
                                                     ...);

/* Logs an error, and is false. */
#define LOG_FAILURE(...) (log_event(NODE_ERROR, __VA_ARGS__), false)
