/* What people type and save: a line of `enqueue --jsonl`, a receipt, and numbers with units. */
#include "tests/fuzz/fuzz.h"

#include "cli/commands/message_json.h"

enum {
    JSON_LINE = 1,
    WORD,
};

void fuzz_seeds(void)
{
    static const char *const lines[] = {
        "{\"body\": \"a \\u00e9\\n\", \"key\": \"k\", \"dedup_id\": \"d\", \"delay\": \"2s\"}",
        "{\"body_base64\": \"AP8=\", \"key_base64\": \"/w==\", \"delay\": 1.5}",
        "{\"body\": \"a\", \"at\": \"2020-01-02T03:04:05Z\"}",
        "{\"body\": \"\", \"headers\": {\"a\": \"b\"}, \"headers_base64\": [[\"/w==\", \"\"]]}",
    };
    static const char *const words[] = {
        "1.5s", "4d", "64KiB", "10GB", "yes", "2h ago", "2030-01-02T03:04:05.678+01:00",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        piece_seed(JSON_LINE, slice_of_text(lines[i]));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        piece_seed(WORD, slice_of_text(words[i]));
    char receipt[SHARDQ_RECEIPT_TEXT_BYTES];
    shardq_receipt_format(&(shardq_receipt){1, 2, 3, 4}, receipt);
    piece_seed(WORD, slice_of_text(receipt));
}

static bool same(shardq_bytes a, shardq_bytes b)
{
    return slice_equal((struct slice){a.data, a.size}, (struct slice){b.data, b.size});
}

/* A message that is taken must survive being printed and read again. */
static void read_line(struct slice line)
{
    struct arena arena = {0};
    struct phrase problem;
    shardq_scheduled first = {0};
    shardq_scheduled second = {0};
    if (message_from_json(line, "q", &arena, &first, &problem)) {
        shardq_message message = {.body = first.message.body,
                                  .key = first.message.key,
                                  .headers = first.message.headers,
                                  .header_count = first.message.header_count};
        shardq_client *client;
        INVARIANT(shardq_open(&(shardq_options){.servers = "127.0.0.1:1"}, &client) == SHARDQ_OK);
        struct buffer printed = {0};
        message_append_json(&printed, client, "q", &message, false);
        shardq_close(client);
        INVARIANT(message_from_json(buffer_slice(&printed), "q", &arena, &second, &problem));
        INVARIANT(same(first.message.body, second.message.body) &&
                  same(first.message.key, second.message.key));
        INVARIANT(first.message.header_count == second.message.header_count);
        buffer_free(&printed);
    }
    arena_free(&arena);
}

static void read_word(struct slice bytes)
{
    char *word = memory_must(strndup((const char *)bytes.data, bytes.size));
    uint64_t value;
    shardq_receipt receipt;
    parse_switch(word, &value);
    if (parse_number(word, &value))
        format_number(value);
    if (parse_duration(word, &value))
        format_duration(value);
    if (parse_size(word, &value))
        format_size(value);
    if (parse_time(word, UINT64_C(1800000000000), &value))
        format_time(value);
    shardq_receipt_parse(word, &receipt);
    free(word);
}

void fuzz_one(struct slice input)
{
    for (struct piece piece; piece_next(&input, &piece);)
        if (piece.number == JSON_LINE)
            read_line(piece.bytes);
        else
            read_word(piece.bytes);
}
