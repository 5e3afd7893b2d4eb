/* shardq ack, nack and extend: ending or prolonging the leases that receipts name. */
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "proto/limits.h"

typedef shardq_status settle_call(const struct invocation *call, const shardq_receipt *receipts,
                                  size_t count, bool *stale);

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

static enum exit_status settle(const struct invocation *call, settle_call *action)
{
    char *const *texts = call->arguments + 1;
    size_t count = call->argument_count - 1;
    shardq_receipt *receipts = memory_zeroed(count, sizeof *receipts);
    bool *stale = memory_zeroed(count, sizeof *stale);
    enum exit_status outcome = EXIT_USAGE;
    if (parse_receipts(texts, receipts)) {
        shardq_status status = action(call, receipts, count, stale);
        if (status == SHARDQ_OK || status == SHARDQ_STALE)
            print_outcomes(call, texts, stale);
        outcome = status == SHARDQ_STALE ? EXIT_FAILED : connection_outcome(call->client, status);
    }
    free(receipts);
    free(stale);
    return outcome;
}

static shardq_status ack(const struct invocation *call, const shardq_receipt *receipts,
                         size_t count, bool *stale)
{
    return shardq_ack(call->client, call->arguments[0], receipts, count, stale);
}

static shardq_status nack(const struct invocation *call, const shardq_receipt *receipts,
                          size_t count, bool *stale)
{
    return shardq_nack_with_reason(call->client, call->arguments[0], receipts, count,
                                   option_number(call, "delay"),
                                   shardq_text(option_text(call, "reason")), stale);
}

/* The limit of --lease keeps it within 32 bits. */
static shardq_status extend(const struct invocation *call, const shardq_receipt *receipts,
                            size_t count, bool *stale)
{
    return shardq_extend(call->client, call->arguments[0], receipts, count,
                         (uint32_t)option_number(call, "lease"), stale);
}

static enum exit_status run_ack(const struct invocation *call)
{
    return settle(call, ack);
}

static enum exit_status run_nack(const struct invocation *call)
{
    size_t size = shardq_text(option_text(call, "reason")).size;
    if (size <= LIMIT_REASON_BYTES)
        return settle(call, nack);
    report("--reason may be at most %d bytes, not %zu", LIMIT_REASON_BYTES, size);
    return EXIT_USAGE;
}

static enum exit_status run_extend(const struct invocation *call)
{
    return settle(call, extend);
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
    {"reason", OPTION_TEXT, .help = "why they failed, in up to 1024 bytes"},
    {0},
};

const struct command nack_command = {
    .name = "nack",
    .arguments = "QUEUE RECEIPT...",
    .summary = "Give received messages back, to be delivered again",
    .details = "The reason is shown by peek and 'queue blocked', and stays with a dead letter.",
    .example = "shardq nack orders \"$receipt\" --delay 30s --reason 'the bank timed out'",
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
