// A shim over libprotobuf: from text to descriptors and back.
#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/strutil.h>

#include <algorithm>

#include "registry/proto_pool.h"

namespace
{

constexpr int NESTING_MAX = 64;
constexpr size_t NAMES_BYTES_MAX = 8 << 20;
// What errors call the file that has no name.
constexpr const char *OWN_NAME = "(the schema)";

// Keeps the first complaint.
struct Complaints : pb::io::ErrorCollector, pb::DescriptorPool::ErrorCollector {
    std::string first;

    void AddError(int line, int column, const std::string &message) override
    {
        if (first.empty())
            first = "line " + std::to_string(line + 1) + ", column " + std::to_string(column + 1) +
                    ": " + message;
    }

    void AddError(const std::string &, const std::string &element, const pb::Message *,
                  ErrorLocation, const std::string &message) override
    {
        if (first.empty())
            first = element.substr(0, 200) + ": " + message;
    }

    bool report(error *err) const
    {
        return error_set(err, ERROR_INVALID, "%s", first.c_str());
    }
};

// Ends soon after a complaint. To skip over a mistake the parser recurses, whatever the brackets.
struct Text : pb::io::ArrayInputStream {
    static constexpr int BLOCK_BYTES = 1024;
    const Complaints &complaints;

    Text(bytes text, const Complaints &heeded)
        : ArrayInputStream(text.data, static_cast<int>(text.size), BLOCK_BYTES), complaints(heeded)
    {
    }

    bool Next(const void **data, int *size) override
    {
        return complaints.first.empty() && ArrayInputStream::Next(data, size);
    }
};

// The library would write some of what it finds to standard error.
void silence()
{
    [[maybe_unused]] static pb::LogHandler *const before = pb::SetLogHandler(nullptr);
}

// No .proto file is without a space.
bool is_base64(bytes text)
{
    return std::none_of(text.data, text.data + text.size,
                        [](uint8_t byte) { return byte <= ' ' || byte == ';'; });
}

bool refuse_nesting(error *err)
{
    return error_set(err, ERROR_INVALID, "it nests more than %d deep", NESTING_MAX);
}

// The parsers recurse with no limit of their own.
bool check_nesting(bytes text, pb::io::Tokenizer::CommentStyle comments, error *err)
{
    Complaints ignored;
    pb::io::ArrayInputStream input(text.data, static_cast<int>(text.size));
    pb::io::Tokenizer tokens(&input, &ignored);
    tokens.set_comment_style(comments);
    for (int depth = 0; tokens.Next();) {
        const std::string &token = tokens.current().text;
        depth += token == "{" || token == "<"              ? 1
                 : depth && (token == "}" || token == ">") ? -1
                                                           : 0;
        if (depth > NESTING_MAX)
            return refuse_nesting(err);
    }
    return true;
}

// An option's name is a path into a message, and its value a text that is parsed later.
bool check_option(const pb::UninterpretedOption &option, error *err)
{
    const std::string &value = option.aggregate_value();
    if (option.name_size() > NESTING_MAX)
        return refuse_nesting(err);
    return check_nesting(bytes_make(value.data(), value.size()),
                         pb::io::Tokenizer::SH_COMMENT_STYLE, err);
}

// Each part's full name repeats its scope, so the file's size does not bound them.
bool check_parts(const pb::Message &part, size_t scope_bytes, size_t *name_bytes, error *err)
{
    if (const auto *option = dynamic_cast<const pb::UninterpretedOption *>(&part))
        return check_option(*option, err);
    if ((*name_bytes += scope_bytes) > NAMES_BYTES_MAX)
        return error_set(err, ERROR_INVALID, "its full names take over %zu MiB",
                         NAMES_BYTES_MAX >> 20);
    const pb::Reflection *reflection = part.GetReflection();
    std::vector<const pb::FieldDescriptor *> fields;
    reflection->ListFields(part, &fields);
    for (const pb::FieldDescriptor *field : fields) { // Names have the lowest numbers.
        if (field->name() == "name" || field->name() == "package")
            scope_bytes += reflection->GetString(part, field).size();
        if (field->message_type() && !field->is_repeated())
            TRY(check_parts(reflection->GetMessage(part, field), scope_bytes, name_bytes, err));
        int count =
            field->message_type() && field->is_repeated() ? reflection->FieldSize(part, field) : 0;
        for (int i = 0; i < count; i++)
            TRY(check_parts(reflection->GetRepeatedMessage(part, field, i), scope_bytes, name_bytes,
                            err));
    }
    return true;
}

// A record names its message by position. Clients that register text count the messages that they
// declare, so those that the parser makes for map fields must come after them.
void put_made_entries_last(pb::DescriptorProto *message)
{
    auto *nested = message->mutable_nested_type();
    std::stable_partition(
        nested->pointer_begin(), nested->pointer_end(),
        [](const pb::DescriptorProto *type) { return !type->options().map_entry(); });
    for (pb::DescriptorProto &type : *nested)
        put_made_entries_last(&type);
}

bool parse(bytes text, pb::FileDescriptorProto *file, error *err)
{
    if (is_base64(text)) {
        std::string decoded;
        return (pb::Base64Unescape({reinterpret_cast<const char *>(text.data), text.size},
                                   &decoded) &&
                file->ParseFromString(decoded)) ||
               error_set(err, ERROR_INVALID,
                         "it is neither .proto text nor a descriptor in base64");
    }
    TRY(check_nesting(text, pb::io::Tokenizer::CPP_COMMENT_STYLE, err));
    Complaints complaints;
    Text input(text, complaints);
    pb::io::Tokenizer tokens(&input, &complaints);
    pb::compiler::Parser parser;
    parser.RecordErrorsTo(&complaints);
    if (!parser.Parse(&tokens, file) || !complaints.first.empty())
        return complaints.report(err);
    for (pb::DescriptorProto &message : *file->mutable_message_type())
        put_made_entries_last(&message);
    return true;
}

struct Compiler {
    pb::DescriptorPool pool;
    pb::FileDescriptorSet set;
    size_t name_bytes = 0;
    error *err;

    bool add(pb::FileDescriptorProto &file)
    {
        if (file.syntax() == "editions") {
            error_set(err, ERROR_INVALID, "it uses Protobuf editions");
            return error_hint(err, "Write it in proto2 or proto3.");
        }
        file.clear_source_code_info();
        TRY(check_parts(file, 0, &name_bytes, err));
        for (const std::string &name : file.dependency())
            TRY(pool.FindFileByName(name) || add_known(name));
        Complaints complaints;
        const pb::FileDescriptor *built = pool.BuildFileCollectingErrors(file, &complaints);
        if (!built)
            return complaints.report(err);
        built->CopyTo(set.add_file());
        return true;
    }

    bool add_text(const std::string &name, bytes text)
    {
        pb::FileDescriptorProto file;
        TRY(parse(text, &file, err));
        file.set_name(name);
        return add(file);
    }

    bool add_known(const std::string &name)
    {
        if (const char *text = proto_known_file(name.c_str()))
            return add_text(name, bytes_of(text));
        const pb::FileDescriptor *known =
            pb::DescriptorPool::generated_pool()->FindFileByName(name);
        if (!known) {
            error_set(err, ERROR_INVALID, "it imports \"%s\"", name.c_str());
            return error_hint(err, "Register that file, and name it in \"references\".");
        }
        pb::FileDescriptorProto file;
        known->CopyTo(&file);
        return add(file);
    }
};

// Compilers differ in whether they spell out the JSON name that a field has anyway.
void drop_usual_json_names(pb::DescriptorProto *message)
{
    for (pb::FieldDescriptorProto &field : *message->mutable_field()) {
        std::string usual;
        for (size_t i = 0; i < field.name().size(); i++)
            if (field.name()[i] != '_')
                usual += static_cast<char>(
                    i && field.name()[i - 1] == '_' ? toupper(field.name()[i]) : field.name()[i]);
        if (field.json_name() == usual)
            field.clear_json_name();
    }
    for (pb::DescriptorProto &type : *message->mutable_nested_type())
        drop_usual_json_names(&type);
}

// Text leaves a map's entry out. One that a declared message follows is so written as a plain
// message, which has the same encoding and keeps the positions.
void keep_positions(pb::DescriptorProto *message)
{
    bool is_followed = false;
    auto *nested = message->mutable_nested_type();
    for (auto type = nested->rbegin(); type != nested->rend(); ++type) {
        keep_positions(&*type);
        if (!type->options().map_entry())
            is_followed = true;
        else if (is_followed)
            type->clear_options();
    }
}

const pb::FileDescriptor *load(const registry_schema *schema, bool is_for_text,
                               pb::DescriptorPool *pool, error *err)
{
    pb::FileDescriptorSet set;
    set.ParseFromArray(schema->descriptors.data, static_cast<int>(schema->descriptors.size));
    Complaints complaints;
    const pb::FileDescriptor *built = nullptr;
    for (pb::FileDescriptorProto &file : *set.mutable_file()) {
        for (int i = 0; is_for_text && i < file.message_type_size(); i++) {
            drop_usual_json_names(file.mutable_message_type(i));
            keep_positions(file.mutable_message_type(i));
        }
        built = pool->BuildFileCollectingErrors(file, &complaints);
    }
    if (!built)
        complaints.report(err);
    return built;
}

bool print(const registry_schema *schema, buffer *out, error *err)
{
    pb::DescriptorPool pool;
    const pb::FileDescriptor *file = load(schema, true, &pool, err);
    if (file)
        buffer_text(out, file->DebugString().c_str());
    return file;
}

} // namespace

const dialect proto_dialect = {"PROTOBUF", print, proto_can_read};

const pb::FileDescriptor *proto_load(const registry_schema *schema, pb::DescriptorPool *pool,
                                     error *err)
{
    return load(schema, false, pool, err);
}

bool proto_compile(registry_schema *schema, arena *arena, error *err)
{
    silence();
    Compiler compiler;
    compiler.err = err;
    for (size_t i = 0; i + 1 < schema->source_count; i++) {
        const schema_source &source = schema->sources[i];
        if (!compiler.pool.FindFileByName(source.name) &&
            !compiler.add_text(source.name, source.text))
            return error_wrap(err, "reference \"%s\"", source.name);
    }
    TRY(compiler.add_text(OWN_NAME, schema_text(schema)));
    std::string set = compiler.set.SerializeAsString();
    schema->descriptors = bytes_make(arena_copy(arena, set.data(), set.size()), set.size());
    return true;
}

bool proto_spell(const registry_schema *schema, bool as_base64, buffer *out, error *err)
{
    bytes text = schema_text(schema);
    if (is_base64(text) == as_base64) {
        buffer_append(out, text.data, text.size);
        return true;
    }
    if (!as_base64)
        return print(schema, out, err);
    pb::FileDescriptorSet set;
    set.ParseFromArray(schema->descriptors.data, static_cast<int>(schema->descriptors.size));
    pb::FileDescriptorProto &own = *set.mutable_file()->rbegin();
    own.set_name("default");
    std::string file = own.SerializeAsString();
    buffer_base64(out, bytes_make(file.data(), file.size()));
    return true;
}
