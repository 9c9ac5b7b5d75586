#include "cli/load/plan.h"

#include <stdlib.h>
#include <strings.h>

#include "cli/display.h"
#include "sql/duckdb.h"

enum {
    NOTES_MAX = 100,
    EXCERPT_BYTES = 48,
    DECLARATION_BYTES_MAX = 30000, /* a setting's limit, with room to spare */
};

void plan_init(struct plan *plan)
{
    *plan = (struct plan){.table = schema_new(), .notes = json_array()};
}

void plan_free(struct plan *plan)
{
    free(plan->options.text_columns);
    free(plan->options.nulls);
    arena_free(&plan->arena);
    schema_free(plan->table);
    buffer_free(&plan->declarations);
    map_free(&plan->declared, NULL);
    map_free(&plan->kinds, NULL);
    map_free(&plan->text_found, NULL);
    json_decref(plan->notes);
}

void plan_note(struct plan *plan, const char *format, ...)
{
    if (json_array_size(plan->notes) == NOTES_MAX)
        json_array_append_new(plan->notes, json_string("further notes are left out"));
    if (json_array_size(plan->notes) > NOTES_MAX)
        return;
    struct buffer note = {0};
    struct buffer shown = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_printf(&note, "%s: ", plan->file);
    buffer_vprintf(&note, format, arguments);
    va_end(arguments);
    display_escape(buffer_bytes(&note), &shown);
    json_array_append_new(plan->notes, json_string(buffer_string(&shown)));
    buffer_free(&note);
    buffer_free(&shown);
}

bool name_is_reserved(const char *name)
{
    return strcasecmp(name, COLUMN_KAFKA) == 0 || strcasecmp(name, COLUMN_RAW) == 0 ||
           strcasecmp(name, COLUMN_RESCUED) == 0;
}

void plan_declare(struct plan *plan, const char *name, const char *type)
{
    struct buffer *text = &plan->declarations;
    struct bytes folded = plan_fold(plan, bytes_of(name));
    if (field_find_child(&plan->table->root, bytes_of(name)) || map_get(&plan->declared, folded))
        return;
    size_t before = text->size;
    buffer_text(text, before ? ", " : "");
    duck_quote_name(text, name); /* A column list quotes names as SQL does. */
    buffer_printf(text, " %s", type);

    /* What cannot be declared is left to the table, which infers or rescues it. */
    struct schema *parsed = NULL;
    struct error err;
    if (text->size <= DECLARATION_BYTES_MAX && schema_parse(buffer_string(text), &parsed, &err)) {
        map_put(&plan->declared, folded, plan);
    } else {
        text->size = before;
        plan_note(plan, "column \"%s\" cannot be declared as %.80s",
                  plan_excerpt(plan, bytes_of(name)), type);
    }
    schema_free(parsed);
}

bool plan_keeps_text(struct plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->options.text_column_count; i++) {
        struct bytes wanted = plan_fold(plan, bytes_of(plan->options.text_columns[i]));
        if (bytes_equal(wanted, plan_fold(plan, bytes_of(name)))) {
            map_put(&plan->text_found, wanted, plan);
            return true;
        }
    }
    return false;
}

struct bytes plan_fold(struct plan *plan, struct bytes name)
{
    struct buffer folded = {0};
    name_fold(name, &folded);
    struct bytes kept =
        bytes_make(arena_copy(&plan->arena, buffer_string(&folded), folded.size), folded.size);
    buffer_free(&folded);
    return kept;
}

const char *plan_excerpt(struct plan *plan, struct bytes text)
{
    size_t size = text.size < EXCERPT_BYTES ? text.size : EXCERPT_BYTES;
    while (size > 0 && size < text.size && (text.data[size] & 0xc0) == 0x80)
        size--;
    struct buffer shown = {0};
    display_escape(bytes_make(text.data, size), &shown);
    buffer_text(&shown, size < text.size ? "..." : "");
    const char *kept = arena_strdup(&plan->arena, buffer_string(&shown));
    buffer_free(&shown);
    return kept;
}
