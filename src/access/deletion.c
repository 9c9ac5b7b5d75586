#include "access/deletion.h"

static bool take(const char **at, const char *text)
{
    size_t size = strlen(text);
    TRY(strncmp(*at, text, size) == 0);
    *at += size;
    return true;
}

static bool take_tag(const char **at, const char *tag)
{
    *at += strspn(*at, " \t\r\n");
    return take(at, tag);
}

static bool take_entity(const char **at, char *out)
{
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    for (size_t i = 0; i < ARRAY_COUNT(entities); i++) {
        if (take(at, entities[i])) {
            *out = "&<>\"'"[i];
            return true;
        }
    }
    return false;
}

static bool take_object(const char **at, struct arena *arena, struct deletion *out)
{
    TRY(out->count < DELETION_KEYS_MAX && take_tag(at, "<Key>"));
    char *key = arena_alloc(arena, strcspn(*at, "<") + 1, 1);
    out->keys[out->count++] = key;
    for (; **at && **at != '<'; key++) {
        if (**at == '&')
            TRY(take_entity(at, key));
        else
            *key = *(*at)++;
    }
    return take(at, "</Key>") && take_tag(at, "</Object>");
}

static bool take_document(const char **at, struct arena *arena, struct deletion *out)
{
    (void)take(at, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>");
    TRY(take_tag(at, "<Delete>") ||
        take_tag(at, "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"));
    while (!take_tag(at, "</Delete>"))
        TRY(take_tag(at, "<Quiet>true</Quiet>") || take_tag(at, "<Quiet>false</Quiet>") ||
            (take_tag(at, "<Object>") && take_object(at, arena, out)));
    return take_tag(at, "") && !**at && out->count > 0;
}

bool deletion_parse(const char *xml, struct arena *arena, struct deletion *out, struct error *err)
{
    const char *at = xml;
    *out = (struct deletion){.keys = arena_alloc(arena, DELETION_KEYS_MAX, sizeof *out->keys)};
    if (take_document(&at, arena, out))
        return true;
    return error_set(err, ERROR_INVALID,
                     "the body is not a plain list of 1 to %d keys to delete, at byte %td",
                     DELETION_KEYS_MAX, at - xml);
}
