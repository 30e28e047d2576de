/* wire.h: moves a request out of libmicrohttpd's connection, and its answer in. */
#pragma once

#include <microhttpd.h>

#include "admin/request.h"

/* What Content-Length says, or 0. */
uint64_t admin_declared_size(struct MHD_Connection *connection);
/* True when the client sends no body until it is told to. */
bool admin_awaits_leave(struct MHD_Connection *connection);
/* Set the request's node first. The request borrows from the connection. */
void admin_read_headers(struct MHD_Connection *connection, admin_request *request);
enum MHD_Result admin_send(struct MHD_Connection *connection, const admin_response *response);
