#include "server/security.h"

#include "cluster/node.h"
#include "server/audit_log.h"
#include "server/log.h"
#include "server/net/address.h"
#include "server/system.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

bool security_read_file(const char *path, struct buffer *text)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    buffer_reserve(text, ACCESS_FILE_BYTES + 1);
    text->size += fread(text->data + text->size, 1, ACCESS_FILE_BYTES + 1, file);
    int error = ferror(file) ? errno : 0;
    fclose(file);
    errno = error;
    return !error;
}

struct access_keys *security_read_keys(const char *path, struct access_error *error)
{
    struct buffer text = {0};
    struct access_keys *keys = NULL;
    if (security_read_file(path, &text))
        keys = access_parse(buffer_slice(&text), error);
    else
        snprintf(error->text, sizeof(error->text), "%s", strerror(errno));
    buffer_free(&text);
    return keys;
}

static struct access_keys *read_keys(const struct server_config *config, const char *consequence)
{
    struct access_error error;
    struct access_keys *keys = security_read_keys(config->auth_file, &error);
    if (keys && config->etcd.endpoints && !keys->member) {
        error = (struct access_error){"a cluster's nodes need a key for each other; add one with "
                                      "`shardq key create nodes --member`"};
        access_free(keys);
        keys = NULL;
    }
    struct stat status;
    if (!keys)
        log_event(NODE_ERROR, "--auth-file %s: %s%s", config->auth_file, error.text, consequence);
    else if (stat(config->auth_file, &status) == 0 && (status.st_mode & (S_IROTH | S_IWOTH)))
        log_event(NODE_WARNING, "--auth-file %s is open to every user here; chmod o= it",
                  config->auth_file);
    return keys;
}

static void audit_reload(const char *act, bool done, size_t count)
{
    Wire__AuditEvent event = WIRE__AUDIT_EVENT__INIT;
    event.act = (char *)act;
    event.result = done ? "ok" : "invalid";
    event.protocol = WIRE__AUDIT_PROTOCOL__SIGNAL;
    event.counted_case =
        count ? WIRE__AUDIT_EVENT__COUNTED_COUNT : WIRE__AUDIT_EVENT__COUNTED__NOT_SET;
    event.count = count;
    audit_log_write(&event);
}

static void reload_keys(struct security *security)
{
    struct access_keys *keys = read_keys(security->config, ". The old keys stay in force.");
    audit_reload("reload_keys", keys, keys ? keys->all.count : 0);
    if (!keys)
        return;
    node_set_keys(security->node, system_now(), keys);
    access_free(security->keys);
    security->keys = keys;
    log_event(NODE_INFO, "reloaded --auth-file: %zu access keys", keys->all.count);
}

static bool reload_certificates(struct security *security)
{
    struct tls_error error;
    bool reloaded = tls_reload(security->tls, &security->tls_files, &error);
    audit_reload("reload_certificates", reloaded, 0);
    if (reloaded)
        log_event(NODE_INFO, "reloaded the certificates");
    else
        log_event(NODE_ERROR, "TLS: %s. The old certificates stay in force.", error.text);
    return reloaded;
}

static void on_hang_up(evutil_socket_t number, short what, void *context)
{
    (void)number, (void)what;
    struct security *security = context;
    if (security->keys)
        reload_keys(security);
    certificates_reread(&security->certificates, security->tls && reload_certificates(security));
    if (!security->keys && !security->tls)
        log_event(NODE_INFO, "SIGHUP: there is no --auth-file or --tls-cert to reload");
}

bool security_open(struct security *security, const struct server_config *config,
                   struct event_base *base)
{
    /* SIGHUP is caught before the files are read, so that no change to them is missed. The handler
     * runs only once the event loop does. */
    *security = (struct security){.config = config,
                                  .tls_files = {config->tls_cert, config->tls_key, config->tls_ca}};
    security->hang_up = memory_must(evsignal_new(base, SIGHUP, on_hang_up, security));
    event_add(security->hang_up, NULL);

    if (!config->tls_cert != !config->tls_key || (config->tls_ca && !config->tls_cert))
        return LOG_FAILURE("TLS needs both --tls-cert and --tls-key; see docs/security.md");
    struct tls_error error;
    security->tls = config->tls_cert ? tls_create(&security->tls_files, &error) : NULL;
    if (config->tls_cert && !security->tls)
        return LOG_FAILURE("TLS: %s", error.text);
    certificates_open(&security->certificates, config, base);
    security->keys = config->auth_file ? read_keys(config, "") : NULL;
    return security->keys || !config->auth_file;
}

bool security_permits(const struct security *security, struct evconnlistener *socket,
                      const char *flag)
{
    struct sockaddr_storage near = {0};
    getsockname(evconnlistener_get_fd(socket), (struct sockaddr *)&near,
                &(socklen_t){sizeof(near)});
    if (address_is_loopback((struct sockaddr *)&near))
        return true;
    if (security->keys && !security->tls)
        log_event(NODE_WARNING,
                  "%s is beyond loopback and has no TLS, so whoever is on the path can read and "
                  "change messages; give --tls-cert and --tls-key",
                  flag);
    return security->keys || security->config->allow_anonymous ||
           LOG_FAILURE("%s is beyond loopback, and anyone who reaches it could read and delete "
                       "every queue. Give --auth-file (`shardq key create` makes one) or, on a "
                       "network that you trust, --allow-anonymous.",
                       flag);
}

void security_guard_node(struct security *security, struct node *node)
{
    security->node = node;
    certificates_warn_through(&security->certificates, node);
    if (security->keys)
        node_set_keys(node, system_now(), security->keys);
}

void security_close(struct security *security)
{
    if (security->hang_up)
        event_free(security->hang_up);
    access_free(security->keys);
    certificates_close(&security->certificates);
    tls_free(security->tls);
}
