#include "cli/secret.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cli/config_file.h"

enum {
    FILE_SIZE_MAX = 4096,
    STRONG_SIZE_MIN = 16,
};

static void trim(hf_buf *secret) {
    bool marked = hf_span_starts_with(hf_buf_span(secret), CLI_BYTE_ORDER_MARK);
    size_t start = marked ? strlen(CLI_BYTE_ORDER_MARK) : 0;
    while (start < secret->size && isspace(secret->data[start])) start++;
    while (secret->size > start && isspace(secret->data[secret->size - 1])) secret->size--;
    hf_buf_consume(secret, start);
}

static void warn_if_weak(const char *path, size_t size) {
    if (size < STRONG_SIZE_MIN) {
        hf_log(HF_LOG_WARNING,
               "the cluster secret in %s is short enough to guess; use %d random bytes or more",
               path, STRONG_SIZE_MIN);
    }
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & S_IROTH)) {
        hf_log(HF_LOG_WARNING, "the cluster secret in %s is readable by others; chmod 600 it",
               path);
    }
}

bool cli_secret_read(const char *path, hf_buf *secret, hf_error *error) {
    uint8_t *room = hf_buf_reserve(secret, FILE_SIZE_MAX + 1);
    FILE *file = fopen(path, "re");
    if (file != NULL) secret->size = fread(room, 1, FILE_SIZE_MAX + 1, file);
    bool unreadable = file == NULL || ferror(file);
    int number = errno;
    if (file != NULL) fclose(file);
    /* What names no file may be the secret itself, given by mistake, so it is not shown. */
    if (unreadable) {
        return hf_fail(error, HF_ERR_IO,
                       "cannot read the file that --cluster-secret-file names: %s",
                       strerror(number));
    }
    if (secret->size > FILE_SIZE_MAX) {
        return hf_fail(error, HF_ERR_INVALID, "the cluster secret in %s is longer than %d bytes",
                       path, FILE_SIZE_MAX);
    }
    trim(secret);
    if (secret->size == 0) {
        return hf_fail(error, HF_ERR_INVALID, "the cluster secret in %s is empty", path);
    }
    warn_if_weak(path, secret->size);
    return true;
}
