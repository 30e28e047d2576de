/* cluster_view.h: reads and prints an answer of GET /api/cluster. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* For the view and its members. What is missing or null reads as 0, false or "". */
json_int_t cli_view_number(const json_t *object, const char *name);
bool cli_view_flag(const json_t *object, const char *name);
const char *cli_view_text(const json_t *object, const char *name);

/* Borrowed, or NULL. */
const json_t *cli_view_member(const json_t *view, json_int_t id);
/* In a word or two: "up", or the worst that ails it. */
const char *cli_view_state(const json_t *member);
void cli_view_print(const json_t *view);
