#include "jobs/cdc/postgres/align.h"

#include <stdlib.h>
#include <sys/param.h>

enum { IMPOSSIBLE = -1 };

/* The ways to match the columns from one on with the attributes from one on. */
struct ways {
    uint16_t cost; /* of the likeliest */
    uint8_t count; /* 0, 1, or 2 for more */
    bool takes;    /* the likeliest matches the first of each */
};

static bool is_settled(const struct pg_alignment *alignment, const struct pg_attribute *attribute)
{
    return alignment->is_settled || attribute->is_ancient ||
           pg_xid_precedes(attribute->writer, alignment->horizon);
}

/* Ids are given out nearly in the order of commits, which makes a good guess and no more. */
static bool seems_later(const struct pg_alignment *alignment, const struct pg_attribute *attribute)
{
    return pg_xid_precedes(alignment->xid, attribute->writer);
}

static int cost_to_take(const struct pg_alignment *alignment, const struct pg_attribute *attribute,
                        const struct pg_logged_column *column)
{
    if (attribute->is_generated)
        return IMPOSSIBLE;
    if (!attribute->is_dropped && strcmp(attribute->name, column->name) == 0)
        return 0;
    if (is_settled(alignment, attribute))
        return IMPOSSIBLE;
    return !attribute->is_dropped + 2 * !seems_later(alignment, attribute);
}

static int cost_to_pass(const struct pg_alignment *alignment, const struct pg_attribute *attribute)
{
    if (attribute->is_generated || (attribute->is_dropped && is_settled(alignment, attribute)))
        return 0;
    return attribute->is_dropped ? 2 * seems_later(alignment, attribute) : IMPOSSIBLE;
}

static void offer(struct ways *ways, int cost, struct ways rest, bool takes)
{
    if (cost == IMPOSSIBLE || rest.count == 0)
        return;
    if (ways->count == 0 || cost + rest.cost < ways->cost) {
        ways->cost = (uint16_t)(cost + rest.cost);
        ways->takes = takes;
    }
    ways->count = MIN(2, ways->count + rest.count);
}

bool pg_align(const struct pg_alignment *alignment, const struct pg_attribute **out)
{
    size_t columns = alignment->logged->column_count;
    size_t attributes = alignment->attribute_count;
    memset(out, 0, columns * sizeof(void *));
    if (columns > attributes)
        return false;
    struct ways(*ways)[columns + 1] = mem_zalloc(attributes + 1, sizeof *ways);

    ways[attributes][columns].count = 1;
    bool may_be_new = true; /* this attribute and all after it */
    for (size_t a = attributes; a-- > 0;) {
        const struct pg_attribute *attribute = &alignment->attributes[a];
        may_be_new &= !is_settled(alignment, attribute);
        int passing = cost_to_pass(alignment, attribute);
        if (may_be_new)
            ways[a][columns].count = 1;
        else
            offer(&ways[a][columns], passing, ways[a + 1][columns], false);
        for (size_t c = 0; c < columns; c++) {
            int taking = cost_to_take(alignment, attribute, &alignment->logged->columns[c]);
            offer(&ways[a][c], passing, ways[a + 1][c], false);
            offer(&ways[a][c], taking, ways[a + 1][c + 1], true);
        }
    }

    size_t count = ways[0][0].count;
    for (size_t a = 0, c = 0; count > 0 && c < columns; a++)
        if (ways[a][c].takes)
            out[c++] = &alignment->attributes[a];
    free(ways);
    return count == 1;
}
