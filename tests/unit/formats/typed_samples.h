/* typed_samples.h: three schemas with ids 1 to 3, and framed values in base64. fastavro wrote the
 * Avro values, and Google's library for Python the Protobuf ones. */
#pragma once

static const char avro_schema[] =
    "{\"type\": \"record\", \"name\": \"R\", \"fields\": [{\"name\": \"id\", \"type\": "
    "\"long\"}, {\"name\": \"n\", \"type\": [\"int\", \"null\"]}, {\"name\": \"s\", \"type\": "
    "[\"null\", \"string\"]}, {\"name\": \"f\", \"type\": \"float\", \"default\": 1.5}, "
    "{\"name\": \"d\", \"type\": \"double\"}, {\"name\": \"b\", \"type\": \"boolean\"}, "
    "{\"name\": \"raw\", \"type\": \"bytes\"}, {\"name\": \"e\", \"type\": {\"type\": "
    "\"enum\", \"name\": \"E\", \"symbols\": [\"A\", \"B\"]}, \"default\": \"B\"}, {\"name\": "
    "\"x\", \"type\": {\"type\": \"fixed\", \"name\": \"X\", \"size\": 2}}, {\"name\": "
    "\"at\", \"type\": {\"type\": \"long\", \"logicalType\": \"timestamp-millis\"}}, "
    "{\"name\": \"ns\", \"type\": {\"type\": \"long\", \"logicalType\": "
    "\"timestamp-nanos\"}}, {\"name\": \"day\", \"type\": {\"type\": \"int\", "
    "\"logicalType\": \"date\"}}, {\"name\": \"t\", \"type\": {\"type\": \"int\", "
    "\"logicalType\": \"time-millis\"}}, {\"name\": \"u\", \"type\": {\"type\": "
    "\"string\", \"logicalType\": \"uuid\"}}, {\"name\": \"p\", \"type\": {\"type\": "
    "\"bytes\", \"logicalType\": \"decimal\", \"precision\": 9, \"scale\": 2}}, "
    "{\"name\": \"q\", \"type\": {\"type\": \"fixed\", \"logicalType\": \"decimal\", "
    "\"name\": \"Q\", \"size\": 4, \"precision\": 8}}, {\"name\": \"big\", \"type\": "
    "{\"type\": \"bytes\", \"logicalType\": \"big-decimal\"}}, {\"name\": \"v\", "
    "\"type\": {\"type\": \"record\", \"name\": \"V\", \"fields\": [{\"name\": \"scale\", "
    "\"type\": \"int\"}, {\"name\": \"value\", \"type\": \"bytes\"}], \"connect.name\": "
    "\"io.debezium.data.VariableScaleDecimal\"}}, {\"name\": \"l\", \"type\": "
    "{\"type\": \"array\", \"items\": [\"null\", \"long\", \"X\", {\"type\": \"record\", "
    "\"name\": \"Z\", \"fields\": []}]}}, {\"name\": \"m\", \"type\": {\"type\": \"map\", "
    "\"values\": {\"type\": \"array\", \"items\": \"string\"}}}, {\"name\": \"k\", "
    "\"type\": {\"type\": \"record\", \"name\": \"K\", \"fields\": [{\"name\": \"next\", "
    "\"type\": [\"null\", \"K\"]}]}}, {\"name\": \"z\", \"type\": \"null\"}]} ";

static const char protobuf_schema[] =
    "syntax = \"proto2\"; import \"google/protobuf/struct.proto\"; import "
    "\"google/protobuf/timestamp.proto\"; import "
    "\"google/protobuf/duration.proto\"; import "
    "\"google/protobuf/wrappers.proto\"; import \"google/type/date.proto\"; "
    "import \"google/type/timeofday.proto\"; import "
    "\"confluent/type/decimal.proto\"; message First {} message M { required "
    "sint64 id = 1; optional string s = 2 [default = \"d\"]; optional uint64 "
    "big = 3; repeated sfixed32 packed = 4 [packed = true]; repeated float "
    "loose = 5; map<int32, M> m = 6; oneof o { E e = 7; bytes raw = 8; "
    "First mark = 9; } optional group G = 10 { optional double d = 1; } "
    "optional google.protobuf.Struct json = 11; optional "
    "google.protobuf.Timestamp at = 12; optional google.protobuf.Duration "
    "took = 13; optional google.protobuf.BoolValue b = 14; optional "
    "google.type.Date day = 15; optional google.type.TimeOfDay t = 16; "
    "optional confluent.type.Decimal p = 4000; enum E { A = 0; B = -1; } } ";

static const char json_schema[] =
    "{\"properties\": {\"id\": {\"type\": \"integer\"}, \"at\": {\"type\": \"string\", "
    "\"format\": \"date-time\"}, \"geo\": {\"oneOf\": [{\"type\": \"null\"}, {\"$ref\": "
    "\"#/definitions/geo\"}]}, \"tags\": {\"type\": \"array\", \"items\": {\"type\": "
    "[\"string\", \"null\"]}}}, \"definitions\": {\"geo\": {\"allOf\": "
    "[{\"properties\": {\"lat\": {\"type\": \"number\"}}}]}}} ";

static const char *const avro_values[] = {
    "AAAAAAH//////z8ADgIGw6kiAACAPn3DlCWtSbLUAQQA/wB4eaTzhZaVZ43i2pKL4NuYMQUKSDAwMDAwMDAwLTAwMDAt"
    "MDAwMC0wMDAwLTAwMDAwMDAwMDBhYgT/av////4GAnsEBgL/CAACCgRhYgYABAJhBAJ4AAACYgAAAgICAA==",
    "AAAAAAECAgAAAIA+fcOUJa1JstQBBAD/AHh5pPOFlpVnjeLakovg25gxBQpIMDAwMDAwMDAtMDAwMC0wMDAwLTAwMDAt"
    "MDAwMDAwMDAwMGFiBP9q/////gYCewQGAv8AEgIwAAIxAAIyAAIzAAI0AAI1AAI2AAI3AAI4AAAA"};

static const char *const protobuf_values[] = {
    "AAAAAAICAggJEgLDqRj///////////8BIgj/////AgAAAC0AAAA/LQAAAAAyGAgBEhQIAjIOCAASCggEMgYIAxICCAZK"
    "ADj///////////8BUwkAAAAAAAAEQFRaKgooCgFhEiMyIQoJEQAAAAAAAPg/CgIIAAoDGgF4CgsqCQoHCgFiEgIgAWIQ"
    "CNeJtfP//////wEQ5+yad2oWCP///////////wEQ////////////AXIAegcI6A8QAhgdggEFCAcg6QeC+gEGCgIBABgE",
    "AAAAAAICAggAQgA="};

static const char *const json_values[] = {
    "AAAAAAN7ImlkIjoxLCJhdCI6IjIwMjYtMDMtMDFUMTI6MzA6MTUuMjUwWiIsImdlbyI6eyJsYXQiOjAuNX0sInRhZ3Mi"
    "OlsiYSIsbnVsbF0sIm1vcmUiOjJ9",
    "AAAAAAN7ImlkIjoyLCJnZW8iOm51bGx9"};
