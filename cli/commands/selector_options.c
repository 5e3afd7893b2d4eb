#include "cli/commands/selector_options.h"

#include "cli/framework/options.h"

shardq_selector selector_of_options(const struct invocation *call, const char *failed_in)
{
    const char *key = option_text(call, "key");
    return (shardq_selector){
        .seq = option_number(call, "seq"),
        .partition = (uint32_t)option_number(call, "partition"),
        .has_partition = option_given(call, "partition"),
        .key = {key, key ? strlen(key) : 0},
        .failed_in = option_text(call, failed_in),
    };
}

bool selector_has_condition(const shardq_selector *selector)
{
    return selector->seq || selector->has_partition || selector->key.data || selector->failed_in ||
           selector->text.size;
}
