/* adopted.h: what an adopted table's metadata says of where it came from.
 *
 * Its MEMBER_ADOPTED, version 1:
 *
 *   {"version": 1,
 *    "definition": {"source", "table", "settings", "identifier_key"},  as it was asked for
 *    "metadata-location": the former owner's last file,
 *    "location": the former folder,
 *    "last-sequence-number": the former owner's last} */
#pragma once

#define MEMBER_ADOPTED "tarn-adopted"
