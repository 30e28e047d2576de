/* guards.h: what keeps a page of another site from changing things through an operator's browser,
 * which is on loopback and may remember the password. */
#pragma once

#include "admin/request.h"

/* True too when it comes from no page. */
bool admin_from_own_page(const admin_request *request);
/* True too when it has neither a body nor a type. A form cannot send this type. */
bool admin_sent_as_json(const admin_request *request);
