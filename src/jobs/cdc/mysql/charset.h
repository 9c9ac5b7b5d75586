/* charset.h: text in a server's character sets, as UTF-8.
 *
 * The server is asked what each character is, 256 at a time when one of them is first met. So the
 * log and a SELECT agree on every one, which iconv and MySQL do not: its latin1 is not ISO 8859-1.
 * A character that Unicode lacks is "?", as in a SELECT. */
#pragma once

#include "base/map.h"
#include "jobs/cdc/mysql/link.h"

struct mysql_charset;

/* Set `link` in a zeroed one. Its calls may use the link. */
struct mysql_charsets {
    struct mysql_link *link;
    struct map by_collation;
    struct map by_name;
};

/* `*out` is NULL for UTF-8 and for binary, and otherwise lasts as long as `charsets`. */
bool mysql_charsets_find(struct mysql_charsets *charsets, uint32_t collation,
                         struct mysql_charset **out, struct error *err);
void mysql_charsets_free(struct mysql_charsets *charsets);

/* `*out` is `text` itself, or the contents of `room`. */
bool mysql_charset_convert(struct mysql_charset *charset, struct bytes text, struct buffer *room,
                           struct bytes *out, struct error *err);
