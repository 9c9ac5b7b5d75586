/* The key of a look-up, as a row. */
#include "formats/change_maker.h"

static bool put_value(struct change_maker *keyed, struct column *column, struct bytes source)
{
    TRY(column && source.data);
    struct json_token token;
    struct value value;
    key_read(&keyed->finder, source, &token);
    TRY(convert(&keyed->converter, column->field->type, &token, &value));
    column_put(column, keyed->maker->rows->count, value);
    return true;
}

static bool put_columns(struct change_maker *keyed, struct bytes key, bool *fits, struct error *err)
{
    struct key_finder *finder = &keyed->finder;
    struct key_values values;
    if (shape_key(keyed->maker->shape).count == 0)
        return true; /* No message has brought a key yet, so there are no rows. */
    if (!key_to_object(finder, key, &keyed->key_text)) {
        if (finder->key_count == 1)
            return true;
        error_format(err, ERROR_INVALID, "the table's key has %zu columns", finder->key_count);
        return error_hint(err, "Give each key as a JSON object of them all.");
    }
    (void)key_find(finder, buffer_bytes(&keyed->key_text), &values);
    for (size_t i = 0; i < finder->key_count; i++) {
        if (!values.items[i].data) {
            error_format(err, ERROR_INVALID, "a key lacks column \"%.100s\"", finder->names[i]);
            return error_hint(err, "Give every column of the table's key.");
        }
    }
    /* A key is spelled as in an answer, however the records encode decimals. */
    enum decimal_encoding encoding = keyed->converter.decimal_encoding;
    keyed->converter.decimal_encoding = DECIMAL_TEXT;
    *fits = true;
    for (size_t i = 0; *fits && i < finder->key_count; i++)
        *fits = put_value(keyed, keyed->columns[i], values.items[i]);
    keyed->converter.decimal_encoding = encoding;
    return true;
}

static bool put_record_key(struct change_maker *keyed, struct bytes key, bool *fits,
                           struct error *err)
{
    enum { PARTITION, TEXT, BASE64, MEMBER_COUNT };
    struct key_finder *finder = &keyed->finder;
    if (finder->count == 0) {
        const char *names[] = {"partition", "key", "base64"};
        key_finder_set(finder, (struct name_list){names, MEMBER_COUNT}, NULL);
    }
    struct key_values values = {0};
    if (key_to_object(finder, key, &keyed->key_text))
        (void)key_find(finder, buffer_bytes(&keyed->key_text), &values);
    if (!values.items[PARTITION].data || !values.items[TEXT].data) {
        error_format(err, ERROR_INVALID, "the table is keyed by Kafka partition and key");
        return error_hint(err, "Give each as {\"partition\": 0, \"key\": \"text\"}, or with "
                               "{\"base64\": \"...\"} as the key.");
    }
    uint32_t slot = keyed->maker->rows->count;
    struct column *fields = keyed->maker->kafka->children;
    column_open(keyed->maker->kafka, slot);
    *fits = put_value(keyed, &fields[KAFKA_FIELD_PARTITION], values.items[PARTITION]);
    *fits &= key_value_is_given(values.items[TEXT]);
    if (values.items[TEXT].data[0] == '{') {
        (void)key_find(finder, values.items[TEXT], &values);
        *fits &= put_value(keyed, &fields[KAFKA_FIELD_KEY], values.items[BASE64]);
        return true;
    }
    struct json_token token;
    key_read(finder, values.items[TEXT], &token);
    column_put_bytes(&fields[KAFKA_FIELD_KEY], slot, token.text);
    return true;
}

bool row_maker_add_key(struct row_maker *maker, struct bytes key, bool *fits, struct error *err)
{
    struct change_maker *keyed = maker->keyed;
    *fits = false;
    TRY(keyed->decode ? put_columns(keyed, key, fits, err) : put_record_key(keyed, key, fits, err));
    if (*fits)
        maker->rows->count++;
    else
        rows_truncate(maker->rows, maker->rows->count);
    return true;
}
