/* A queue's existence and its settings, pausing it or one of its groups, and the list of queues. */
#include "client/blocking/client.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "gateway/http/queues/summary.h"

enum {
    DEFAULT_PAGE_QUEUES = 100,
    MOST_PAGE_QUEUES = 1000,
    MOST_SETTINGS = 64,
};

/* The server checks a value against the setting's limits. Here it must only fit its field. */
static struct setting_value read_setting(struct api_job *job, const struct setting *setting,
                                         const char *name)
{
    uint64_t most = MIN(setting_capacity(setting), MOST_EXACT_NUMBER);
    switch (setting->type) {
    case SETTING_SWITCH:
        return (struct setting_value){.number = field_flag(job, name)};
    case SETTING_DURATION:
        return (struct setting_value){
            .number = field_duration(job, name, setting->most ? setting->most : most)};
    case SETTING_QUEUE:
        return (struct setting_value){.text = field_text(job, name, LIMIT_NAME_BYTES)};
    default:
        return (struct setting_value){
            .number = field_number(job, name, (struct number_rule){.most = most})};
    }
}

static void call_put(struct api_job *job, Wire__Request__OpCase op, Wire__Settings *settings,
                     uint32_t *fields, size_t field_count)
{
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of_text(job->queue);
    put.settings = settings;
    put.fields = fields;
    put.n_fields = field_count;
    Wire__Request request = REQUEST_OF(CREATE_QUEUE, create_queue, &put);
    request.op_case = op;
    api_ask(job, &request, summary_write_changed);
}

static void put_settings(struct api_job *job, Wire__Request__OpCase op)
{
    bool updating = op == WIRE__REQUEST__OP_UPDATE_QUEUE;
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    uint32_t fields[MOST_SETTINGS];
    size_t count = 0;
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        struct phrase name = summary_setting_name(setting);
        if (!setting->help || !field_given(job, name.text))
            continue;
        if (updating && setting->fixed)
            api_fail(job, API_INVALID, "\"%s\" is fixed when a queue is created", name.text);
        setting_set(setting, &settings, read_setting(job, setting, name.text));
        fields[count++] = setting_field_number(setting);
    }
    if (api_fields_end(job) && updating && !count)
        api_fail(job, API_INVALID, "give at least one setting to change");
    call_put(job, op, &settings, fields, count);
}

void api_create_queue(struct api_job *job)
{
    put_settings(job, WIRE__REQUEST__OP_CREATE_QUEUE);
}

void api_update_queue(struct api_job *job)
{
    put_settings(job, WIRE__REQUEST__OP_UPDATE_QUEUE);
}

static void set_group_paused(struct api_job *job, bool paused)
{
    Wire__PauseGroup pause = WIRE__PAUSE_GROUP__INIT;
    pause.queue = binary_of_text(job->queue);
    pause.group = field_name(job, "group");
    pause.paused = paused;
    api_ask(job, &(Wire__Request)REQUEST_OF(PAUSE_GROUP, pause_group, &pause),
            summary_write_changed);
}

static void set_paused(struct api_job *job, bool paused)
{
    if (field_given(job, "group")) {
        set_group_paused(job, paused);
        return;
    }
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.paused = paused;
    uint32_t field = setting_field_number(setting_named("paused"));
    call_put(job, WIRE__REQUEST__OP_UPDATE_QUEUE, &settings, &field, 1);
}

void api_pause(struct api_job *job)
{
    set_paused(job, true);
}

void api_resume(struct api_job *job)
{
    set_paused(job, false);
}

static void write_deleted(struct api_job *job)
{
    json_put_string(&job->out, "name", job->queue);
}

void api_delete_queue(struct api_job *job)
{
    /* By the time of a retry, a producer may have made the queue again. */
    api_refuse_idempotency_key(job, "a deletion", LOOK_BEFORE_RETRY);
    Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
    deletion.name = binary_of_text(job->queue);
    api_ask(job, &(Wire__Request)REQUEST_OF(DELETE_QUEUE, delete_queue, &deletion), write_deleted);
}

static void write_page(struct api_job *job)
{
    const Wire__Queues *page = api_response(job)->queues;
    struct buffer *out = &job->out;
    json_open(out, "queues", '[');
    for (size_t i = 0; i < page->n_queues; i++) {
        json_open(out, NULL, '{');
        summary_put(out, page->queues[i]);
        json_close(out, '}');
    }
    json_close(out, ']');
    if (page->more && page->n_queues)
        json_put_text(out, "next", binary_slice(page->queues[page->n_queues - 1]->name));
    else
        json_put_null(out, "next");
}

void api_list_queues(struct api_job *job)
{
    Wire__ListQueues list = WIRE__LIST_QUEUES__INIT;
    list.prefix = binary_of(field_text(job, "prefix", LIMIT_NAME_BYTES));
    list.after = binary_of(field_text(job, "cursor", LIMIT_NAME_BYTES));
    list.max_count = field_count(job, DEFAULT_PAGE_QUEUES, MOST_PAGE_QUEUES);
    api_ask(job, &(Wire__Request)REQUEST_OF(LIST_QUEUES, list_queues, &list), write_page);
}
