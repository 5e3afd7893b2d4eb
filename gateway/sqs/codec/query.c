/* Reads the Query encoding into parameters. It is a form whose names are paths:
 *
 *   AttributeName.1=All                              {"AttributeNames": ["All"]}
 *   Attribute.1.Name=Policy&Attribute.1.Value=x      {"Attributes": {"Policy": "x"}}
 *
 * The paths are first made into a tree as they stand, and that is then given the JSON shape. */
#include "gateway/sqs/codec/params.h"

#include "base/memory.h"

#include <utlist.h>

#define TOO_MANY "it has too many parameters"

static const struct collection {
    const char *query_name;
    const char *json_name;
    const char *key; /* if it is a map */
} collections[] = {
    {"Attribute", "Attributes", "Name"},
    {"AttributeName", "AttributeNames", NULL},
    {"ChangeMessageVisibilityBatchRequestEntry", "Entries", NULL},
    {"DeleteMessageBatchRequestEntry", "Entries", NULL},
    {"MessageAttribute", "MessageAttributes", "Name"},
    {"MessageAttributeName", "MessageAttributeNames", NULL},
    {"MessageSystemAttribute", "MessageSystemAttributes", "Name"},
    {"MessageSystemAttributeName", "MessageSystemAttributeNames", NULL},
    {"SendMessageBatchRequestEntry", "Entries", NULL},
    {"Tag", "Tags", "Key"},
    {"TagKey", "TagKeys", NULL},
};

static struct param *find_or_add(struct params *params, struct param *parent, struct slice name)
{
    /* SDKs write a member's parts together, so the last member is the likeliest. */
    if (parent->last && slice_equal(parent->last->name, name))
        return parent->last;
    for (struct param *member = parent->first; member; member = member->next)
        if (slice_equal(member->name, name))
            return member;
    return params_add(params, parent, name);
}

static const char *add_pair(struct params *params, struct slice path, struct slice value)
{
    struct param *param = &params->root;
    for (int depth = 0; path.size; depth++) {
        if (depth == PARAMS_DEPTH)
            return "a parameter's name has too many parts";
        param = find_or_add(params, param, text_cut(&path, '.'));
        if (!param)
            return TOO_MANY;
    }
    param->text = value;
    return NULL;
}

const char *params_read_query(struct params *params, uint8_t *input, size_t size)
{
    const char *error = NULL;
    struct slice rest = {input, size};
    for (size_t pairs = 0; rest.size && !error; pairs++) {
        struct slice value = text_cut(&rest, '&');
        struct slice path = text_cut(&value, '=');
        if (pairs == PARAMS_MOST)
            return TOO_MANY;
        if (!text_unescape_url(&path) || !text_unescape_url(&value))
            return "a % in it is not followed by two hexadecimal digits";
        error = add_pair(params, path, value);
    }
    return error;
}

static int by_number(const struct param *a, const struct param *b)
{
    if (a->name.size != b->name.size)
        return a->name.size < b->name.size ? -1 : 1;
    return memcmp(a->name.data, b->name.data, a->name.size);
}

/* A sole member may go without its number. */
static bool number_sole_member(struct params *params, struct param *param)
{
    uint64_t number;
    if (param->first ? text_to_number(param->first->name, &number) : !param->text.size)
        return true;
    struct param sole = *param;
    *param = (struct param){.name = sole.name, .next = sole.next};
    struct param *member = params_add(params, param, TEXT("1"));
    if (member)
        *member = (struct param){TEXT("1"), sole.text, sole.first, sole.last, NULL, sole.count};
    return member != NULL;
}

static const char *shape(struct params *params, struct param *parent);

static const char *shape_collection(struct params *params, struct param *param,
                                    const struct collection *collection)
{
    uint64_t number;
    if (!number_sole_member(params, param))
        return TOO_MANY;
    for (const struct param *member = param->first; member; member = member->next)
        if (!text_to_number(member->name, &number))
            return "the members of a list or map must be numbered, as in Attribute.1.Name";
    LL_SORT(param->first, by_number);
    param->name = slice_of_text(collection->json_name);
    for (struct param *member = param->first; member; member = member->next) {
        struct param *next = member->next;
        struct slice name = {0};
        if (collection->key) {
            name = param_text(member, collection->key);
            const struct param *value = param_find(member, "Value");
            *member = value ? *value : (struct param){0};
        }
        member->name = name;
        member->next = next;
        const char *error = shape(params, member);
        if (error)
            return error;
    }
    return NULL;
}

static const char *shape(struct params *params, struct param *parent)
{
    const char *error = NULL;
    for (struct param *param = parent->first; param && !error; param = param->next) {
        for (size_t i = 0; i < COUNT_OF(collections); i++) {
            if (text_is(param->name, collections[i].query_name) ||
                text_is(param->name, collections[i].json_name)) {
                error = shape_collection(params, param, &collections[i]);
                break;
            }
        }
    }
    return error;
}

const char *params_shape_query(struct params *params)
{
    return shape(params, &params->root);
}
