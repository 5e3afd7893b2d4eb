#include "cli/output.h"

#include "base/memory.h"
#include "cli/options.h"

#include <locale.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

void report(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return;
    struct buffer line = {0};
    append_printable(&line, slice_of_text(text), false);
    fprintf(stderr, "shardq: %.*s\n", (int)line.size, (const char *)line.data);
    buffer_free(&line);
    free(text);
}

bool confirm(const struct invocation *call, const char *question)
{
    if (option_switch(call, "yes") || !isatty(STDIN_FILENO))
        return true;
    fprintf(stderr, "%s [y/N] ", question);
    char answer[16] = "";
    if (fgets(answer, sizeof answer, stdin))
        answer[strcspn(answer, " \r\n")] = 0;
    if (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0)
        return true;
    report("nothing was changed");
    return false;
}

void append_printable(struct buffer *out, struct slice text, bool keep_layout)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    for (size_t at = 0; at < text.size;) {
        wchar_t character = 0;
        size_t size =
            mbrtowc(&character, (const char *)text.data + at, text.size - at, &(mbstate_t){0});
        bool layout = keep_layout && (character == '\n' || character == '\t');
        if (size <= text.size - at && (iswprint((wint_t)character) || layout)) {
            buffer_append(out, text.data + at, size);
            at += size;
        } else {
            buffer_append(out, phrase("\\x%02x", text.data[at++]).text, 4);
        }
    }
    uselocale(before);
    if (utf8)
        freelocale(utf8);
}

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

void print_json(json_t *object)
{
    struct buffer line = {0};
    append_json(&line, object);
    fwrite(line.data, 1, line.size, stdout);
    buffer_free(&line);
}

json_t *json_base64(struct slice bytes)
{
    uint8_t *encoded = memory_resize(NULL, (bytes.size + 2) / 3 * 4 + 1);
    int size = EVP_EncodeBlock(encoded, bytes.data, (int)bytes.size);
    json_t *string = json_stringn_nocheck((const char *)encoded, (size_t)size);
    free(encoded);
    return string;
}

void json_set_bytes(json_t *object, const char *name, struct slice bytes)
{
    json_t *string = json_stringn(bytes.size ? (const char *)bytes.data : "", bytes.size);
    if (string)
        json_object_set_new(object, name, string);
    else
        json_object_set_new(object, phrase("%s_base64", name).text, json_base64(bytes));
}

json_t *json_printable(struct slice text)
{
    struct buffer printable = {0};
    append_printable(&printable, text, false);
    json_t *string = json_stringn(text.size ? (const char *)printable.data : "", printable.size);
    buffer_free(&printable);
    return string;
}
