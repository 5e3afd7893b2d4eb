/* Taking apart and putting together the text of requests, as slices. */
#pragma once

#include "base/bytes.h"
#include "proto/arena.h"

#define TEXT(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})
/* The arguments of "%.*s", cut to what an error message should quote. */
#define QUOTED(slice) \
    (int)((slice).size < 100 ? (slice).size : 100), (slice).size ? (const char *)(slice).data : ""

static inline bool text_is(struct slice text, const char *other)
{
    return slice_equal(text, slice_of_text(other));
}

static inline struct slice text_from(struct slice text, size_t at)
{
    return at ? (struct slice){text.data + at, text.size - at} : text;
}

bool text_is_in_any_case(struct slice text, const char *other);
bool text_begins(struct slice text, const char *start);
bool text_ends(struct slice text, const char *end);
/* Returns what comes before the first `mark`, and leaves in `*rest` what comes after it. */
struct slice text_cut(struct slice *rest, char mark);
/* At most that many bytes of it. UTF-8 is cut between two characters. */
struct slice text_shorten(struct slice text, size_t most_bytes);
/* Undoes the escapes of a form or a URL in place. False if one is broken. */
bool text_unescape_url(struct slice *text);

/* False unless the text is 1 to 18 decimal digits. */
bool text_to_number(struct slice text, uint64_t *number);
/* Writes two lower-case digits a byte, and no NUL. */
void text_write_hex(struct slice bytes, uint8_t *out);

/* The results lie in `arena`, and text has a NUL after it. */
__attribute__((format(printf, 2, 3))) struct slice text_format(struct arena *arena,
                                                               const char *format, ...);
struct slice text_copy(struct arena *arena, struct slice text);
struct slice text_to_base64(struct arena *arena, struct slice bytes);
bool text_from_base64(struct arena *arena, struct slice text, struct slice *bytes);
