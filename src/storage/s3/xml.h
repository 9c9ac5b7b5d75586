/* xml.h: the small XML documents of S3 and STS, as trees. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

struct xml {
    const char *name; /* without a prefix */
    const char *text; /* "" if it has children */
    struct xml *child, *next;
};

/* The root, in `arena`. NULL unless `text` is a whole document, at most 16 deep and with no DTD. */
const struct xml *xml_parse(struct bytes text, struct arena *arena);

/* These take NULL. */
bool xml_is(const struct xml *node, const char *name);
const struct xml *xml_child(const struct xml *parent, const char *name); /* the first, or NULL */
const char *xml_text(const struct xml *parent, const char *name);        /* of that child, or "" */

/* Appends <name>text</name>. */
void xml_append(struct buffer *out, const char *name, const char *text);
/* A time such as 2013-05-24T00:00:00.000Z, in whole seconds, as a wall time. 0 if it is none. */
int64_t xml_time_ms(const char *text);
