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

static const int64_t million = 1000000;

static int64_t fraction_of(int64_t micros)
{
    return (micros % million + million) % million;
}

bool zone_instant(const struct zone *zone, int64_t local_micros, int64_t *utc_micros)
{
    int64_t fraction = fraction_of(local_micros);
    auto found = zone->rules.lookup(cctz::civil_second() + (local_micros - fraction) / million);
    *utc_micros = found.pre.time_since_epoch().count() * million + fraction;
    return found.kind == cctz::time_zone::civil_lookup::UNIQUE;
}

int64_t zone_first_instant(const struct zone *zone, int64_t local_micros)
{
    int64_t fraction = fraction_of(local_micros);
    auto found = zone->rules.lookup(cctz::civil_second() + (local_micros - fraction) / million);
    if (found.kind == cctz::time_zone::civil_lookup::SKIPPED)
        return found.trans.time_since_epoch().count() * million;
    return found.pre.time_since_epoch().count() * million + fraction;
}

int64_t zone_local(const struct zone *zone, int64_t utc_micros)
{
    cctz::seconds seconds((utc_micros - fraction_of(utc_micros)) / million);
    return utc_micros +
           zone->rules.lookup(cctz::time_point<cctz::seconds>(seconds)).offset * million;
}
