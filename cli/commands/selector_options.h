/* The options with which peek, queue skip and queue redrive choose messages. */
#pragma once

#include "cli/framework/command.h"
#include "client/shardq.h"

#include <stdint.h>

// clang-format off
#define SEQ_OPTION(variable_name) \
    {"seq", OPTION_NUMBER, "SEQ_ID", .help = "only this message", .least = 1, .most = INT64_MAX, \
     .variable = (variable_name)}
// clang-format on

/* Reads --seq, --partition and --key, and as `failed_in` the option of that name. */
shardq_selector selector_of_options(const struct invocation *call, const char *failed_in);
bool selector_has_condition(const shardq_selector *selector);
