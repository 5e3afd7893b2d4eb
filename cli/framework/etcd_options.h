/* The options by which a command reaches etcd. */
#pragma once

#include "cli/framework/options.h"
#include "server/server.h"

// clang-format off
#define ETCD_OPTIONS(purpose) \
    {"etcd", OPTION_TEXT, "URL,...", .help = (purpose)}, \
    {"cluster", OPTION_NAME, .help = "the cluster's name within etcd", \
     .default_value = SERVER_DEFAULT_CLUSTER}, \
    {"etcd-ca", OPTION_TEXT, "FILE", .help = "the authority that signs etcd's certificates"}, \
    {"etcd-cert", OPTION_TEXT, "FILE", .help = "a client certificate for etcd"}, \
    {"etcd-key", OPTION_TEXT, "FILE", .help = "its private key"}, \
    {"etcd-user", OPTION_TEXT, "NAME", .help = "a user of etcd"}, \
    {"etcd-password", OPTION_SECRET, "TEXT", .help = "its password; refused as a flag"}, \
    {"etcd-password-file", OPTION_TEXT, "FILE", .help = "a file that holds that password"}
// clang-format on

static inline struct metadata_etcd_config etcd_options_read(const struct invocation *call)
{
    return (struct metadata_etcd_config){
        .endpoints = option_text(call, "etcd"),
        .cluster = option_text(call, "cluster"),
        .ca_file = option_text(call, "etcd-ca"),
        .cert_file = option_text(call, "etcd-cert"),
        .key_file = option_text(call, "etcd-key"),
        .user = option_text(call, "etcd-user"),
        .password = option_text(call, "etcd-password"),
    };
}
