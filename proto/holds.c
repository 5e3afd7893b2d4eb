#include "proto/holds.h"

#include "proto/client.pb-c.h"

const struct hold_kind hold_kinds[HOLD_KINDS] = {
    [WIRE__HOLD__HOLD_MAX_BYTES] = {"max_bytes",
                                    .cause = "enqueues are refused at the queue's --max-bytes",
                                    .remedy = "consume or purge messages, delete groups that "
                                              "nobody reads, shorten --retain, or raise "
                                              "--max-bytes"},

    [WIRE__HOLD__HOLD_DISK_FULL] =
        {"disk_full",
         .cause = "enqueues are refused, as a broker is at its --max-disk or its disk is full",
         .remedy = "consume or purge messages, give that broker more room, or add a node"},

    [WIRE__HOLD__HOLD_RATE] = {"rate", .cause = "producers are slowed to the queue's --rate",
                               .remedy = "raise --rate if they should go faster", .throttle = true},

    [WIRE__HOLD__HOLD_TENANT_RATE] =
        {"tenant_rate", .cause = "a tenant's deliveries are slowed to the queue's --tenant-rate",
         .remedy = "raise --tenant-rate if they should go faster", .throttle = true},

    [WIRE__HOLD__HOLD_TENANT_LEASES] =
        {"tenant_leases", .cause = "a tenant's deliveries wait at the queue's --tenant-leases",
         .remedy = "ack or nack its leased messages, or raise --tenant-leases", .throttle = true},

    [WIRE__HOLD__HOLD_MAX_DELIVERIES] =
        {"max_deliveries", .cause = "a message has reached --max-deliveries, and has nowhere to go",
         .remedy = "give the queue a --dead-letter, raise --max-deliveries, or find it with "
                   "`shardq queue "
                   "blocked` and give it up with `shardq queue skip`"},

    [WIRE__HOLD__HOLD_DEAD_LETTER_FULL] =
        {"dead_letter_full",
         .cause =
             "dead letters or redriven messages wait, as the queue that they go to has no room",
         .remedy =
             "consume or purge that queue, or raise its --max-bytes or the brokers' --max-disk"},

    [WIRE__HOLD__HOLD_DEAD_LETTER_MISSING] =
        {"dead_letter_missing",
         .cause = "dead letters wait, as the --dead-letter queue has been deleted",
         .remedy = "create it again, or name another"},

    [WIRE__HOLD__HOLD_OLD_FORMAT] = {"old_format",
                                     .cause = "what waits has filled its share of --max-memory, "
                                              "and the cluster's format cannot keep it "
                                              "on disk",
                                     .remedy =
                                         "upgrade every node, and run `shardq upgrade finalize`"},

    [WIRE__HOLD__HOLD_SESSIONS] =
        {"sessions",
         .cause = "new clients are refused, as sessions have filled their share of --max-memory",
         .remedy =
             "have programs reuse and close their clients, or raise the owner's --max-memory"},

    [WIRE__HOLD__HOLD_DAMAGE] = {"damage",
                                 .cause = "something that the queue has stored has no intact copy",
                                 .remedy = "bring back any broker that is down, or give up damaged "
                                           "messages with `shardq queue skip "
                                           "--damaged`"},

    [WIRE__HOLD__HOLD_INDEXING] =
        {"indexing", .cause = "producers are slowed while the owner writes what waits to disk",
         .remedy = "wait, or give the queue more partitions or its owner more --max-memory",
         .throttle = true},

    [WIRE__HOLD__HOLD_SWITCH] =
        {"switch",
         .cause =
             "nothing is handed out, as the queue waits for its leases before a switch to its copy",
         .remedy = "wait, or call the switch off with `shardq queue promote --cancel` at the copy",
         .throttle = true},

    [HOLD_KIND_UNKNOWN] = {"unknown",
                           .cause = "a newer node names a limit that this version does not know",
                           .remedy = "ask again with that version of shardq"},
};
