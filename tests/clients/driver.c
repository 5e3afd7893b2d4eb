/* Makes the calls of tests/e2e/clients/driver.py with libshardq. */
#include "client/shardq.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PADDED_BYTES = 300 << 10,
    MOST_WORDS = 8,
};

struct driver {
    shardq_client *client;
    shardq_producer *producer;
    uint64_t seqs[MOST_WORDS];
    size_t sent, acknowledged;
};

static const char *word_for(shardq_status status)
{
    static const char *const words[SHARDQ_STALE + 1] = {
        [SHARDQ_OK] = "ok",
        [SHARDQ_OUTCOME_UNKNOWN] = "unknown",
        [SHARDQ_NO_QUEUE] = "no_queue",
        [SHARDQ_NO_GROUP] = "no_group",
        [SHARDQ_EXISTS] = "exists",
        [SHARDQ_STALE] = "stale",
    };
    return words[status] ? words[status] : shardq_status_text(status);
}

static void keep_seqs(void *context, const shardq_enqueued *results, size_t count)
{
    struct driver *driver = context;
    for (size_t i = 0; i < count; i++)
        driver->seqs[driver->acknowledged++] = results[i].seq;
}

static shardq_status send_padded(struct driver *driver, char *const *texts)
{
    static char body[PADDED_BYTES + 1];
    shardq_status status = SHARDQ_OK;
    for (driver->sent = driver->acknowledged = 0; *texts && !status; driver->sent++) {
        (void)snprintf(body, sizeof(body), "%-*s", PADDED_BYTES, *texts++);
        status =
            shardq_producer_send(driver->producer, &(shardq_outgoing){.body = shardq_text(body)});
    }
    return status;
}

static void flush(struct driver *driver)
{
    shardq_status status = shardq_producer_flush(driver->producer);
    for (size_t i = 0; i < driver->sent; i++) {
        if (i < driver->acknowledged)
            printf("%s%" PRIu64, i ? " " : "", driver->seqs[i]);
        else
            printf("%s%s", i ? " " : "", word_for(status));
    }
    shardq_producer_close(driver->producer);
}

static void enqueue(const struct driver *driver, const char *body)
{
    shardq_enqueued result;
    shardq_outgoing message = {.body = shardq_text(body)};
    shardq_status status = shardq_enqueue(driver->client, "q", &message, 1, &result);
    if (status == SHARDQ_OK)
        printf("%" PRIu64, result.seq);
    else
        printf("%s", word_for(status));
}

typedef shardq_status take_call(shardq_client *, const char *, const shardq_take *,
                                shardq_messages *);

static void take(const struct driver *driver, take_call *call)
{
    shardq_messages messages;
    shardq_status status = call(driver->client, "q", NULL, &messages);
    if (status != SHARDQ_OK)
        printf("%s", word_for(status));
    else if (messages.count)
        printf("%.*s", (int)messages.items->body.size, (const char *)messages.items->body.data);
}

static shardq_status open_client(struct driver *driver, char *const *words)
{
    shardq_options options = {.servers = words[1],
                              .timeout_ms = 1000 * (uint32_t)strtoul(words[2], NULL, 10),
                              .access_key = getenv("SHARDQ_ACCESS_KEY"),
                              .tls_ca = getenv("SHARDQ_TLS_CA")};
    return shardq_open(&options, &driver->client);
}

/* The calls whose result is only a status. */
static shardq_status command(struct driver *driver, char *const *words)
{
    shardq_receipt receipt;
    if (strcmp(words[0], "open") == 0 && words[1] && words[2])
        return open_client(driver, words);
    if (strcmp(words[0], "create") == 0)
        return shardq_queue_create(driver->client, "q", NULL, 0);
    if (strcmp(words[0], "producer") == 0)
        return shardq_producer_open(driver->client, "q", keep_seqs, driver, &driver->producer);
    if (strcmp(words[0], "send") == 0)
        return send_padded(driver, words + 1);
    if (strcmp(words[0], "close") == 0) {
        shardq_close(driver->client);
        driver->client = NULL;
        return SHARDQ_OK;
    }
    if (!words[1] || !shardq_receipt_parse(words[1], &receipt))
        abort();
    return strcmp(words[0], "ack") == 0 ? shardq_ack(driver->client, "q", &receipt, 1, NULL)
                                        : shardq_nack(driver->client, "q", &receipt, 1, 0, NULL);
}

static void run(struct driver *driver, char *const *words)
{
    if (strcmp(words[0], "enqueue") == 0)
        enqueue(driver, words[1]);
    else if (strcmp(words[0], "flush") == 0)
        flush(driver);
    else if (strcmp(words[0], "dequeue") == 0)
        take(driver, shardq_dequeue);
    else if (strcmp(words[0], "receive") == 0)
        take(driver, shardq_receive);
    else if (strcmp(words[0], "peek") == 0)
        take(driver, shardq_peek);
    else
        printf("%s", word_for(command(driver, words)));
}

int main(void)
{
    struct driver driver = {0};
    for (char line[512]; fgets(line, sizeof(line), stdin);) {
        char *words[MOST_WORDS + 1] = {line}, *rest = line;
        line[strcspn(line, "\n")] = '\0';
        for (size_t i = 0; i < MOST_WORDS && rest; i++)
            words[i] = strsep(&rest, " ");
        run(&driver, words);
        putchar('\n');
        (void)fflush(stdout);
    }
    shardq_close(driver.client);
    return 0;
}
