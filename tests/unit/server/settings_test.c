#include "base/memory.h"
#include "server/settings.h"
#include "tests/unit/suite.h"

#include <unistd.h>

static struct settings named(struct server_config config)
{
    struct settings settings;
    ck_assert(settings_read(&settings, &config));
    settings_name(&settings);
    return settings;
}

START_TEST(a_default_node_id_follows_the_advertised_address)
{
    struct settings settings = named((struct server_config){.etcd.endpoints = "e", .node_id = ""});
    ck_assert_str_eq(settings.default_node_id, "127.0.0.1-7470");
    ck_assert_ptr_null(settings.config.node_id);

    settings = named((struct server_config){.etcd.endpoints = "e", .advertise = "[fd00::1]:80"});
    ck_assert_str_eq(settings.advertised, "[fd00::1]:80");
    ck_assert_str_eq(settings.default_node_id, "fd00__1-80");
}

START_TEST(a_node_on_every_interface_advertises_its_host_name)
{
    const char *const wildcards[] = {":9", "0.0.0.0:9", "[::]:9"};
    struct settings settings = named((struct server_config){.listen = wildcards[_i]});
    char host[ADDRESS_HOST_BYTES] = "";
    struct address advertised;
    gethostname(host, sizeof(host) - 1);
    ck_assert(address_parse(&advertised, settings.advertised));
    ck_assert_str_eq(advertised.host, host);
    ck_assert_uint_eq(advertised.port, 9);
}

static const struct server_config wrong[] = {
    {.listen = "7470"},
    {.listen = "host:"},
    {.listen = "host:65536"},
    {.listen = "host:-1"},
    {.listen = "::1:7470"},
    {.http = "http://host:80"},
    {.advertise = "0.0.0.0:1"},
    {.advertise = "host:0"},
    {.node_id = "a b"},
    {.zone = "eu/west"},
    {.replicas = 3},
    {.broker = true},
    {.sqs_account = "12345678901"},
    {.sqs_account = "123456789012x"},
};

START_TEST(a_wrong_setting_is_refused)
{
    struct settings settings;
    ck_assert(!settings_read(&settings, &wrong[_i]));
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_default_node_id_follows_the_advertised_address);
    tcase_add_loop_test(tests, a_node_on_every_interface_advertises_its_host_name, 0, 3);
    tcase_add_loop_test(tests, a_wrong_setting_is_refused, 0, COUNT_OF(wrong));
}
