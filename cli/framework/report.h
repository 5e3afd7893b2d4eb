/* Lines for people. Errors, warnings and progress go to standard error, so that standard output has
 * only results. Control codes are escaped, so text that others chose cannot steer a terminal. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

/* Prints one line on standard error, after "shardq: ". */
__attribute__((format(printf, 1, 2))) void report(const char *format, ...);
void print_line(FILE *stream, const char *prefix, const char *format, va_list arguments);
