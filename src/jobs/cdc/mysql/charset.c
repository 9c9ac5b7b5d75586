#include "jobs/cdc/mysql/charset.h"

#include <stdlib.h>

#include "jobs/cdc/mysql/table_map.h"

enum { PAGE_CHARACTERS = 256, PAGES_MAX = 4096, UTF8_BYTES_MAX = 4 };

/* The characters that differ only in their last byte. */
struct page {
    uint8_t sizes[PAGE_CHARACTERS];
    uint8_t utf8[PAGE_CHARACTERS][UTF8_BYTES_MAX];
};

/* How many bytes the character has that starts with these two. */
typedef size_t measure(uint8_t first, uint8_t second);

struct mysql_charset {
    struct mysql_link *link;
    char *name;
    measure *measure; /* or NULL: one byte each */
    bool is_unconverted;
    bool extends_ascii;
    struct page single; /* of one byte */
    struct map pages;   /* by the bytes before the last */
};

static size_t measure_double(uint8_t first, uint8_t second)
{
    (void)second;
    return first < 0x81 ? 1 : 2;
}

static size_t measure_shift_jis(uint8_t first, uint8_t second)
{
    return first >= 0xa0 && first <= 0xdf ? 1 : measure_double(first, second);
}

static size_t measure_euc_jp(uint8_t first, uint8_t second)
{
    return first == 0x8f ? 3 : measure_double(first, second);
}

static size_t measure_gb18030(uint8_t first, uint8_t second)
{
    return first > 0x80 && second >= '0' && second <= '9' ? 4 : measure_double(first, second);
}

static size_t measure_ucs2(uint8_t first, uint8_t second)
{
    (void)first, (void)second;
    return 2;
}

static size_t measure_utf16(uint8_t first, uint8_t second)
{
    (void)second;
    return (first & 0xfc) == 0xd8 ? 4 : 2;
}

static size_t measure_utf16le(uint8_t first, uint8_t second)
{
    return measure_utf16(second, first);
}

static size_t measure_utf32(uint8_t first, uint8_t second)
{
    (void)first, (void)second;
    return 4;
}

static const struct wide_charset {
    const char *name;
    measure *measure;
} wide_charsets[] = {
    {"big5", measure_double}, {"euckr", measure_double},   {"gb2312", measure_double},
    {"gbk", measure_double},  {"sjis", measure_shift_jis}, {"cp932", measure_shift_jis},
    {"ujis", measure_euc_jp}, {"eucjpms", measure_euc_jp}, {"gb18030", measure_gb18030},
    {"ucs2", measure_ucs2},   {"utf16", measure_utf16},    {"utf16le", measure_utf16le},
    {"utf32", measure_utf32},
};

static bool fill_page(void *context, const struct bytes *cells, size_t count, struct error *err)
{
    (void)err;
    struct page *page = context;
    for (size_t i = 0; i < PAGE_CHARACTERS && i < count; i++) {
        bool is_one = cells[i].size > 0 && cells[i].size <= UTF8_BYTES_MAX;
        struct bytes character = is_one ? cells[i] : bytes_of("?");
        page->sizes[i] = (uint8_t)character.size;
        memcpy(page->utf8[i], character.data, character.size);
    }
    return true;
}

static bool ask_for_page(struct mysql_charset *charset, struct bytes prefix, struct page *page,
                         struct error *err)
{
    struct buffer query = {0};
    uint8_t character[UTF8_BYTES_MAX];
    memcpy(character, prefix.data, prefix.size);
    for (size_t last = 0; last < PAGE_CHARACTERS; last++) {
        character[prefix.size] = (uint8_t)last;
        buffer_text(&query, last ? ", CONVERT(CONVERT(" : "SELECT CONVERT(CONVERT(");
        link_put_hex(&query, bytes_make(character, prefix.size + 1));
        buffer_text(&query, " USING ");
        link_put_name(&query, charset->name);
        buffer_text(&query, ") USING utf8mb4)");
    }
    bool ok = link_each(charset->link, buffer_bytes(&query), fill_page, page, err);
    buffer_free(&query);
    return ok;
}

static const struct page *find_page(struct mysql_charset *charset, struct bytes prefix,
                                    struct error *err)
{
    struct page *page = map_get(&charset->pages, prefix);
    if (page)
        return page;
    if (charset->pages.count == PAGES_MAX)
        map_free(&charset->pages, free);
    page = mem_zalloc(1, sizeof *page);
    if (!ask_for_page(charset, prefix, page, err)) {
        free(page);
        return NULL;
    }
    map_put(&charset->pages, prefix, page);
    return page;
}

static bool is_ascii(struct bytes text)
{
    uint64_t seen = 0;
    size_t at = 0;
    for (; at + 8 <= text.size; at += 8)
        seen |= load_le64(text.data + at);
    for (; at < text.size; at++)
        seen |= text.data[at];
    return !(seen & UINT64_C(0x8080808080808080));
}

bool mysql_charset_convert(struct mysql_charset *charset, struct bytes text, struct buffer *room,
                           struct bytes *out, struct error *err)
{
    if (text.size == 0 || (charset->extends_ascii && is_ascii(text))) {
        *out = text;
        return true;
    }
    room->size = 0;
    for (size_t at = 0, size = 1; at < text.size; at += size) {
        const uint8_t *character = text.data + at;
        size_t left = text.size - at;
        if (charset->measure)
            size = charset->measure(character[0], left > 1 ? character[1] : 0);
        if (size > left) {
            buffer_byte(room, '?');
            break;
        }
        const struct page *page = &charset->single;
        if (size > 1)
            TRY(page = find_page(charset, bytes_make(character, size - 1), err));
        uint8_t last = character[size - 1];
        memcpy(buffer_reserve(room, UTF8_BYTES_MAX), page->utf8[last], UTF8_BYTES_MAX);
        room->size += page->sizes[last];
    }
    *out = buffer_bytes(room);
    return true;
}

/* ---- Finding one ---- */

static void free_charset(void *value)
{
    struct mysql_charset *charset = value;
    map_free(&charset->pages, free);
    free(charset->name);
    free(charset);
}

static bool learn_charset(struct mysql_charset *charset, struct error *err)
{
    charset->is_unconverted = strncmp(charset->name, "utf8", 4) == 0;
    if (charset->is_unconverted)
        return true;
    for (size_t i = 0; i < ARRAY_COUNT(wide_charsets); i++)
        if (strcmp(charset->name, wide_charsets[i].name) == 0)
            charset->measure = wide_charsets[i].measure;
    if (charset->measure && charset->measure('a', 'a') > 1)
        return true;
    TRY(ask_for_page(charset, bytes_of(""), &charset->single, err));
    charset->extends_ascii = true;
    for (size_t i = 0; i < 0x80; i++)
        charset->extends_ascii &= charset->single.sizes[i] == 1 && charset->single.utf8[i][0] == i;
    return true;
}

static bool ask_for_charset(struct mysql_charsets *charsets, uint32_t collation,
                            struct arena *arena, struct mysql_charset **out, struct error *err)
{
    /* Since 10.10 one of MariaDB's collations may serve several character sets. */
    struct mysql_link *link = charsets->link;
    const char *table = link->is_mariadb && link->version >= 101000
                            ? "COLLATION_CHARACTER_SET_APPLICABILITY"
                            : "COLLATIONS";
    const char *query =
        arena_printf(arena, "SELECT CHARACTER_SET_NAME FROM information_schema.%s WHERE ID = %u",
                     table, collation);
    const char **row;
    TRY(link_fetch_row(link, query, 1, arena, &row, err));
    if ((*out = map_get(&charsets->by_name, bytes_of(row[0]))))
        return true;
    *out = mem_zalloc(1, sizeof **out);
    (*out)->link = link;
    (*out)->name = mem_strdup(row[0]);
    map_put(&charsets->by_name, bytes_of(row[0]), *out);
    return learn_charset(*out, err);
}

bool mysql_charsets_find(struct mysql_charsets *charsets, uint32_t collation,
                         struct mysql_charset **out, struct error *err)
{
    *out = NULL;
    if (collation == 0 || collation == BINLOG_COLLATION_BINARY)
        return true;
    struct mysql_charset *charset = map_get(&charsets->by_collation, MAP_KEY(collation));
    if (!charset) {
        struct arena arena = {0};
        bool ok = ask_for_charset(charsets, collation, &arena, &charset, err);
        arena_free(&arena);
        TRY(ok);
        map_put(&charsets->by_collation, MAP_KEY(collation), charset);
    }
    *out = charset->is_unconverted ? NULL : charset;
    return true;
}

void mysql_charsets_free(struct mysql_charsets *charsets)
{
    map_free(&charsets->by_collation, NULL);
    map_free(&charsets->by_name, free_charset);
}
