/* The text of `tarn.partition-by`: [term {"," term}] */
#include <stdlib.h>

#include "base/memory.h"
#include "iceberg/partition.h"
#include "iceberg/term.h"

#define EXAMPLE "Write terms such as: day(at), bucket(16, id), truncate(4, \"zip code\"), country."

static bool add_term(struct partition_terms *terms, struct transform transform, const char *path,
                     struct error *err)
{
    for (size_t i = 0; i < terms->count; i++) {
        if (transform_equal(terms->items[i].transform, transform) &&
            strcmp(terms->items[i].path, path) == 0) {
            error_format(err, ERROR_INVALID, "%s of \"%s\" is given twice",
                         transform_name(transform.id), path);
            return error_hint(err, "Remove one of the two.");
        }
    }
    if (terms->count == PARTITION_FIELDS_MAX) {
        error_format(err, ERROR_LIMIT, "there are more than %d partition terms",
                     PARTITION_FIELDS_MAX);
        return error_hint(err, "Partition by fewer columns.");
    }
    terms->items[terms->count++] = (struct partition_term){transform, mem_strdup(path)};
    return true;
}

static bool parse_terms(struct term_parser *parser, struct partition_terms *out)
{
    do {
        struct transform transform = {.id = TRANSFORM_IDENTITY};
        TRY(term_parse(parser, &transform));
        TRY(add_term(out, transform, buffer_string(&parser->path), parser->err));
    } while (term_accept(parser, ','));
    return term_accept(parser, '\0') || term_expected(parser, "\",\"");
}

bool partition_terms_parse(const char *text, struct partition_terms *out, struct error *err)
{
    struct term_parser parser = {.text = text, .at = text, .example = EXAMPLE, .err = err};
    *out = (struct partition_terms){0};
    bool ok = term_accept(&parser, '\0') || parse_terms(&parser, out);
    buffer_free(&parser.path);
    if (!ok)
        partition_terms_free(out);
    return ok;
}

void partition_terms_free(struct partition_terms *terms)
{
    for (size_t i = 0; i < terms->count; i++)
        free(terms->items[i].path);
    terms->count = 0;
}

void partition_spec_format(const struct partition_spec *spec, const struct schema *schema,
                           struct buffer *out)
{
    for (size_t i = 0; i < spec->count; i++) {
        const struct partition_field *field = &spec->fields[i];
        buffer_text(out, i ? ", " : "");
        term_format(field->transform, schema_find_id(schema, field->source_id), field->name, out);
    }
}
