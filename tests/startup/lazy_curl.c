/* Loads libcurl when it is first called. Only the program that is built with ASan has this.
 *
 * The tests run thousands of commands, and few of those talk to etcd. Loading libcurl's thirty
 * libraries, and searching them for leaks at the exit, would take a third of each command's time.
 * If the program calls a function that is missing here, it is simply linked to libcurl again. */
#define CURL_DISABLE_TYPECHECK

#include "base/invariant.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <stdarg.h>

static void *look_up(void *_Atomic *cached, const char *name)
{
    if (!*cached) {
        void *library = dlopen("libcurl.so.4", RTLD_NOW);
        INVARIANT(library);
        *cached = dlsym(library, name);
        INVARIANT(*cached);
    }
    return *cached;
}

#define FORWARD(name, ...)       \
    static void *_Atomic cached; \
    return ((__typeof__(&(name)))look_up(&cached, #name))(__VA_ARGS__)

#define LAZY(result, name, parameters, ...) \
    result(name) parameters                 \
    {                                       \
        FORWARD(name, __VA_ARGS__);         \
    }

/* The one further argument is a long or a pointer, and Linux passes those alike. */
#define LAZY_VARIADIC(result, name, handle_type, option_type) \
    result(name)(handle_type handle, option_type option, ...) \
    {                                                         \
        va_list arguments;                                    \
        va_start(arguments, option);                          \
        void *value = va_arg(arguments, void *);              \
        va_end(arguments);                                    \
        FORWARD(name, handle, option, value);                 \
    }

/* clang-format off */
LAZY(CURLcode, curl_global_init, (long flags), flags)
LAZY(void, curl_global_cleanup, (void), )
LAZY(void, curl_free, (void *memory), memory)
LAZY(CURL *, curl_easy_init, (void), )
LAZY(CURL *, curl_easy_duphandle, (CURL *easy), easy)
LAZY(CURLcode, curl_easy_perform, (CURL *easy), easy)
LAZY(void, curl_easy_cleanup, (CURL *easy), easy)
LAZY(const char *, curl_easy_strerror, (CURLcode code), code)
LAZY_VARIADIC(CURLcode, curl_easy_setopt, CURL *, CURLoption)
LAZY_VARIADIC(CURLcode, curl_easy_getinfo, CURL *, CURLINFO)
LAZY(CURLM *, curl_multi_init, (void), )
LAZY(CURLMcode, curl_multi_cleanup, (CURLM *multi), multi)
LAZY(CURLMcode, curl_multi_add_handle, (CURLM *multi, CURL *easy), multi, easy)
LAZY(CURLMcode, curl_multi_remove_handle, (CURLM *multi, CURL *easy), multi, easy)
LAZY(CURLMcode, curl_multi_assign, (CURLM *multi, int socket, void *data), multi, socket, data)
LAZY(CURLMsg *, curl_multi_info_read, (CURLM *multi, int *left), multi, left)
LAZY(CURLMcode, curl_multi_socket_action, (CURLM *multi, int socket, int events, int *running),
     multi, socket, events, running)
LAZY_VARIADIC(CURLMcode, curl_multi_setopt, CURLM *, CURLMoption)
LAZY(struct curl_slist *, curl_slist_append, (struct curl_slist *list, const char *text), list, text)
LAZY(void, curl_slist_free_all, (struct curl_slist *list), list)
LAZY(CURLU *, curl_url, (void), )
LAZY(void, curl_url_cleanup, (CURLU *url), url)
LAZY(CURLUcode, curl_url_set, (CURLU *url, CURLUPart part, const char *text, unsigned flags),
     url, part, text, flags)
#if CURL_AT_LEAST_VERSION(8, 0, 0)
LAZY(CURLUcode, curl_url_get, (const CURLU *url, CURLUPart part, char **text, unsigned flags),
     url, part, text, flags)
#else
LAZY(CURLUcode, curl_url_get, (CURLU *url, CURLUPart part, char **text, unsigned flags),
     url, part, text, flags)
#endif
