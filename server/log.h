/* The server's log: one event a line on standard error, from any thread. */
#pragma once

#include "cluster/node.h"

/* With `json`, each line is an object. Call it before any thread starts. */
void log_begin(bool json);

/* Control codes and bytes that are not UTF-8 are escaped, so that no text can pass for another
 * line. */
__attribute__((format(printf, 2, 3))) void log_event(enum node_log_level level, const char *format,
                                                     ...);

bool log_is_json(void);
/* An event with fields after its message. The caller has written and escaped them, each with the
 * separator before it, in the form that log_is_json() calls for. */
void log_fields(enum node_log_level level, const char *message, struct slice fields);

/* Logs an error, and is false. */
#define LOG_FAILURE(...) (log_event(NODE_ERROR, __VA_ARGS__), false)
