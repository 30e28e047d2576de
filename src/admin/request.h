/* request.h: one request and its answer, free of sockets.
 *
 * A handler either answers, or returns with the request's waiter armed. It is then called again
 * from the top, and finds its queue or exchange anew. */
#pragma once

#include <jansson.h>

#include "admin/target.h"
#include "cluster/node.h"

#define ADMIN_JSON_TYPE "application/json"

enum {
    ADMIN_BODY_SIZE_MAX = 64 * 1024,
    ADMIN_PARAMETER_COUNT_MAX = 4,
};

typedef struct {
    unsigned status;          /* 0 until there is an answer. */
    const char *content_type; /* NULL without a body. */
    const char *header_name;  /* Of one more header, or NULL. */
    char header_value[64];
    hf_buf body;
    hf_ticket ticket; /* The answer leaves once this is committed. */
} admin_response;

typedef struct admin_request admin_request;
typedef void admin_handler(admin_request *request);

struct admin_request {
    /* As it came. A header that is missing is NULL. */
    const char *method, *content_type, *origin, *host;
    admin_target target;
    hf_buf content;
    bool logged_in;

    /* From its route. */
    admin_handler *handler; /* NULL when it is for another node, which leads. */
    hf_span vhost;
    hf_span parameters[ADMIN_PARAMETER_COUNT_MAX]; /* The segments that stand for a `*`. */
    bool may_wait;
    json_t *body; /* An object, for PUT and POST. */

    hf_node *node;
    hf_broker *broker;   /* NULL unless this node serves. */
    hf_session *session; /* On `vhost`, where the route has one. */
    hf_waiter waiter;
    void *progress; /* See admin_progress. */
    json_t *draft;  /* The part of an answer that a waiting handler has so far. */

    admin_response response;
};

/* Zeroed memory of `size` bytes, the same at each call of the handler. */
void *admin_progress(admin_request *request, size_t size);
/* Ends its wait and its session. */
void admin_leave_broker(admin_request *request);
void admin_request_free(admin_request *request);

/* These replace any earlier answer. */
void admin_answer_empty(admin_request *request, unsigned status);
/* With status 200. Takes `value`. */
void admin_answer_json(admin_request *request, json_t *value);
/* With status 200. Add the body to the buffer it returns. */
hf_buf *admin_answer_text(admin_request *request, const char *content_type);
/* In the form of RabbitMQ's management API. */
void admin_refuse(admin_request *request, unsigned status, const char *format, ...) HF_PRINTF(3);
void admin_refuse_missing(admin_request *request);
/* False, with a 503 that says why, when a client of this node would not be served. */
bool admin_check_ready(admin_request *request);
