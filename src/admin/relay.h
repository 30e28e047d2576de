/* relay.h: a request on its way from a follower to the leader, and the answer on its way back. The
 * follower has checked the login, the origin and the type of the body.
 *
 *   request:  method, terminated, str8 | target str32 | body
 *   answer:   status u16 | body, which is JSON or empty */
#pragma once

#include "admin/request.h"

void admin_relay_write_request(const admin_request *request, hf_buf *out);
/* False when it is malformed. The method borrows from `bytes`. */
bool admin_relay_read_request(hf_span bytes, admin_request *request);

void admin_relay_write_answer(const admin_response *response, hf_buf *out);
/* Answers `request`. NULL says that the leader was lost. */
void admin_relay_read_answer(const hf_span *bytes, admin_request *request);
