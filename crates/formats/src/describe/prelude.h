enum tjnl_operation {
    TJNL_INSERT = 1,
    TJNL_UPDATE = 2,
    TJNL_DELETE = 3,
    TJNL_TRUNCATE = 4, /* Has no valid columns, and may end after its head. */
    TJNL_SNAPSHOT = 5
};

enum tjnl_validity {
    TJNL_VALID = 0,
    TJNL_NULL = 0xFF,
    TJNL_INVALID = 0xFE, /* The item is not this record's. */
    TJNL_DAMAGED = 0xFD,
    TJNL_UNCHANGED = 0xFC,
    TJNL_NOT_SUPPLIED = 0xFB,
    TJNL_NAN = 0xFA, /* These three are for decimals. */
    TJNL_INFINITY = 0xF9,
    TJNL_MINUS_INFINITY = 0xF8
};

/* These read a field on a machine of either byte order. */
#define TJNL_UINT(field) tjnl_read_uint(&(field), sizeof(field))
#define TJNL_INT(field) tjnl_read_int(&(field), sizeof(field))
#define TJNL_FLOAT(field) tjnl_read_float(&(field), sizeof(field))

/* Whether a record's head names this table: TJNL_IS(&record.head, TJNL_TABLE_ORDERS). */
#define TJNL_IS(head, name) (memcmp((head)->table.value, (name), 38) == 0)

static inline uint64_t tjnl_read_uint(const void *field, size_t size) {
    const uint8_t *bytes = (const uint8_t *)field;
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[TJNL_BIG_ENDIAN ? i : size - 1 - i];
    return value;
}

static inline int64_t tjnl_read_int(const void *field, size_t size) {
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return (int64_t)((tjnl_read_uint(field, size) ^ sign) - sign);
}

static inline double tjnl_read_float(const void *field, size_t size) {
    uint64_t bits = tjnl_read_uint(field, size);
    uint32_t half = (uint32_t)bits;
    double wide;
    float narrow;
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &half, sizeof narrow);
    return size == sizeof wide ? wide : (double)narrow;
}

/* Writes a packed or zoned decimal into `text` as [-]digits[.digits], and returns `text`. */
#define TJNL_DECIMAL_TEXT 48
#define TJNL_PACKED(text, field, scale) tjnl_read_decimal(text, field, sizeof(field), scale, 1)
#define TJNL_ZONED(text, field, scale) tjnl_read_decimal(text, field, sizeof(field), scale, 0)

static inline char *tjnl_read_decimal(char *text, const uint8_t *data, size_t size, size_t scale,
                                      int packed) {
    size_t digits = packed ? 2 * size - 1 : size - 1;
    char *out = text;
    int started = 0;
    if (packed ? (data[size - 1] & 15) == 0xD : data[0] == '-')
        *out++ = '-';
    for (size_t i = 0; i < digits; i++) {
        int digit = (packed ? data[i / 2] >> (i % 2 ? 0 : 4) : data[i + 1]) & 15;
        if (i + scale == digits) {
            if (!started)
                *out++ = '0';
            *out++ = '.';
            started = 1;
        }
        started |= digit != 0 || i + 1 == digits;
        if (started)
            *out++ = (char)('0' + digit);
    }
    *out = '\0';
    return text;
}
