/* Compares a table's definition with the columns that its shard had, and alters its target.
 *
 * The alter is not part of the transaction, so after a crash the same change is met again with the
 * target altered already. Each step therefore asks what the target lacks, not what has changed. */
#include <stdlib.h>
#include <strings.h>

#include "formats/packed.h"
#include "jobs/cdc/engine.h"

/* One comparison. */
struct fitting {
    struct cdc_run *run;
    struct cdc_shard *shard;
    const struct cdc_table *table;
    struct cdc_binding *columns; /* the new ones */
    size_t count;
    const struct field **fields; /* for each, the one that it keeps or takes; or NULL */
    bool *is_left_out;
    bool *is_matched; /* for each old one */

    json_t *drop, *rename, *retype;
    struct schema *added;
    bool needs_copy;
    bool hides; /* until that copy is done */
};

static const struct type text_type = {.id = TYPE_STRING};

static size_t count_wanted(const struct cdc_run *run, const struct cdc_table *table)
{
    return table->column_count + (cdc_shard_column(run, table) != NULL);
}

static struct cdc_column wanted_at(const struct cdc_run *run, const struct cdc_table *table,
                                   size_t index)
{
    if (index == table->column_count)
        return (struct cdc_column){.name = cdc_shard_column(run, table), .type = text_type};
    struct cdc_column column = table->columns[index];
    if (column.type.id != TYPE_LIST)
        column.element = (struct type){0};
    return column;
}

static bool omits(const struct cdc_run *run, const struct cdc_table *table, size_t index)
{
    return index < table->column_count && cdc_omits(run, table, table->columns[index].name);
}

static bool is_unchanged(const struct cdc_shard *shard, const struct cdc_table *table)
{
    const struct cdc_run *run = shard->server->run;
    TRY(shard->column_count == count_wanted(run, table));
    for (size_t i = 0; i < shard->column_count; i++) {
        const struct cdc_binding *had = &shard->columns[i];
        struct cdc_column has = wanted_at(run, table, i);
        TRY(strcmp(had->name, has.name) == 0 && !had->is_renamed &&
            type_equal(had->type, has.type) && type_equal(had->element, has.element));
        TRY(had->identity == has.identity || !has.identity);
        TRY((had->field.id == 0) == omits(run, table, i));
    }
    return true;
}

/* ---- Types ---- */

struct full_type {
    struct type type, element;
};

static struct full_type type_of_field(const struct field *field)
{
    return (struct full_type){field->type, field->type.id == TYPE_LIST ? field->children[0]->type
                                                                       : (struct type){0}};
}

static struct full_type type_of(const struct cdc_binding *column)
{
    return (struct full_type){column->type, column->element};
}

/* Whether a packed value of the first is one of the second. */
static bool fits(struct full_type from, struct full_type to)
{
    if (from.type.id == TYPE_LIST && to.type.id == TYPE_LIST)
        return type_equal(from.element, to.element) || type_promotes(from.element, to.element);
    return type_equal(from.type, to.type) || type_promotes(from.type, to.type);
}

/* Whether a decimal holds every value of a type from which Iceberg has no promotion to it. */
static bool widens(struct type from, struct type to)
{
    int digits = from.id == TYPE_INT ? 10 : from.id == TYPE_LONG ? 19 : from.precision - from.scale;
    bool is_exact = from.id == TYPE_INT || from.id == TYPE_LONG || from.id == TYPE_DECIMAL;
    return is_exact && to.id == TYPE_DECIMAL && to.scale >= from.scale &&
           to.precision - to.scale >= digits;
}

static json_t *spell(struct full_type type)
{
    struct schema *list = schema_new();
    struct buffer text = {0};
    field_format_type(cdc_declare(list, "column", type.type, type.element), &text);
    json_t *name = json_string(buffer_string(&text));
    buffer_free(&text);
    schema_free(list);
    return name;
}

static bool refuse_type(const struct cdc_binding *column, const struct field *field,
                        struct error *err)
{
    json_t *here = spell(type_of_field(field));
    json_t *there = spell(type_of(column));
    error_format(err, ERROR_UNSUPPORTED, "column \"%s\" is now %s, which its %s here cannot hold",
                 column->name, json_string_value(there), json_string_value(here));
    json_decref(here);
    json_decref(there);
    return false;
}

/* ---- Planning ---- */

/* The field that another shard fills from a column of that name, or whether one fills `id`. */
static int32_t find_in_siblings(const struct cdc_shard *shard, const char *name, int32_t id)
{
    for (size_t i = 0; i < shard->target->shard_count; i++) {
        const struct cdc_shard *other = shard->target->shards[i];
        for (size_t at = 0; other != shard && at < other->column_count; at++) {
            const struct cdc_binding *column = &other->columns[at];
            if (column->field.id &&
                (name ? strcasecmp(column->name, name) == 0 : column->field.id == id))
                return column->field.id;
        }
    }
    return 0;
}

static bool is_shared(const struct fitting *fitting, const struct field *field)
{
    return find_in_siblings(fitting->shard, NULL, field->id) != 0;
}

static bool is_kept(const struct fitting *fitting, const struct field *field)
{
    for (size_t i = 0; i < fitting->count; i++)
        if (fitting->fields[i] == field)
            return true;
    return false;
}

/* The old column that a new one continues; or NULL. One that was renamed to a name has it rather
 * than one that had it. */
static const struct cdc_binding *match(struct fitting *fitting, const struct cdc_binding *column)
{
    const struct cdc_shard *shard = fitting->shard;
    const struct cdc_binding *found = NULL;
    for (size_t i = 0; i < shard->column_count; i++) {
        const struct cdc_binding *old = &shard->columns[i];
        bool is_same = old->identity && column->identity ? old->identity == column->identity
                                                         : strcasecmp(old->name, column->name) == 0;
        if (is_same && !fitting->is_matched[i] && (!found || old->is_renamed))
            found = old;
    }
    if (found)
        fitting->is_matched[found - shard->columns] = true;
    return found;
}

static bool is_dropped(const struct fitting *fitting, const struct field *field)
{
    return json_object_get(fitting->drop, field->name) != NULL;
}

static void drop(struct fitting *fitting, const struct field *field)
{
    json_object_set_new(fitting->drop, field->name, json_true());
}

/* False if the field cannot be made to hold the column's values. */
static bool take_field(struct fitting *fitting, size_t index, const struct field *field,
                       const char *name)
{
    struct full_type type = type_of(&fitting->columns[index]);
    if (!fits(type, type_of_field(field))) {
        TRY(fits(type_of_field(field), type));
        json_object_set_new(fitting->retype, name, spell(type));
    }
    if (strcmp(field->name, name) != 0)
        json_object_set_new(fitting->rename, field->name, json_string(name));
    fitting->fields[index] = field;
    return true;
}

static bool continue_column(struct fitting *fitting, size_t index, struct error *err)
{
    struct cdc_binding *column = &fitting->columns[index];
    const struct cdc_binding *old = match(fitting, column);
    if (fitting->is_left_out[index])
        return true;
    if (!old) {
        fitting->needs_copy |=
            index >= fitting->table->column_count || !fitting->table->columns[index].began_null;
        return true;
    }
    column->identity = column->identity ? column->identity : old->identity;
    bool is_renamed = old->is_renamed || strcmp(old->name, column->name) != 0;
    if (!old->field.id && is_renamed)
        return error_set(err, ERROR_UNSUPPORTED,
                         "a column that --omit leaves out is now \"%s\", which it does not name",
                         column->name);
    const struct field *field =
        old->field.id ? schema_find_id(fitting->shard->target->schema, old->field.id) : NULL;
    fitting->needs_copy |= !field || !fits(type_of(old), type_of(column));
    if (field && take_field(fitting, index, field, is_renamed ? column->name : field->name))
        return true;
    if (field && (!widens(field->type, column->type) || field->is_key || is_shared(fitting, field)))
        return refuse_type(column, field, err);
    fitting->hides |= old->field.id != 0; /* Its values are gone until they are copied again. */
    return true;
}

static void drop_old_fields(struct fitting *fitting)
{
    const struct cdc_shard *shard = fitting->shard;
    for (size_t i = 0; i < shard->column_count; i++) {
        int32_t id = shard->columns[i].field.id;
        const struct field *field = id ? schema_find_id(shard->target->schema, id) : NULL;
        if (!field || is_kept(fitting, field))
            continue;
        if (is_shared(fitting, field))
            fitting->needs_copy = true;
        else
            drop(fitting, field);
    }
}

/* The field that will still have that name after the drops and renames so far; or NULL. */
static const struct field *find_holder(const struct fitting *fitting, const char *name)
{
    const struct field *field =
        field_find_child(&fitting->shard->target->schema->root, bytes_of(name));
    return field && !is_dropped(fitting, field) && !json_object_get(fitting->rename, field->name)
               ? field
               : NULL;
}

static bool place_column(struct fitting *fitting, size_t index, struct error *err)
{
    const struct cdc_binding *column = &fitting->columns[index];
    const struct field *field = fitting->fields[index];
    const struct field *holder = find_holder(fitting, column->name);
    if (name_is_own(bytes_of(column->name)))
        return error_set(err, ERROR_UNSUPPORTED,
                         "tarn keeps the name \"%s\" for a column of its own", column->name);
    if (field) {
        if (holder && json_object_get(fitting->rename, field->name) && !is_kept(fitting, holder) &&
            !is_shared(fitting, holder))
            drop(fitting, holder);
        return true;
    }
    int32_t id = find_in_siblings(fitting->shard, column->name, 0);
    field = id ? schema_find_id(fitting->shard->target->schema, id) : NULL;
    field = field && !is_kept(fitting, field) ? field : holder;
    if (field && is_kept(fitting, field))
        return error_set(err, ERROR_UNSUPPORTED, "two columns would be \"%s\" here", field->name);
    if (field && take_field(fitting, index, field, field->name)) {
        fitting->needs_copy |= !is_shared(fitting, field); /* It may have old values. */
        return true;
    }
    if (field && (field->is_key || is_shared(fitting, field)))
        return refuse_type(column, field, err);
    if (field)
        drop(fitting, field);
    cdc_declare(fitting->added, column->name, column->type, column->element);
    return true;
}

/* Gives the body of an alter. */
static bool plan(struct fitting *fitting, json_t **out, struct error *err)
{
    for (size_t i = 0; i < fitting->count; i++)
        TRY(continue_column(fitting, i, err));
    drop_old_fields(fitting);
    for (size_t i = 0; i < fitting->count; i++)
        TRY(fitting->is_left_out[i] || place_column(fitting, i, err));
    json_t *dropped = json_array();
    const char *name;
    json_t *value;
    json_object_foreach(fitting->drop, name, value)
        json_array_append_new(dropped, json_string(name));
    struct buffer added = {0};
    schema_format(fitting->added, &added);
    *out = json_pack("{s:O*, s:O*, s:O*, s:s*}", "drop", json_array_size(dropped) ? dropped : NULL,
                     "rename", json_object_size(fitting->rename) ? fitting->rename : NULL, "retype",
                     json_object_size(fitting->retype) ? fitting->retype : NULL, "add_columns",
                     added.size ? buffer_string(&added) : NULL);
    json_decref(dropped);
    buffer_free(&added);
    return true;
}

/* ---- Following ---- */

static bool alter_target(struct fitting *fitting, struct error *err)
{
    struct cdc_target *target = fitting->shard->target;
    json_t *changes = NULL;
    TRY(plan(fitting, &changes, err));
    for (size_t i = 0; i < fitting->count; i++)
        fitting->columns[i].field.id = fitting->fields[i] ? fitting->fields[i]->id : 0;
    TRY(cdc_target_alter(fitting->run, target, changes, fitting->hides, err) &&
        cdc_target_load_schema(fitting->run, target, err));
    for (size_t i = 0; i < fitting->count; i++) {
        struct cdc_binding *column = &fitting->columns[i];
        if (fitting->is_left_out[i])
            continue;
        const struct field *field =
            column->field.id ? schema_find_id(target->schema, column->field.id)
                             : field_find_child(&target->schema->root, bytes_of(column->name));
        if (!field)
            return error_set(err, ERROR_CONFLICT, "\"%s\" was altered meanwhile", target->topic);
        column->field.id = field->id;
        column->field.is_key = field->is_key;
    }
    return true;
}

static bool refit(struct cdc_shard *shard, const struct cdc_table *table, struct error *err)
{
    struct cdc_run *run = shard->server->run;
    TRY(cdc_target_load_schema(run, shard->target, err));
    size_t count = count_wanted(run, table);
    struct arena arena = {0};
    struct fitting fitting = {
        .run = run,
        .shard = shard,
        .table = table,
        .columns = mem_zalloc(count, sizeof *fitting.columns),
        .count = count,
        .fields = arena_alloc(&arena, count, sizeof(const struct field *)),
        .is_left_out = arena_alloc(&arena, count, sizeof(bool)),
        .is_matched = arena_alloc(&arena, shard->column_count, sizeof(bool)),
        .drop = json_object(),
        .rename = json_object(),
        .retype = json_object(),
        .added = schema_new(),
        .hides = shard->phase == CDC_LOADING,
    };
    for (size_t i = 0; i < count; i++) {
        struct cdc_column column = wanted_at(run, table, i);
        fitting.columns[i] = (struct cdc_binding){mem_strdup(column.name), column.type,
                                                  column.element, .identity = column.identity};
        fitting.is_left_out[i] = omits(run, table, i);
    }
    bool ok = alter_target(&fitting, err);
    cdc_bindings_free(ok ? shard->columns : fitting.columns, ok ? shard->column_count : count);
    if (ok) {
        shard->columns = fitting.columns;
        shard->column_count = count;
        shard->phase = fitting.hides ? CDC_LOADING : shard->phase;
        shard->listed = NULL;
        shard->has_changed = true;
        (fitting.needs_copy ? cdc_copy_again : cdc_shard_touch)(shard);
    }
    json_decref(fitting.drop);
    json_decref(fitting.rename);
    json_decref(fitting.retype);
    schema_free(fitting.added);
    arena_free(&arena);
    return ok;
}

/* Whether the target still has each field, and with a type that suits. */
static bool has_fields(const struct cdc_shard *shard)
{
    for (const struct cdc_binding *at = shard->columns; at < shard->columns + shard->column_count;
         at++) {
        const struct field *field = schema_find_id(shard->target->schema, at->field.id);
        TRY(!at->field.id || (field && fits(type_of(at), type_of_field(field))));
    }
    return true;
}

bool cdc_columns_prepare(struct cdc_shard *shard, const struct cdc_table *table, struct error *err)
{
    for (size_t i = 0; i < shard->column_count; i++) {
        struct cdc_binding *column = &shard->columns[i];
        column->field.type =
            column->type.id == TYPE_LIST ? (struct type){.id = TYPE_BINARY} : column->type;
        if (column->field.is_key && i < table->column_count && !table->columns[i].is_in_old_rows)
            return error_set(err, ERROR_UNSUPPORTED,
                             "the log no longer has old values of \"%s\", which is in the key",
                             column->name);
    }
    shard->constant.size = 0;
    if (shard->column_count > table->column_count) {
        char *name = mem_printf("%zu:%s.%s", shard->server->index + 1, shard->schema, shard->name);
        packed_write_value(&shard->columns[table->column_count].field,
                           (struct value){.bytes = bytes_of(name)}, &shard->constant);
        free(name);
    }
    return true;
}

/* A listed table is as it is now, so only then may its target's columns be put right: the log may
 * be behind an alter that was made before a crash. */
static bool follow(struct cdc_shard *shard, const struct cdc_table *table, bool is_listed,
                   struct error *err)
{
    struct cdc_target *target = shard->target;
    bool is_same = is_unchanged(shard, table);
    if (is_same && is_listed && target->doubts_columns) {
        TRY(cdc_target_load_schema(shard->server->run, target, err));
        is_same = has_fields(shard);
    }
    TRY((is_same || refit(shard, table, err)) && cdc_columns_prepare(shard, table, err));
    if (!is_same && !is_listed)
        cdc_survey_soon(shard->server->run);
    if (!is_same || !is_listed)
        shard->serial = table->serial;
    return true;
}

bool cdc_columns_follow(struct cdc_shard *shard, const struct cdc_table *table, bool is_listed,
                        struct error *err)
{
    struct cdc_run *run = shard->server->run;
    if (follow(shard, table, is_listed, err))
        return true;
    TRY(cdc_is_refusal(err));
    error_format_hint(err,
                      "`tarn jobs rerun %s` loads the table again with its new columns. If its key "
                      "has changed, `tarn drop %s` instead.",
                      run->name, shard->target->topic);
    return cdc_halt(run, shard->target, err, err);
}

/* The renames of one statement all go by the names before it. */
void cdc_columns_rename(struct cdc_shard *shard, const char *old_name, const char *new_name)
{
    uint64_t transaction = shard->server->run->transaction;
    for (struct cdc_binding *at = shard->columns; at < shard->columns + shard->column_count; at++) {
        if (at->renamed_in == transaction || strcasecmp(at->name, old_name) != 0)
            continue;
        free(at->name);
        at->name = mem_strdup(new_name ? new_name : "");
        at->is_renamed = true;
        at->renamed_in = transaction;
    }
    shard->serial = 0;
    shard->listed = NULL;
    cdc_shard_touch(shard);
}

bool cdc_columns_is_key(const struct cdc_shard *shard, const char *name)
{
    for (size_t i = 0; i < shard->column_count; i++)
        if (shard->columns[i].field.is_key && strcasecmp(shard->columns[i].name, name) == 0)
            return true;
    return false;
}

bool cdc_columns_prune(struct cdc_run *run, struct cdc_target *target, struct error *err)
{
    TRY(cdc_target_load_schema(run, target, err));
    const struct cdc_shard none = {.target = target};
    const struct field *root = &target->schema->root;
    json_t *names = json_array();
    for (size_t i = 0; i < root->child_count; i++)
        if (!name_is_own(bytes_of(root->children[i]->name)) &&
            !find_in_siblings(&none, NULL, root->children[i]->id))
            json_array_append_new(names, json_string(root->children[i]->name));
    json_t *changes = json_pack("{s:O*}", "drop", json_array_size(names) ? names : NULL);
    json_decref(names);
    return cdc_target_alter(run, target, changes, false, err);
}
