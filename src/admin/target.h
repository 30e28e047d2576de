/* target.h: a request's path and query. They are split first and percent-decoded after, so a part
 * may hold any byte. */
#pragma once

#include "base/base.h"

typedef struct {
    hf_span name, value;
} admin_argument;

/* Starts zeroed. */
typedef struct {
    hf_span raw; /* As it came. */
    char *text;  /* The spans point into it. */
    HF_VEC(hf_span) segments;
    HF_VEC(admin_argument) query;
    bool malformed; /* Some % is not followed by two hexadecimal digits. */
} admin_target;

/* Empty segments are left out, as in a path that ends with a slash. */
void admin_target_parse(admin_target *target, hf_span text);
void admin_target_free(admin_target *target);

/* Finds the first of that name. */
bool admin_target_argument(const admin_target *target, const char *name, hf_span *value);
