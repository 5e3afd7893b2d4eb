#include "metadata/etcd/gateway.h"

#include "metadata/etcd/json.h"

#include <errno.h>
#include <unistd.h>

static bool part_is(CURLU *url, CURLUPart which, const char *expected)
{
    char *part = NULL;
    curl_url_get(url, which, &part, 0);
    bool same = strcmp(part ? part : "", expected) == 0;
    curl_free(part);
    return same;
}

/* NULL unless the text is an HTTP origin and no more. */
static char *parse_origin(const char *text)
{
    CURLU *url = memory_must(curl_url());
    char *whole = NULL;
    if (curl_url_set(url, CURLUPART_URL, text, CURLU_GUESS_SCHEME) == CURLUE_OK &&
        (part_is(url, CURLUPART_SCHEME, "http") || part_is(url, CURLUPART_SCHEME, "https")) &&
        part_is(url, CURLUPART_PATH, "/") && part_is(url, CURLUPART_QUERY, "") &&
        part_is(url, CURLUPART_FRAGMENT, ""))
        curl_url_get(url, CURLUPART_URL, &whole, 0);
    char *origin = whole ? memory_must(strndup(whole, strlen(whole) - strlen("/"))) : NULL;
    curl_free(whole);
    curl_url_cleanup(url);
    return origin;
}

static bool parse_endpoints(struct etcd_gateway *gateway, const char *text,
                            struct metadata_error *error)
{
    if (strchr(text, '@'))
        return metadata_fail(error, "an etcd endpoint cannot hold a login: give the user and the "
                                    "password as settings of their own");
    char *words = memory_must(strdup(text)), *rest = words;
    bool valid = true;
    for (char *word; valid && (word = strtok_r(rest, ", \t\r\n", &rest));) {
        char *origin = parse_origin(word);
        if (origin)
            VECTOR_PUSH(&gateway->endpoints, origin);
        else
            valid = metadata_fail(error, "\"%s\" is not an etcd endpoint: write http://HOST:PORT",
                                  word);
    }
    free(words);
    if (valid && gateway->endpoints.count == 0)
        return metadata_fail(error, "no etcd endpoint is given: write http://HOST:PORT");
    return valid;
}

static bool check_files(const struct metadata_etcd_config *config, struct metadata_error *error)
{
    const char *files[] = {config->ca_file, config->cert_file, config->key_file};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i] && access(files[i], R_OK))
            return metadata_fail(error, "cannot read %s, for TLS to etcd: %s", files[i],
                                 strerror(errno));
    return true;
}

/* A user who names a certificate expects TLS, so an http endpoint beside one is refused. */
static bool check_schemes(const struct etcd_gateway *gateway,
                          const struct metadata_etcd_config *config, struct metadata_error *error)
{
    VECTOR_EACH (origin, &gateway->endpoints)
        if ((config->ca_file || config->cert_file) && strncmp(*origin, "https:", 6) != 0)
            return metadata_fail(error, "%s would not use the TLS files: write https://", *origin);
    return true;
}

static bool prepare_login(struct etcd_gateway *gateway, const struct metadata_etcd_config *config,
                          struct metadata_error *error)
{
    if (!config->user && !config->password)
        return true;
    json_t *login = json_pack("{s:s, s:s}", "name", config->user, "password", config->password);
    if (!login)
        return metadata_fail(error, "a login to etcd needs both a user and a password, in UTF-8");
    gateway->login = etcd_json_print(login);
    return true;
}

bool etcd_gateway_open(struct etcd_gateway *gateway, struct event_base *base,
                       const struct metadata_etcd_config *config, struct metadata_error *error)
{
    *gateway = (struct etcd_gateway){.base = base};
    if (!name_valid((const uint8_t *)config->cluster, strlen(config->cluster)))
        return metadata_fail(error, "a cluster's name is " NAME_RULE);
    (void)snprintf(gateway->prefix, sizeof gateway->prefix, "/shardq/%s/", config->cluster);

    gateway->http = http_client_create(base, config);
    if (parse_endpoints(gateway, config->endpoints, error) && check_files(config, error) &&
        check_schemes(gateway, config, error) && prepare_login(gateway, config, error))
        return true;
    etcd_gateway_close(gateway);
    return false;
}

void etcd_gateway_close(struct etcd_gateway *gateway)
{
    http_client_destroy(gateway->http);
    VECTOR_EACH (endpoint, &gateway->endpoints)
        free(*endpoint);
    VECTOR_FREE(&gateway->endpoints);
    free(gateway->login);
    free(gateway->token);
}

void etcd_gateway_set_token(struct etcd_gateway *gateway, const char *token)
{
    free(gateway->token);
    gateway->auth_is_off = false;
    gateway->token = token ? memory_must(strdup(token)) : NULL;
}
