#include "base/base64.h"

#include "base/memory.h"

#include <ctype.h>
#include <jansson.h>
#include <openssl/evp.h>

struct slice base64_encode(struct slice bytes, void *room)
{
    return (struct slice){room, (size_t)EVP_EncodeBlock(room, bytes.data, (int)bytes.size)};
}

json_t *base64_json(struct slice bytes)
{
    char *text = memory_resize(NULL, BASE64_ROOM(bytes.size));
    json_t *string = memory_must(json_stringn_nocheck(text, base64_encode(bytes, text).size));
    free(text);
    return string;
}

bool base64_decode(struct slice text, void *room, struct slice *bytes)
{
    /* OpenSSL passes over blanks at either end, takes padding anywhere, and counts it as data. */
    size_t padding = 0;
    while (padding < 2 && padding < text.size && text.data[text.size - 1 - padding] == '=')
        padding++;
    for (size_t i = 0; i < text.size - padding; i++)
        if (!isalnum(text.data[i]) && text.data[i] != '+' && text.data[i] != '/')
            return false;
    int size = text.size ? EVP_DecodeBlock(room, text.data, (int)text.size) : 0;
    *bytes = (struct slice){room, (size_t)size - padding};
    return text.size % 4 == 0 && size >= 0;
}
