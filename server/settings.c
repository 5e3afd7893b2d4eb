#include "server/settings.h"

#include "server/log.h"

#include <stdio.h>
#include <unistd.h>

static bool read_address(struct address *address, const char *flag, const char *text)
{
    return address_parse(address, text) ||
           LOG_FAILURE("%s '%s' is not an address. Write HOST:PORT, such as 127.0.0.1:7470 or "
                       "[::1]:7470.",
                       flag, text);
}

static bool check_advertise(const char *flag, const char *text)
{
    struct address address;
    if (!text)
        return true;
    if (!read_address(&address, flag, text))
        return false;
    return (address.port && !address_is_wildcard(&address)) ||
           LOG_FAILURE("%s '%s' is not an address that others can connect to. Name this "
                       "machine's host and port.",
                       flag, text);
}

static bool read_kafka(struct settings *settings)
{
    const struct server_config *config = &settings->config;
    if (!config->kafka)
        return !config->kafka_advertise ||
               LOG_FAILURE("--kafka-advertise needs a port to advertise. Add --kafka HOST:PORT.");
    return read_address(&settings->kafka, "--kafka", config->kafka) &&
           check_advertise("--kafka-advertise", config->kafka_advertise);
}

static bool check_name(const char *flag, const char *name)
{
    return !name || name_valid((const uint8_t *)name, strlen(name)) ||
           LOG_FAILURE("%s '%s' is not a valid name. Use " NAME_RULE, flag, name);
}

static bool check_account(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return (digits == strlen(SERVER_DEFAULT_SQS_ACCOUNT) && !text[digits]) ||
           LOG_FAILURE("--sqs-account '%s' is not an account's id. Write 12 digits.", text);
}

static bool check_standalone(const struct server_config *config)
{
    if (config->replicas > 1)
        return LOG_FAILURE("a standalone node keeps one replica. For --replicas %u, start that "
                           "many nodes with --etcd URL.",
                           config->replicas);
    return (config->broker && config->sequencer) ||
           LOG_FAILURE("a standalone node needs both roles. Leave out --roles, or add --etcd URL.");
}

/* Empty text counts as not set, because that is what an unset variable in a unit file gives. */
static const char *text_or(const char *text, const char *otherwise)
{
    return text && *text ? text : otherwise;
}

bool settings_read(struct settings *settings, const struct server_config *config)
{
    *settings = (struct settings){.config = *config};
    struct server_config *own = &settings->config;
    own->data = text_or(own->data, SERVER_DEFAULT_DATA);
    own->etcd.cluster = text_or(own->etcd.cluster, SERVER_DEFAULT_CLUSTER);
    own->sqs_account = text_or(own->sqs_account, SERVER_DEFAULT_SQS_ACCOUNT);
    own->advertise = text_or(own->advertise, NULL);
    own->kafka = text_or(own->kafka, NULL);
    own->kafka_advertise = text_or(own->kafka_advertise, NULL);
    own->etcd.endpoints = text_or(own->etcd.endpoints, NULL);
    own->node_id = text_or(own->node_id, NULL);
    own->zone = text_or(own->zone, NULL);
    if (!own->broker && !own->sequencer)
        own->broker = own->sequencer = true;
    if (!own->scrub_interval_ms)
        own->scrub_interval_ms = SERVER_DEFAULT_SCRUB_INTERVAL_MS;
    return read_address(&settings->listen, "--listen", text_or(own->listen, DEFAULT_SERVER)) &&
           read_address(&settings->http, "--http", text_or(own->http, SERVER_DEFAULT_HTTP)) &&
           check_advertise("--advertise", own->advertise) && read_kafka(settings) &&
           check_account(own->sqs_account) && check_name("--node-id", own->node_id) &&
           check_name("--zone", own->zone) && (own->etcd.endpoints || check_standalone(own));
}

void settings_name(struct settings *settings)
{
    struct address address = settings->listen;
    if (settings->config.advertise)
        address_parse(&address, settings->config.advertise);
    else if (address_is_wildcard(&address))
        gethostname(address.host, sizeof(address.host) - 1);
    address_format(&address, settings->advertised);

    struct address kafka = settings->kafka;
    if (settings->config.kafka_advertise)
        address_parse(&kafka, settings->config.kafka_advertise);
    else if (address_is_wildcard(&kafka))
        memcpy(kafka.host, address.host, sizeof(kafka.host));
    if (settings->config.kafka)
        address_format(&kafka, settings->kafka_advertised);

    /* The default id comes from the address, which is unique and survives a wiped disk. */
    char *id = settings->default_node_id;
    if (settings->config.etcd.endpoints)
        snprintf(id, sizeof(settings->default_node_id), "%.74s-%u", address.host, address.port);
    else
        snprintf(id, sizeof(settings->default_node_id), "standalone");
    for (; *id; id++)
        if (!name_valid((const uint8_t *)id, 1))
            *id = '_';
}
