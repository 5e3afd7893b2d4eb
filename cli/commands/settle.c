/* shardq ack, nack and extend: ending or prolonging the leases that receipts name. */
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "proto/limits.h"

/* The shape of shardq_nack_long(). */
typedef shardq_status settle_call(shardq_client *client, const char *queue,
                                  const shardq_receipt *receipts, size_t count,
                                  uint64_t duration_ms, bool *stale);

static bool parse_receipts(char *const *texts, shardq_receipt *receipts)
{
    for (; *texts; texts++) {
        if (!shardq_receipt_parse(*texts, receipts++)) {
            report("'%s' is not a receipt: use the \"receipt\" that 'shardq receive' printed",
                   *texts);
            return false;
        }
    }
    return true;
}

static void print_outcomes(const struct invocation *call, char *const *texts, const bool *stale)
{
    for (size_t i = 0; texts[i]; i++) {
        if (option_switch(call, "json"))
            print_json(json_pack("{ss sb}", "receipt", texts[i], "stale", stale[i]));
        if (stale[i])
            report("the receipt %s is stale: its lease has ended, or it is not of this queue. "
                   "Receive the message again if it is still there",
                   texts[i]);
    }
}

static enum exit_status settle(const struct invocation *call, settle_call *action,
                               uint64_t duration_ms)
{
    char *const *texts = call->arguments + 1;
    size_t count = call->argument_count - 1;
    shardq_receipt *receipts = memory_zeroed(count, sizeof *receipts);
    bool *stale = memory_zeroed(count, sizeof *stale);
    enum exit_status outcome = EXIT_USAGE;
    if (parse_receipts(texts, receipts)) {
        shardq_status status =
            action(call->client, call->arguments[0], receipts, count, duration_ms, stale);
        if (status == SHARDQ_OK || status == SHARDQ_STALE)
            print_outcomes(call, texts, stale);
        outcome = status == SHARDQ_STALE ? EXIT_FAILED : connection_outcome(call->client, status);
    }
    free(receipts);
    free(stale);
    return outcome;
}

static shardq_status ack(shardq_client *client, const char *queue, const shardq_receipt *receipts,
                         size_t count, uint64_t duration_ms, bool *stale)
{
    (void)duration_ms;
    return shardq_ack(client, queue, receipts, count, stale);
}

/* The limit of --lease keeps it within 32 bits. */
static shardq_status extend(shardq_client *client, const char *queue,
                            const shardq_receipt *receipts, size_t count, uint64_t lease_ms,
                            bool *stale)
{
    return shardq_extend(client, queue, receipts, count, (uint32_t)lease_ms, stale);
}

static enum exit_status run_ack(const struct invocation *call)
{
    return settle(call, ack, 0);
}

static enum exit_status run_nack(const struct invocation *call)
{
    return settle(call, shardq_nack_long, option_number(call, "delay"));
}

static enum exit_status run_extend(const struct invocation *call)
{
    return settle(call, extend, option_number(call, "lease"));
}

const struct command ack_command = {
    .name = "ack",
    .arguments = "QUEUE RECEIPT...",
    .summary = "Mark received messages as done",
    .example = "shardq ack orders \"$(shardq receive orders | jq -r .receipt)\"",
    .client = true,
    .run = run_ack,
};

static const struct option_spec nack_options[] = {
    {"delay", OPTION_DURATION, .help = "hold them, and their keys, back this long",
     .most = LIMIT_DELAY_MS},
    {0},
};

const struct command nack_command = {
    .name = "nack",
    .arguments = "QUEUE RECEIPT...",
    .summary = "Give received messages back, to be delivered again",
    .example = "shardq nack orders \"$receipt\" --delay 30s",
    .client = true,
    .options = nack_options,
    .run = run_nack,
};

static const struct option_spec extend_options[] = {
    LEASE_OPTION,
    {0},
};

const struct command extend_command = {
    .name = "extend",
    .arguments = "QUEUE RECEIPT...",
    .summary = "Start the leases of received messages anew",
    .example = "shardq extend orders \"$receipt\" --lease 5m",
    .client = true,
    .options = extend_options,
    .run = run_extend,
};
