#include "kafka/budget.h"

enum { SPARES_BYTES_MAX = 6 << 20 };

void budget_init(struct budget *budget, size_t limit)
{
    *budget = (struct budget){.limit = limit};
    TAILQ_INIT(&budget->waiters);
}

void budget_free_spares(struct budget *budget)
{
    while (budget->spare_count > 0)
        buffer_free(&budget->spares[--budget->spare_count]);
    budget->spare_bytes = 0;
}

void budget_wait(struct budget *budget, struct budget_waiter *waiter)
{
    if (!waiter->waiting)
        TAILQ_INSERT_TAIL(&budget->waiters, waiter, link);
    waiter->waiting = true;
}

void budget_cancel(struct budget *budget, struct budget_waiter *waiter)
{
    if (waiter->waiting)
        TAILQ_REMOVE(&budget->waiters, waiter, link);
    waiter->waiting = false;
}

void budget_wake(struct budget *budget)
{
    struct budget_waiter *waiter = TAILQ_FIRST(&budget->waiters);
    budget_cancel(budget, waiter);
    waiter->wake(waiter);
}

void budget_enlarge(struct budget *budget, struct buffer *buffer)
{
    struct buffer large = {0};
    if (budget->spare_count > 0) {
        large = budget->spares[--budget->spare_count];
        budget->spare_bytes -= large.capacity;
    } else {
        buffer_reserve(&large, BUDGET_SPARE_BYTES_MIN);
    }
    buffer_append(&large, buffer->data, buffer->size);
    buffer_free(buffer);
    *buffer = large;
}

void budget_shrink(struct budget *budget, struct buffer *buffer, size_t skip)
{
    struct buffer small = {0};
    if (skip < buffer->size)
        buffer_append(&small, buffer->data + skip, buffer->size - skip);
    budget_recycle(budget, buffer);
    *buffer = small;
}

void budget_recycle(struct budget *budget, struct buffer *buffer)
{
    if (buffer->capacity < BUDGET_SPARE_BYTES_MIN || budget->spare_count == BUDGET_SPARES_MAX ||
        budget->spare_bytes + buffer->capacity > SPARES_BYTES_MAX) {
        buffer_free(buffer);
        return;
    }
    buffer->size = 0;
    budget->spare_bytes += buffer->capacity;
    budget->spares[budget->spare_count++] = *buffer;
    *buffer = (struct buffer){0};
}
