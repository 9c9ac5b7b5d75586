// When one Protobuf schema can read what another wrote. Fields match by number, messages by name.
#include <set>

#include "registry/proto_pool.h"

namespace
{

using Field = pb::FieldDescriptor;

// One type for all that read each other's bytes.
Field::Type family(const Field *field)
{
    switch (field->type()) {
    case Field::TYPE_INT32:
    case Field::TYPE_UINT32:
    case Field::TYPE_UINT64:
    case Field::TYPE_BOOL:
    case Field::TYPE_ENUM:
        return Field::TYPE_INT64;
    case Field::TYPE_SINT32:
        return Field::TYPE_SINT64;
    case Field::TYPE_SFIXED32:
        return Field::TYPE_FIXED32;
    case Field::TYPE_SFIXED64:
        return Field::TYPE_FIXED64;
    case Field::TYPE_STRING:
        return Field::TYPE_BYTES;
    default:
        return field->type();
    }
}

std::string type_name(const Field *field)
{
    return field->message_type() ? field->message_type()->full_name() : field->type_name();
}

struct Comparison {
    std::set<std::pair<const pb::Descriptor *, const pb::Descriptor *>> seen;
    std::vector<std::pair<const pb::Descriptor *, const pb::Descriptor *>> waiting;
    error *err;

    template <class Part> bool refuse(const Part *part, const std::string &why)
    {
        return error_set(err, ERROR_CONFLICT, "%s %s", part->full_name().c_str(), why.c_str());
    }

    void queue(const pb::Descriptor *reader, const pb::Descriptor *writer)
    {
        if (seen.emplace(reader, writer).second)
            waiting.emplace_back(reader, writer);
    }

    bool check_field(const Field *reader, const Field *writer)
    {
        bool are_maps = reader->is_map() && writer->is_map();
        if (family(reader) != family(writer) ||
            (reader->message_type() && !are_maps && type_name(reader) != type_name(writer)))
            return refuse(reader,
                          "is " + type_name(reader) + " but was written as " + type_name(writer));
        if (reader->is_required() != writer->is_required())
            return refuse(reader, "is required in only one of them");
        if (reader->is_repeated() != writer->is_repeated() &&
            (reader->is_packable() || writer->is_packable()))
            return refuse(reader, "is a repeated number in only one of them");
        if (reader->message_type())
            queue(reader->message_type(), writer->message_type());
        return true;
    }

    // Of two fields that were set together, a reader with both in one oneof keeps only the last.
    bool check_oneof(const pb::OneofDescriptor *oneof, const pb::Descriptor *writer)
    {
        const Field *first = nullptr;
        for (int i = 0; i < oneof->field_count(); i++) {
            const Field *written = writer->FindFieldByNumber(oneof->field(i)->number());
            if (written && first &&
                (!first->containing_oneof() ||
                 first->containing_oneof() != written->containing_oneof()))
                return refuse(oneof, "joins " + first->name() + " and " + written->name() +
                                         ", which were written side by side");
            first = first ? first : written;
        }
        return true;
    }

    bool check_fields(const pb::Descriptor *reader, const pb::Descriptor *writer)
    {
        for (int i = 0; i < writer->field_count(); i++) {
            const Field *written = writer->field(i);
            const pb::OneofDescriptor *oneof = written->real_containing_oneof();
            if (const Field *read = reader->FindFieldByNumber(written->number()))
                TRY(check_field(read, written));
            else if (written->is_required())
                return refuse(written, "is required, and the reader lacks it");
            else if (oneof && reader->FindOneofByName(oneof->name()))
                return refuse(written, "is a case of a oneof, and the reader lacks it");
        }
        for (int i = 0; i < reader->field_count(); i++)
            if (reader->field(i)->is_required() &&
                !writer->FindFieldByNumber(reader->field(i)->number()))
                return refuse(reader->field(i), "is required, and the writer lacks it");
        for (int i = 0; i < reader->real_oneof_decl_count(); i++)
            TRY(check_oneof(reader->oneof_decl(i), writer));
        return true;
    }

    // A record may be of any message that its file declares.
    bool find_counterparts(const pb::DescriptorPool &readers, const pb::Descriptor *writer)
    {
        if (writer->options().map_entry())
            return true;
        const pb::Descriptor *reader = readers.FindMessageTypeByName(writer->full_name());
        if (!reader)
            return refuse(writer, "is a message that the reader lacks");
        queue(reader, writer);
        for (int i = 0; i < writer->nested_type_count(); i++)
            TRY(find_counterparts(readers, writer->nested_type(i)));
        return true;
    }
};

} // namespace

bool proto_can_read(const registry_schema *reader, const registry_schema *writer, error *err)
{
    pb::DescriptorPool readers;
    pb::DescriptorPool writers;
    TRY(proto_load(reader, &readers, err));
    const pb::FileDescriptor *file = proto_load(writer, &writers, err);
    TRY(file);
    Comparison comparison;
    comparison.err = err;
    for (int i = 0; i < file->message_type_count(); i++)
        TRY(comparison.find_counterparts(readers, file->message_type(i)));
    for (size_t i = 0; i < comparison.waiting.size(); i++)
        TRY(comparison.check_fields(comparison.waiting[i].first, comparison.waiting[i].second));
    return true;
}
