/* A page can make its visitor's browser send a form or a no-cors fetch to any address, with the
 * login that the browser remembers for it. What the page cannot do is leave out or forge the
 * headers in which the browser names it: Origin, which every request but a GET has, and
 * Sec-Fetch-Site. No answer has a CORS header, so a page can neither read one nor add a header of
 * its own. A program sends none of these headers, and is not affected. */
#include "gateway/http/sites.h"

#include "gateway/core/text.h"

static bool same_in_any_case(struct slice a, struct slice b)
{
    return a.size == b.size &&
           (!a.size || strncasecmp((const char *)a.data, (const char *)b.data, a.size) == 0);
}

/* The HOST[:PORT] of a URL. It is empty for the origin "null", which a sandboxed frame has. */
static struct slice authority_of(struct slice url)
{
    if (!text_begins(url, "http://") && !text_begins(url, "https://"))
        return (struct slice){0};
    text_cut(&url, '/');
    text_cut(&url, '/');
    return text_cut(&url, '/');
}

static struct slice host_of(struct slice authority)
{
    return text_cut(&authority, text_begins(authority, "[") ? ']' : ':');
}

/* The page that made the request, or nothing. */
static struct slice page_of(const struct http_request *request)
{
    struct slice origin = http_request_header(request, "Origin");
    return origin.size ? origin : http_request_header(request, "Referer");
}

bool site_is_foreign(const struct http_request *request)
{
    /* The browser's own verdict holds whatever a proxy has done to the Host. "same-site" is not
     * enough: it includes another port of this machine, and a sibling domain. */
    struct slice verdict = http_request_header(request, "Sec-Fetch-Site");
    if (verdict.size)
        return !text_is(verdict, "same-origin") && !text_is(verdict, "none");
    struct slice page = page_of(request);
    struct slice authority = authority_of(page);
    struct slice forwarded = http_request_header(request, "X-Forwarded-Host");
    bool own =
        authority.size && (same_in_any_case(authority, http_request_header(request, "Host")) ||
                           same_in_any_case(authority, text_cut(&forwarded, ',')));
    return page.size && !own;
}

static bool is_ip_address(struct slice host)
{
    if (text_begins(host, "["))
        return true;
    for (size_t i = 0; i < host.size; i++)
        if (host.data[i] != '.' && (host.data[i] < '0' || host.data[i] > '9'))
            return false;
    return true;
}

/* A stranger can register neither a name without a dot, such as localhost, nor one under that. */
static bool is_own_host(struct slice host, const char *own_hosts)
{
    if (is_ip_address(host) || !memchr(host.data, '.', host.size) || text_ends(host, ".localhost"))
        return true;
    for (struct slice rest = slice_of_text(own_hosts); rest.size;) {
        struct slice name = text_cut(&rest, ',');
        while (text_begins(name, " "))
            name = text_from(name, 1);
        if (same_in_any_case(host, host_of(name)))
            return true;
    }
    return false;
}

/* A page can read from its own origin without naming itself, so a GET is known by less. The page
 * can change its User-Agent, and empty its Accept-Language, but cannot leave that one out. Node.js
 * sends it too, but with a Sec-Fetch-Mode, which a browser never sends without Sec-Fetch-Site. */
static bool is_from_a_browser(const struct http_request *request, bool changes)
{
    return page_of(request).size || http_request_header(request, "Sec-Fetch-Site").size ||
           (!changes && http_request_header(request, "Accept-Language").data &&
            !http_request_header(request, "Sec-Fetch-Mode").size);
}

bool site_may_be_rebound(const struct http_request *request, bool changes, const char *own_hosts)
{
    /* With TLS, the browser has checked that the name is the node's or its proxy's. */
    struct slice page = page_of(request);
    if (!is_from_a_browser(request, changes) || request->over_tls || text_begins(page, "https://"))
        return false;
    /* A node that listens beyond loopback without keys shows its dashboard by any name. */
    if (!changes && !request->from_loopback)
        return false;
    /* The page's own address counts before the Host, which a proxy may have replaced. */
    struct slice authority = page.size ? authority_of(page) : http_request_header(request, "Host");
    return !is_own_host(host_of(authority), own_hosts);
}
