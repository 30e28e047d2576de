/* serve.h: `holdfast serve`, which wires the layers together and turns the loop. */
#pragma once

#include "cli/settings.h"

/* Serves until SIGTERM or SIGINT. False when the node could not start. After a failed write or
 * sync it ends the process instead of returning. */
bool cli_serve(const cli_settings *settings, hf_error *error);
