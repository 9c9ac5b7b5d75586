/* JSON: records go as they were written, each on one line. Only dates are spelled anew. */
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/display.h"
#include "cli/load/column.h"
#include "cli/load/format.h"
#include "cli/load/json_records.h"
#include "formats/json_scan.h"

enum {
    FIELDS_MAX = 4 * SCHEMA_COLUMNS_MAX, /* later ones keep their spelling */
    LATE_RECORDS = 100,     /* a commit may well come between two that are this far apart */
    WRAPPED_ROWS_MIN = 100, /* a lone object with this many is not meant as one row */
};

/* A place in the records: a member, or an array's elements. */
struct place {
    struct column *column;
    struct bytes name;
    struct map members;
    struct place *elements;
    /* Records mostly repeat their members in order, so these spare a look-up. */
    struct place *first_member, *next_member;
    int64_t object_count;
    int64_t first_number, first_fraction; /* records, from 1 */
    bool has_wide_integer;
    bool is_in_array;
    bool respells;
};

struct json_layout {
    struct place **places; /* the first is the root */
    size_t place_count;
    const char *path;
    bool are_lines;
    bool respells;
};

/* One trip through a record: the survey's if `out` is NULL. */
struct walk {
    struct json_layout *layout;
    struct plan *plan;
    const struct reader *reader;
    int64_t record_count; /* before this one */
    struct json_scan scan;
    struct buffer scratch;
    struct buffer *out;
    const uint8_t *copied; /* the record is in `out` up to here */
};

/* ---- Places ---- */

static struct place *add_place(struct json_layout *layout, struct plan *plan, const char *path,
                               const struct field *field)
{
    struct place *place = arena_alloc(&plan->arena, 1, sizeof *place);
    place->column = column_for_json(plan, path, field);
    *ARRAY_PUSH(layout->places, layout->place_count) = place;
    return place;
}

static bool can_add_place(const struct walk *walk)
{
    return !walk->out && walk->layout->place_count < FIELDS_MAX;
}

static struct place *find_member(struct walk *walk, struct place *parent, struct bytes name)
{
    struct place *member = map_get(&parent->members, name);
    if (member || !can_add_place(walk) || name.size > SCHEMA_NAME_BYTES_MAX)
        return member;
    struct plan *plan = walk->plan;
    const struct column *above = parent->column;
    const struct field *field = above->field;
    if (field && field->type.id == TYPE_MAP)
        field = field->children[1];
    else if (field)
        field = field_find_child(field, name);
    char *kept = arena_copy(&plan->arena, name.data, name.size);
    const char *path = *above->name ? arena_printf(&plan->arena, "%s.%s", above->name, kept) : kept;
    member = add_place(walk->layout, plan, path, field);
    member->name = bytes_make(kept, name.size);
    member->is_in_array = parent->is_in_array;
    map_put(&parent->members, name, member);
    return member;
}

static struct place *find_elements(struct walk *walk, struct place *parent)
{
    const struct field *field = parent->column->field;
    if (!parent->elements && can_add_place(walk)) {
        parent->elements =
            add_place(walk->layout, walk->plan, parent->column->name,
                      field && field->type.id == TYPE_LIST ? field->children[0] : NULL);
        parent->elements->is_in_array = true;
    }
    return parent->elements;
}

/* ---- Walking. As in json_scan.h, each gives the position after its value, or NULL. ---- */

static const uint8_t *walk_value(struct walk *walk, struct place *place, const uint8_t *at);

/* Past the comma or the closing bracket after a value. */
static const uint8_t *walk_divider(struct walk *walk, const uint8_t *at, uint8_t closer, bool *done)
{
    if (!at || at == walk->scan.end)
        return NULL;
    at = json_skip_space(at);
    *done = *at == closer;
    if (*done)
        return at + 1;
    return *at == ',' ? json_skip_space(at + 1) : json_fail(&walk->scan, at, JSON_FAULT_SYNTAX);
}

static const uint8_t *walk_name(struct walk *walk, struct place *parent, struct place **expected,
                                const uint8_t *at)
{
    struct json_token name;
    at = json_read_name(&walk->scan, at, &walk->scratch, &name);
    if (at && !(*expected && bytes_equal((*expected)->name, name.text)))
        *expected = find_member(walk, parent, name.text);
    return at;
}

static const uint8_t *walk_object(struct walk *walk, struct place *place, const uint8_t *at)
{
    struct place **expected = &place->first_member;
    place->object_count++;
    at = json_skip_space(at + 1);
    if (*at == '}')
        return at + 1;
    for (bool done = false; at && !done;) {
        at = walk_name(walk, place, expected, at);
        struct place *member = *expected;
        expected = member ? &member->next_member : expected;
        at = walk_divider(walk, at ? walk_value(walk, member, at) : NULL, '}', &done);
    }
    return at;
}

static const uint8_t *walk_array(struct walk *walk, struct place *place, const uint8_t *at)
{
    struct place *elements = find_elements(walk, place);
    at = json_skip_space(at + 1);
    if (*at == ']')
        return at + 1;
    for (bool done = false; at && !done;)
        at = walk_divider(walk, walk_value(walk, elements, at), ']', &done);
    return at;
}

static void copy_until(struct walk *walk, const uint8_t *end)
{
    buffer_append(walk->out, walk->copied, (size_t)(end - walk->copied));
    walk->copied = end;
}

static void observe_number(const struct walk *walk, struct place *place, struct bytes text)
{
    size_t whole = 1;
    while (whole < text.size && json_is_digit(text.data[whole]))
        whole++;
    if (!place->first_number)
        place->first_number = walk->record_count + 1;
    if (!place->first_fraction && whole < text.size)
        place->first_fraction = walk->record_count + 1;
    place->has_wide_integer |= whole == text.size && whole > DBL_DIG;
}

static void visit_scalar(struct walk *walk, struct place *place, const struct json_token *token)
{
    if (token->kind == JSON_KIND_NUMBER && !walk->out && walk->scan.depth == 1)
        observe_number(walk, place, token->text);
    if (token->kind != JSON_KIND_STRING &&
        !(token->kind == JSON_KIND_NUMBER && column_is_dated(place->column)))
        return;
    if (!walk->out) {
        column_observe(place->column, token->text, walk->reader->line);
    } else if (place->respells) {
        copy_until(walk, token->source.data);
        if (column_write(place->column, token->text, walk->out))
            walk->copied += token->source.size;
    }
}

static const uint8_t *walk_value(struct walk *walk, struct place *place, const uint8_t *at)
{
    if (place && (*at == '{' || *at == '[') && walk->scan.depth <= SCHEMA_DEPTH_MAX) {
        walk->scan.depth++;
        at = *at == '{' ? walk_object(walk, place, at) : walk_array(walk, place, at);
        walk->scan.depth--;
        return at;
    }
    struct json_token token;
    at = json_read(&walk->scan, at, &walk->scratch, &token);
    if (at && place)
        visit_scalar(walk, place, &token);
    return at;
}

/* Whether the record is one valid object. */
static bool walk_record(void *context, struct bytes record)
{
    struct walk *walk = context;
    struct bytes text;
    walk->scan = (struct json_scan){0};
    TRY(json_object_text(record, &text));
    walk->scan.end = text.data + text.size;
    return walk_value(walk, walk->layout->places[0], text.data) == walk->scan.end;
}

/* ---- The steps ---- */

static void note_fault(const struct walk *walk, struct bytes record)
{
    static const char *const faults[] = {[JSON_FAULT_SYNTAX] = "is not a valid JSON object",
                                         [JSON_FAULT_ENCODING] = "is not UTF-8",
                                         [JSON_FAULT_DEPTH] = "is nested too deeply"};
    const uint8_t *at = walk->scan.fault_at ? walk->scan.fault_at : record.data;
    size_t left = at < record.data + record.size ? (size_t)(record.data + record.size - at) : 0;
    plan_note(walk->plan, "the record on line %" PRId64 " %s, at \"%s\"", walk->reader->line,
              faults[walk->scan.fault], plan_excerpt(walk->plan, bytes_make(at, left)));
}

/* A file with one record may be an API's answer, with the rows in an array inside it. */
static bool check_wrapper(const struct json_layout *layout, struct plan *plan, struct error *err)
{
    const struct place *most = NULL;
    for (size_t i = 0; i < layout->place_count; i++) {
        const struct place *elements = layout->places[i]->elements;
        if (elements && !layout->places[i]->is_in_array &&
            elements->object_count > (most ? most->object_count : 1))
            most = elements;
    }
    if (!most)
        return true;
    const char *path = most->column->name;
    const char *count = display_count(&plan->arena, most->object_count);
    if (most->object_count < WRAPPED_ROWS_MIN) {
        plan_note(plan, "it is one object, so it is one row; --records '%s' loads the %s inside it",
                  path, count);
        return true;
    }
    error_format(err, ERROR_INVALID, "it is one JSON object, with %s objects in \"%s\"", count,
                 path);
    return error_hint(err, "Give --records '%s' to load those as rows, or --records . for one row.",
                      path);
}

static bool survey_records(struct walk *walk, struct records *records, struct error *err)
{
    struct json_layout *layout = walk->layout;
    bool has_fault = false;
    records->try_line = walk_record;
    records->context = walk;
    for (;; walk->record_count++) {
        TRY(records_next(records, err));
        if (!records->text.data)
            break;
        if (records->was_tried)
            continue;
        if (!walk_record(walk, records->text) && !has_fault) {
            note_fault(walk, records->text);
            has_fault = true;
        }
    }
    layout->are_lines = records->are_lines;
    if (layout->path && !records->found_array) {
        error_format(err, ERROR_INVALID, "there is no array \"%s\"", layout->path);
        return error_hint(err, "--records takes a member's name, or a path such as data.items.");
    }
    bool is_lone = walk->record_count == 1 && !has_fault && !records->found_array;
    return !is_lone || walk->plan->options.records || check_wrapper(layout, walk->plan, err);
}

static bool survey(struct input *input, struct plan *plan, struct error *err)
{
    struct json_layout *layout = input->layout = arena_alloc(&plan->arena, 1, sizeof *layout);
    const char *path = plan->options.records;
    layout->path = path && path[path[0] == '.'] ? path + (path[0] == '.') : NULL;
    add_place(layout, plan, "", &plan->table->root);
    struct records records;
    struct walk walk = {.layout = layout, .plan = plan, .reader = &records.reader};
    bool ok = records_open(&records, &input->source, layout->path, err) &&
              survey_records(&walk, &records, err);
    reader_close(&records.reader);
    buffer_free(&walk.scratch);
    for (size_t i = 1; ok && i < layout->place_count; i++) {
        struct place *place = layout->places[i];
        ok = column_settle(place->column, 0, MARK_POINT, err);
        place->respells = column_respells(place->column);
        layout->respells |= place->respells;
        /* The table would have fixed it as a long by then, and would rescue every fraction. */
        if (place->first_fraction > place->first_number + LATE_RECORDS &&
            !place->has_wide_integer && !place->column->text_count)
            plan_declare(plan, place->column->name, "double");
    }
    return ok;
}

/* Each line end, with the indentation after it, becomes one space. */
static void join_lines(struct buffer *out, size_t start)
{
    uint8_t *end = out->data + out->size;
    uint8_t *to = memchr(out->data + start, '\n', out->size - start);
    if (!to)
        return;
    for (const uint8_t *from = to; from < end;) {
        bool ends_line = *from == '\n';
        *to++ = ends_line ? ' ' : *from;
        for (from++; ends_line && from < end && json_is_space(*from);)
            from++;
    }
    out->size = (size_t)(to - out->data);
}

static void write_record(struct walk *walk, struct bytes record, struct buffer *out)
{
    size_t start = out->size;
    walk->out = out;
    walk->copied = record.data;
    if (walk->layout->respells && !walk_record(walk, record)) {
        out->size = start;
        walk->copied = record.data;
    }
    copy_until(walk, record.data + record.size);
    join_lines(out, start);
    buffer_byte(out, '\n');
}

static bool send_records(struct walk *walk, struct records *records, struct sender *sender,
                         struct error *err)
{
    const struct reader *reader = &records->reader;
    for (;;) {
        TRY(records_next(records, err));
        if (!records->text.data)
            return true;
        write_record(walk, records->text, sender_lines(sender));
        TRY(sender_offer(sender, reader->source->name, reader_percent(reader), err));
    }
}

/* The file is what the node takes already, so it goes in blocks. */
static bool send_lines(struct reader *reader, struct sender *sender, struct error *err)
{
    for (;;) {
        struct bytes window = reader_window(reader);
        const uint8_t *last = memrchr(window.data, '\n', window.size);
        size_t size = reader->ended ? window.size : last ? (size_t)(last + 1 - window.data) : 0;
        buffer_append(sender_lines(sender), window.data, size);
        reader->at += size;
        if (reader->ended) {
            buffer_text(sender_lines(sender), size ? "\n" : "");
            return true;
        }
        TRY(sender_offer(sender, reader->source->name, reader_percent(reader), err));
        TRY(reader_more(reader, err));
    }
}

static bool send_all(const struct input *input, struct plan *plan, struct sender *sender,
                     struct error *err)
{
    struct json_layout *layout = input->layout;
    struct records records;
    struct walk walk = {.layout = layout, .plan = plan, .reader = &records.reader};
    bool ok = records_open(&records, &input->source, layout->path, err) &&
              (layout->are_lines && !layout->respells ? send_lines(&records.reader, sender, err)
                                                      : send_records(&walk, &records, sender, err));
    reader_close(&records.reader);
    buffer_free(&walk.scratch);
    return ok;
}

static void release(struct input *input)
{
    struct json_layout *layout = input->layout;
    for (size_t i = 0; i < layout->place_count; i++)
        map_free(&layout->places[i]->members, NULL);
    free(layout->places);
}

const struct format format_json = {"json", survey, NULL, send_all, release};
