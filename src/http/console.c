/* The console's files, which the assembler takes from where the build has left them. */
#include "http/console.h"

#include <inttypes.h>
#include <xxhash.h>

#define FILES(X)                                                                                   \
    X(page, "index.html", "text/html; charset=utf-8")                                              \
    X(script, "app.js", "text/javascript; charset=utf-8")                                          \
    X(style, "app.css", "text/css; charset=utf-8")                                                 \
    X(icon, "icon.svg", "image/svg+xml")                                                           \
    X(notices, "notices.txt", HTTP_TEXT)

#define EMBED(symbol, name, type)                                                                  \
    __asm__(".pushsection .rodata\n"                                                               \
            "embedded_" #symbol ": .incbin \"" name "\"\n"                                         \
            "embedded_" #symbol "_end:\n"                                                          \
            ".popsection");                                                                        \
    extern const uint8_t embedded_##symbol[], embedded_##symbol##_end[];
#define ROW(symbol, name, type) {name, type, embedded_##symbol, embedded_##symbol##_end},

FILES(EMBED)

static const struct file {
    const char *name;
    const char *type;
    const uint8_t *start, *end;
} files[] = {FILES(ROW)};

/* Nothing runs or loads but the node's own files, no text becomes markup, and no page frames it. */
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

static void serve(struct http_request *request, const struct file *file)
{
    size_t size = (uintptr_t)file->end - (uintptr_t)file->start;
    const char *tag = arena_printf(&request->arena, "\"%016" PRIx64 "\"",
                                   (uint64_t)XXH3_64bits(file->start, size));
    const char *cached = http_header(request, "If-None-Match");
    http_add_header(request, "ETag", tag);
    http_add_header(request, "Cache-Control", "no-cache");
    http_add_header(request, "Content-Security-Policy", policy);
    http_add_header(request, "Referrer-Policy", "same-origin");
    if (cached && strstr(cached, tag)) {
        http_reply_empty(request, 304);
        return;
    }
    struct buffer body = {0};
    buffer_append(&body, file->start, size);
    http_reply(request, 200, file->type, &body);
}

void console_page(struct http_request *request)
{
    serve(request, &files[0]);
}

void console_file(struct http_request *request)
{
    const char *name = http_param(request, "file");
    for (size_t i = 1; i < ARRAY_COUNT(files); i++) {
        if (strcmp(files[i].name, name) == 0) {
            serve(request, &files[i]);
            return;
        }
    }
    struct error err;
    error_format(&err, ERROR_NOT_FOUND, "the console has no file \"%s\"", name);
    http_fail(request, &err);
}
