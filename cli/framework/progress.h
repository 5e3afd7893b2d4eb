/* How long work is getting on, on standard error: one line that is redrawn on a terminal, and
 * otherwise a line every few seconds. */
#ifndef SHARDQ_CLI_FRAMEWORK_PROGRESS_H
#define SHARDQ_CLI_FRAMEWORK_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* All zero has shown nothing yet. */
struct progress {
    uint64_t next_line_ms;
    uint64_t next_look_ms;
    bool drawn;
};

/* Shows the text, and sleeps until it is time to look again. */
void progress_show(struct progress *progress, const char *text);
/* For the one who does the work, who may call it at any rate. Short work shows nothing. */
void progress_update(struct progress *progress, const char *text);
/* Call it before printing anything else. */
void progress_clear(struct progress *progress);

#endif
