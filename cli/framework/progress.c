#include "cli/framework/progress.h"

#include "base/text.h"
#include "base/timing.h"
#include "cli/framework/report.h"

#include <unistd.h>

enum {
    REDRAW_EVERY_MS = 200,
    LINE_EVERY_MS = 3000,
};

#define ERASE_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static void draw(struct progress *progress, const char *text, uint64_t now_ms)
{
    if (isatty(STDERR_FILENO)) {
        struct buffer line = {0};
        fprintf(stderr, ERASE_LINE WRAP_OFF "%s" WRAP_ON, printable(&line, slice_of_text(text)));
        buffer_free(&line);
        progress->drawn = true;
    } else if (now_ms >= progress->next_line_ms) {
        report("%s", text);
        progress->next_line_ms = now_ms + LINE_EVERY_MS;
    }
}

void progress_show(struct progress *progress, const char *text)
{
    draw(progress, text, clock_ms(CLOCK_MONOTONIC));
    sleep_ms(REDRAW_EVERY_MS);
}

void progress_update(struct progress *progress, const char *text)
{
    uint64_t now_ms = clock_ms(CLOCK_MONOTONIC);
    if (!progress->next_redraw_ms)
        progress->next_line_ms = now_ms + LINE_EVERY_MS;
    else if (now_ms >= progress->next_redraw_ms)
        draw(progress, text, now_ms);
    else
        return;
    progress->next_redraw_ms = now_ms + REDRAW_EVERY_MS;
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn)
        fputs(ERASE_LINE, stderr);
    progress->drawn = false;
}
