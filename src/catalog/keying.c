#include "catalog/keying.h"

#include "base/map.h"
#include "catalog/units.h"

#define BARE_NAME_ENDS TYPE_SPACES ",\"`"

static const char *const aggregate_words[] = {"sum", "min", "max", "first", "last", NULL};

struct parser {
    const char *at;
    const char *setting;
    struct arena *arena;
    struct map parts; /* a folded name, to the setting that gave the column its part */
    struct buffer scratch;
};

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, TYPE_SPACES);
    return *parser->at;
}

static bool fail_expected(const struct parser *parser, const char *what, struct error *err)
{
    if (*parser->at)
        error_format(err, ERROR_INVALID, "expected %s at \"%.40s\"", what, parser->at);
    else
        error_format(err, ERROR_INVALID, "expected %s at the end", what);
    return error_hint(err, "Write a list with commas, and quote a name that has spaces: "
                           "tarn.key=region, \"order id\" or tarn.aggregate=views sum, seen max.");
}

static bool read_word(struct parser *parser, const char *what, const char **out, struct error *err)
{
    struct buffer *word = &parser->scratch;
    word->size = 0;
    char quote = peek(parser);
    if (quote == '"' || quote == '`') {
        for (parser->at++; *parser->at != quote || *++parser->at == quote; parser->at++) {
            if (!*parser->at)
                return fail_expected(parser, "a closing quote", err);
            buffer_byte(word, (uint8_t)*parser->at);
        }
    } else {
        buffer_append(word, parser->at, strcspn(parser->at, BARE_NAME_ENDS));
        parser->at += word->size;
    }
    *out = arena_strdup(parser->arena, buffer_string(word));
    return word->size > 0 || fail_expected(parser, what, err);
}

static bool claim(struct parser *parser, const char *name, struct error *err)
{
    if (strlen(name) > SCHEMA_NAME_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "the name \"%.40s...\" is longer than %d bytes", name,
                         SCHEMA_NAME_BYTES_MAX);
    parser->scratch.size = 0;
    name_fold(bytes_of(name), &parser->scratch);
    struct bytes folded = buffer_bytes(&parser->scratch);
    if (name_is_own(folded) || name_is_lineage(folded)) {
        error_format(err, ERROR_INVALID, "the name \"%s\" is kept for tarn's own use", name);
        return error_hint(err, "Name a top-level field of the records.");
    }
    const char *earlier = map_put(&parser->parts, folded, (void *)parser->setting);
    if (!earlier)
        return true;
    error_format(err, ERROR_INVALID, "column \"%.100s\" is already in %s", name, earlier);
    return error_hint(err, "Name each column once, in one of the settings.");
}

static bool read_column(struct parser *parser, const char **out, struct error *err)
{
    return read_word(parser, "a column's name", out, err) && claim(parser, *out, err);
}

static bool end_item(struct parser *parser, struct error *err)
{
    if (peek(parser) != ',')
        return !*parser->at || fail_expected(parser, "a comma", err);
    parser->at++;
    return true;
}

/* Returns a bound on the number of the list's items. */
static size_t begin(struct parser *parser, const char *setting, const char *text)
{
    parser->setting = setting;
    parser->at = text;
    size_t most = 1;
    for (; *text; text++)
        most += *text == ',';
    return most;
}

static bool read_names(struct parser *parser, const char *setting, const char *text, size_t limit,
                       struct name_list *out, struct error *err)
{
    out->names = arena_alloc(parser->arena, begin(parser, setting, text), sizeof *out->names);
    while (peek(parser)) {
        if (out->count == limit) {
            error_format(err, ERROR_LIMIT, "it names too many columns");
            return error_hint(err, "Name at most %zu.", limit);
        }
        TRY(read_column(parser, &out->names[out->count++], err) && end_item(parser, err));
    }
    return true;
}

static bool read_aggregates(struct parser *parser, const char *text, struct keying *out,
                            struct error *err)
{
    size_t most = begin(parser, "tarn.aggregate", text);
    out->aggregates = arena_alloc(parser->arena, most, sizeof *out->aggregates);
    while (peek(parser)) {
        struct aggregate *aggregate = &out->aggregates[out->aggregate_count++];
        const char *word = NULL;
        int op = 0;
        TRY(read_column(parser, &aggregate->column, err));
        TRY(read_word(parser, "sum, min, max, first or last", &word, err));
        TRY(units_parse_choice(word, aggregate_words, &op, err) && end_item(parser, err));
        aggregate->op = (enum aggregate_op)op;
    }
    return true;
}

static bool read_groups(struct parser *parser, const json_t *explicit, struct keying *out,
                        struct error *err)
{
    out->groups = arena_alloc(parser->arena, json_object_size(explicit), sizeof *out->groups);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach((json_t *)explicit, name, value) {
        const char *guard = settings_group_guard(name);
        if (!guard)
            continue;
        struct sequence_group *group = &out->groups[out->group_count++];
        group->guard = arena_strdup(parser->arena, guard);
        parser->setting = name;
        TRY(claim(parser, guard, err));
        TRY(read_names(parser, name, json_string_value(value), SCHEMA_COLUMNS_MAX, &group->columns,
                       err));
        TRY(group->columns.count > 0 || fail_expected(parser, "the columns that it guards", err));
    }
    return true;
}

bool keying_parse(const struct settings *settings, struct keying *out, struct error *err)
{
    *out = (struct keying){.explicit = settings->explicit};
    struct parser parser = {.arena = &out->arena};
    struct name_list sequence = {0};
    bool ok = read_names(&parser, "tarn.key", settings->key, KEY_COLUMNS_MAX, &out->key, err) &&
              read_names(&parser, "tarn.sequence", settings->sequence, 1, &sequence, err) &&
              read_groups(&parser, settings->explicit, out, err) &&
              read_aggregates(&parser, settings->aggregate, out, err);
    out->sequence = sequence.count ? sequence.names[0] : NULL;
    map_free(&parser.parts, NULL);
    buffer_free(&parser.scratch);
    return ok || error_wrap(err, "%s", parser.setting);
}

void keying_free(struct keying *keying)
{
    arena_free(&keying->arena);
    *keying = (struct keying){0};
}

static bool has_key_setting(const struct settings *settings)
{
    return settings->key[strspn(settings->key, TYPE_SPACES)] != '\0';
}

bool settings_is_keyed(const struct settings *settings)
{
    return settings_keys_by_columns(settings) || settings->cleanup_policy != CLEANUP_DELETE;
}

bool settings_keys_by_columns(const struct settings *settings)
{
    return has_key_setting(settings) || format_is_changes(settings->format);
}

bool settings_keys_by_record(const struct settings *settings)
{
    return settings_is_keyed(settings) && !settings_keys_by_columns(settings);
}

bool settings_replays(const struct settings *settings)
{
    return settings->replay && settings->has_table && !settings_keys_by_columns(settings);
}

bool settings_has_changelog(const struct settings *settings)
{
    return settings->changelog && settings_keys_by_columns(settings);
}

void keying_mark(const struct keying *keying, struct schema *schema)
{
    for (size_t i = 0; i < keying->key.count; i++) {
        struct field *field = field_find_child(&schema->root, bytes_of(keying->key.names[i]));
        if (field)
            field->is_key = field->required = true;
    }
}

static size_t find_ids(const struct field *parent, struct name_list list, int32_t *out)
{
    for (size_t i = 0; i < list.count; i++) {
        const struct field *field =
            parent ? field_find_child(parent, bytes_of(list.names[i])) : NULL;
        if (!field)
            return 0;
        out[i] = field->id;
    }
    return list.count;
}

size_t keying_key_ids(const struct settings *settings, const struct schema *schema,
                      int32_t out[KEY_COLUMNS_MAX])
{
    const struct field *root = &schema->root;
    if (settings_keys_by_record(settings))
        return find_ids(field_find_child(root, bytes_of(COLUMN_KAFKA)),
                        (struct name_list){(const char *[]){"partition", "key"}, 2}, out);
    size_t count = 0;
    if (has_key_setting(settings)) {
        struct keying keying;
        struct error ignored; /* The settings have been checked. */
        if (keying_parse(settings, &keying, &ignored))
            count = find_ids(root, keying.key, out);
        keying_free(&keying);
    } else if (format_is_changes(settings->format)) {
        for (size_t i = 0; i < root->child_count && count < KEY_COLUMNS_MAX; i++)
            if (root->children[i]->is_key)
                out[count++] = root->children[i]->id;
    }
    return count;
}
