/* error.h: a failure's kind, for code, and its text, for people. */
#pragma once

#include "base/base.h"

typedef enum {
    HF_OK,
    HF_ERR_IO,      /* The system refused or failed. */
    HF_ERR_MISSING, /* No such file. */
    HF_ERR_FULL,    /* No room on the disk; the same call may work later. */
    HF_ERR_DAMAGED, /* Stored bytes are wrong; the text names the file and the position. */
    HF_ERR_FORMAT,  /* Written by a newer holdfast. */
    HF_ERR_LOCKED,  /* Another process has the data folder. */
    HF_ERR_INVALID, /* A bad setting or argument. */
} hf_err;

typedef struct {
    hf_err code;
    char text[508];
} hf_error;

/* Fills `error` and returns false, so that a function can `return hf_fail(...)`. */
#define hf_fail(error, ...) (hf_error_set(error, __VA_ARGS__), false)
void hf_error_set(hf_error *error, hf_err code, const char *format, ...) HF_PRINTF(3);
