#include "bench/load/http.h"

#include "bench/load/plan.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10
};

void http_connect(struct http_connection *connection, const char *address)
{
    char host[256], port[8];
    struct addrinfo *found = NULL;
    if (sscanf(address, "%255[^:]:%7s", host, port) != 2 ||
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        plan_fail("cannot find %s; give the HOST:PORT of a node's --http", address);
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) != 0)
        plan_fail("cannot connect to %s: %s", address, strerror(errno));
    freeaddrinfo(found);
    struct timeval timeout = {.tv_sec = PLAN_TIMEOUT_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *connection = (struct http_connection){.address = address, .socket = fd};
}

void http_close(struct http_connection *connection)
{
    close(connection->socket);
    buffer_free(&connection->input);
}

void http_post(struct http_connection *connection, const char *path, const char *headers,
               struct slice json)
{
    char head[512];
    int size = snprintf(head, sizeof(head),
                        "POST %s HTTP/1.1\r\nHost: %s\r\n%sContent-Length: %zu\r\n\r\n", path,
                        connection->address, headers, json.size);
    struct iovec parts[] = {{head, (size_t)size}, {(void *)json.data, json.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    if (sendmsg(connection->socket, &message, MSG_NOSIGNAL) != (ssize_t)(size + json.size))
        plan_fail("%s did not take a whole request", connection->address);
}

const char *http_read(struct http_connection *connection)
{
    static const char length_header[] = "\r\nContent-Length:";
    struct buffer *input = &connection->input;
    buffer_reserve(input, READ_BYTES);
    char *text = (char *)input->data;
    ssize_t got = read(connection->socket, text + input->size, input->capacity - input->size - 1);
    if (got <= 0)
        plan_fail("no answer from %s: %s", connection->address, got ? strerror(errno) : "closed");
    input->size += (size_t)got;
    text[input->size] = '\0';

    const char *body = strstr(text, "\r\n\r\n");
    if (!body)
        return NULL;
    body += 4;
    const char *length = strcasestr(text, length_header);
    if (!length || length > body)
        plan_fail("%s answered without a Content-Length", connection->address);
    if (input->size < (size_t)(body - text) + strtoul(length + strlen(length_header), NULL, 10))
        return NULL;
    if (strncmp(text, "HTTP/1.1 200", strlen("HTTP/1.1 200")) != 0)
        plan_fail("%s answered %.*s: %s", connection->address, (int)strcspn(text, "\r"), text,
                  body);
    input->size = 0;
    return body;
}

bool http_next_value(const char **at, const char *key, struct slice *value)
{
    const char *start = strstr(*at, key);
    start = start ? strchr(start + strlen(key), '"') : NULL;
    const char *end = start ? strchr(start + 1, '"') : NULL;
    if (!end)
        return false;
    *value = (struct slice){(const uint8_t *)start + 1, (size_t)(end - start - 1)};
    *at = end + 1;
    return true;
}
