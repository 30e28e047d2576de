/* serve.h: `holdfast serve`, which wires the layers together and turns the loop. */
#pragma once

#include "cli/settings.h"

/* Serves until SIGTERM or SIGINT. False when the folder or a port could not be opened. When
 * recovery, a write or a sync fails, it ends the process instead of returning. */
bool cli_serve(const cli_settings *settings, hf_error *error);
