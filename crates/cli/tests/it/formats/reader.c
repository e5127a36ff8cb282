/* Prints some items of each record on standard input. DECIMAL is TJNL_PACKED or TJNL_ZONED. */
#include <inttypes.h>
#include <stdio.h>

#include "layout.h"

static void show(const struct tjnl_t_things *row) {
    char amount[TJNL_DECIMAL_TEXT], big[TJNL_DECIMAL_TEXT];
    printf("%" PRId64 " ", TJNL_INT(row->c_id.value));
    if (TJNL_UINT(row->c_amount.validity) != TJNL_VALID) {
        puts(TJNL_UINT(row->c_amount.validity) == TJNL_NULL ? "null" : "no number");
        return;
    }
    printf("%" PRId64 " %" PRId64 " %g %g %s %s %.4s|%.*s|%.14s|%02x%02x\n",
           TJNL_INT(row->c_small.value), TJNL_INT(row->c_n.value), TJNL_FLOAT(row->c_r.value),
           TJNL_FLOAT(row->c_d.value), DECIMAL(amount, row->c_amount.value, 2),
           DECIMAL(big, row->c_big.value, 4), row->c_c.value, (int)TJNL_UINT(row->c_v.length),
           row->c_v.value, row->c_day.value, row->c_b.value[0], row->c_b.value[1]);
}

int main(void) {
    union {
        struct tjnl_head head;
        struct tjnl_t_things things;
        struct tjnl_t_n2 other;
        uint8_t bytes[TJNL_MAX_RECORD];
    } record;
    while (fread(&record, sizeof record.head, 1, stdin) == 1) {
        size_t rest = TJNL_UINT(record.head.length) - sizeof record.head;
        if (rest > sizeof record - sizeof record.head
            || fread(record.bytes + sizeof record.head, 1, rest, stdin) != rest)
            return 1;
        if (TJNL_INT(record.head.operation.value) != TJNL_INSERT)
            continue;
        if (TJNL_IS(&record.head, TJNL_TABLE_THINGS))
            show(&record.things);
        else if (TJNL_IS(&record.head, TJNL_TABLE_N2))
            printf("other %.2s\n", record.other.c_n1.value);
    }
    return 0;
}
