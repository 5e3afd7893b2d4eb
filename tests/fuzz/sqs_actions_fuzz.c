/* Series of SQS requests, through the gateway to a real node. None may be answered with an internal
 * error, or with a document that is not well formed. A $ stands for the last handle given out. */
#include "tests/fuzz/fuzz.h"

#include "gateway/sqs/codec/text.h"
#include "tests/fuzz/http_rig.h"

#include <jansson.h>

enum {
    JSON = 1, /* the action, a space and the body */
    FORM,
    MOST_REQUESTS = 16,
    XML_DEPTH = 16,
};

#define ARN "arn:aws:sqs:r:0:"
#define URL "{\"QueueUrl\":\"http://h/0/q.fifo\""

static const char *const opening[] = {
    "Action=CreateQueue&QueueName=d.fifo&Attribute.1.Name=FifoQueue&Attribute.1.Value=true&"
    "Attribute.2.Name=RedriveAllowPolicy&Attribute.2.Value={\"redrivePermission\":\"byQueue\","
    "\"sourceQueueArns\":[\"" ARN "q.fifo\"]}&Tag.1.Key=a&Tag.1.Value=b",
    "CreateQueue {\"QueueName\":\"q.fifo\",\"tags\":{\"k\":\"v\"},\"Attributes\":{\"FifoQueue\":"
    "\"true\",\"ContentBasedDeduplication\":\"true\",\"RedrivePolicy\":\"{\\\"maxReceiveCount\\\":"
    "1,\\\"deadLetterTargetArn\\\":\\\"" ARN "d.fifo\\\"}\"}}",
    "SendMessageBatch " URL ",\"Entries\":[{\"Id\":\"1\",\"MessageBody\":\"<\\u00e9\\r\","
    "\"MessageGroupId\":\"g\",\"MessageAttributes\":{\"n\":{\"DataType\":\"Number.x\","
    "\"StringValue\":\"-1.5e3\"},\"b\":{\"DataType\":\"Binary\",\"BinaryValue\":\"AP8=\"}}},"
    "{\"Id\":\"2\",\"MessageBody\":\"b\",\"MessageGroupId\":\"h\",\"MessageDeduplicationId\":\"i\","
    "\"MessageSystemAttributes\":{\"AWSTraceHeader\":{\"DataType\":\"String\",\"StringValue\":"
    "\"t\"}}}]}",
    "ReceiveMessage " URL ",\"MaxNumberOfMessages\":10,\"AttributeNames\":[\"All\"],"
    "\"MessageAttributeNames\":[\"n.*\",\"b\"],\"ReceiveRequestAttemptId\":\"a\"}",
};

static const char *const endings[][4] = {
    {"DeleteMessage " URL ",\"ReceiptHandle\":\"$\"}",
     "Action=ReceiveMessage&QueueUrl=q.fifo&AttributeName=All&MessageAttributeName.1=All&"
     "ReceiveRequestAttemptId=a&VisibilityTimeout=0&WaitTimeSeconds=1",
     "Action=DeleteMessageBatch&QueueUrl=q.fifo&DeleteMessageBatchRequestEntry.1.Id=a&"
     "DeleteMessageBatchRequestEntry.1.ReceiptHandle=$"},
    {"ChangeMessageVisibilityBatch " URL
     ",\"Entries\":[{\"Id\":\"1\",\"ReceiptHandle\":\"$\",\"VisibilityTimeout\":0}]}",
     "StartMessageMoveTask {\"SourceArn\":\"" ARN "d.fifo\",\"DestinationArn\":\"" ARN
     "q.fifo\",\"MaxNumberOfMessagesPerSecond\":1}",
     "CancelMessageMoveTask {\"TaskHandle\":\"$\"}",
     "Action=ListMessageMoveTasks&MaxResults=2&SourceArn=" ARN "d.fifo"},
    {"TagQueue " URL ",\"Tags\":{\"a\":\"&\"}}", "UntagQueue " URL ",\"TagKeys\":[\"k\"]}",
     "Action=ListQueueTags&QueueUrl=q.fifo",
     "ListDeadLetterSourceQueues {\"QueueUrl\":\"d.fifo\"}"},
    {"SetQueueAttributes " URL ",\"Attributes\":{\"DelaySeconds\":\"1\",\"DeduplicationScope\":"
     "\"messageGroup\",\"Policy\":\"\",\"RedrivePolicy\":\"\"}}",
     "Action=SendMessage&QueueUrl=q.fifo&MessageBody=a+%26&MessageGroupId=g&"
     "MessageAttribute.1.Name=a&MessageAttribute.1.Value.DataType=String&"
     "MessageAttribute.1.Value.StringValue=x",
     "Action=GetQueueAttributes&QueueUrl=q.fifo&AttributeName.1=All", "PurgeQueue " URL "}"},
    {"ListQueues {\"QueueNamePrefix\":\"\",\"MaxResults\":1,\"NextToken\":\"a\"}",
     "DeleteQueue " URL "}", "GetQueueUrl {\"QueueName\":\"q.fifo\"}"},
    {"CreateQueue {\"QueueName\":\"s\",\"Attributes\":{\"Policy\":\"{}\",\"KmsMasterKeyId\":\"k\","
     "\"KmsDataKeyReusePeriodSeconds\":\"60\",\"SqsManagedSseEnabled\":\"false\"}}",
     "SendMessage {\"QueueUrl\":\"s\",\"MessageBody\":\"x\",\"DelaySeconds\":1}",
     "ReceiveMessage {\"QueueUrl\":\"s\",\"WaitTimeSeconds\":2}"},
};

static void add_request(struct buffer *input, const char *request)
{
    struct slice text = slice_of_text(request);
    piece_append(input, (struct piece){text_begins(text, "Action=") ? FORM : JSON, text});
}

void fuzz_seeds(void)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct buffer input = {0};
        for (size_t j = 0; j < COUNT_OF(opening); j++)
            add_request(&input, opening[j]);
        for (size_t j = 0; j < COUNT_OF(endings[i]) && endings[i][j]; j++)
            add_request(&input, endings[i][j]);
        fuzz_seed(buffer_slice(&input));
        buffer_free(&input);
    }
}

static void check_xml(struct slice rest)
{
    struct slice open[XML_DEPTH];
    size_t depth = 0;
    INVARIANT(text_valid(rest) && text_begins(text_cut(&rest, '>'), "<?xml"));
    while (rest.size) {
        struct slice tag = text_cut(&rest, '>');
        struct slice text = text_cut(&tag, '<');
        for (text_cut(&text, '&'); text.size; text_cut(&text, '&'))
            INVARIANT(text_begins(text, "amp;") || text_begins(text, "lt;") ||
                      text_begins(text, "gt;") || text_begins(text, "#xD;"));
        if (text_begins(tag, "/")) {
            INVARIANT(depth && slice_equal(open[--depth], text_from(tag, 1)));
        } else {
            INVARIANT(depth < XML_DEPTH);
            open[depth] = text_cut(&tag, ' ');
            INVARIANT(open[depth].size && text_is_word(open[depth], ""));
            depth++;
        }
    }
    INVARIANT(!depth);
}

static void check_json(const char *reply)
{
    json_t *document = json_loads(reply, 0, NULL);
    INVARIANT(json_is_object(document));
    json_decref(document);
}

static void keep_handle(const char *reply, struct slice *handle)
{
    const char *at = strstr(reply, "Handle");
    if (!at)
        return;
    at += strlen("Handle");
    at += strspn(at, "\":>");
    *handle = (struct slice){(const uint8_t *)at, strcspn(at, "\"<")};
}

static void run(struct http_rig *rig, struct piece piece, struct slice *handle)
{
    struct arena arena = {0};
    struct slice action = {0};
    if (piece.number == JSON)
        action = text_copy(&arena, text_cut(&piece.bytes, ' '));
    struct buffer body = {0};
    struct slice start = text_cut(&piece.bytes, '$');
    bool has_handle = piece.bytes.data != start.data + start.size;
    buffer_append(&body, start.data, start.size);
    buffer_append(&body, handle->data, has_handle ? handle->size : 0);
    buffer_append(&body, piece.bytes.data, piece.bytes.size);

    const struct http_exchange *exchange =
        http_rig_send_sqs(rig, (const char *)action.data, buffer_slice(&body));
    http_rig_await(rig, exchange);
    INVARIANT(exchange->status == 200 || exchange->status / 100 == 4);
    /* A form is answered in XML, even beside an X-Amz-Target. */
    bool is_form = exchange->reply[0] == '<' && body.size && body.data[0] != '{' &&
                   memmem(body.data, body.size, "Action", strlen("Action"));
    if (action.size && action.data[0] && !is_form)
        check_json(exchange->reply);
    else
        check_xml(slice_of_text(exchange->reply));
    keep_handle(exchange->reply, handle);
    buffer_free(&body);
    arena_free(&arena);
}

void fuzz_one(struct slice input)
{
    struct http_rig *rig = http_rig_create();
    struct slice handle = {0};
    struct piece piece;
    for (int i = 0; i < MOST_REQUESTS && piece_next(&input, &piece); i++)
        run(rig, piece, &handle);
    http_rig_destroy(rig);
}
