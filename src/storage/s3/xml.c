#include "storage/s3/xml.h"

#include <expat.h>
#include <limits.h>
#include <time.h>

enum { DEPTH_MAX = 16 };

struct reader {
    XML_Parser parser;
    struct arena *arena;
    struct xml *open[DEPTH_MAX + 1]; /* at each depth, the latest element of the open parent */
    size_t depth;
    struct buffer text;
    bool is_refused;
};

static void refuse(struct reader *reader)
{
    reader->is_refused = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct reader *reader = context;
    if (reader->depth == DEPTH_MAX) {
        refuse(reader);
        return;
    }
    const char *colon = strchr(name, ':');
    struct xml *node = arena_alloc(reader->arena, 1, sizeof *node);
    *node = (struct xml){.name = arena_strdup(reader->arena, colon ? colon + 1 : name), .text = ""};
    if (reader->open[reader->depth])
        reader->open[reader->depth]->next = node;
    else if (reader->depth > 0)
        reader->open[reader->depth - 1]->child = node;
    reader->open[reader->depth++] = node;
    reader->open[reader->depth] = NULL;
    reader->text.size = 0;
}

static void on_end(void *context, const char *name)
{
    (void)name;
    struct reader *reader = context;
    if (reader->is_refused)
        return;
    struct xml *node = reader->open[--reader->depth];
    if (!node->child)
        node->text = arena_strdup(reader->arena, buffer_string(&reader->text));
}

static void on_text(void *context, const char *text, int size)
{
    buffer_append(&((struct reader *)context)->text, text, (size_t)size);
}

static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset)
{
    (void)name;
    (void)system_id;
    (void)public_id;
    (void)has_subset;
    refuse(context);
}

const struct xml *xml_parse(struct bytes text, struct arena *arena)
{
    /* S3 sends spaces while it completes an upload, and XML allows none before its declaration. */
    while (text.size > 0 && *text.data <= ' ')
        text = bytes_make(text.data + 1, text.size - 1);
    struct reader reader = {.arena = arena};
    if (text.size == 0 || text.size > INT_MAX || !(reader.parser = XML_ParserCreate(NULL)))
        return NULL;
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
    bool ok = XML_Parse(reader.parser, (const char *)text.data, (int)text.size, XML_TRUE) ==
              XML_STATUS_OK;
    XML_ParserFree(reader.parser);
    buffer_free(&reader.text);
    return ok ? reader.open[0] : NULL;
}

bool xml_is(const struct xml *node, const char *name)
{
    return node && strcmp(node->name, name) == 0;
}

const struct xml *xml_child(const struct xml *parent, const char *name)
{
    const struct xml *child = parent ? parent->child : NULL;
    while (child && !xml_is(child, name))
        child = child->next;
    return child;
}

const char *xml_text(const struct xml *parent, const char *name)
{
    const struct xml *child = xml_child(parent, name);
    return child ? child->text : "";
}

void xml_append(struct buffer *out, const char *name, const char *text)
{
    buffer_printf(out, "<%s>", name);
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (*at < ' ' || strchr("<>&", *at))
            buffer_printf(out, "&#%d;", *at);
        else
            buffer_byte(out, *at);
    }
    buffer_printf(out, "</%s>", name);
}

int64_t xml_time_ms(const char *text)
{
    struct tm time = {0};
    struct tm zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    if (!rest)
        return 0;
    rest += strspn(rest, ".0123456789");
    if (*rest && !strptime(rest, "%z", &zone))
        return 0;
    return ((int64_t)timegm(&time) - zone.tm_gmtoff) * 1000;
}
