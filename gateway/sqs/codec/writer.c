#include "gateway/sqs/codec/writer.h"

#include "base/invariant.h"
#include "base/text.h"

static const char *escape_of(enum encoding encoding, uint8_t character)
{
    static const char *const escapes[][128] = {
        [ENCODING_JSON] =
            {['"'] = "\\\"", ['\\'] = "\\\\", ['\t'] = "\\t", ['\n'] = "\\n", ['\r'] = "\\r"},
        /* A parser would turn a bare CR into LF. */
        [ENCODING_XML] = {['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['\r'] = "&#xD;"},
    };
    return character < 128 ? escapes[encoding][character] : NULL;
}

static void put_escaped(struct sqs_writer *writer, struct slice text)
{
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        uint8_t first = text.data[at];
        const char *escape = escape_of(writer->encoding, first);
        size_t size = first >= ' ' && first < 128 ? 1 : text_character_size(text_from(text, at));
        if (size && !escape) {
            at += size;
            continue;
        }
        buffer_append(&writer->out, text.data + copied, at - copied);
        append_text(&writer->out, escape ? escape : "\xef\xbf\xbd");
        copied = ++at;
    }
    buffer_append(&writer->out, text_from(text, copied).data, text.size - copied);
}

static void put_value(struct sqs_writer *writer, struct slice text)
{
    if (writer->encoding == ENCODING_JSON)
        append_text(&writer->out, "\"");
    put_escaped(writer, text);
    if (writer->encoding == ENCODING_JSON)
        append_text(&writer->out, "\"");
}

static void put_tag(struct sqs_writer *writer, const char *opener, const char *name)
{
    if (writer->encoding == ENCODING_XML) {
        append_text(&writer->out, opener);
        append_text(&writer->out, name);
        append_text(&writer->out, ">");
    }
}

static struct writer_level *top(struct sqs_writer *writer)
{
    return &writer->levels[writer->depth - 1];
}

static void separate(struct sqs_writer *writer)
{
    if (top(writer)->members++ && writer->encoding == ENCODING_JSON)
        append_text(&writer->out, ",");
}

static void begin_field(struct sqs_writer *writer, const char *name)
{
    separate(writer);
    if (writer->encoding == ENCODING_JSON) {
        append_text(&writer->out, "\"");
        append_text(&writer->out, name);
        append_text(&writer->out, "\":");
    }
}

static void begin_member(struct sqs_writer *writer, struct slice key)
{
    const struct collection_names *names = &top(writer)->names;
    separate(writer);
    put_tag(writer, "<", names->element);
    if (!names->key)
        return;
    put_tag(writer, "<", names->key);
    put_value(writer, key);
    put_tag(writer, "</", names->key);
    append_text(&writer->out, writer->encoding == ENCODING_JSON ? ":" : "<Value>");
}

static void end_member(struct sqs_writer *writer)
{
    if (top(writer)->names.key)
        put_tag(writer, "</", "Value");
    put_tag(writer, "</", top(writer)->names.element);
}

static void push(struct sqs_writer *writer, struct writer_level level)
{
    INVARIANT(writer->depth < WRITER_DEPTH);
    writer->levels[writer->depth++] = level;
    if (writer->encoding == ENCODING_JSON)
        append_text(&writer->out, level.collection && !level.names.key ? "[" : "{");
}

void writer_open(struct sqs_writer *writer, const char *name)
{
    if (writer->depth)
        begin_field(writer, name);
    else if (writer->encoding == ENCODING_XML)
        append_text(&writer->out, "<?xml version=\"1.0\"?>");
    put_tag(writer, "<", name);
    if (!writer->depth && writer->encoding == ENCODING_XML) {
        writer->out.size--;
        append_text(&writer->out, " xmlns=\"http://queue.amazonaws.com/doc/2012-11-05/\">");
    }
    push(writer, (struct writer_level){.names.element = name});
}

void writer_open_collection(struct sqs_writer *writer, struct collection_names names)
{
    size_t opened_at = writer->out.size;
    begin_field(writer, names.name);
    push(writer, (struct writer_level){.names = names, .collection = true, .opened_at = opened_at});
}

void writer_open_member(struct sqs_writer *writer, struct slice key)
{
    begin_member(writer, key);
    push(writer, (struct writer_level){0});
}

void writer_close(struct sqs_writer *writer)
{
    INVARIANT(writer->depth);
    const struct writer_level *level = &writer->levels[--writer->depth];
    if (level->collection && !level->members && !level->names.even_if_empty) {
        writer->out.size = level->opened_at;
        top(writer)->members--;
    } else if (writer->encoding == ENCODING_JSON) {
        append_text(&writer->out, level->collection && !level->names.key ? "]" : "}");
    } else if (!level->names.element) {
        end_member(writer);
    } else if (!level->collection) {
        put_tag(writer, "</", level->names.element);
    }
}

void writer_text(struct sqs_writer *writer, const char *name, struct slice text)
{
    begin_field(writer, name);
    put_tag(writer, "<", name);
    put_value(writer, text);
    put_tag(writer, "</", name);
}

void writer_literal(struct sqs_writer *writer, const char *name, struct slice text)
{
    begin_field(writer, name);
    put_tag(writer, "<", name);
    buffer_append(&writer->out, text.data, text.size);
    put_tag(writer, "</", name);
}

void writer_member(struct sqs_writer *writer, struct slice key, struct slice text)
{
    begin_member(writer, key);
    put_value(writer, text);
    end_member(writer);
}
