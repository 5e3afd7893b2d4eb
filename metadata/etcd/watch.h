/* A watch on the cluster's keys, which reports puts as hints. A frozen member's stream would only
 * fall silent, so the watch moves to whichever member answers the calls. */
#pragma once

#include "metadata/etcd/gateway.h"

struct etcd_watch;

/* `gap` is as for metadata_open_etcd(). */
struct etcd_watch *etcd_watch_create(const struct metadata_listener *listener,
                                     void (*gap)(void *context), struct etcd_gateway *gateway);
void etcd_watch_destroy(struct etcd_watch *watch);
