/* Writes a result as JSON or as XML from the same calls, so that each action describes its result
 * only once. That is why SQS does not write with Jansson. The document is well formed whatever
 * bytes it is given: those that are not text become U+FFFD. */
#pragma once

#include "gateway/sqs/codec/text.h"

enum encoding {
    ENCODING_JSON,
    ENCODING_XML,
};

/* A list or map. XML has no element for the whole, and repeats `element` for each member. */
struct collection_names {
    const char *name;
    const char *element;
    const char *key; /* if it is a map: the element that holds a member's name */
    bool even_if_empty;
};

enum {
    WRITER_DEPTH = 8
};

/* Start it as {.encoding = encoding}, and free `out`. */
struct sqs_writer {
    enum encoding encoding;
    struct buffer out;
    size_t depth;
    struct writer_level {
        struct collection_names names; /* only `element` is set in a structure */
        bool collection;
        size_t opened_at;
        size_t members;
    } levels[WRITER_DEPTH];
};

/* A structure: the document itself, or a field. In JSON the document has no name. */
void writer_open(struct sqs_writer *writer, const char *name);
void writer_open_collection(struct sqs_writer *writer, struct collection_names names);
/* A structure that is a member of the open collection. `key` is for a map. */
void writer_open_member(struct sqs_writer *writer, struct slice key);
void writer_close(struct sqs_writer *writer);

/* Fields of the open structure. */
void writer_text(struct sqs_writer *writer, const char *name, struct slice text);
/* A number or a boolean. */
void writer_literal(struct sqs_writer *writer, const char *name, struct slice text);

/* A member of the open collection that is only text. */
void writer_member(struct sqs_writer *writer, struct slice key, struct slice text);
