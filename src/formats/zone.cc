#include "formats/zone.h"

#include <cctz/time_zone.h>
#include <string>

struct zone {
    cctz::time_zone rules;
};

struct zone *zone_open(const char *name)
{
    bool is_offset = name[0] == '+' || name[0] == '-';
    cctz::time_zone rules;
    if (!cctz::load_time_zone(is_offset ? "Fixed/UTC" + std::string(name) + ":00" : name, &rules))
        return nullptr;
    return new zone{rules};
}

void zone_close(struct zone *zone)
{
    delete zone;
}

bool zone_instant(const struct zone *zone, int64_t local_micros, int64_t *utc_micros)
{
    const int64_t million = 1000000;
    int64_t fraction = (local_micros % million + million) % million;
    auto found = zone->rules.lookup(cctz::civil_second() + (local_micros - fraction) / million);
    *utc_micros = found.pre.time_since_epoch().count() * million + fraction;
    return found.kind == cctz::time_zone::civil_lookup::UNIQUE;
}
