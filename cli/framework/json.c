#include "cli/framework/json.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/units.h"

static int append_piece(const char *piece, size_t size, void *out)
{
    buffer_append(out, piece, size);
    return 0;
}

void append_json(struct buffer *out, json_t *object)
{
    /* JSON leaves the control codes above 127 as they are, and some terminals obey them. */
    size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(10);
    size_t start = out->size;
    json_dump_callback(memory_must(object), append_piece, out, flags);
    if (memchr(out->data + start, 0xc2, out->size - start)) {
        out->size = start;
        json_dump_callback(object, append_piece, out, flags | JSON_ENSURE_ASCII);
    }
    buffer_append(out, "\n", 1);
    json_decref(object);
}

void write_json(FILE *stream, json_t *object)
{
    struct buffer line = {0};
    append_json(&line, object);
    fwrite(line.data, 1, line.size, stream);
    buffer_free(&line);
}

void print_json(json_t *object)
{
    write_json(stdout, object);
}

void json_set_bytes(json_t *object, const char *name, struct slice bytes)
{
    json_t *string = json_stringn(bytes.size ? (const char *)bytes.data : "", bytes.size);
    if (string)
        json_object_set_new(object, name, string);
    else
        json_object_set_new(object, phrase("%s_base64", name).text, base64_json(bytes));
}

json_t *json_printable(struct slice text)
{
    struct buffer scratch = {0};
    json_t *string = json_string(printable(&scratch, text));
    buffer_free(&scratch);
    return string;
}

void json_set_text(json_t *object, const char *name, const char *text)
{
    json_object_set_new(object, name, json_printable(slice_of_text(text)));
}

void json_set_words(json_t *object, const char *name, struct slice words)
{
    json_t *string = json_stringn(words.size ? (const char *)words.data : "", words.size);
    json_object_set_new(object, name, string ? string : json_printable(words));
}

void json_set_number(json_t *object, const char *name, uint64_t number)
{
    json_object_set_new(object, name, json_integer((json_int_t)number));
}

void json_set_flag(json_t *object, const char *name, bool flag)
{
    json_object_set_new(object, name, json_boolean(flag));
}

json_t *json_set_array(json_t *object, const char *name)
{
    json_t *array = memory_must(json_array());
    json_object_set_new(object, name, array);
    return array;
}
