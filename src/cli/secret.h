/* secret.h: reads the secret that a cluster's nodes share. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Fills the empty `secret`, which the caller frees in any case. Leaves out a byte-order mark and
 * the white space around it. Warns of a weak one; neither that nor an error shows any of it. */
bool cli_secret_read(const char *path, hf_buf *secret, hf_error *error);
