/* config_file.h: reads the INI file, knowing nothing of which settings there are. */
#pragma once

#include "base/error.h"

#define CLI_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns false, with `error` filled, to refuse the line. */
typedef bool cli_config_visit(void *context, const char *name, const char *value, hf_error *error);

/* Visits each `name = value`, without quotes or comment. Stops at the first fault, and puts the
 * path and the line before its text. */
bool cli_config_read(const char *path, cli_config_visit *visit, void *context, hf_error *error);
