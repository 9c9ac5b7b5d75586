#include "sql/postgres/translate.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/arena.h"
#include "sql/postgres/literal.h"
#include "sql/text.h"

/* The tokens change in place, and are then joined again. */
struct token {
    struct bytes blank; /* in front of it */
    const char *text;
    const char *name; /* of a word or a quoted name; what a string holds; any other's text */
    size_t partner;   /* of a round bracket; else the token itself */
    bool is_string;
};

struct translator {
    struct arena arena;
    struct token *tokens;
    size_t count;
    pg_mention *mention;
    void *context;
    bool reads_catalog;
};

static const char *find_end(const char *text)
{
    if (strncmp(text, "::", 2) == 0)
        return text + 2;
    return *text == '~' || *text == '!' ? text + strspn(text, "!~*") : text_token_end(text);
}

static bool is(const struct translator *translator, size_t at, const char *name)
{
    return translator->tokens && at < translator->count && !translator->tokens[at].is_string &&
           strcmp(translator->tokens[at].name, name) == 0;
}

static bool is_any(const struct translator *translator, size_t at, const char *const *names)
{
    while (*names && !is(translator, at, *names))
        names++;
    return *names;
}

/* Leaves out each "pg_catalog.", since the catalog's objects need no schema. */
static void split(struct translator *translator, const char *sql)
{
    struct buffer name = {0};
    struct bytes blank = {0};
    for (const char *start = text_skip_blank(sql); *start; start = text_skip_blank(sql)) {
        const char *end = find_end(start);
        struct bytes text = bytes_make(start, (size_t)(end - start));
        name.size = 0;
        text_unquote(text, &name);
        size_t at = translator->count;
        *ARRAY_PUSH(translator->tokens, translator->count) =
            (struct token){.blank = blank.data ? blank : bytes_make(sql, (size_t)(start - sql)),
                           .text = arena_copy(&translator->arena, text.data, text.size),
                           .name = arena_strdup(&translator->arena, buffer_string(&name)),
                           .partner = at,
                           .is_string = text.size > 1 && end[-1] == '\''};
        blank = (struct bytes){0};
        if (is(translator, at - 1, "pg_catalog") && is(translator, at, ".")) {
            blank = translator->tokens[at - 1].blank;
            translator->count -= 2;
        }
        sql = end;
    }
    buffer_free(&name);
}

static void pair_brackets(struct translator *translator)
{
    size_t *open = arena_alloc(&translator->arena, translator->count, sizeof *open);
    for (size_t at = 0, depth = 0; at < translator->count; at++) {
        if (is(translator, at, "(")) {
            open[depth++] = at;
        } else if (is(translator, at, ")") && depth > 0) {
            translator->tokens[at].partner = open[--depth];
            translator->tokens[open[depth]].partner = at;
        }
    }
}

static void erase(struct translator *translator, size_t first, size_t last)
{
    for (size_t at = first; at <= last && at < translator->count; at++)
        translator->tokens[at].text = "";
}

static void surround(struct translator *translator, size_t first, const char *before, size_t last,
                     const char *after)
{
    struct token *tokens = translator->tokens;
    tokens[first].text = arena_printf(&translator->arena, "%s%s", before, tokens[first].text);
    tokens[last].text = arena_printf(&translator->arena, "%s%s", tokens[last].text, after);
}

/* ---- In any query ---- */

static void read_name(struct translator *translator, size_t at)
{
    static const char *const bare[] = {"current_user",   "session_user",    "current_role",
                                       "current_schema", "current_catalog", NULL};
    struct token *token = &translator->tokens[at];
    const char *name = token->name;
    bool is_called = is(translator, at + 1, "(");
    bool is_informative =
        is(translator, at - 2, "information_schema") && is(translator, at - 1, ".");
    if (is_informative && is_called)
        erase(translator, at - 2, at - 1);
    else if (is_informative)
        name = arena_printf(&translator->arena, "information_schema.%s", name);
    else if (is(translator, at - 1, "."))
        return;
    if (is_called && is(translator, at, "current_setting")) /* tarn itself calls DuckDB's */
        name = token->text = "pg_setting";
    if (is_called && is(translator, at, "json_build_object"))
        name = token->text = "json_object";
    enum pg_object object =
        translator->mention(translator->context, name, is_called || is_any(translator, at, bare));
    if (object != PG_OBJECT_RELATION)
        return;
    translator->reads_catalog = true;
    if (is_informative)
        translator->tokens[at - 2].text = "\"" PG_INFORMATION "\"";
    if (is_called && is(translator, at + 2, ")")) /* as in FROM pg_get_keywords() */
        erase(translator, at + 1, at + 2);
}

/* Whether the string, perhaps in a parameter's brackets, stands where only an array can. */
static bool is_array(const struct translator *translator, size_t at)
{
    static const char *const takers[] = {"any", "all", "some", "unnest", NULL};
    size_t reach = is(translator, at - 1, "(") && is(translator, at + 1, ")");
    return (is(translator, at + reach + 1, "::") && is(translator, at + reach + 3, "[")) ||
           (is(translator, at + reach + 1, "as") && is(translator, at + reach + 3, "[")) ||
           (reach && is_any(translator, at - 2, takers)) ||
           (reach && is(translator, at - 2, "(") && is_any(translator, at - 3, takers)) ||
           (translator->reads_catalog && is(translator, at - reach - 1, "="));
}

static void rewrite_array(struct translator *translator, size_t at)
{
    struct token *token = &translator->tokens[at];
    struct buffer list = {0};
    struct error ignored; /* DuckDB reports it */
    if (literal_write_array(NULL, bytes_of(token->name), &list, &ignored))
        token->text = arena_copy(&translator->arena, list.data, list.size);
    buffer_free(&list);
}

/* ---- In the catalog's ---- */

/* The first token of the value that ends with `last`. */
static size_t find_operand(const struct translator *translator, size_t last)
{
    static const char *const keywords[] = {"select", "where", "and", "or",   "on",
                                           "in",     "when",  "is",  "then", "else",
                                           "not",    "by",    "as",  "from", NULL};
    for (size_t at = last;; at -= 2) {
        at = is(translator, at, ")") ? translator->tokens[at].partner : at;
        const struct token *before = at > 0 ? &translator->tokens[at - 1] : NULL;
        if (before && is(translator, at, "(") && !before->is_string &&
            (isalpha((unsigned char)*before->name) || *before->name == '_') &&
            !is_any(translator, at - 1, keywords))
            at--;
        if (at < 2 || !(is(translator, at - 1, ".") || is(translator, at - 1, "::")))
            return at;
    }
}

/* A cast to regclass and its kin becomes a call, which gives a name's oid and an oid's name. */
static void rewrite_cast(struct translator *translator, size_t at)
{
    static const char *const kinds[] = {"regclass", "regtype", "regnamespace", "regproc", NULL};
    static const char *const texts[] = {"name", "char", NULL};
    struct token *tokens = translator->tokens;
    bool is_postfix = at >= 2 && is(translator, at - 1, "::");
    size_t call = is(translator, at + 1, ")") ? tokens[at + 1].partner - 1 : at;
    if (!is_postfix && !(is(translator, at - 1, "as") && is(translator, call, "cast")))
        return;
    if (is_any(translator, at, texts))
        tokens[at].text = "varchar";
    if (!is_any(translator, at, kinds))
        return;
    const char *name = arena_printf(&translator->arena, "as_%s", tokens[at].name);
    translator->mention(translator->context, name, true);
    erase(translator, at - 1, at);
    if (is_postfix)
        surround(translator, find_operand(translator, at - 2),
                 arena_printf(&translator->arena, " %s(", name), at, ")");
    else
        tokens[call].text = name;
}

/* PostgreSQL looks for a match anywhere in the text, and DuckDB for one of all of it. */
static void rewrite_match(struct translator *translator, size_t at)
{
    static const char *const operators[] = {"~", "!~", "~*", "!~*", NULL};
    struct token *token = &translator->tokens[at];
    size_t pattern = at + 1 + is(translator, at + 1, ")");
    if (!is_any(translator, at, operators) || pattern >= translator->count ||
        !(translator->tokens[pattern].is_string || is(translator, pattern, "(")))
        return;
    token->text = *token->name == '!' ? " !~ " : " ~ ";
    surround(translator, pattern,
             strchr(token->name, '*') ? "('(?is).*(?:' || " : "('(?s).*(?:' || ",
             translator->tokens[pattern].partner, " || ').*')");
}

/* Tools ask for the name a_b as 'a\_b'. DuckDB's LIKE has no escape unless it is given one. */
static void rewrite_like(struct translator *translator, size_t at)
{
    static const char *const operators[] = {"like", "ilike", NULL};
    static const char *const sequels[] = {"escape", "|", "::", NULL};
    if (!is_any(translator, at, operators) || at + 1 >= translator->count ||
        !(translator->tokens[at + 1].is_string || is(translator, at + 1, "(")))
        return;
    size_t end = translator->tokens[at + 1].partner;
    if (!is_any(translator, end + 1, sequels))
        surround(translator, end, "", end, " ESCAPE '\\'");
}

/* In `FROM unnest(list) x`, PostgreSQL's x is the value, and DuckDB's a row that holds it. */
static void rewrite_alias(struct translator *translator, size_t at)
{
    static const char *const makers[] = {"generate_series", "unnest", NULL};
    static const char *const followers[] = {",", ")", "where", NULL};
    if (!is(translator, at - 1, "from") || !is_any(translator, at, makers) ||
        !is(translator, at + 1, "("))
        return;
    /* Any function may follow in the list, even one with a single value. */
    for (; is(translator, at + 1, "("); at += 2) {
        size_t end = translator->tokens[at + 1].partner;
        size_t alias = end + 1 + is(translator, end + 1, "as");
        if (!is_any(translator, alias + 1, followers) || is_any(translator, alias, followers))
            return;
        if (!is_any(translator, at, makers))
            surround(translator, at, "(SELECT ", end, ")");
        surround(translator, alias, "", alias,
                 arena_printf(&translator->arena, "(%s)", translator->tokens[alias].text));
        if (!is(translator, alias + 1, ","))
            return;
        at = alias;
    }
}

static void rewrite_for_catalog(struct translator *translator, size_t at)
{
    if (is(translator, at, "operator") && is(translator, at + 1, "(")) {
        size_t end = translator->tokens[at + 1].partner;
        erase(translator, at, at + 1);
        erase(translator, end, end);
    } else if (is(translator, at, "collate")) {
        erase(translator, at, at + 1);
    } else {
        rewrite_cast(translator, at);
        rewrite_match(translator, at);
        rewrite_like(translator, at);
        rewrite_alias(translator, at);
    }
}

void pg_translate(const char *sql, pg_mention *mention, void *context, struct buffer *out)
{
    struct translator translator = {.mention = mention, .context = context};
    split(&translator, sql);
    pair_brackets(&translator);
    for (size_t at = 0; at < translator.count; at++) {
        if (!translator.tokens[at].is_string)
            read_name(&translator, at);
        else if (is(&translator, at - 2, "getvariable"))
            mention(context, translator.tokens[at].name, false);
        translator.reads_catalog |=
            is(&translator, at - 1, "::") && is(&translator, at, "regclass");
    }
    for (size_t at = 0; at < translator.count; at++)
        if (translator.tokens[at].is_string && is_array(&translator, at))
            rewrite_array(&translator, at);
    for (size_t at = 0; translator.reads_catalog && at < translator.count; at++)
        rewrite_for_catalog(&translator, at);
    for (size_t at = 0; at < translator.count; at++) {
        buffer_append(out, translator.tokens[at].blank.data, translator.tokens[at].blank.size);
        buffer_text(out, translator.tokens[at].text);
    }
    free(translator.tokens);
    arena_free(&translator.arena);
}
