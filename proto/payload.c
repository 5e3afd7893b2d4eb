#include "proto/payload.h"

void payload_release(struct payload *payload)
{
    if (!payload || atomic_fetch_sub(&payload->holders, 1) > 1)
        return;
    free(payload->bytes.data);
    free(payload);
}

void payloads_release(struct payloads *payloads)
{
    for (size_t i = 0; i < payloads->count; i++)
        payload_release(payloads->items[i]);
    free(payloads->items);
    *payloads = (struct payloads){0};
}
