/* The gateway in front of a real node, on virtual time: what an SDK cannot provoke, or wait for.
 * JSON is written with ' for ". */
#include "gateway/sqs/codec/text.h"
#include "tests/fuzz/sqs_rig.h"
#include "tests/unit/suite.h"

#define ARN "arn:aws:sqs:us-east-1:000000000000:"
#define CALL(action, ...) call(action, text_format(&arena, __VA_ARGS__))
#define EXPECT(reply, part) expect(reply, part, __LINE__)

static struct sqs_rig *rig;
static struct arena arena;

static struct slice swap_quotes(struct slice text, uint8_t from, uint8_t to)
{
    uint8_t *copy = (uint8_t *)text_copy(&arena, text).data;
    for (size_t i = 0; i < text.size; i++)
        copy[i] = copy[i] == from ? to : copy[i];
    return (struct slice){copy, text.size};
}

static struct sqs_exchange *start(const char *action, struct slice json)
{
    return sqs_rig_send(rig, action, swap_quotes(json, '\'', '"'));
}

static const char *finish(const struct sqs_exchange *exchange)
{
    sqs_rig_await(rig, exchange);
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
    rig = sqs_rig_create();
    create("q", "");
}

static void tear_down(void)
{
    sqs_rig_destroy(rig);
    arena_free(&arena);
}

START_TEST(a_long_poll_whose_client_has_gone_keeps_no_message)
{
    struct sqs_exchange *poll =
        start("ReceiveMessage", TEXT("{'QueueUrl':'q','WaitTimeSeconds':20}"));
    sqs_rig_pass(rig, 1000);
    /* Before the message, and at every step of its way. */
    struct sqs_exchange *send = start("SendMessage", TEXT("{'QueueUrl':'q','MessageBody':'m'}"));
    for (int turns = 0; turns < _i && !poll->status; turns++)
        sqs_rig_turn(rig, 0);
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
    struct sqs_exchange *poll = start("ReceiveMessage", TEXT("{'QueueUrl':'slow'}"));
    sqs_rig_pass(rig, 19900);
    ck_assert_int_eq(poll->status, 0);
    sqs_rig_pass(rig, 600);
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
    sqs_rig_pass(rig, 900 * 1000);
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessages"), "5");
}

START_TEST(messages_expire_after_the_retention_period)
{
    ck_assert_str_eq(attribute("q", "MessageRetentionPeriod"), "345600");
    CALL("SetQueueAttributes", "{'QueueUrl':'q','Attributes':{'MessageRetentionPeriod':'60'}}");
    send_many(1, "");
    sqs_rig_pass(rig, 59 * 1000);
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessages"), "1");
    sqs_rig_pass(rig, 2 * 1000);
    ck_assert_str_eq(CALL("ReceiveMessage", "{'QueueUrl':'q'}"), "{}");
}

START_TEST(changes_at_the_same_moment_do_not_undo_each_other)
{
    CALL("TagQueue", "{'QueueUrl':'q','Tags':{'old':'0'}}");
    struct sqs_exchange *changes[] = {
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
    const char *policy = "'RedrivePolicy':'{\\'deadLetterTargetArn\\':\\'" ARN "dead\\'}'";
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
    sqs_rig_pass(rig, 4500);
    EXPECT(list_moves(1), "'ApproximateNumberOfMessagesMoved':5,"
                          "'ApproximateNumberOfMessagesToMove':30");
    rig_restart(rig->cluster);
    sqs_rig_pass(rig, 4500);
    ck_assert_str_eq(field(list_moves(1), "TaskHandle"), handle);
    CALL("CancelMessageMoveTask", "{'TaskHandle':'%s'}", handle);
    sqs_rig_pass(rig, 5000);
    uint64_t moved;
    ck_assert(
        text_to_number(slice_of_text(attribute("to", "ApproximateNumberOfMessages")), &moved));
    ck_assert(moved >= 9 && moved <= 11);
    EXPECT(EXPECT(list_moves(1), "'CANCELLED'"),
           (const char *)text_format(&arena, "Moved':%d,", (int)moved).data);
    EXPECT(CALL("CancelMessageMoveTask", "{'TaskHandle':'%s'}", handle), "#ResourceNotFound");

    start_move();
    sqs_rig_pass(rig, 30 * 1000);
    ck_assert_str_eq(attribute("to", "ApproximateNumberOfMessages"), "30");
    EXPECT(strstr(EXPECT(list_moves(10), "'COMPLETED'"), "'COMPLETED'"), "'CANCELLED'");
}

START_TEST(a_move_task_fails_and_keeps_the_rest_if_its_destination_is_deleted)
{
    create("to", "");
    send_many(5, "");
    start_move();
    sqs_rig_pass(rig, 1500);
    CALL("DeleteQueue", "{'QueueUrl':'to'}");
    sqs_rig_pass(rig, 5000);
    EXPECT(EXPECT(list_moves(1), "'FAILED'"), "NonExistentQueue");
    ck_assert_str_eq(attribute("q", "ApproximateNumberOfMessages"), "3");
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
}
