/* proto_pool.h: a compiled schema in libprotobuf's form. C++. */
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

extern "C" {
#include "registry/dialect.h"
#include "registry/proto.h"
}

namespace pb = google::protobuf;

/* Gives the schema's own file, which lives in `pool`; or NULL after setting `err`. */
const pb::FileDescriptor *proto_load(const registry_schema *schema, pb::DescriptorPool *pool,
                                     error *err);
bool proto_can_read(const registry_schema *reader, const registry_schema *writer, error *err);
