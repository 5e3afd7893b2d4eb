#include "cluster/catalog/warnings.h"

#include "proto/binary.h"
#include "proto/settings.h"

static bool names(const Wire__PutQueue *put, const char *setting)
{
    uint32_t number = setting_field_number(setting_named(setting));
    for (size_t i = 0; i < put->n_fields; i++)
        if (put->fields[i] == number)
            return true;
    return false;
}

static bool drops_expired(const Wire__Settings *settings)
{
    return settings->ttl_ms && !settings->dead_letter.len;
}

static bool takes_dead_letters(const struct catalog *catalog, struct slice name)
{
    for (const struct queue_entry *entry = catalog->queues; entry; entry = entry->hh.next)
        if (slice_equal(binary_slice(entry->record->queue->settings->dead_letter), name))
            return true;
    return false;
}

void warnings_add(Wire__Response *response, struct arena *arena, const struct catalog *catalog,
                  const Wire__PutQueue *put, const Wire__Settings *settings, bool ttl_shortened)
{
    uint64_t ttl_ms = settings->ttl_ms;
    const Wire__Queue *dead = settings->dead_letter.len
                                  ? catalog_live_queue(catalog, binary_slice(settings->dead_letter))
                                  : NULL;
    bool may_drop = drops_expired(settings) && (names(put, "ttl_ms") || names(put, "dead_letter"));
    const struct {
        const char *one, *other;
        bool holds;
        const char *warning;
    } rules[] = {
        {"ttl_ms", "delay_ms", ttl_ms && settings_delay_ms(settings) >= ttl_ms,
         "--delay is not shorter than --ttl, so a message with that delay expires before it can be "
         "delivered"},
        {"ttl_ms", "ttl_ms", ttl_shortened,
         "the shorter --ttl applies to stored messages too, so one that is older, or is delayed "
         "past that age, expires"},
        {"ttl_ms", "paused", ttl_ms && settings->paused,
         "messages go on expiring by --ttl while the queue is paused"},
        {"ttl_ms", "lease_ms", ttl_ms && settings->lease_ms >= ttl_ms,
         "--lease is not shorter than --ttl, so a message whose worker dies expires, and is not "
         "delivered again"},
        {"ttl_ms", "retain_ms", ttl_ms && settings->retain_ms > ttl_ms,
         "--retain is longer than --ttl, so `group seek` cannot bring back all that is retained"},
        {"ttl_ms", "dedup_window_ms",
         ttl_ms && settings->dedup_window_ms > greater(ttl_ms, DEFAULT_DEDUP_WINDOW_MS),
         "--dedup-window is longer than --ttl, so a message that has expired cannot be sent again "
         "under its dedup id until the window ends"},
        {"ttl_ms", "tenant_rate", ttl_ms && settings->tenant_rate,
         "messages go on expiring by --ttl while --tenant-rate holds them back"},
        {"max_deliveries", "dead_letter", settings->max_deliveries && !settings->dead_letter.len,
         "with --max-deliveries and no --dead-letter, a message that is out of deliveries stays, "
         "and holds up its key, until `queue skip`"},
        {"dead_letter", "dead_letter", dead && drops_expired(dead->settings),
         "its dead-letter queue has a --ttl, so dead letters that are left there are given up"},
        {"ttl_ms", "dead_letter", may_drop && takes_dead_letters(catalog, binary_slice(put->name)),
         "it is a dead-letter queue, so dead letters that reach its --ttl are given up"},
    };
    response->warnings = memory_must(arena_allocate(arena, COUNT_OF(rules) * sizeof(char *)));
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].holds && (names(put, rules[i].one) || names(put, rules[i].other)))
            response->warnings[response->n_warnings++] = (char *)rules[i].warning;
}
