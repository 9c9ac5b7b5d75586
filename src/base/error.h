/* error.h: how a call fails.
 *
 * A fallible function returns bool and fills a `struct error`. The origin sets code and message;
 * callers add only what they alone know. Branch on codes, never on text. */
#pragma once

#include <stdbool.h>

enum error_code {
    ERROR_NONE,
    ERROR_INVALID,     /* the caller's input is wrong */
    ERROR_NOT_FOUND,   /* no such topic, object or file */
    ERROR_EXISTS,      /* the name is taken */
    ERROR_CONFLICT,    /* another change came first */
    ERROR_FORBIDDEN,   /* not allowed here, or for this principal */
    ERROR_LIMIT,       /* past a stated limit */
    ERROR_UNSUPPORTED, /* valid, but tarn does not do it */
    ERROR_PROTOCOL,    /* a request that cannot be parsed */
    ERROR_CORRUPT,     /* bytes that fail their checksum or their format */
    ERROR_IO,          /* the operating system refused */
    ERROR_FULL,        /* no disk space or budget left; safe to retry */
    ERROR_UNAVAILABLE, /* no answer in time; safe to retry */
};

struct error {
    enum error_code code;
    char message[512]; /* the fact: valid UTF-8, cut to fit */
    char hint[256];    /* the remedy, as a sentence, or empty */
};

#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Returns at once, so use it only while owning nothing. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        if (!(call))                                                                               \
            return false;                                                                          \
    } while (0)

PRINTF(3) void error_format(struct error *err, enum error_code code, const char *format, ...);
PRINTF(3) void error_format_errno(struct error *err, int number, const char *format, ...);
PRINTF(2) void error_format_hint(struct error *err, const char *format, ...);
PRINTF(2) void error_format_context(struct error *err, const char *format, ...);

static inline bool error_false(void)
{
    return false;
}

/* These four are all false, in a way that the compiler and the analyser can see. */

/* (err, code, format, ...): sets code and message, and clears the hint. */
#define error_set(...) (error_format(__VA_ARGS__), error_false())
/* (err, errno, format, ...): "message: reason", with the code that the errno stands for. */
#define error_errno(...) (error_format_errno(__VA_ARGS__), error_false())
/* (err, format, ...): sets the hint. */
#define error_hint(...) (error_format_hint(__VA_ARGS__), error_false())
/* (err, format, ...): puts "context: " before the message. */
#define error_wrap(...) (error_format_context(__VA_ARGS__), error_false())
