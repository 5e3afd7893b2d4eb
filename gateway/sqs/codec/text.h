/* Text as SQS sees it: which characters it carries, and which make a word. */
#pragma once

#include "gateway/core/text.h"

/* Whether it has only ASCII letters, digits and the characters of `others`. */
bool text_is_word(struct slice text, const char *others);
/* Likewise, but a letter may be any character outside Unicode's blocks of punctuation, symbols and
 * private use. That errs towards accepting, and does not depend on a locale. */
bool text_is_word_in_any_script(struct slice text, const char *others);

/* The size of the first character, or 0 if that is not UTF-8 or not one that XML 1.0 can carry. */
size_t text_character_size(struct slice text);
/* Whether every character is UTF-8 that XML 1.0 can carry, which is what SQS allows. */
bool text_valid(struct slice text);
size_t text_characters(struct slice text);

/* The result lies in `arena`, and has a NUL after it. */
struct slice text_of_number(struct arena *arena, uint64_t number, size_t least_digits);
