/* The auth file's grammar. Blanks may stand around = and , and # begins a comment.
 *
 *     line    = ID ":" SECRET (right "=" pattern ("," pattern)* | "member")+
 *     right   = "monitor" | "produce" | "consume" | "admin", in any letter case
 *     pattern = QUEUE, or after "consume" QUEUE "/" GROUP */
#include "security/access/access.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define RIGHTS_RULE \
    "after the key write produce=, consume=, admin= or monitor= with patterns, or the word member"

static void skip(struct slice *text, size_t size)
{
    text->data += size;
    text->size -= size;
}

static void skip_blanks(struct slice *text)
{
    while (text->size && isblank(*text->data))
        skip(text, 1);
}

static bool take_byte(struct slice *text, char byte)
{
    bool there = text->size && *text->data == (uint8_t)byte;
    skip(text, there);
    return there;
}

static struct slice take_until(struct slice *text, const char *ends)
{
    struct slice taken = {text->data, 0};
    while (taken.size < text->size && !memchr(ends, taken.data[taken.size], strlen(ends)))
        taken.size++;
    skip(text, taken.size);
    return taken;
}

/* Takes the next word, and skips the blanks on both sides of it. */
static struct slice take_word(struct slice *text, const char *ends)
{
    skip_blanks(text);
    struct slice word = take_until(text, ends);
    skip_blanks(text);
    return word;
}

static bool word_is(struct slice word, const char *name)
{
    return word.size == strlen(name) && strncasecmp((const char *)word.data, name, word.size) == 0;
}

/* The right that the word names, or 0. */
static unsigned right_named(struct slice word)
{
    for (unsigned right = ACCESS_MONITOR; right <= ACCESS_ADMIN; right <<= 1)
        if (word_is(word, access_right_name(right)))
            return right;
    return 0;
}

static bool pattern_valid(struct slice pattern)
{
    for (size_t i = 0; i < pattern.size; i++)
        if (pattern.data[i] != '*' && !name_valid(pattern.data + i, 1))
            return false;
    return pattern.size >= 1 && pattern.size <= LIMIT_NAME_BYTES;
}

const char *access_grant_parse(struct access_grant *grant, enum access_right right,
                               struct slice text)
{
    struct slice queue = take_until(&text, "/");
    bool names_group = take_byte(&text, '/');
    if (!pattern_valid(queue))
        return "a pattern is a queue's name, unquoted, in which * stands for any text; put a "
               "comma between two";
    if (names_group && right != ACCESS_CONSUME)
        return "only the right to consume can name a group; the others are to a whole queue";
    if (names_group && !pattern_valid(text))
        return "write QUEUE/GROUP with one slash and no blank; * stands for any text in either";
    *grant = (struct access_grant){
        .rights =
            right | ACCESS_MONITOR | (right == ACCESS_ADMIN ? ACCESS_PRODUCE | ACCESS_CONSUME : 0)};
    memcpy(grant->pattern, queue.data, queue.size);
    if (names_group)
        memcpy(grant->group, text.data, text.size);
    return NULL;
}

static const char *read_patterns(struct access_key *key, enum access_right right,
                                 struct slice *line)
{
    do {
        struct access_grant grant;
        const char *problem = access_grant_parse(&grant, right, take_word(line, " \t,"));
        if (problem)
            return problem;
        VECTOR_PUSH(&key->grants, grant);
        if (strcmp(grant.pattern, "*") == 0)
            key->everywhere |= *grant.group ? ACCESS_MONITOR : grant.rights;
    } while (take_byte(line, ','));
    return NULL;
}

static const char *read_key(struct access_key *key, struct slice line)
{
    for (size_t i = 0; i < line.size; i++)
        if (!isblank(line.data[i]) && (line.data[i] < ' ' || line.data[i] > '~'))
            return "it has a character that is not plain ASCII, such as a no-break space; type it "
                   "again, and save the file as UTF-8";
    const char *problem = key_text_split(take_word(&line, " \t"), key->id, key->secret);
    if (!problem && !line.size)
        return "the key has no rights; " RIGHTS_RULE;
    while (!problem && line.size) {
        struct slice word = take_word(&line, " \t=");
        if (word_is(word, "member"))
            key->member = true;
        else if (right_named(word) && take_byte(&line, '='))
            problem = read_patterns(key, right_named(word), &line);
        else
            problem = RIGHTS_RULE;
    }
    key->mark = access_mark_of(slice_of_text(key->id));
    return problem;
}

static bool read_lines(struct access_keys *keys, struct slice text, struct access_error *error)
{
    for (unsigned number = 1; text.size; number++) {
        struct slice whole = take_until(&text, "\r\n");
        take_byte(&text, '\r');
        take_byte(&text, '\n');
        /* Files that were joined can have a byte order mark at the start of each part. */
        if (whole.size >= 3 && memcmp(whole.data, BYTE_ORDER_MARK, 3) == 0)
            skip(&whole, 3);
        struct slice line = take_word(&whole, "#");
        if (!line.size)
            continue;
        VECTOR_PUSH(&keys->all, (struct access_key){.line = number});
        const char *problem = read_key(&VECTOR_LAST(&keys->all), line);
        if (problem) {
            (void)snprintf(error->text, sizeof(error->text), "line %u: %s", number, problem);
            return false;
        }
    }
    return true;
}

static int by_mark_and_line(const void *first, const void *second)
{
    const struct access_key *a = first;
    const struct access_key *b = second;
    if (a->mark != b->mark)
        return a->mark < b->mark ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}

static bool index_keys(struct access_keys *keys, struct access_error *error)
{
    if (!keys->all.count) {
        *error = (struct access_error){"it has no key; add one with `shardq key create`"};
        return false;
    }
    qsort(keys->all.items, keys->all.count, sizeof(struct access_key), by_mark_and_line);
    VECTOR_EACH (key, &keys->all) {
        if (key != keys->all.items && key[-1].mark == key->mark) {
            (void)snprintf(error->text, sizeof(error->text),
                           "line %u: the key on line %u has the same id; give each key its own",
                           key->line, key[-1].line);
            return false;
        }
        if (key->member && (!keys->member || key->line < keys->member->line))
            keys->member = key;
    }
    return true;
}

struct access_keys *access_parse(struct slice text, struct access_error *error)
{
    if (text.size > ACCESS_FILE_BYTES) {
        *error = (struct access_error){"it is over 1 MiB; use fewer keys, or patterns with *"};
        return NULL;
    }
    struct access_keys *keys = NEW(struct access_keys);
    if (read_lines(keys, text, error) && index_keys(keys, error))
        return keys;
    access_free(keys);
    return NULL;
}
