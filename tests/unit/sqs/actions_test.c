/* The gateway in front of a real node, on virtual time: what an SDK cannot provoke, or wait for.
 * JSON is written with ' for ". */
#include "gateway/sqs/codec/text.h"
#include "tests/fuzz/http_rig.h"
#include "tests/unit/suite.h"

#define ARN "arn:aws:sqs:us-east-1:000000000000:"
#define CALL(action, ...) call(action, text_format(&arena, __VA_ARGS__))
#define EXPECT(reply, part) expect(reply, part, __LINE__)

static struct http_rig *rig;
static struct arena arena;

static struct slice swap_quotes(struct slice text, uint8_t from, uint8_t to)
{
    uint8_t *copy = (uint8_t *)text_copy(&arena, text).data;
    for (size_t i = 0; i < text.size; i++)
        copy[i] = copy[i] == from ? to : copy[i];
    return (struct slice){copy, text.size};
}

static struct http_exchange *start(const char *action, struct slice json)
{
    return http_rig_send_sqs(rig, action, swap_quotes(json, '\'', '"'));
}

static const char *finish(const struct http_exchange *exchange)
{
    http_rig_await(rig, exchange);
    return (const char *)swap_quotes(slice_of_text(exchange->reply), '"', '\'').data;
}

static const char *call(const char *action, struct slice json)
{
    return finish(start(action, json));
}

static const char *expect(const char *reply, const char *part, int line)
{
    ck_assert_msg(strstr(reply, part), "line %d: no %s in %.1500s", line, part, reply);
    return reply;
}

/* The first text under that name. */
static const char *field(const char *reply, const char *name)
{
    struct slice opening = text_format(&arena, "'%s':'", name);
    const char *at = strstr(EXPECT(reply, (const char *)opening.data), (const char *)opening.data);
    struct slice rest = slice_of_text(at + opening.size);
    return (const char *)text_copy(&arena, text_cut(&rest, '\'')).data;
}

static void create(const char *name, const char *attributes)
{
    EXPECT(CALL("CreateQueue", "{'QueueName':'%s','Attributes':{%s}}", name, attributes),
           "QueueUrl");
}

static void send_many(int count, const char *parameters)
{
    for (int i = 0; i < count; i++)
        EXPECT(CALL("SendMessage", "{'QueueUrl':'q','MessageBody':'m%d'%s}", i, parameters),
               "MessageId");
}

static const char *attribute(const char *queue, const char *name)
{
    return field(CALL("GetQueueAttributes", "{'QueueUrl':'%s','AttributeNames':['All']}", queue),
                 name);
}

static void set_up(void)
{
    rig = http_rig_create();
    create("q", "");
}

static void tear_down(void)
{
    http_rig_destroy(rig);
    arena_free(&arena);
}

START_TEST(a_long_poll_whose_client_has_gone_keeps_no_message)
{
    struct http_exchange *poll =
        start("ReceiveMessage", TEXT("{'QueueUrl':'q','WaitTimeSeconds':20}"));
    http_rig_pass(rig, 1000);
    /* Before the message, and at every step of its way. */
    struct http_exchange *send = start("SendMessage", TEXT("{'QueueUrl':'q','MessageBody':'m'}"));
    for (int turns = 0; turns < _i && !poll->status; turns++)
        http_rig_turn(rig, 0);
    if (poll->status) {
        EXPECT(finish(poll), "'Body':'m'");
        return;
    }
    job_hang_up(poll->watched);
    ck_assert_str_eq(finish(poll), "{}");
    finish(send);
    EXPECT(CALL("ReceiveMessage", "{'QueueUrl':'q'}"), "'Body':'m'");
}

START_TEST(a_poll_waits_as_long_as_its_queue_says)
{
    create("slow", "'ReceiveMessageWaitTimeSeconds':'20'");
    struct http_exchange *poll = start("ReceiveMessage", TEXT("{'QueueUrl':'slow'}"));
    http_rig_pass(rig, 19900);
    ck_assert_int_eq(poll->status, 0);
    http_rig_pass(rig, 600);
    ck_assert_int_eq(poll->status, 200);
}

START_TEST(sending_does_not_bring_a_deleted_queue_back)
{
    send_many(1, "");
    Wire__DeleteQueue delete = WIRE__DELETE_QUEUE__INIT;
    delete.name = (ProtobufCBinaryData){1, (uint8_t *)"q"};
    Wire__Request request = WIRE__REQUEST__INIT;
    request.op_case = WIRE__REQUEST__OP_DELETE_QUEUE;
    request.delete_queue = &delete;
    ck_assert_int_eq(rig_call(rig->cluster, NULL, request)->status, SHARDQ_OK);
    rig_wait(rig->cluster, 0);
    EXPECT(CALL("SendMessage", "{'QueueUrl':'q','MessageBody':'m'}"), "#QueueDoesNotExist");
    ck_assert_str_eq(CALL("ListQueues", "{}"), "{}");
}

START_TEST(delayed_messages_are_counted_before_anyone_receives)
{
    send_many(2, "");
    send_many(3, ",'DelaySeconds':900");
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessagesDelayed"), "3");
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessages"), "2");
    http_rig_pass(rig, 900 * 1000);
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessages"), "5");
}

START_TEST(messages_expire_after_the_retention_period)
{
    ck_assert_str_eq(attribute("q", "MessageRetentionPeriod"), "345600");
    CALL("SetQueueAttributes", "{'QueueUrl':'q','Attributes':{'MessageRetentionPeriod':'60'}}");
    send_many(1, "");
    http_rig_pass(rig, 59 * 1000);
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessages"), "1");
    http_rig_pass(rig, 2 * 1000);
    ck_assert_str_eq(CALL("ReceiveMessage", "{'QueueUrl':'q'}"), "{}");
}

START_TEST(changes_at_the_same_moment_do_not_undo_each_other)
{
    CALL("TagQueue", "{'QueueUrl':'q','Tags':{'old':'0'}}");
    struct http_exchange *changes[] = {
        start("TagQueue", TEXT("{'QueueUrl':'q','Tags':{'a':'1'}}")),
        start("TagQueue", TEXT("{'QueueUrl':'q','Tags':{'b':'2'}}")),
        start("UntagQueue", TEXT("{'QueueUrl':'q','TagKeys':['old']}")),
        start("SetQueueAttributes",
              TEXT("{'QueueUrl':'q','Attributes':{'MaximumMessageSize':'2000'}}")),
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        ck_assert_str_eq(finish(changes[i]), "{}");
    ck_assert_str_eq(CALL("ListQueueTags", "{'QueueUrl':'q'}"), "{'Tags':{'a':'1','b':'2'}}");
    ck_assert_str_eq(attribute("q", "MaximumMessageSize"), "2000");
    EXPECT(CALL("UntagQueue", "{'QueueUrl':'q','TagKeys':['aws:MaximumMessageSize']}"),
           "#InvalidParameterValue");
}

START_TEST(fifty_of_the_longest_tags_fit_and_no_more)
{
    const char *tag = "{'QueueUrl':'q','Tags':{'%0128d':'%0256d'}}";
    for (int i = 0; i < 50; i++)
        ck_assert_str_eq(CALL("TagQueue", tag, i, 0), "{}");
    EXPECT(CALL("TagQueue", tag, 50, 0), "at most 50 tags");
    ck_assert_str_eq(CALL("TagQueue", tag, 49, 1), "{}");
}

START_TEST(a_dead_letter_queue_chooses_its_sources)
{
    create("dead", "'RedriveAllowPolicy':'{\\'redrivePermission\\':\\'byQueue\\',"
                   "\\'sourceQueueArns\\':[\\'" ARN "q\\']}'");
    const char *policy = "'RedrivePolicy':'{\\'deadLetterTargetArn\\':\\'" ARN "dead\\',"
                         "\\'maxReceiveCount\\':3}'";
    EXPECT(CALL("CreateQueue", "{'QueueName':'other','Attributes':{%s}}", policy),
           "does not allow this queue");
    ck_assert_str_eq(CALL("SetQueueAttributes", "{'QueueUrl':'q','Attributes':{%s}}", policy),
                     "{}");
    ck_assert_str_eq(CALL("ListDeadLetterSourceQueues", "{'QueueUrl':'dead'}"),
                     "{'queueUrls':['http://here/000000000000/q']}");
    CALL("SetQueueAttributes", "{'QueueUrl':'q','Attributes':{'RedrivePolicy':''}}");
    ck_assert_str_eq(CALL("ListDeadLetterSourceQueues", "{'QueueUrl':'dead'}"), "{'queueUrls':[]}");
}

static const char *start_move(void)
{
    return CALL("StartMessageMoveTask", "{'SourceArn':'" ARN "q','DestinationArn':'" ARN
                                        "to','MaxNumberOfMessagesPerSecond':1}");
}

static const char *list_moves(int count)
{
    return CALL("ListMessageMoveTasks", "{'SourceArn':'" ARN "q','MaxResults':%d}", count);
}

START_TEST(a_move_task_keeps_its_pace_through_a_restart_and_can_be_cancelled)
{
    create("to", "");
    send_many(30, "");
    const char *handle = field(start_move(), "TaskHandle");
    EXPECT(start_move(), "is under way");
    http_rig_pass(rig, 4500);
    EXPECT(list_moves(1), "'ApproximateNumberOfMessagesMoved':5,"
                          "'ApproximateNumberOfMessagesToMove':30");
    rig_restart(rig->cluster);
    http_rig_pass(rig, 4500);
    ck_assert_str_eq(field(list_moves(1), "TaskHandle"), handle);
    CALL("CancelMessageMoveTask", "{'TaskHandle':'%s'}", handle);
    http_rig_pass(rig, 5000);
    uint64_t moved;
    ck_assert(
        text_to_number(slice_of_text(attribute("to", "ApproximateNumberOfMessages")), &moved));
    ck_assert(moved >= 9 && moved <= 11);
    EXPECT(EXPECT(list_moves(1), "'CANCELLED'"),
           (const char *)text_format(&arena, "Moved':%d,", (int)moved).data);
    EXPECT(CALL("CancelMessageMoveTask", "{'TaskHandle':'%s'}", handle), "Only active tasks");

    start_move();
    http_rig_pass(rig, 30 * 1000);
    ck_assert_str_eq(attribute("to", "ApproximateNumberOfMessages"), "30");
    EXPECT(strstr(EXPECT(list_moves(10), "'COMPLETED'"), "'COMPLETED'"), "'CANCELLED'");
}

START_TEST(a_move_task_fails_and_keeps_the_rest_if_its_destination_is_deleted)
{
    create("to", "");
    send_many(5, "");
    start_move();
    http_rig_pass(rig, 1500);
    CALL("DeleteQueue", "{'QueueUrl':'to'}");
    http_rig_pass(rig, 5000);
    EXPECT(EXPECT(list_moves(1), "'FAILED'"), "NonExistentQueue");
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessages"), "3");
}

/* The task ends at each step of the cancellation's way in turn. */
START_TEST(a_move_task_that_runs_to_its_end_is_not_said_to_be_cancelled)
{
    create("to", "");
    for (int turns = 0; turns < 12; turns++) {
        send_many(1, "");
        const char *handle = field(start_move(), "TaskHandle");
        for (int i = 0; i < turns; i++)
            http_rig_turn(rig, 0);
        const char *reply = CALL("CancelMessageMoveTask", "{'TaskHandle':'%s'}", handle);
        http_rig_pass(rig, 3000);
        EXPECT(reply, strstr(list_moves(1), "'CANCELLED'") ? "MessagesMoved" : "Only active tasks");
        CALL("PurgeQueue", "{'QueueUrl':'q'}");
    }
    EXPECT(CALL("CancelMessageMoveTask", "{'TaskHandle':'7-q'}"), "#ResourceNotFound");
    EXPECT(CALL("CancelMessageMoveTask", "{'TaskHandle':'nonsense'}"), "#InvalidParameterValue");
}

/* The node restarts at each step of the change's way in turn. At one of them the change is stored,
 * and the poll has the message, but the answers are lost. */
START_TEST(a_change_of_visibility_that_took_effect_is_never_refused)
{
    create("f.fifo", "'FifoQueue':'true','VisibilityTimeout':'600'");
    int unknown = 0;
    for (int turns = 0; turns < 12; turns++) {
        CALL("SendMessage",
             "{'QueueUrl':'f.fifo','MessageBody':'m','MessageGroupId':'g',"
             "'MessageDeduplicationId':'%d'}",
             turns);
        const char *held = field(CALL("ReceiveMessage", "{'QueueUrl':'f.fifo'}"), "ReceiptHandle");
        struct http_exchange *poll =
            start("ReceiveMessage", TEXT("{'QueueUrl':'f.fifo','WaitTimeSeconds':20}"));
        http_rig_pass(rig, 100);
        struct http_exchange *change = start(
            "ChangeMessageVisibility",
            text_format(&arena, "{'QueueUrl':'f.fifo','ReceiptHandle':'%s','VisibilityTimeout':0}",
                        held));
        for (int i = 0; i < turns; i++)
            http_rig_turn(rig, 0);
        rig_restart(rig->cluster);
        const char *reply = finish(change);
        unknown += change->status != 200;
        if (change->status != 200)
            EXPECT(EXPECT(reply, "#ServiceUnavailable"), "may or may not");
        CALL("DeleteMessage", "{'QueueUrl':'f.fifo','ReceiptHandle':'%s'}",
             field(finish(poll), "ReceiptHandle"));
    }
    ck_assert_int_gt(unknown, 0);
}

/* The groups a and d belong to different partitions. */
static struct http_exchange *send_to_both_partitions(int second_bytes)
{
    return start(
        "SendMessageBatch",
        text_format(
            &arena,
            "{'QueueUrl':'two','Entries':[{'Id':'1','MessageBody':'m','MessageGroupId':'a'},"
            "{'Id':'2','MessageBody':'%0*d','MessageGroupId':'d','MessageSystemAttributes':"
            "{'AWSTraceHeader':{'DataType':'String','StringValue':'Root=1'}}}]}",
            second_bytes, 0));
}

START_TEST(a_batch_is_not_refused_while_one_of_its_entries_may_be_stored)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.partitions = 2;
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = (ProtobufCBinaryData){3, (uint8_t *)"two"};
    put.settings = &settings;
    put.fields = (uint32_t[]){1};
    put.n_fields = 1;
    Wire__Request request = REQUEST_OF(CREATE_QUEUE, create_queue, &put);
    ck_assert_int_eq(rig_call(rig->cluster, NULL, request)->status, SHARDQ_OK);
    rig_wait(rig->cluster, 0);
    int too_large = (1 << 20) - 1; /* with its trace */
    EXPECT(EXPECT(finish(send_to_both_partitions(too_large)), "'Successful':[{'Id':'1'"),
           "'Failed':[{'Id':'2','SenderFault':true");

    /* Only the gateway runs, as if the node's disk had stalled. */
    struct http_exchange *stalled = send_to_both_partitions(too_large);
    struct instant now = rig_now(rig->cluster);
    for (int steps = 0; steps < 1000 && !stalled->status; steps++, now.steady_ms += 50)
        gateway_step(rig_gateway(rig->cluster), now);
    ck_assert_int_eq(stalled->status, 503);
    EXPECT(stalled->reply, "may or may not");
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_long_poll_whose_client_has_gone_keeps_no_message, 0, 20);
    tcase_add_test(tests, a_poll_waits_as_long_as_its_queue_says);
    tcase_add_test(tests, sending_does_not_bring_a_deleted_queue_back);
    tcase_add_test(tests, delayed_messages_are_counted_before_anyone_receives);
    tcase_add_test(tests, messages_expire_after_the_retention_period);
    tcase_add_test(tests, changes_at_the_same_moment_do_not_undo_each_other);
    tcase_add_test(tests, fifty_of_the_longest_tags_fit_and_no_more);
    tcase_add_test(tests, a_dead_letter_queue_chooses_its_sources);
    tcase_add_test(tests, a_move_task_keeps_its_pace_through_a_restart_and_can_be_cancelled);
    tcase_add_test(tests, a_move_task_fails_and_keeps_the_rest_if_its_destination_is_deleted);
    tcase_add_test(tests, a_move_task_that_runs_to_its_end_is_not_said_to_be_cancelled);
    tcase_add_test(tests, a_change_of_visibility_that_took_effect_is_never_refused);
    tcase_add_test(tests, a_batch_is_not_refused_while_one_of_its_entries_may_be_stored);
}
