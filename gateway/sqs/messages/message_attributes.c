#include "gateway/sqs/messages/message_attributes.h"

#include <strings.h>
#include <sys/param.h>

enum {
    NAME_CHARACTERS = 256, /* the limit of a name, and of a type */
    NUMBER_DIGITS = 38,
};

static bool has_prefix_in_any_case(struct slice name, const char *prefix)
{
    return text_is_in_any_case((struct slice){name.data, MIN(name.size, strlen(prefix))}, prefix);
}

static bool name_allowed(struct slice name)
{
    return name.size && text_is_word_in_any_script(name, "_-.") &&
           text_characters(name) <= NAME_CHARACTERS && !text_begins(name, ".") &&
           !text_ends(name, ".") && !memmem(name.data, name.size, "..", 2) &&
           !has_prefix_in_any_case(name, "AWS.") && !has_prefix_in_any_case(name, "Amazon.");
}

/* A type may have a label of the application's own, as in Number.float. */
static bool has_type(const struct attribute *attribute, const char *base)
{
    struct slice type = attribute->type;
    return text_is(text_cut(&type, '.'), base);
}

static bool type_allowed(const struct attribute *attribute)
{
    return (has_type(attribute, "String") || has_type(attribute, "Number") ||
            has_type(attribute, "Binary")) &&
           text_valid(attribute->type) && text_characters(attribute->type) <= NAME_CHARACTERS;
}

/* SQS's numbers have up to 38 significant digits, and are from 1e-128 to 1e126 in size. */
static bool is_number(struct arena *arena, struct slice text)
{
    const char *start = (const char *)text_copy(arena, text).data;
    char *end;
    double size = strtod(start, &end);
    size = size < 0 ? -size : size;
    size_t digits = 0, significant = 0;
    for (const char *at = start + strspn(start, "+-0."); *at && !strchr("eE", *at); at++) {
        digits += *at != '.';
        significant = *at > '0' ? digits : significant;
    }
    return strspn(start, "0123456789+-.eE") == text.size && end > start && !*end &&
           significant <= NUMBER_DIGITS && (!significant || (size >= 1e-128 && size <= 1e126));
}

/* Returns NULL, or what is wrong with the attribute. */
static const char *read_attribute(struct arena *arena, const struct param *member,
                                  struct attribute *attribute)
{
    *attribute = (struct attribute){.name = member->name, .type = param_text(member, "DataType")};
    bool binary = has_type(attribute, "Binary");
    attribute->value = param_text(member, binary ? "BinaryValue" : "StringValue");
    if (!name_allowed(attribute->name))
        return "its name must be 1 to 256 letters, digits, underscores, hyphens and inner single "
               "periods, and may not begin with AWS. or Amazon.";
    if (!type_allowed(attribute))
        return "its DataType must be String, Number or Binary, with an optional .label, in at most "
               "256 characters";
    if (param_members(member, "StringListValues") || param_members(member, "BinaryListValues") ||
        param_find(member, "StringListValue") || param_find(member, "BinaryListValue"))
        return "SQS has no lists of values";
    if (!attribute->value.size || param_text(member, binary ? "StringValue" : "BinaryValue").size)
        return binary ? "it needs a BinaryValue that is not empty, and no other value"
                      : "it needs a StringValue that is not empty, and no other value";
    if (binary)
        return text_from_base64(arena, attribute->value, &attribute->value)
                   ? NULL
                   : "its BinaryValue is not base64";
    if (!text_valid(attribute->value))
        return "its value has a character that SQS does not allow; make it Binary";
    if (has_type(attribute, "Number") && !is_number(arena, attribute->value))
        return "its value must be a number of at most 38 digits, from 1e-128 to 1e126 in size";
    return NULL;
}

bool attribute_read(struct arena *arena, const struct param *member, struct attribute *attribute,
                    struct sqs_error *error)
{
    const char *problem = read_attribute(arena, member, attribute);
    return !problem ||
           ERROR_SET(error, arena, ERROR_INVALID_PARAMETER_VALUE,
                     "The message attribute '%.*s' is invalid: %s.", QUOTED(member->name), problem);
}

void attribute_write(struct sqs_job *job, const struct attribute *attribute)
{
    writer_open_member(job->writer, attribute->name);
    if (has_type(attribute, "Binary"))
        writer_text(job->writer, "BinaryValue", text_to_base64(&job->arena, attribute->value));
    else
        writer_text(job->writer, "StringValue", attribute->value);
    writer_text(job->writer, "DataType", attribute->type);
    writer_close(job->writer);
}

shardq_header attribute_to_header(struct arena *arena, const struct attribute *attribute)
{
    struct slice name = attribute->name;
    if (!text_is(attribute->type, "String"))
        name = text_format(arena, "%.*s:%.*s", (int)name.size, (const char *)name.data,
                           (int)attribute->type.size, (const char *)attribute->type.data);
    return (shardq_header){{name.data, name.size}, {attribute->value.data, attribute->value.size}};
}

bool attribute_of_header(struct slice name, struct slice value, struct attribute *attribute)
{
    attribute->name = text_cut(&name, ':');
    attribute->value = value;
    attribute->type = name.size ? name : TEXT("String");
    if (!name_allowed(attribute->name) || !type_allowed(attribute) || !value.size)
        return false;
    if (!has_type(attribute, "Binary") && !text_valid(value))
        attribute->type = TEXT("Binary");
    return true;
}

static int compare_names(struct slice a, struct slice b)
{
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

size_t attributes_sort(struct attribute *attributes, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct attribute next = attributes[i];
        size_t at = 0;
        while (at < kept && compare_names(attributes[at].name, next.name) < 0)
            at++;
        if (at < kept && slice_equal(attributes[at].name, next.name))
            continue;
        memmove(attributes + at + 1, attributes + at, (kept++ - at) * sizeof(next));
        attributes[at] = next;
    }
    return kept;
}

static void add_sized(struct digest *md5, struct slice bytes)
{
    uint32_t size = htobe32((uint32_t)bytes.size);
    digest_add(md5, (struct slice){(const uint8_t *)&size, sizeof(size)});
    digest_add(md5, bytes);
}

struct slice attributes_md5(struct sqs_job *job, const struct attribute *attributes, size_t count)
{
    struct digest *md5 = &job->gateway->md5;
    for (const struct attribute *attribute = attributes; count--; attribute++) {
        add_sized(md5, attribute->name);
        add_sized(md5, attribute->type);
        digest_add(md5, has_type(attribute, "Binary") ? TEXT("\2") : TEXT("\1"));
        add_sized(md5, attribute->value);
    }
    return digest_finish(md5, &job->arena);
}
