// Splits a line of colon-separated integers. Shared by the compiled Paraver modules.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

struct Fields {
    std::vector<int64_t> values = std::vector<int64_t>(64);
    size_t count = 0;

    // Returns the start of the next line, or null if field number `count` is no 64-bit integer.
    // The text up to `end` must finish with a newline.
    const char* split(const char* at, const char* end) {
        size_t done = 0, room = values.size();
        int64_t* out = values.data();
        for (;; ++at) {
            if (done == room) {
                values.resize(room *= 2);
                out = values.data();
            }
            at = number(at, end, out[done]);
            if (!at) return fail(done);
            ++done;
            if (*at != ':') break;
        }
        while (*at == ' ' || *at == '\t') ++at;
        if (*at == '#') at = static_cast<const char*>(std::memchr(at, '\n', end - at));
        if (*at != '\n') return fail(done - 1);
        count = done;
        return at + 1;
    }

private:
    const char* fail(size_t field) {
        count = field;
        return nullptr;
    }

    static bool is_digit(char letter) { return static_cast<unsigned char>(letter - '0') < 10; }

    // Addresses fill all 64 bits, so values from 2^63 on are kept as their bit pattern.
    static const char* careful_number(const char* at, int64_t& out) {
        const bool negative = *at == '-';
        at += negative;
        if (!is_digit(*at)) return nullptr;
        uint64_t value = 0;
        for (; is_digit(*at); ++at)
            if (__builtin_mul_overflow(value, uint64_t{10}, &value) ||
                __builtin_add_overflow(value, uint64_t(*at - '0'), &value))
                return nullptr;
        out = static_cast<int64_t>(negative ? 0 - value : value);
        return at;
    }

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    // Up to 15 digits, eight at a time, without a branch per digit.
    static const char* number(const char* at, const char* end, int64_t& out) {
        static constexpr uint64_t POWERS[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
        if (end - at < 16 || !is_digit(at[0])) return careful_number(at, out);
        if (at[1] == ':') {
            out = at[0] - '0';
            return at + 1;
        }
        const uint64_t high = eight_digits(at);
        int length = leading_digits(high);
        if (length < 8) {
            out = value_of(high << (64 - 8 * length));
            return at + length;
        }
        if (at[8] == ':') {
            out = value_of(high);
            return at + 8;
        }
        const uint64_t low = eight_digits(at + 8);
        length = leading_digits(low);
        if (length == 8) return careful_number(at, out);
        out = value_of(high) * POWERS[length] + (length ? value_of(low << (64 - 8 * length)) : 0);
        return at + 8 + length;
    }

    static uint64_t eight_digits(const char* at) {
        uint64_t word;
        std::memcpy(&word, at, 8);
        return word ^ 0x3030303030303030;
    }

    static int leading_digits(uint64_t word) {
        const uint64_t above_nine = ((word + 0x7676767676767676) | word) & 0x8080808080808080;
        return above_nine ? __builtin_ctzll(above_nine) / 8 : 8;
    }

    static uint64_t value_of(uint64_t word) {
        word = (word * 2561 >> 8) & 0x00FF00FF00FF00FF;
        word = (word * 6553601 >> 16) & 0x0000FFFF0000FFFF;
        return word * 42949672960001 >> 32;
    }
#else
    static const char* number(const char* at, const char*, int64_t& out) {
        return careful_number(at, out);
    }
#endif
};
