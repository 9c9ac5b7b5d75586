#include "base/nearest.h"

#include <ctype.h>
#include <string.h>

/* Longer names are compared by their beginnings. */
enum { COMPARED_BYTES_MAX = 64 };

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, removed, changed or swapped with a neighbour. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_size = strnlen(a, COMPARED_BYTES_MAX);
    size_t b_size = strnlen(b, COMPARED_BYTES_MAX);
    unsigned char cost[COMPARED_BYTES_MAX + 1][COMPARED_BYTES_MAX + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = smaller(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = smaller(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_size][b_size];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    size_t distance = edit_distance(nearest->typed, name);
    /* A part of a name, such as "clicks" for "web.clicks", is as good as a small slip. */
    if (strlen(nearest->typed) >= 3 && strcasestr(name, nearest->typed))
        distance = smaller(distance, 2);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = name;
        nearest->distance = distance;
    }
}

bool nearest_is_close(const struct nearest *nearest)
{
    size_t size = strnlen(nearest->typed, COMPARED_BYTES_MAX);
    return nearest->best && nearest->distance < size && nearest->distance <= 2 + size / 8;
}
