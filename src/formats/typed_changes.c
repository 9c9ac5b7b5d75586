/* A keyed table's records that a schema wrote, as the JSON that its format's decoder reads. */
#include "formats/change_maker.h"

static enum typed_outcome read_text(struct change_maker *keyed, enum form_role role,
                                    struct bytes bytes, struct typed_value *out)
{
    struct row_maker *maker = keyed->maker;
    enum typed_outcome outcome = typed_open(&maker->typed, role, bytes, out, &maker->rejection);
    return outcome == TYPED_OK ? typed_read_text(&maker->typed, out, &maker->rejection) : outcome;
}

enum typed_outcome change_decode_typed(struct change_maker *keyed, const struct record *record,
                                       struct typed_value *value)
{
    struct row_maker *maker = keyed->maker;
    struct message *message = &keyed->message;
    struct record plain = *record;
    struct typed_value key = {0};
    bool is_event = maker->format == FORMAT_DEBEZIUM;
    if (value->layout) {
        enum typed_outcome outcome = typed_read_text(&maker->typed, value, &maker->rejection);
        if (outcome != TYPED_OK)
            return outcome;
        plain.value = value->text;
    }
    if (value_is_framed(record->key) && (is_event || !record->value.data)) {
        enum typed_outcome outcome = read_text(keyed, ROLE_KEY, record->key, &key);
        /* An event may name its row without its key. */
        if (outcome == TYPED_OK)
            plain.key = key.text;
        else if (outcome == TYPED_UNAVAILABLE || !record->value.data)
            return outcome;
        else
            key.layout = NULL;
    }
    if (!keyed->decode(message, &plain))
        return TYPED_BAD;
    if (!message->carried && value->layout)
        message->carried = &value->layout->carried;
    else if (!message->carried && is_event && key.layout && !key.layout->is_bare)
        message->carried = &key.layout->carried;
    return TYPED_OK;
}
