/* The keys of a message's edits: where they are, whether they fit, and what they teach. */
#include "formats/change_maker.h"

bool change_plain(struct change_maker *keyed, struct bytes image, struct bytes *out)
{
    const struct carried *carried = keyed->message.carried;
    *out = image;
    if (!carried || carried->is_plain)
        return true;
    TRY(carried_rewrite(carried, &keyed->message.walk, image, &keyed->plain_text));
    *out = buffer_bytes(&keyed->plain_text);
    return true;
}

static void fill_key(const struct key_finder *finder, struct key_values *values,
                     const struct key_values *from)
{
    for (size_t i = 0; i < finder->key_count; i++)
        if (!key_value_is_given(values->items[i]))
            values->items[i] = from->items[i];
}

static bool find_values(struct change_maker *keyed, const struct edit *edit, struct key_values *out)
{
    struct key_finder *finder = &keyed->finder;
    TRY(key_find(finder, edit->image, out));
    if (edit->op == CHANGE_DELETE && edit->other.data) {
        struct key_values other;
        key_find_first(finder, edit->other, &other);
        fill_key(finder, out, &other);
    }
    if (edit->lacks_sequence)
        out->items[finder->key_count] = (struct bytes){0};
    return true;
}

static bool write_plain(struct change_maker *keyed, const struct key_values *values,
                        struct bytes *out)
{
    key_write(&keyed->finder, values, &keyed->key_text);
    return change_plain(keyed, buffer_bytes(&keyed->key_text), out);
}

/* Rejects all but the values that the column can come to hold, or that the message's own type for
 * it holds. */
static bool check_value(struct change_maker *keyed, const char *name, struct bytes value)
{
    struct rejection *rejection = &keyed->maker->rejection;
    if (!key_value_is_given(value))
        return reject(rejection, "missing_key",
                      "Key column \"%.80s\" is missing or null. Send it in every record.", name);
    const struct carried *carried = keyed->message.carried;
    const struct field *field =
        carried ? field_find_child(&carried->types->root, bytes_of(name)) : NULL;
    struct type type = shape_key_type(keyed->maker->shape, name, field ? &field->type : NULL);
    struct json_token token;
    struct value ignored;
    key_read(&keyed->finder, value, &token);
    if (type_can_be_key(type) && convert(&keyed->converter, type, &token, &ignored))
        return true;
    struct buffer text = {0};
    type_format(type, &text);
    reject(rejection, "invalid_key",
           "The value of key column \"%.80s\" cannot be a key of type %s. %s", name,
           buffer_string(&text),
           type_can_be_key(type) ? "Send one that can." : "Set tarn.key to other columns.");
    buffer_free(&text);
    return false;
}

static bool reject_large_row(struct change_maker *keyed)
{
    return reject(&keyed->maker->rejection, "too_large",
                  "A row is over %d MiB once decoded. Send smaller rows.",
                  CARRIED_IMAGE_BYTES_MAX >> 20);
}

static bool check_values(struct change_maker *keyed, const struct key_values *values)
{
    struct key_finder *finder = &keyed->finder;
    struct bytes text;
    struct key_values plain;
    TRY(write_plain(keyed, values, &text) || reject_large_row(keyed));
    key_find_first(finder, text, &plain);
    for (size_t i = 0; i < finder->key_count; i++)
        TRY(check_value(keyed, finder->names[i], plain.items[i]));
    return true;
}

/* A rescued sequence is null, so its record would lose and leave no trace. Times are let through,
 * since a zero date does mean the oldest. */
static bool check_sequence(struct change_maker *keyed, const struct key_values *values)
{
    struct shape *shape = keyed->maker->shape;
    struct key_finder *finder = &keyed->finder;
    const char *name = shape_sequence(shape);
    const struct field *field = name ? shape_find(shape, 0, bytes_of(name)) : NULL;
    if (!field || shape_is_provisional(shape, field->id) || field->type.id < TYPE_INT ||
        field->type.id > TYPE_DECIMAL || !key_value_is_given(values->items[finder->key_count]))
        return true;
    struct bytes text;
    struct key_values plain;
    struct json_token token;
    struct value ignored;
    TRY(write_plain(keyed, values, &text) || reject_large_row(keyed));
    (void)key_find(finder, text, &plain);
    key_read(finder, plain.items[finder->key_count], &token);
    return convert(&keyed->converter, field->type, &token, &ignored) ||
           reject(
               &keyed->maker->rejection, "invalid_sequence",
               "The value of sequence column \"%.80s\" does not fit its type, so the record has no "
               "place in the order. Send one that does.",
               name);
}

static bool changes_key(struct change_maker *keyed, const struct edit *edit, struct key_values *old)
{
    struct key_finder *finder = &keyed->finder;
    struct key_values now;
    key_find_first(finder, edit->other, old);
    key_find_first(finder, edit->image, &now);
    bool differs = edit->is_half;
    for (size_t i = 0; i < finder->key_count; i++) {
        if (!old->items[i].data)
            continue;
        TRY(key_value_is_given(old->items[i])); /* A key with a null in it had no row. */
        differs |= !bytes_equal(old->items[i], now.items[i]);
    }
    return differs;
}

bool change_removal(struct change_maker *keyed, const struct edit *edit, struct removal *out)
{
    struct key_finder *finder = &keyed->finder;
    struct key_values values;
    struct key_values old;
    TRY(edit->op == CHANGE_DELETE || changes_key(keyed, edit, &old));
    TRY(find_values(keyed, edit, &values));
    if (edit->op == CHANGE_UPSERT) {
        fill_key(finder, &old, &values);
        memcpy(values.items, old.items, finder->key_count * sizeof old.items[0]);
        TRY(check_values(keyed, &values)); /* No row has a key that does not fit. */
    }
    out->has_sequence =
        finder->count > finder->key_count && key_value_is_given(values.items[finder->key_count]);
    return write_plain(keyed, &values, &out->text);
}

static struct name_list carried_key(const struct message *message,
                                    const char *names[KEY_COLUMNS_MAX])
{
    const char *name = (const char *)message->key_names.data;
    for (size_t i = 0; i < message->key_count; i++, name += strlen(name) + 1)
        names[i] = name;
    return (struct name_list){names, message->key_count};
}

bool change_carries_key(struct change_maker *keyed)
{
    struct key_finder *finder = &keyed->finder;
    TRY(keyed->message.key_count > 0 && keyed->message.key_count == finder->key_count);
    const char *names[KEY_COLUMNS_MAX];
    struct name_list key = carried_key(&keyed->message, names);
    unsigned found = 0;
    for (size_t i = 0; i < key.count; i++)
        found |= 1U << key_finder_index(finder, bytes_of(names[i]));
    return found == (1U << key.count) - 1;
}

/* Until the shape has a key, the finder looks for that of each message. */
static bool check_carried_key(struct change_maker *keyed)
{
    struct shape *shape = keyed->maker->shape;
    struct rejection *rejection = &keyed->maker->rejection;
    struct key_finder *finder = &keyed->finder;
    if (keyed->message.key_count == 0)
        return reject(rejection, "missing_key",
                      "The message does not say which columns are its key. Give the source table "
                      "a primary key, or set tarn.key.");
    if (keyed->message.key_count > KEY_COLUMNS_MAX)
        return reject(rejection, "invalid_key",
                      "The message's key has over %d columns. Set tarn.key to fewer.",
                      KEY_COLUMNS_MAX);
    const char *names[KEY_COLUMNS_MAX];
    struct name_list key = carried_key(&keyed->message, names);
    for (size_t i = 0; i < key.count; i++)
        if (!shape_can_key(shape, names[i]))
            return reject(rejection, "invalid_key",
                          "\"%.80s\" cannot name a key column. Set tarn.key to other columns.",
                          names[i]);
    if (shape_key(shape).count == 0)
        key_finder_set(finder, key, shape_sequence(shape));
    return change_carries_key(keyed) ||
           reject(rejection, "invalid_key",
                  "The message's key has other columns than the table's. Send it to a new table.");
}

bool change_check(struct change_maker *keyed, const struct record *record)
{
    const struct message *message = &keyed->message;
    TRY(!message->wants_key || check_carried_key(keyed));
    for (size_t i = 0; i < message->edit_count; i++) {
        const struct edit *edit = &message->edits[i];
        struct key_values values;
        struct bytes ignored;
        if (!find_values(keyed, edit, &values))
            return reject_malformed(&keyed->maker->rejection, record->value,
                                    &keyed->finder.walk.scan);
        TRY(check_values(keyed, &values) && check_sequence(keyed, &values));
        /* No encoding grows by more than this, so smaller images need no trial. */
        if (edit->image.size > CARRIED_IMAGE_BYTES_MAX / 32)
            TRY(change_plain(keyed, edit->image, &ignored) || reject_large_row(keyed));
    }
    return true;
}

static enum shape_change learn_text(struct change_maker *keyed, struct bytes text)
{
    struct shape *shape = keyed->maker->shape;
    struct key_finder *finder = &keyed->finder;
    enum shape_change change = shape_learn(shape, text);
    struct key_values values;
    (void)key_find(finder, text, &values);
    for (size_t i = 0; i < finder->key_count; i++) {
        const struct field *field = shape_find(shape, 0, bytes_of(finder->names[i]));
        struct json_token token;
        struct value ignored;
        key_read(finder, values.items[i], &token);
        if (field && !convert(&keyed->converter, field->type, &token, &ignored))
            change = shape_change_max(change, shape_widen_key(shape, field->id));
    }
    return change;
}

enum shape_change change_learn(struct change_maker *keyed, const struct record *record)
{
    const struct message *message = &keyed->message;
    struct shape *shape = keyed->maker->shape;
    enum shape_change change = SHAPE_SAME;
    bool is_first = shape_key(shape).count == 0;
    if (is_first)
        change = shape_set_key(shape, (struct name_list){keyed->finder.names, message->key_count});
    change = shape_change_max(change, maker_declare_header(keyed->maker, record));
    if (message->carried)
        change = shape_change_max(change, carried_declare(message->carried, shape));
    for (size_t i = 0; i < message->edit_count; i++) {
        const struct edit *edit = &message->edits[i];
        struct bytes text;
        struct removal removal;
        if (edit->op == CHANGE_UPSERT && change_plain(keyed, edit->image, &text))
            change = shape_change_max(change, learn_text(keyed, text));
        /* A delete teaches only what must be kept: its sequence, or all of a new key. */
        if ((edit->op == CHANGE_DELETE || edit->other.data) &&
            change_removal(keyed, edit, &removal) && (removal.has_sequence || is_first))
            change = shape_change_max(change, learn_text(keyed, removal.text));
    }
    return change;
}
