#include "gateway/http/fields.h"

#include "json/values.h"

#include <inttypes.h>

static bool add_field(struct api_job *job, struct slice name, struct json_value value)
{
    for (size_t i = 0; i < job->field_count; i++)
        if (slice_equal(job->fields[i].name, name))
            return api_fail(job, API_INVALID, "\"%.*s\" is given twice", QUOTED(name));
    if (job->field_count == API_MOST_FIELDS)
        return api_fail(job, API_INVALID, "the request has more fields than any route takes");
    job->fields[job->field_count++] = (struct api_field){name, value, false};
    return true;
}

static bool read_query(struct api_job *job, const char *query)
{
    for (struct slice rest = text_copy(&job->arena, slice_of_text(query)); rest.size;) {
        struct slice value = text_cut(&rest, '&');
        struct slice name = text_cut(&value, '=');
        if (!text_unescape_url(&name) || !text_unescape_url(&value))
            return api_fail(job, API_INVALID, "the query has a %% without two hexadecimal digits");
        if (name.size && !add_field(job, name, (struct json_value){VALUE_STRING, value}))
            return false;
    }
    return true;
}

/* By its byte order mark, as PowerShell's `>` writes it. */
static bool is_utf16(const struct http_request *request)
{
    return request->body_size >= 2 &&
           (memcmp(request->body, "\xff\xfe", 2) == 0 || memcmp(request->body, "\xfe\xff", 2) == 0);
}

/* The Content-Type is ignored, because curl calls any body a form. What keeps a browser's forms out
 * is sites.c. */
static bool read_body(struct api_job *job, const struct http_request *request)
{
    if (!request->body_size)
        return true;
    if (is_utf16(request))
        return api_fail(job, API_INVALID, "the body is in UTF-16; save it as UTF-8");
    struct json_value document, value;
    size_t error_at;
    const char *wrong = json_parse(request->body, request->body_size, &document, &error_at);
    if (wrong)
        return api_fail(job, API_INVALID, "the body cannot be read at byte %zu: %s", error_at + 1,
                        wrong);
    if (document.kind != VALUE_OBJECT)
        return api_fail(job, API_INVALID, "the body must be a JSON object");
    struct json_reader members = json_members(document);
    for (struct slice name; json_next(&members, &name, &value);)
        if (!add_field(job, name, value))
            return false;
    return true;
}

bool fields_read(struct api_job *job, const struct http_request *request, bool from_query)
{
    job->fields_in_query = from_query;
    if (from_query)
        return read_query(job, request->query);
    /* To pass over "?group=G" would, for one, turn the purge of a group into that of all. */
    if (*request->query)
        return api_fail(job, API_INVALID, "a %s takes its fields as a JSON body, not in the query",
                        request->method);
    return read_body(job, request);
}

struct json_value field_value(struct api_job *job, const char *name)
{
    for (struct api_field *field = job->fields; field < job->fields + job->field_count; field++) {
        if (text_is(field->name, name)) {
            field->known = true;
            return field->value;
        }
    }
    return (struct json_value){0};
}

bool field_given(struct api_job *job, const char *name)
{
    return field_value(job, name).kind != VALUE_NULL;
}

static bool check(struct api_job *job, const char *name, const char *wrong)
{
    return !wrong || api_fail(job, API_INVALID, "\"%s\" %s", name, wrong);
}

uint64_t field_number(struct api_job *job, const char *name, struct number_rule rule)
{
    struct json_value value = field_value(job, name);
    if (value.kind == VALUE_NULL)
        return rule.absent;
    struct slice digits = value.text;
    /* Some languages write every number with a fraction. */
    digits.size -= text_ends(digits, ".0") ? strlen(".0") : 0;
    uint64_t number;
    if ((value.kind == VALUE_NUMBER || job->fields_in_query) && text_to_number(digits, &number) &&
        number >= rule.least && number <= rule.most)
        return number;
    api_fail(job, API_INVALID, "\"%s\" must be a whole number from %" PRIu64 " to %" PRIu64 "%s",
             name, rule.least, rule.most,
             value.kind == VALUE_STRING && !job->fields_in_query ? ", not in quotes" : "");
    return rule.absent;
}

bool field_flag(struct api_job *job, const char *name)
{
    struct json_value value = field_value(job, name);
    if (value.kind == VALUE_FLAG)
        return text_is(value.text, "true");
    check(job, name, value.kind == VALUE_NULL ? NULL : "must be true or false");
    return false;
}

uint64_t field_duration(struct api_job *job, const char *name, uint64_t most_ms)
{
    struct json_value value = field_value(job, name);
    uint64_t duration_ms = 0;
    if (value.kind == VALUE_NULL || !check(job, name, value_read_duration(value, &duration_ms)))
        return 0;
    if (duration_ms <= most_ms)
        return duration_ms;
    api_fail(job, API_INVALID, "\"%s\" may be at most %" PRIu64 " seconds", name, most_ms / 1000);
    return 0;
}

struct slice field_text(struct api_job *job, const char *name, size_t most_bytes)
{
    struct json_value value = field_value(job, name);
    struct slice text = {0};
    if (value.kind != VALUE_NULL)
        check(job, name, value_read_text(value, &text));
    if (text.size <= most_bytes)
        return text;
    api_fail(job, API_INVALID, "\"%s\" may have at most %zu bytes", name, most_bytes);
    return (struct slice){0};
}

ProtobufCBinaryData field_name(struct api_job *job, const char *name)
{
    struct slice text = field_text(job, name, SIZE_MAX);
    if (field_given(job, name) && !name_valid(text.data, text.size))
        check(job, name, "must be " NAME_RULE);
    return binary_of(text);
}

bool field_list(struct api_job *job, const char *name, struct json_reader *members)
{
    struct json_value value = field_value(job, name);
    if (value.kind != VALUE_ARRAY)
        return check(job, name, "is required, and must be a list");
    *members = json_members(value);
    return true;
}

uint32_t field_count(struct api_job *job, uint32_t absent, uint32_t most)
{
    return (uint32_t)field_number(job, "count", (struct number_rule){1, most, absent});
}

void field_partition(struct api_job *job, struct client_request *call)
{
    call->pinned = field_given(job, "partition");
    call->partition = (uint32_t)field_number(job, "partition",
                                             (struct number_rule){.most = LIMIT_PARTITIONS - 1});
}

bool field_check_partition(struct api_job *job, bool given)
{
    return given || job->shape.partitions == 1 ||
           api_fail(job, API_INVALID,
                    "the queue has several partitions, each with seq_ids of its own; add "
                    "\"partition\"");
}

static bool read_key(struct api_job *job, ProtobufCBinaryData *key)
{
    struct json_value encoded = field_value(job, "key_base64");
    struct slice bytes = field_text(job, "key", LIMIT_KEY_BYTES);
    bool plain = field_given(job, "key");
    if (encoded.kind != VALUE_NULL)
        check(job, "key_base64",
              plain ? "cannot be given with \"key\""
                    : value_read_base64(encoded, &job->arena, &bytes));
    *key = binary_of(bytes);
    return plain || encoded.kind != VALUE_NULL;
}

unsigned field_selector(struct api_job *job, Wire__Selector *selector)
{
    wire__selector__init(selector);
    selector->seq = field_number(job, "seq", (struct number_rule){1, MOST_EXACT_NUMBER, 0});
    if (read_key(job, &selector->key))
        selector->keyed_case = WIRE__SELECTOR__KEYED_KEY;
    selector->origin_group = field_name(job, "origin_group");
    selector->text = binary_of(field_text(job, "text", LIMIT_REASON_BYTES));
    /* An empty text would match every message, which a script with an unset variable never means.
     */
    if (field_given(job, "text") && !selector->text.len)
        check(job, "text", "must not be empty");
    return (selector->seq != 0) + (selector->keyed_case != 0) + (selector->origin_group.len != 0) +
           (selector->text.len != 0);
}
