/* Series of requests to /v1, through the gateway to a real node. Jansson must accept every answer,
 * and none may be an error of the server's. The reader must also agree with Jansson on whether each
 * body is JSON. A $ in a body stands for the last receipt given out. */
#include "tests/fuzz/fuzz.h"

#include "gateway/core/text.h"
#include "tests/fuzz/http_rig.h"
#include "json/reader.h"

#include <jansson.h>

enum {
    REQUEST = 1, /* the method, the path and the body, with a space between them */
    HEADER,      /* a name, a space and a value, for the next request */
    MOST_PIECES = 16,
};

static const char *const opening[] = {
    "PUT queues/q {\"partitions\":2,\"max_deliveries\":1,\"dead_letter\":\"d\",\"retain\":\"1h\"}",
    "Idempotency-Key 1",
    ("POST queues/q/messages "
     "{\"atomic\":false,\"messages\":[{\"body\":\"\\u00e9\\ud83d\\ude00\\n\","
     "\"key\":\"k\",\"headers\":{\"a\":\"b\"}},{\"body_base64\":\"/"
     "w==\",\"key\":\"k\",\"delay\":1e-3,"
     "\"headers_base64\":[[\"AA==\",\"\"]]},{\"body\":\"\",\"at\":\"2020-01-01T00:00:00Z\"}]}"),
    "Idempotency-Key 2",
    "POST queues/q/receive {\"count\":1,\"wait\":0.5,\"lease\":30,\"group\":null}",
};

static const char *const endings[][6] = {
    {"POST queues/q/extend {\"receipts\":[\"$\"],\"lease\":1}", "GET queues/q/blocked?cursor=0",
     "POST queues/q/ack {\"receipts\":[\"$\",\"1-2-3-4\"]}", "Idempotency-Key 3",
     "POST queues/q/receive {\"count\":9}"},
    {"POST queues/q/nack {\"receipts\":[\"$\"],\"reason\":\"r\",\"delay\":0}",
     "GET queues/d/messages?origin_group=default&text=r&max_body=1",
     "POST queues/d/redrive {\"key\":\"k\",\"destination\":\"q\",\"rate\":1}",
     "POST queues/d/redrive/cancel"},
    {"GET queues/q/messages?count=1&cursor=0-0&key_base64=aw%3D%3D",
     "GET queues/q/messages/1?partition=1", "POST queues/q/skip {\"key\":\"k\",\"all\":true}",
     "POST queues/q/dequeue {\"count\":9}", "POST queues/q/purge {}"},
    {"PUT queues/q/groups/g", "POST queues/q/groups/g/seek {\"time\":\"1h ago\"}",
     "POST queues/~q/pause {\"group\":\"g\"}", "GET queues/q/groups", "DELETE queues/q/groups/g"},
    {"PATCH queues/q {\"fair\":true,\"max_bytes\":9999}", "POST queues/q/pause",
     "GET queues/q?group=default", "GET queues?count=1&prefix=", "DELETE queues/q"},
    {"POST queues/q/promote {\"force\":true,\"drain\":1}", "POST queues/q/promote/cancel",
     "POST queues/q/unmirror"},
    {"GET stats?cursor=d", "GET cluster", "Referer http://own.test/ui/", "GET whoami?queue=q"},
};

static void add_piece(struct buffer *input, const char *text)
{
    bool header = text[1] >= 'a';
    piece_append(input, (struct piece){header ? HEADER : REQUEST, slice_of_text(text)});
}

void fuzz_seeds(void)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct buffer input = {0};
        for (size_t j = 0; j < COUNT_OF(opening); j++)
            add_piece(&input, opening[j]);
        for (size_t j = 0; endings[i][j]; j++)
            add_piece(&input, endings[i][j]);
        fuzz_seed(buffer_slice(&input));
        buffer_free(&input);
    }
}

/* Jansson has limits of its own on numbers and names, and this reader has one on depth. */
static void compare_with_jansson(struct slice body)
{
    uint8_t *copy = memory_copy(body.data, body.size);
    const char *wrong = json_parse(copy, body.size, &(struct json_value){0}, &(size_t){0});
    free(copy);
    json_error_t error;
    json_t *parsed =
        json_loadb((const char *)body.data, body.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    bool excused = parsed ? memchr(body.data, '\0', body.size) || (wrong && strstr(wrong, "deeply"))
                          : json_error_code(&error) == json_error_numeric_overflow ||
                                json_error_code(&error) == json_error_null_byte_in_key ||
                                text_begins(body, "\xef\xbb\xbf");
    INVARIANT(excused || !wrong == (parsed != NULL));
    json_decref(parsed);
}

static const char *cut_word(struct arena *arena, struct slice *rest)
{
    return (const char *)text_copy(arena, text_cut(rest, ' ')).data;
}

static void run(struct http_rig *rig, struct arena *arena, struct slice text,
                struct http_header header, struct slice *receipt)
{
    struct http_header headers[] = {header, {"Host", "own.test"}};
    struct http_request request = {.method = cut_word(arena, &text),
                                   .headers = headers,
                                   .header_count = COUNT_OF(headers),
                                   .from_loopback = true};
    struct slice query = text_cut(&text, ' ');
    const char *path = (const char *)text_copy(arena, text_cut(&query, '?')).data;
    request.path = (const char *)text_format(arena, API_PREFIX "%s", path).data;
    request.query = cut_word(arena, &query);
    struct buffer body = {0};
    for (size_t i = 0; i < text.size; i++)
        buffer_append(&body, text.data[i] == '$' ? receipt->data : &text.data[i],
                      text.data[i] == '$' ? receipt->size : 1);
    if (body.size)
        compare_with_jansson(buffer_slice(&body));

    const struct http_exchange *exchange = http_rig_send_api(rig, request, buffer_slice(&body));
    http_rig_await(rig, exchange);
    /* A queue's own limits may hold an enqueue back, in some partitions or in all. */
    bool limited = exchange->status > 500 && strstr(path, "/messages");
    INVARIANT(exchange->status == 200 || exchange->status / 100 == 4 || limited);
    json_t *answer = json_loads(exchange->reply, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    INVARIANT(json_is_object(answer) &&
              !json_object_get(answer, "error") == (exchange->status == 200));
    json_t *given =
        json_object_get(json_array_get(json_object_get(answer, "messages"), 0), "receipt");
    if (given)
        *receipt = text_copy(arena, slice_of_text(json_string_value(given)));
    json_decref(answer);
    buffer_free(&body);
}

void fuzz_one(struct slice input)
{
    struct http_rig *rig = http_rig_create();
    /* A change that meets a starting node is tried again, and then any refusal is "unknown". */
    http_rig_pass(rig, 100);
    struct arena arena = {0};
    struct slice receipt = {0};
    struct http_header header = {"", ""};
    struct piece piece;
    for (int i = 0; i < MOST_PIECES && piece_next(&input, &piece); i++) {
        if (piece.number == REQUEST)
            run(rig, &arena, piece.bytes, header, &receipt);
        header.name = piece.number == HEADER ? cut_word(&arena, &piece.bytes) : "";
        header.value = cut_word(&arena, &piece.bytes);
    }
    http_rig_destroy(rig);
    arena_free(&arena);
}
