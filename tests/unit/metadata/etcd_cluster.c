#include "tests/unit/metadata/etcd_cluster.h"

#include "tests/unit/metadata/probe.h"
#include "tests/unit/suite.h"

#include <curl/curl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A bound port is given to nobody else, yet a server with SO_REUSEADDR may listen on it. */
static int reserve_port(char url[32])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int reservation = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(setsockopt(reservation, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    ck_assert_int_eq(bind(reservation, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(reservation, (struct sockaddr *)&address, &size), 0);
    (void)snprintf(url, 32, "http://127.0.0.1:%d", ntohs(address.sin_port));
    return reservation;
}

/* The body of a 200, to be freed, or NULL. */
static char *fetch(const struct etcd_member *member, const char *path, const char *post)
{
    char *body;
    size_t size;
    FILE *stream = open_memstream(&body, &size);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, TEXT("%s%s", member->url, path));
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, stream);
    if (post)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, post);
    CURLcode status = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    (void)fclose(stream);
    if (status == CURLE_OK)
        return body;
    free(body);
    return NULL;
}

void etcd_member_start(struct etcd_cluster *cluster, size_t index)
{
    struct etcd_member *member = &cluster->members[index];
    member->pid = fork();
    ck_assert_int_ge(member->pid, 0);
    if (member->pid)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!freopen(TEXT("%s/m%zu.log", cluster->folder, index), "a", stderr))
        _exit(EXIT_FAILURE);
    /* A lone member has no election to wait for; three must not start one when the host is busy. */
    const char *heartbeat_ms = cluster->size == 1 ? "10" : "100";
    const char *election_ms = cluster->size == 1 ? "50" : "1000";
    execlp("etcd", "etcd", "--name", TEXT("m%zu", index), "--data-dir",
           TEXT("%s/m%zu", cluster->folder, index), "--listen-client-urls", member->url,
           "--advertise-client-urls", member->url, "--listen-peer-urls", member->peer_url,
           "--initial-advertise-peer-urls", member->peer_url, "--initial-cluster", cluster->peers,
           "--heartbeat-interval", heartbeat_ms, "--election-timeout", election_ms, "--bcrypt-cost",
           "4", NULL);
    _exit(EXIT_FAILURE);
}

void etcd_member_await(const struct etcd_cluster *cluster, size_t index)
{
    const struct etcd_member *member = &cluster->members[index];
    char *status;
    while (!(status = fetch(member, "/v3/maintenance/status", "{}"))) {
        ck_assert_msg(waitpid(member->pid, NULL, WNOHANG) == 0,
                      "etcd did not start: install etcd-server, or see %s", cluster->folder);
        usleep(POLL_MS * 1000);
    }
    free(status);
}

void etcd_member_kill(struct etcd_cluster *cluster, size_t index)
{
    struct etcd_member *member = &cluster->members[index];
    if (!member->pid)
        return;
    kill(member->pid, SIGKILL);
    waitpid(member->pid, NULL, 0);
    member->pid = 0;
}

void etcd_member_freeze(const struct etcd_cluster *cluster, size_t index)
{
    kill(cluster->members[index].pid, SIGSTOP);
    waitpid(cluster->members[index].pid, NULL, WUNTRACED);
}

static void list_append(char list[128], const char *item)
{
    size_t used = strlen(list);
    (void)snprintf(list + used, 128 - used, "%s%s", used ? "," : "", item);
}

void etcd_cluster_prefer(struct etcd_cluster *cluster, size_t first)
{
    cluster->endpoints[0] = '\0';
    for (size_t i = 0; i < cluster->size; i++)
        list_append(cluster->endpoints, cluster->members[(first + i) % cluster->size].url);
}

void etcd_cluster_start(struct etcd_cluster *cluster, size_t size)
{
    *cluster = (struct etcd_cluster){.size = size};
    folder_make(cluster->folder);
    for (size_t i = 0; i < size; i++) {
        struct etcd_member *member = &cluster->members[i];
        member->reservations[0] = reserve_port(member->url);
        member->reservations[1] = reserve_port(member->peer_url);
        list_append(cluster->peers, TEXT("m%zu=%s", i, member->peer_url));
    }
    etcd_cluster_prefer(cluster, 0);
    for (size_t i = 0; i < size; i++)
        etcd_member_start(cluster, i);
    for (size_t i = 0; i < size; i++)
        etcd_member_await(cluster, i);
}

void etcd_cluster_stop(struct etcd_cluster *cluster)
{
    for (size_t i = 0; i < cluster->size; i++) {
        etcd_member_kill(cluster, i);
        close(cluster->members[i].reservations[0]);
        close(cluster->members[i].reservations[1]);
    }
    folder_remove(cluster->folder);
}

static bool leads(const struct etcd_member *member)
{
    char *text = fetch(member, "/v3/maintenance/status", "{}");
    json_t *status = json_loads(text, 0, NULL);
    bool same = json_equal(json_object_get(status, "leader"),
                           json_object_get(json_object_get(status, "header"), "member_id"));
    json_decref(status);
    free(text);
    return same;
}

size_t etcd_cluster_leader(const struct etcd_cluster *cluster)
{
    size_t index = 0;
    for (; !leads(&cluster->members[index]); index = (index + 1) % cluster->size)
        usleep(POLL_MS * 1000);
    return index;
}

void etcd_cluster_ask(const struct etcd_cluster *cluster, const char *path, json_t *request)
{
    char *text = etcd_json_print(request);
    char *answer = fetch(&cluster->members[0], path, text);
    ck_assert_msg(answer, "etcd refused %s %s", path, text);
    free(answer);
    free(text);
}

double etcd_cluster_metric(const struct etcd_cluster *cluster, const char *beginning)
{
    char *page = fetch(&cluster->members[0], "/metrics", NULL), *rest = page;
    ck_assert_ptr_nonnull(page);
    double sum = 0;
    bool found = false;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, beginning, strlen(beginning)) == 0) {
            sum += strtod(strrchr(line, ' '), NULL);
            found = true;
        }
    }
    free(page);
    ck_assert_msg(found, "etcd has no metric %s", beginning);
    return sum;
}
