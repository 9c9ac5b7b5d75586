/* The text of `tarn.sort-by`:
 *
 *   text   [field {"," field}] | "zorder" "(" term {"," term} ")"
 *   field  term ["asc" | "desc"] ["nulls" ("first" | "last")] */
#include <stdlib.h>

#include "base/memory.h"
#include "iceberg/sort_order.h"
#include "iceberg/term.h"

#define EXAMPLE "Write either a list, such as: country, at desc nulls first; or: zorder(x, y)."

static bool parse_direction(struct term_parser *parser, struct sort_field *field)
{
    field->descending = !term_accept_word(parser, "asc") && term_accept_word(parser, "desc");
    field->nulls_last = field->descending;
    if (!term_accept_word(parser, "nulls"))
        return true;
    field->nulls_last = term_accept_word(parser, "last");
    return field->nulls_last || term_accept_word(parser, "first") ||
           term_expected(parser, "\"first\" or \"last\"");
}

static bool add_term(struct sort_terms *terms, struct sort_field field, const char *path,
                     struct error *err)
{
    for (size_t i = 0; i < terms->count; i++) {
        if (transform_equal(terms->fields[i].transform, field.transform) &&
            strcmp(terms->paths[i], path) == 0) {
            error_format(err, ERROR_INVALID, "\"%s\" is given twice", path);
            return error_hint(err, "Remove one of the two.");
        }
    }
    size_t limit = terms->is_zorder ? ZORDER_FIELDS_MAX : SORT_FIELDS_MAX;
    if (terms->count == limit) {
        error_format(err, ERROR_LIMIT, "there are more than %zu terms to sort by", limit);
        return error_hint(err, "Keep the columns that queries filter on most.");
    }
    terms->fields[terms->count] = field;
    terms->paths[terms->count++] = mem_strdup(path);
    return true;
}

/* A column may be called zorder too. */
static bool accept_zorder(struct term_parser *parser)
{
    const char *start = parser->at;
    if (term_accept_word(parser, "zorder") && term_accept(parser, '('))
        return true;
    parser->at = start;
    return false;
}

static bool parse_terms(struct term_parser *parser, struct sort_terms *out)
{
    out->is_zorder = accept_zorder(parser);
    do {
        struct sort_field field = {.transform.id = TRANSFORM_IDENTITY};
        if (accept_zorder(parser)) {
            error_format(parser->err, ERROR_INVALID, "zorder(...) must be the whole of the order");
            return error_hint(parser->err, EXAMPLE);
        }
        TRY(term_parse(parser, &field.transform));
        TRY(out->is_zorder || parse_direction(parser, &field));
        TRY(add_term(out, field, buffer_string(&parser->path), parser->err));
    } while (term_accept(parser, ','));
    if (out->is_zorder && !term_accept(parser, ')'))
        return term_expected(parser, "\",\" or \")\"");
    return term_accept(parser, '\0') ||
           term_expected(parser, out->is_zorder ? "the end" : "\",\", asc, desc or nulls");
}

bool sort_terms_parse(const char *text, struct sort_terms *out, struct error *err)
{
    struct term_parser parser = {.text = text, .at = text, .example = EXAMPLE, .err = err};
    *out = (struct sort_terms){0};
    bool ok = term_accept(&parser, '\0') || parse_terms(&parser, out);
    buffer_free(&parser.path);
    if (!ok)
        sort_terms_free(out);
    return ok;
}

void sort_terms_free(struct sort_terms *terms)
{
    for (size_t i = 0; i < terms->count; i++)
        free(terms->paths[i]);
    *terms = (struct sort_terms){0};
}

void sort_order_format(const struct sort_order *order, const struct schema *schema,
                       struct buffer *out)
{
    buffer_text(out, order->is_zorder ? "zorder(" : "");
    for (size_t i = 0; i < order->count; i++) {
        const struct sort_field *field = &order->fields[i];
        buffer_text(out, i ? ", " : "");
        term_format(field->transform, schema_find_id(schema, field->source_id), "dropped", out);
        buffer_text(out, field->descending ? " desc" : "");
        if (field->nulls_last != field->descending)
            buffer_text(out, field->nulls_last ? " nulls last" : " nulls first");
    }
    buffer_text(out, order->is_zorder ? ")" : "");
}
