/* Keys, values and numbers as etcd's JSON gateway spells them: bytes in base64, integers as
 * strings, and whatever is zero or false left out. The gateway ignores a field that it does not
 * know, so every field that shardq sends is checked by a test against a real etcd. */
#pragma once

#include "base/base64.h"
#include "metadata/backend.h"

#include <jansson.h>

/* json_pack() that aborts when out of memory. */
#define JSON(...) ((json_t *)memory_must(json_pack(__VA_ARGS__)))

json_t *etcd_json_key(const char *prefix, const char *key);
json_t *etcd_json_number(uint64_t number);

/* A request's "key" and "range_end": all under `prefix`, or those past `after_key` if not NULL. */
json_t *etcd_json_range(const char *prefix, const char *after_key);

void etcd_json_append(json_t *array, json_t *taken);
void etcd_json_set(json_t *object, const char *field, json_t *taken);

/* Takes the value. The text is the caller's to free. */
char *etcd_json_print(json_t *taken);

uint64_t etcd_json_read_number(const json_t *object, const char *field);
/* The store's revision, from a response's header. */
uint64_t etcd_json_read_revision(const json_t *response);

/* These add one key-value, or those of a range's response. False if one is malformed. */
bool etcd_json_read_item(const char *prefix, const json_t *key_value, struct item_list *items);
bool etcd_json_read_items(const char *prefix, const json_t *range, struct item_list *items);

#define ETCD_MALFORMED "etcd's answer is malformed: check that the endpoints are etcd 3.4 or later"
