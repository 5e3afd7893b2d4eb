#include "proto/limits.h"

#include <string.h>
#include <zlib.h>

bool name_valid(const uint8_t *name, size_t size)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                  "0123456789_.-";
    if (size == 0 || size > LIMIT_NAME_BYTES)
        return false;
    for (size_t i = 0; i < size; i++)
        if (!memchr(allowed, name[i], sizeof(allowed) - 1))
            return false;
    return true;
}

bool key_valid(const uint8_t *key, size_t size)
{
    if (size <= LIMIT_KEY_CHARACTERS)
        return true;
    size_t characters = 0;
    for (size_t i = 0; i < size && i < LIMIT_KEY_BYTES; i++)
        characters += (key[i] & 0xc0) != 0x80;
    return size <= LIMIT_KEY_BYTES && characters <= LIMIT_KEY_CHARACTERS;
}

uint32_t key_partition(const uint8_t *key, size_t size, uint32_t partitions)
{
    return (uint32_t)(crc32_z(0, key, size) % partitions);
}
