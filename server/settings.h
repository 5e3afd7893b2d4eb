/* A server's settings, checked and with their defaults, and the names that follow from them. */
#pragma once

#include "proto/limits.h"
#include "server/net/address.h"
#include "server/server.h"

struct settings {
    struct server_config config;
    struct address listen;
    struct address http;
    struct address kafka; /* if config.kafka is set */

    /* After settings_name(). */
    char advertised[ADDRESS_TEXT_BYTES];
    char kafka_advertised[ADDRESS_TEXT_BYTES]; /* empty without a Kafka port */
    char default_node_id[LIMIT_NAME_BYTES + 1];
};

/* False, with the reason logged, if a setting is wrong. */
bool settings_read(struct settings *settings, const struct server_config *config);

/* Call it once `listen` and `kafka` have their real ports. */
void settings_name(struct settings *settings);
