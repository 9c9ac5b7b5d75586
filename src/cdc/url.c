#include "cdc/url.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/utf8.h"

enum { URL_BYTES_MAX = 4096 };

static bool refuse(const char *fault, struct error *err)
{
    error_set(err, ERROR_INVALID, "the database's URL %s", fault);
    return error_hint(
        err,
        "Write mysql://USER@HOST:PORT/DATABASE or postgres://..., and perhaps "
        "?sslmode=verify-full&sslrootcert=/PATH. Within a part, write %% as %%25 and @ as %%40.");
}

static int find_word(struct bytes text, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (bytes_equal(text, bytes_of(words[i])))
            return i;
    return -1;
}

/* Leaves `*out` alone for an empty part. */
static bool decode(const char *from, const char *to, struct arena *arena, const char **out,
                   struct error *err)
{
    char *text = arena_alloc(arena, (size_t)(to - from) + 1, 1);
    size_t size = 0;
    for (const char *at = from; at < to; at++) {
        text[size] = *at;
        if (*at == '%') {
            if (to - at < 3 || !isxdigit((uint8_t)at[1]) || !isxdigit((uint8_t)at[2]))
                return refuse("has a % without two hex digits", err);
            text[size] = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        if ((uint8_t)text[size++] < ' ')
            return refuse("has a control character", err);
    }
    if (!utf8_valid(bytes_make(text, size)))
        return refuse("is not UTF-8", err);
    if (size)
        *out = text;
    return true;
}

static bool read_option(const char *from, const char *to, struct arena *arena, struct cdc_url *out,
                        struct error *err)
{
    static const char *const names[] = {"sslmode", "sslrootcert", "sslcert", "sslkey", NULL};
    static const char *const modes[] = {"prefer",    "disable",     "require",
                                        "verify-ca", "verify-full", NULL};
    const char *equals = memchr(from, '=', (size_t)(to - from));
    int name = equals ? find_word(bytes_make(from, (size_t)(equals - from)), names) : -1;
    if (name < 0)
        return refuse("has an option other than sslmode, sslrootcert, sslcert and sslkey", err);
    const char *value = "";
    TRY(decode(equals + 1, to, arena, &value, err));
    if (name == 0) {
        out->tls_mode = find_word(bytes_of(value), modes);
        return out->tls_mode >= 0 ||
               refuse("has an sslmode other than disable, prefer, require, verify-ca and "
                      "verify-full",
                      err);
    }
    *(const char **[]){&out->tls_ca, &out->tls_cert, &out->tls_key}[name - 1] = value;
    return value[0] == '/' || refuse("names a file without its absolute path", err);
}

static bool read_address(const char *from, const char *to, struct arena *arena, struct cdc_url *out,
                         struct error *err)
{
    bool is_bracketed = *from == '[';
    const char *host_end = memchr(from, is_bracketed ? ']' : ':', (size_t)(to - from));
    if (is_bracketed && !host_end)
        return refuse("has a [ with no ]", err);
    TRY(decode(from + is_bracketed, host_end ? host_end : to, arena, &out->host, err));
    if (!out->host)
        return refuse("has no host", err);
    const char *colon = host_end ? host_end + is_bracketed : to;
    if (colon == to)
        return true;
    char *end = NULL;
    long port = *colon == ':' && isdigit((uint8_t)colon[1]) ? strtol(colon + 1, &end, 10) : 0;
    out->port = (uint16_t)port;
    return (end == to && port > 0 && port <= UINT16_MAX) ||
           refuse("has a port that is not from 1 to 65535", err);
}

struct bytes cdc_url_find_password(const char *text)
{
    const char *at = strrchr(text, '@');
    const char *colon = strchr(text, ':');
    if (colon && strncmp(colon, "://", 3) == 0)
        colon = strchr(colon + 1, ':');
    return colon && at && colon < at ? bytes_make(colon + 1, (size_t)(at - colon - 1))
                                     : (struct bytes){0};
}

static bool read_user(const char *text, const char *start, struct arena *arena, struct cdc_url *out,
                      struct error *err)
{
    const char *at = strrchr(start, '@');
    /* Every option's name starts so. What follows its @ would be taken for the host. */
    const char *options = strstr(start, "?ssl");
    if (at && options && options < at)
        return refuse("has an @ in its options", err);
    const char *password = (const char *)cdc_url_find_password(text).data;
    out->shown = password ? arena_printf(arena, "%.*s%s", (int)(password - 1 - text), text, at)
                          : arena_strdup(arena, text);
    return !at || (decode(start, password ? password - 1 : at, arena, &out->user, err) &&
                   (!password || decode(password, at, arena, &out->password, err)));
}

bool cdc_url_parse(const char *text, struct arena *arena, struct cdc_url *out, struct error *err)
{
    static const char *const schemes[] = {"mysql", "mariadb", "postgres", "postgresql", NULL};
    *out = (struct cdc_url){0};
    const char *start = strstr(text, "://");
    int scheme = start ? find_word(bytes_make(text, (size_t)(start - text)), schemes) : -1;
    if (scheme < 0)
        return refuse("starts with neither mysql:// nor postgres://", err);
    if (strlen(text) > URL_BYTES_MAX)
        return refuse("has over 4,096 bytes", err);
    out->system = scheme < 2 ? CDC_MYSQL : CDC_POSTGRES;
    start += strlen("://");
    TRY(read_user(text, start, arena, out, err));

    const char *at = strrchr(start, '@');
    const char *host = at ? at + 1 : start;
    const char *path = host + strcspn(host, "/?");
    const char *query = path + strcspn(path, "?");
    TRY(read_address(host, path, arena, out, err));
    TRY(path == query || decode(path + 1, query, arena, &out->database, err));
    if (out->system == CDC_POSTGRES && !out->database)
        return refuse("names no database", err);
    for (const char *end; *query; query = end) {
        end = query + 1 + strcspn(query + 1, "&");
        TRY(read_option(query + 1, end, arena, out, err));
    }
    return true;
}
