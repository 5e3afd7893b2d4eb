/* Runs an action's last step inside the envelope of its encoding, and sends the response. */
#include "gateway/sqs/job.h"

enum {
    KEPT_REPLY_BYTES = 64 << 10 /* a buffer up to this size is reused for the next reply */
};

static void write_error(struct sqs_job *job, struct sqs_writer *writer, struct slice request_id)
{
    struct error_names names = error_names(job->error.code);
    writer->out.size = writer->depth = 0;
    writer_open(writer, "ErrorResponse");
    if (job->encoding == ENCODING_JSON) {
        writer_text(writer, "__type", text_format(&job->arena, "com.amazonaws.sqs#%s", names.type));
        writer_text(writer, "message", job->error.message);
    } else {
        writer_open(writer, "Error");
        writer_text(writer, "Type", names.status < 500 ? TEXT("Sender") : TEXT("Receiver"));
        writer_text(writer, "Code", slice_of_text(names.code));
        writer_text(writer, "Message", job->error.message);
        writer_close(writer);
        writer_text(writer, "RequestId", request_id);
    }
    writer_close(writer);
}

static const char *element_name(struct sqs_job *job, const char *suffix)
{
    return (const char *)text_format(&job->arena, "%s%s", job->action->name, suffix).data;
}

static void write_result(struct sqs_job *job, struct sqs_writer *writer, struct slice request_id,
                         size_t last_step)
{
    bool xml = job->encoding == ENCODING_XML;
    writer_open(writer, xml ? element_name(job, "Response") : NULL);
    if (!job->action->no_result) {
        if (xml)
            writer_open(writer, element_name(job, "Result"));
        job->writer = writer;
        job->action->steps[last_step](job);
        if (xml)
            writer_close(writer);
    }
    if (xml) {
        writer_open(writer, "ResponseMetadata");
        writer_text(writer, "RequestId", request_id);
        writer_close(writer);
    }
    writer_close(writer);
}

void sqs_reply(struct sqs_job *job, size_t last_step)
{
    struct sqs_gateway *gateway = job->gateway;
    struct slice request_id = names_uuid(&job->arena, gateway->config.seed, ++gateway->requests);
    struct sqs_writer writer = {.encoding = job->encoding, .out = gateway->reply};
    struct http_header headers[2] = {{"x-amzn-RequestId", (const char *)request_id.data}};
    struct http_response reply = {
        .status = 200,
        .content_type = job->encoding == ENCODING_JSON ? "application/x-amz-json-1.0" : "text/xml",
        .headers = headers,
        .header_count = 1,
    };
    if (!job->error.code)
        write_result(job, &writer, request_id, last_step);
    if (job->error.code) {
        struct error_names names = error_names(job->error.code);
        struct slice legacy = text_format(&job->arena, "%s;%s", names.code,
                                          names.status < 500 ? "Sender" : "Receiver");
        write_error(job, &writer, request_id);
        reply.status = names.status;
        if (job->encoding == ENCODING_JSON)
            headers[reply.header_count++] =
                (struct http_header){"x-amzn-query-error", (const char *)legacy.data};
    }
    if (!job->error.code && job->warning.size) {
        const char *warning = (const char *)job->warning.data;
        headers[reply.header_count++] = (struct http_header){"x-shardq-warning", warning};
        if (gateway->config.warn)
            gateway->config.warn(warning);
    }
    reply.body = buffer_slice(&writer.out);
    job->responder->respond(job->responder, &reply);
    if (writer.out.capacity > KEPT_REPLY_BYTES)
        buffer_free(&writer.out);
    gateway->reply = (struct buffer){.data = writer.out.data, .capacity = writer.out.capacity};
}
