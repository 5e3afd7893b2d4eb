/* Takes the place of getaddrinfo(), so that a name under .test has the IPv4 addresses in
 * $TEST_ADDRESSES, in that order. No name is ever looked up on the network. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int look_up(const char *, const char *, const struct addrinfo *, struct addrinfo **);

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int getaddrinfo(const char *host, const char *port,
                                                       const struct addrinfo *hints,
                                                       struct addrinfo **found)
{
    look_up *real = (look_up *)dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    const char *addresses = getenv("TEST_ADDRESSES");
    if (!addresses || !strstr(host, ".test") || hints->ai_flags & AI_NUMERICHOST)
        return real(host, port, &numeric, found);
    char list[256], *rest = list;
    (void)snprintf(list, sizeof(list), "%s", addresses);
    for (const char *address; (address = strsep(&rest, ",")); found = &(*found)->ai_next)
        if (real(address, port, &numeric, found) != 0)
            abort();
    return 0;
}
