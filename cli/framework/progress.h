/* The progress of long work, on standard error. A terminal gets one line that is redrawn, and
 * anything else gets a new line every few seconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zero has shown nothing yet. */
struct progress {
    uint64_t next_line_ms;
    uint64_t next_redraw_ms;
    bool drawn;
};

/* For a command that polls: shows the text, and sleeps until the next poll is due. */
void progress_show(struct progress *progress, const char *text);
/* For a command that does the work itself: it never sleeps, and may be called at any rate. Work
 * that ends quickly shows nothing. */
void progress_update(struct progress *progress, const char *text);
/* Erases the line. Call it before printing anything else. */
void progress_clear(struct progress *progress);
