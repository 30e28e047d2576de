/* routes.h: what the HTTP port answers, free of sockets. */
#pragma once

#include "base/buf.h"
#include "broker/broker.h"

typedef struct {
    const char *method, *path;
    hf_broker *broker; /* NULL while the node recovers or stops. */
    bool logged_in;
} admin_request;

/* Starts zeroed. The caller frees `body`. */
typedef struct {
    unsigned status;
    const char *content_type;
    const char *header_name, *header_value; /* One more header, or NULL. */
    hf_buf body;
} admin_response;

void admin_route(const admin_request *request, admin_response *response);
