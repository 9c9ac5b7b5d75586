/* libcurl can sign too, but only what it sends itself, and only by this machine's clock. */
#include "storage/s3/sign.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <time.h>

#include "base/arena.h"

enum { DAY_TEXT_BYTES = sizeof "20130524" - 1 };

struct pair {
    const char *name;
    const char *value;
    size_t order;
};

struct pairs {
    struct arena arena;
    struct pair *items;
    size_t count;
};

static void write_hex(const uint8_t digest[SHA256_DIGEST_LENGTH], char out[S3_SHA256_TEXT_BYTES])
{
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        *out++ = "0123456789abcdef"[digest[i] >> 4];
        *out++ = "0123456789abcdef"[digest[i] & 15];
    }
    *out = '\0';
}

void s3_sha256(struct bytes data, char out[S3_SHA256_TEXT_BYTES])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(data.data, data.size, digest);
    write_hex(digest, out);
}

void s3_escape(struct buffer *out, struct bytes text, bool keeps_slashes)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if ((byte < 128 && isalnum(byte)) || (byte && strchr("-._~", byte)) ||
            (byte == '/' && keeps_slashes))
            buffer_byte(out, byte);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}

void s3_unescape(struct buffer *out, struct bytes text, bool plus_is_space)
{
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t *at = text.data + i;
        if (*at == '%' && i + 2 < text.size && isxdigit(at[1]) && isxdigit(at[2])) {
            buffer_byte(out, (uint8_t)strtol((char[]){(char)at[1], (char)at[2], 0}, NULL, 16));
            i += 2;
        } else {
            buffer_byte(out, *at == '+' && plus_is_space ? ' ' : *at);
        }
    }
}

static void add_pair(struct pairs *pairs, const char *name, const char *value)
{
    struct pair pair = {name, value, pairs->count};
    *ARRAY_PUSH(pairs->items, pairs->count) = pair;
}

static int compare_parameters(const void *left, const void *right)
{
    const struct pair *a = left;
    const struct pair *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->value, b->value);
}

static int compare_headers(const void *left, const void *right)
{
    const struct pair *a = left;
    const struct pair *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static const char *escape_afresh(struct arena *arena, const char *text, size_t size)
{
    struct buffer plain = {0};
    struct buffer escaped = {0};
    s3_unescape(&plain, bytes_make(text, size), true);
    s3_escape(&escaped, buffer_bytes(&plain), false);
    const char *result = arena_strdup(arena, buffer_string(&escaped));
    buffer_free(&plain);
    buffer_free(&escaped);
    return result;
}

static void append_query(struct buffer *out, const char *query)
{
    struct pairs pairs = {0};
    for (const char *at = query; *(at += strspn(at, "&")); at += strcspn(at, "&")) {
        size_t name_size = strcspn(at, "=&");
        const char *value = at + name_size + (at[name_size] == '=');
        add_pair(&pairs, escape_afresh(&pairs.arena, at, name_size),
                 escape_afresh(&pairs.arena, value, strcspn(value, "&")));
    }
    if (pairs.count)
        qsort(pairs.items, pairs.count, sizeof *pairs.items, compare_parameters);
    for (size_t i = 0; i < pairs.count; i++)
        buffer_printf(out, "%s%s=%s", i ? "&" : "", pairs.items[i].name, pairs.items[i].value);
    free(pairs.items);
    arena_free(&pairs.arena);
}

/* Without the spaces at its ends, and with one for each run of them. */
static void append_trimmed(struct buffer *out, const char *value)
{
    for (const char *at = value + strspn(value, " \t"); *at;) {
        size_t word = strcspn(at, " \t");
        buffer_append(out, at, word);
        at += word + strspn(at + word, " \t");
        if (*at)
            buffer_byte(out, ' ');
    }
}

static void append_headers(struct buffer *out, struct buffer *names, const struct s3_keys *keys,
                           const struct s3_signing *signing, const char *date)
{
    struct pairs pairs = {0};
    add_pair(&pairs, "host", signing->host);
    add_pair(&pairs, "x-amz-content-sha256", signing->payload_hash);
    add_pair(&pairs, "x-amz-date", date);
    if (*keys->token)
        add_pair(&pairs, "x-amz-security-token", keys->token);
    for (size_t i = 0; i < signing->header_count; i++) {
        char *name = arena_strdup(&pairs.arena, signing->headers[i].name);
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        add_pair(&pairs, name, signing->headers[i].value);
    }
    qsort(pairs.items, pairs.count, sizeof *pairs.items, compare_headers);
    for (size_t i = 0; i < pairs.count; i++) {
        const struct pair *pair = &pairs.items[i];
        if (i > 0 && strcmp(pair->name, pair[-1].name) == 0) {
            buffer_byte(out, ',');
        } else {
            buffer_printf(out, "\n%s:", pair->name);
            buffer_printf(names, "%s%s", i ? ";" : "", pair->name);
        }
        append_trimmed(out, pair->value);
    }
    free(pairs.items);
    arena_free(&pairs.arena);
}

/* Each step's HMAC is the key of the next. */
static void chain_hmacs(const char *secret, const struct bytes *steps, size_t count,
                        char out[S3_SHA256_TEXT_BYTES])
{
    char *first = mem_printf("AWS4%s", secret);
    struct bytes key = bytes_of(first);
    uint8_t digests[2][SHA256_DIGEST_LENGTH];
    for (size_t i = 0; i < count; i++) {
        HMAC(EVP_sha256(), key.data, (int)key.size, steps[i].data, steps[i].size, digests[i % 2],
             NULL);
        key = bytes_make(digests[i % 2], SHA256_DIGEST_LENGTH);
    }
    write_hex(key.data, out);
    free(first);
}

void s3_sign(const struct s3_keys *keys, const struct s3_signing *signing, struct s3_signature *out)
{
    struct tm now;
    gmtime_r(&(time_t){signing->now_ms / 1000}, &now);
    strftime(out->date, sizeof out->date, "%Y%m%dT%H%M%SZ", &now);

    struct buffer request = {0};
    struct buffer names = {0};
    char hash[S3_SHA256_TEXT_BYTES];
    buffer_printf(&request, "%s\n%s\n", signing->method, *signing->path ? signing->path : "/");
    append_query(&request, signing->query);
    append_headers(&request, &names, keys, signing, out->date);
    buffer_printf(&request, "\n\n%s\n%s", buffer_string(&names), signing->payload_hash);
    s3_sha256(buffer_bytes(&request), hash);

    char *scope = mem_printf("%.*s/%s/%s/aws4_request", DAY_TEXT_BYTES, out->date, signing->region,
                             signing->service);
    char *text = mem_printf("AWS4-HMAC-SHA256\n%s\n%s\n%s", out->date, scope, hash);
    struct bytes steps[] = {bytes_make(out->date, DAY_TEXT_BYTES), bytes_of(signing->region),
                            bytes_of(signing->service), bytes_of("aws4_request"), bytes_of(text)};
    chain_hmacs(keys->secret, steps, ARRAY_COUNT(steps), hash);
    out->authorization =
        mem_printf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s", keys->id,
                   scope, buffer_string(&names), hash);
    free(text);
    free(scope);
    buffer_free(&names);
    buffer_free(&request);
}
