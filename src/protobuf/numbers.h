/* numbers.h: the numbers that descriptor.proto gives its fields and values. */
#pragma once

enum {
    NAME_BYTES_MAX = 1024, /* tarn's own limit on a full name */

    ANY_NAME = 1,
    SET_FILE = 1,

    FILE_PACKAGE = 2,
    FILE_MESSAGE = 4,
    FILE_ENUM = 5,
    FILE_SERVICE = 6,
    FILE_OPTIONS = 8,
    FILE_SOURCE_INFO = 9,
    FILE_SYNTAX = 12,

    MESSAGE_FIELD = 2,
    MESSAGE_NESTED = 3,
    MESSAGE_ENUM = 4,
    MESSAGE_OPTIONS = 7,
    MESSAGE_ONEOF = 8,

    FIELD_NUMBER = 3,
    FIELD_LABEL = 4,
    FIELD_TYPE = 5,
    FIELD_TYPE_NAME = 6,
    FIELD_DEFAULT = 7,
    FIELD_OPTIONS = 8,
    FIELD_ONEOF = 9,
    FIELD_PROTO3_OPTIONAL = 17,
    LABEL_REQUIRED = 2,
    LABEL_REPEATED = 3,

    ENUM_VALUE = 2,
    VALUE_NUMBER = 2,

    OPTION_PACKED = 2,
    OPTION_MAP_ENTRY = 7,
    OPTION_FIELD_FEATURES = 21,
    OPTION_FILE_FEATURES = 50,
    OPTION_CONFLUENT_META = 1088,
    META_PARAMS = 2,

    FEATURE_PRESENCE = 1,
    PRESENCE_IMPLICIT = 2,
    PRESENCE_REQUIRED = 3,
    FEATURE_REPEATED = 3,
    REPEATED_PACKED = 1,
    FEATURE_MESSAGE = 5,
    MESSAGE_DELIMITED = 2,
};
