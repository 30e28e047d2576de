/* routes.h: which handler a request gets, and what it must pass first. */
#pragma once

#include "admin/request.h"

/* Either answers, or gives the request its handler, parameters, body and session; or, where another
 * node leads, does neither. */
void admin_route(admin_request *request);
/* Takes a routed request as far as it can go. HF_DONE once the answer may leave; after HF_AGAIN,
 * call again when its waiter wakes. */
hf_status admin_proceed(admin_request *request);
